"""Finds the function that a user means."""

import difflib
import os
import re

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.errors import CutawayError
from cutaway.model.profile import ProfileData
from cutaway.model.short_names import shortened
from cutaway.query.no_match import some_of
from cutaway.query.selection import Selection
from cutaway.query.shown_names import short_names_of, shown_as


def find_function(selection: Selection, wanted: str | None, option: str = "--function") -> int:
    """By full name, by dotted suffix, as FILE:LINE, as MODULE!NAME, or as #ID."""
    if not wanted:
        raise CutawayError(f"this view needs {option} NAME; `--view functions` lists the names")
    profile = selection.profile
    shown = np.flatnonzero(np.bincount(profile.frames.function[selection.shown.frame]))
    found = _matches(profile, shown, wanted)
    if len(found) > 1 and (selected := np.intersect1d(found, selection.function).tolist()):
        found = selected
    if len(found) == 1:
        return found[0]
    if found:
        choices = some_of((_unambiguous(profile, function) for function in found), 12)
        raise CutawayError(f"{option} {wanted} fits several functions; give one of: {choices}")
    if _matches(profile, np.arange(len(profile.functions)), wanted):
        raise CutawayError(
            f"{wanted} is hidden by --frames {selection.query.frames}; use --frames all"
        )
    names = {re.split(r"\.|::", name)[-1]: name for name in profile.functions.name[shown]}
    close = [shortened(names[name]) for name in difflib.get_close_matches(wanted, names, 3)]
    advice = f"did you mean {' or '.join(close)}?" if close else "`--view functions` lists them"
    raise CutawayError(f"no recorded function is named {wanted!r}; {advice}")


def _matches(profile: ProfileData, candidates: Array, wanted: str) -> list[int]:
    functions = profile.functions
    if number := re.fullmatch(r"#(\d{1,9})", wanted, re.ASCII):
        return list(candidates[candidates == int(number[1]) - 1].tolist())
    names = dict(zip(candidates.tolist(), functions.name[candidates], strict=True))
    if exact := [function for function, name in names.items() if name == wanted]:
        return exact
    if shown := shown_as(profile, names, wanted):
        return shown
    if place := re.fullmatch(r"(.+):(\d{1,9})", wanted):
        return _at_line(profile, candidates, place[1], int(place[2]))
    module, _, name = wanted.partition("!")
    if name and (inside := profile.modules.name[functions.module[candidates]] == module).any():
        return _matches(profile, candidates[inside], name)
    # C++ overloads and templates may be named without their arguments.
    suffix = re.compile(rf"(^|\.|::){re.escape(wanted)}(<.*>)?(\(.*\)( const)?)?$")
    return [
        function
        for function, name in names.items()
        if any(wanted in each and suffix.search(each) for each in (name, shortened(name)))
    ]


def _at_line(profile: ProfileData, candidates: Array, file: str, line: int) -> list[int]:
    functions, frames = profile.functions, profile.frames
    tail, whole = "/" + os.path.normpath(file).lstrip("/"), os.path.abspath(file)
    sources = [
        i
        for i, path in enumerate(profile.sources.path)
        if f"/{path}".endswith(tail) or path == whole
    ]
    first, last = functions.first_line.copy(), functions.last_line.copy()
    at_home = (frames.source == functions.source[frames.function]) & (frames.line != NONE)
    first[first == NONE] = np.iinfo(first.dtype).max
    np.minimum.at(first, frames.function[at_home], frames.line[at_home])
    np.maximum.at(last, frames.function[at_home], frames.line[at_home])
    found = []
    for source in sources:
        around = [
            function
            for function in candidates[functions.source[candidates] == source].tolist()
            if first[function] <= line <= max(last[function], first[function])
        ]
        innermost = max(((first[f], -last[f]) for f in around), default=None)
        found += [f for f in around if (first[f], -last[f]) == innermost]
    return found


def _unambiguous(profile: ProfileData, function: int) -> str:
    functions = profile.functions
    name, source, line = (
        functions.name[function],
        functions.source[function],
        functions.first_line[function],
    )
    twins = np.flatnonzero(functions.name == name)
    modules = profile.modules.name[functions.module[twins]].tolist()
    module = profile.modules.name[functions.module[function]]
    name = profile.remembered(short_names_of).of(name)
    if len(twins) == 1:
        return str(name)
    if modules.count(module) == 1 or source == NONE:
        return f"{module}!{name}"
    if line == NONE:
        line = profile.frames.line[profile.frames.function == function].max()
    return f"{profile.sources.path[source]}:{line}"
