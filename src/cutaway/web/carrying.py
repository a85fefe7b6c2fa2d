"""An address names rows and functions by numbers, which hold only within one edition of a profile.
This finds the address that shows the same in another."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import get_args

import numpy as np

from cutaway.model.errors import CutawayError
from cutaway.tables.recognition import Numbered, identity_of, number_of, row_identities
from cutaway.web.answers import Answers
from cutaway.web.listing import numbers_in, packed
from cutaway.web.payloads import Json
from cutaway.web.queries import Parameters, number_in

NUMBERED: dict[str, Numbered] = {kind: kind for kind in get_args(Numbered)} | {"root": "function"}
OF_ROWS = ("rows", "open", "zoom")


class Carrier:
    def __init__(self, kept: Mapping[str, Answers]) -> None:
        """`kept` has the editions that are at hand, and may change."""
        self._kept = kept
        self._meanings: dict[tuple[str, str, str], Hashable] = {}
        """By edition, key and value, for the addresses in the browser's history."""

    def note_meanings(self, edition: str, asked: Parameters) -> None:
        answers = self._kept.get(edition)
        for key, kind in NUMBERED.items():
            if answers and (number := number_in(asked.get(key, ""))):
                meaning = identity_of(answers.views.profile, kind, number)
                self._meanings[edition, key, asked[key]] = meaning

    def carried(self, old: Parameters, target: str) -> Json:
        """What the target lacks is left out."""
        source, new = old.get("edition"), {**old, "edition": target}
        if not source or not (after := self._kept.get(target)):
            return new
        self.note_meanings(source, old)
        profile = after.views.profile
        for key, kind in NUMBERED.items():
            if number_in(old.get(key, "")):
                number = number_of(profile, kind, self._meanings.get((source, key, old[key])))
                new[key] = f"#{number}" if number else ""
        new = {key: value for key, value in new.items() if value and key not in OF_ROWS}
        if (before := self._kept.get(source)) and old.keys() & OF_ROWS:
            with suppress(CutawayError):
                new |= _carried_rows(before, old, after, new)
        return new


def _carried_rows(source: Answers, old: Parameters, target: Answers, new: Parameters) -> Json:
    before = row_identities(source.numbered_table(old))
    places = {each: place for place, each in enumerate(row_identities(target.numbered_table(new)))}
    carried = {}
    for key in old.keys() & OF_ROWS:
        chosen = (before[row] for row in numbers_in(old[key], len(before)))
        if found := sorted(places[each] for each in chosen if each in places):
            carried[key] = packed(np.array(found))
    return carried
