"""The sizes that suit an amount of speech. docs/sizes.md has the measurements behind them."""

import math

HOUR = 360_000  # frames


def gaussians(frames: int, few_cepstra: bool) -> int:
    """The power of two nearest to 16 for each hour of speech, from 8 up to the paper's 2048.

    Gaussians that see few cepstra cannot learn the training speakers by heart, so little speech bears more of them.
    """
    hours = frames / HOUR
    wanted = max(16 * hours, 64 * math.sqrt(hours) if few_cepstra else 0)
    fitting = 2 ** min(max(round(math.log2(wanted)), 3), 11)
    return max(1, min(fitting, frames // 500))


def align_ceps(frames: int, low: float, high: float) -> int:
    """Five cepstra of the telephone band show what is said more than who says it, and so suit new speakers.

    A wider band needs more of them. Much speech comes from many speakers, and there the paper's twenty are used.
    """
    breadth = math.log((700 + high) / (700 + low)) / math.log(4400 / 720)  # on the mel scale
    return round(5 * max(1, breadth) * max(1, frames / (20 * HOUR)) ** 0.4)


def covariance(frames: int) -> str:
    return "full" if frames >= 10 * HOUR else "diag"


def posterior_scale(frames: int) -> float:
    """A small weight keeps i-vectors near their prior, which matters less as the extractor sees more speech."""
    return min(1.0, max(0.2, round(0.2 * (frames / HOUR) ** 0.25, 2)))


def ivector_dim(frames: int, utterances: int, supervector: int) -> int:
    """From 200 up to the paper's 600, as long as there are utterances and Gaussians enough to fill the dimensions."""
    fitting = min(max(10 * round(3 * math.sqrt(frames / HOUR)), 200), 600)
    return max(1, min(fitting, 3 * utterances // 4, supervector // 2))
