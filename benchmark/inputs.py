"""The benchmark's made-up inputs: speech cut to set lengths, and synthetic vectors, trials and scores."""

from pathlib import Path

import numpy as np
import soundfile

from svda.io import text
from svda.io.kaldi.codec import Writer


def cut_speech(data: Path, folder: Path, seconds: int, count: int) -> None:
    """Write a wav.scp of `count` utterances of exactly this length, by joining and cutting the training audio."""
    folder.mkdir(parents=True, exist_ok=True)
    pieces, length = [], 0
    for row in text.read_table(data / "train/wav.scp").values():
        samples, rate = soundfile.read(row.value, dtype="int16")
        pieces.append(samples)
        if (length := length + len(samples)) >= count * seconds * rate:
            break
    joined, size = np.concatenate(pieces), seconds * rate
    rows = [(f"u{number:05d}", folder / f"{number}.wav") for number in range(min(count, length // size))]
    for number, (_, path) in enumerate(rows):
        soundfile.write(path, joined[number * size : (number + 1) * size], rate)
    text.write_table(folder / "wav.scp", rows)


def speakers(folder: Path, count: int, vectors: int, dim: int) -> list[str]:
    """Write vectors.ark, utt2spk and spk2utt, for speakers with unequal numbers of vectors. Returns the keys."""
    random = np.random.default_rng(0)
    owners = np.sort(
        np.concatenate((np.arange(count), random.choice(count, vectors - count, p=random.dirichlet([3] * count))))
    )
    rows = (random.standard_normal((count, dim)) * np.linspace(1, 0.2, dim))[owners] + random.standard_normal(
        (vectors, dim)
    )
    keys = [f"s{owner:05d}-{row:06d}" for row, owner in enumerate(owners)]
    with (folder / "vectors.ark").open("wb") as stream:  # a table's writer would wait for the end of the command
        writer = Writer(stream, binary=True)
        for key, row in zip(keys, rows.astype(np.float32)):
            writer.token(key)
            writer.begin()
            writer.array(row)
    text.write_table(folder / "utt2spk", ((key, key[:6]) for key in keys))
    groups = np.split(keys, np.flatnonzero(np.diff(owners)) + 1)
    text.write_table(folder / "spk2utt", ((group[0][:6], " ".join(group)) for group in groups))
    return keys


def trials(path: Path, keys: list[str], count: int) -> None:
    random = np.random.default_rng(0)
    with path.open("w") as stream:
        for model in keys[: count // 1000]:
            stream.writelines(f"{model} {keys[test]}\n" for test in np.sort(random.choice(len(keys), 1000)).tolist())


def labelled_scores(path: Path, count: int) -> None:
    random = np.random.default_rng(0)
    with path.open("w") as stream:
        for _ in range(count // 1000):
            labels = random.random(1000) < 0.05
            scores = zip(random.normal(20 * labels - 10, 8).tolist(), labels.tolist())
            stream.writelines(f"{score:.6f} {'target' if same else 'nontarget'}\n" for score, same in scores)
