"""Embedders: audio in, a vector out. A new kind is one file in this folder and one line in `KINDS`."""

from collections.abc import Mapping
from pathlib import Path

from svda.embedders.base import Embedder
from svda.embedders.ivector import IvectorEmbedder
from svda.embedders.network import NetworkEmbedder
from svda.errors import InputError

KINDS: dict[str, type[Embedder]] = {
    "ivector": IvectorEmbedder,
    "network": NetworkEmbedder,
}


def save(embedder: Embedder, folder: Path) -> dict[str, str]:
    """Write an embedder's files, and return the options that `load` needs, its kind among them."""
    kind = next(name for name, known in KINDS.items() if type(embedder) is known)
    return {"embedder": kind, **embedder.save(folder)}


def load(folder: Path, options: Mapping[str, str]) -> Embedder:
    kind = options.get("embedder", "ivector")  # the first packed models name none
    if kind not in KINDS:
        raise InputError(f"{folder} holds an embedder of the unknown kind '{kind}'. Upgrade svda to read it.")
    return KINDS[kind].load(folder, options)
