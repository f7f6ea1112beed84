"""The Python API: a model from `svda pack` (docs/using.md), and the back end on arrays (docs/back-end.md)."""

from typing import TYPE_CHECKING

from svda.backend.projections import Projection
from svda.backend.scorers import ScoringMethod
from svda.deploy.audio import Audio
from svda.deploy.model import Decision, Identification, ListenOptions, Model, OperatingPoint, Voice
from svda.deploy.speakers import load_speakers, save_speakers
from svda.deploy.talker import Talker
from svda.errors import InputError
from svda.maths.projection import ProjectionOptions
from svda.options import option

if TYPE_CHECKING:
    from svda.backend.estimators import LDA, NDA, PLDA, SVDA

__all__ = [
    "LDA",
    "NDA",
    "PLDA",
    "SVDA",
    "Audio",
    "Decision",
    "Identification",
    "InputError",
    "ListenOptions",
    "Model",
    "OperatingPoint",
    "Projection",
    "ProjectionOptions",
    "ScoringMethod",
    "Talker",
    "Voice",
    "load_speakers",
    "option",
    "save_speakers",
]


def __getattr__(name: str) -> object:
    """The estimators are imported on first use, as scikit-learn takes a second to load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from svda.backend import estimators

    return getattr(estimators, name)
