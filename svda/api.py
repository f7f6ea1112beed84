"""The Python API: verify, enrol and identify speakers with a model from `svda pack`. See docs/using.md."""

from svda.backend.projections import Projection
from svda.deploy.model import Audio, Decision, Identification, ListenOptions, Model, OperatingPoint, Voice
from svda.deploy.speakers import load_speakers, save_speakers
from svda.errors import InputError
from svda.maths.projection import ProjectionOptions
from svda.options import option

__all__ = [
    "Audio",
    "Decision",
    "Identification",
    "InputError",
    "ListenOptions",
    "Model",
    "OperatingPoint",
    "Projection",
    "ProjectionOptions",
    "Voice",
    "load_speakers",
    "option",
    "save_speakers",
]
