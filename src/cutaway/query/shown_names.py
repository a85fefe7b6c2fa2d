"""A profile's functions under the names that a screen gives them."""

from collections.abc import Callable

from cutaway.model.profile import Kind, ProfileData
from cutaway.model.short_names import ELLIPSIS, ShortNames, is_shown_as


def compiled_names(profile: ProfileData) -> list[str]:
    return list(profile.functions.name[profile.functions.kind != Kind.PYTHON])


def short_names_of(profile: ProfileData) -> ShortNames:
    return ShortNames(compiled_names(profile))


def shown_as(profile: ProfileData, names: dict[int, str], wanted: str) -> list[int]:
    """The functions whose name a screen shows so, perhaps cut at one end for lack of room."""
    short, wanted = profile.remembered(short_names_of).of, wanted.replace("...", ELLIPSIS)
    part = wanted.strip(ELLIPSIS)
    tests: list[Callable[[str], bool]] = [
        lambda name: short(name) == wanted,
        lambda name: is_shown_as(name, wanted),
        lambda name: bool(part) and wanted == ELLIPSIS + part and short(name).endswith(part),
        lambda name: bool(part) and wanted[-1] == ELLIPSIS and short(name).startswith(wanted[:-1]),
    ]
    found = ([function for function, name in names.items() if test(name)] for test in tests)
    return next(filter(None, found), [])
