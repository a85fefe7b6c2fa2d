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

# Each is imported when it is asked for: a program that only marks loads no NumPy.
_MODULES = {
    "model.errors": ("CutawayError",),
    "api.marks": ("label", "mark", "pause", "paused", "resume", "span"),
    "api.recording": ("Recording", "record"),
    "api.magic": ("load_ipython_extension",),
    "api.profile": ("Profile", "View", "load"),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
