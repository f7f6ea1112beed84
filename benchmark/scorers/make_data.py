#!/usr/bin/env python3
"""Write a data folder from a file of embed_domains.py. Half of the speakers with two chapters are tested.

e.g.: benchmark/scorers/make_data.py campplus.npz data/campplus
"""

import numpy as np

from svda import cli
from svda.io import files, text


def main(vectors: str, data: str) -> None:
    stored = dict(np.load(vectors))
    speakers, sessions = stored["speakers"], stored["sessions"]
    keys = np.array([f"{speaker}-{row:05d}" for row, speaker in enumerate(speakers)])
    clean = np.isin(stored["domains"], ("librispeech", "speechocean"))
    tested = clean & np.isin(speakers, np.unique(speakers[~clean])[::2])
    with files.create_folder(data) as folder:
        for name, rows in (("train", clean & ~tested), ("test", tested)):
            text.write_table(folder / name / "utt2spk", zip(keys[rows], speakers[rows]))
            text.write_table(folder / name / "utt2session", zip(keys[rows], sessions[rows]))
            np.savez(folder / name / "embeddings.npz", **dict(zip(keys[rows], stored["vectors"][rows])))
        pairs = np.flatnonzero(tested)[np.argwhere(np.triu(np.not_equal.outer(sessions[tested], sessions[tested])))]
        (folder / "test/trials").write_text(
            "".join(
                f"{keys[a]} {keys[b]} {'target' if speakers[a] == speakers[b] else 'nontarget'}\n" for a, b in pairs
            )
        )


if __name__ == "__main__":
    cli.run(main)
