"""One profiler for Python and native programs on Linux."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cutaway.api.magic import load_ipython_extension
    from cutaway.api.marks import label, mark, pause, paused, resume, span
    from cutaway.api.profile import Profile, View, load
    from cutaway.api.recording import Recording, record
    from cutaway.model.errors import CutawayError

__all__ = [
    "CutawayError",
    "Profile",
    "Recording",
    "View",
    "label",
    "load",
    "load_ipython_extension",
    "mark",
    "pause",
    "paused",
    "record",
    "resume",
    "span",
]

# In rising order of the time that they take to import: a program that only marks loads no NumPy.
_MODULES = ("model.errors", "api.marks", "api.recording", "api.magic", "api.profile")


def __getattr__(name: str) -> object:
    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            globals()[name] = found
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
