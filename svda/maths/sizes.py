"""The sizes that suit an amount of speech. docs/sizes.md has the measurements behind them."""

import math

HOUR = 360_000  # frames


def gaussians(frames: int) -> int:
    """32 for an hour of speech, and twice as many for four times as much, up to the paper's 2048."""
    power = round(math.log2(32 * math.sqrt(frames / HOUR)))
    return 2 ** min(max(power, 0), 11)


def covariance(frames: int) -> str:
    return "full" if frames >= 100 * HOUR else "diag"


def posterior_scale(frames: int) -> float:
    """A small weight keeps i-vectors near their prior, which matters less as the extractor sees more speech."""
    return min(1.0, max(0.2, round(0.2 * (frames / HOUR) ** 0.25, 2)))


def ivector_dim(frames: int, utterances: int, supervector: int) -> int:
    """150 for an hour of speech, up to the paper's 600. The utterances must be able to fill the dimensions."""
    fitting = 10 * round(15 * (frames / HOUR) ** (1 / 6))
    return max(1, min(fitting, 600, 3 * utterances // 4, supervector // 2))
