"""Every method. Adding one is a folder in methods/, and its name here."""

from importlib import import_module

from cutaway.model.methods import Method

_NAMES = ("cpu", "wall", "calls", "contention", "memory")

METHODS: dict[str, Method] = {
    name: getattr(import_module(f"cutaway.methods.{name}.declaration"), name.upper())
    for name in _NAMES
}
