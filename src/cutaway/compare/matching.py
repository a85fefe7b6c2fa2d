"""Which modules, functions and lines of different runs are the same."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from difflib import SequenceMatcher
from functools import cache

import numpy as np

from cutaway.model.columnar import NONE, Array, rows_by
from cutaway.model.profile import ProfileData
from cutaway.query.selection import Selection
from cutaway.tables.call_graph import call_graph
from cutaway.tables.source_text import SourceText

_VERSION_OF_LIBRARY = re.compile(r"(-[0-9a-f]{8}|\.cpython-[\w-]+)?\.so[.\d]*$")
_LONGEST_ALIGNED = 2000


class Matcher:
    """Gives the same number to the same thing, in whichever run."""

    def __init__(self, first: ProfileData) -> None:
        self._first = first
        self._numbers: dict[Hashable, int] = {}
        self._texts: dict[int, list[str]] = {}

    def numbers(self, keys: Iterable[Hashable]) -> Array:
        return np.array([self._numbers.setdefault(k, len(self._numbers)) for k in keys], np.int64)

    def _renamed(self, profile: ProfileData) -> dict[str, str]:
        """Such as app_new.py in the place of app.py in the command."""
        theirs, ours = set(self._first.modules.name), set(profile.modules.name)
        words = (
            [os.path.basename(word).removesuffix(".py") for word in each.run.command]
            for each in (profile, self._first)
        )
        only_ours, only_theirs = ours - theirs, theirs - ours
        return {
            own: other
            for own, other in zip(*words, strict=False)
            if own in only_ours and other in only_theirs
        }

    def _module_names(self, profile: ProfileData) -> list[str]:
        renamed = self._renamed(profile)
        return [_VERSION_OF_LIBRARY.sub(".so", renamed.get(n, n)) for n in profile.modules.name]

    def modules(self, selection: Selection) -> Array:
        """For each node; and so the next two."""
        profile = selection.profile
        numbers = self.numbers(("module", name) for name in self._module_names(profile))
        return np.asarray(numbers[profile.functions.module[selection.function]])

    def functions(self, selection: Selection) -> Array:
        profile = selection.profile
        functions, modules = profile.functions, self._module_names(profile)
        keys: list[tuple[object, ...]] = [
            (modules[module], name.removeprefix(profile.modules.name[module] + "."))
            for name, module in zip(functions.name, functions.module.tolist(), strict=True)
        ]
        if not call_graph(selection).can_merge_functions:  # Namesakes stay apart.
            seen = Counter[Hashable]()
            for function in np.argsort(functions.first_line, kind="stable"):
                seen[keys[function]] += 1
                keys[function] += (seen[keys[function]],)
        numbers = self.numbers(keys)
        return np.asarray(numbers[selection.function])

    def lines(self, selection: Selection) -> Array:
        profile, text = selection.profile, SourceText(selection.profile)
        functions, frames = profile.functions, profile.frames
        used, node, of_node = np.unique(selection.frame, return_index=True, return_inverse=True)
        matched, numbers = self.functions(selection)[node], np.empty(len(used), np.int64)
        for function, rows in rows_by(frames.function[used]).items():
            number, lines = int(matched[rows[0]]), frames.line[used[rows]].tolist()
            first = max(int(functions.first_line[function]), 1)
            last = min(max(*lines, functions.last_line[function], 0), first + _LONGEST_ALIGNED)
            own = [
                each.strip() for each in text.lines(functions.source[function])[first - 1 : last]
            ]
            known = self._texts.setdefault(number, own)
            places = _aligned(tuple(known), tuple(own))
            numbers[rows] = self.numbers(
                (number, "line", None if line == NONE else places.get(line - first, line - first))
                for line in lines
            )
        return np.asarray(numbers[of_node])


@cache
def _aligned(known: tuple[str, ...], own: tuple[str, ...]) -> dict[int, Hashable]:
    """For each of `own`, its place in `known`. A line edited in place is still that line."""
    places: dict[int, Hashable] = {}
    if known and own and known != own:
        for _, start, end, own_start, own_end in SequenceMatcher(None, known, own).get_opcodes():
            for step, line in enumerate(range(own_start, own_end)):
                is_in_place = start + step < end or end == len(known) == start
                places[line] = start + step if is_in_place else ("added", start, own[line])
    return places
