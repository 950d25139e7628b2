"""Hooked language models, dictionaries, lenses and stance studies. docs/python.md is the manual."""

from . import _torch as _torch  # First: it loads the libtorch that the rest needs.
from ._native import Dictionary, Edit, Lens, Model, __version__
from ._reporting import Error, show_progress
from ._study import Findings, score, study, test_states

__all__ = [
    "Dictionary",
    "Edit",
    "Error",
    "Findings",
    "Lens",
    "Model",
    "__version__",
    "score",
    "show_progress",
    "study",
    "test_states",
]
