"""Answers about a running recording. Each reading of it is an edition.

A page stays with one edition until it asks for the next, so all that it shows is of one moment.
Its address names rows and functions by numbers, which hold only within that edition.
"""

import threading
from collections.abc import Hashable
from contextlib import suppress
from typing import get_args

import numpy as np

from cutaway.following import Following
from cutaway.model.errors import CutawayError
from cutaway.tables.recognition import Numbered, identity_of, number_of, row_identities
from cutaway.web.answers import Answers
from cutaway.web.listing import numbers_in, packed
from cutaway.web.payloads import Json
from cutaway.web.queries import Parameters, number_in

FOLLOWING_QUESTIONS = ("news", "carried")
_MOST_EDITIONS = 3
_NUMBERED: dict[str, Numbered] = {kind: kind for kind in get_args(Numbered)} | {"root": "function"}
_OF_ROWS = ("rows", "open", "zoom")


class Editions:
    def __init__(self, following: Following) -> None:
        self._following, self._newest = following, 1
        self._kept = {"1": Answers(following.read())}
        """The one that was used last comes last."""
        self._meanings: dict[tuple[str, str, str], Hashable] = {}
        """By edition, key and value, for the addresses in the browser's history."""
        self._answering, self._reading = threading.Lock(), threading.Lock()
        self._last: str | None = "1" if following.is_finished else None
        self._trouble = ""

    def answer(self, question: str, asked: Parameters) -> Json:
        if question == "news":
            return self._news()
        with self._answering:
            if question == "carried":
                return self._carried(asked)
            edition = asked.get("edition") or str(self._newest)
            answers = self._answers_of(edition)
            self._note_meanings(edition, asked)
            answer: Json = getattr(answers, question)(asked)
            if question == "about":
                answer |= {"edition": edition, "is_running": edition != self._last}
            return answer

    def _news(self) -> Json:
        """Nothing is read while no page asks, and other questions do not wait for a reading."""
        with self._reading:
            if not (self._last or self._following.seconds_until_due):
                try:
                    self._add(Answers(self._following.read()))
                except (CutawayError, OSError) as error:
                    self._trouble = str(error)
            if self._trouble:
                raise CutawayError(self._trouble)
            return {"edition": str(self._newest)}

    def _add(self, answers: Answers) -> None:
        with self._answering:
            self._newest, self._trouble = self._newest + 1, ""
            self._kept[str(self._newest)] = answers
            self._last = str(self._newest) if self._following.is_finished else None
            if len(self._kept) > _MOST_EDITIONS:
                del self._kept[next(iter(self._kept))]

    def _answers_of(self, edition: str) -> Answers:
        if edition not in self._kept:
            raise CutawayError("another page has moved on from this moment; press Resume")
        self._kept[edition] = self._kept.pop(edition)
        return self._kept[edition]

    def _note_meanings(self, edition: str, asked: Parameters) -> None:
        profile = self._kept[edition].views.profile
        for key, kind in _NUMBERED.items():
            if number := number_in(asked.get(key, "")):
                self._meanings[edition, key, asked[key]] = identity_of(profile, kind, number)

    def _carried(self, asked: Parameters) -> Json:
        """The address that shows the same in another edition. What that lacks is left out."""
        old = {key: value for key, value in asked.items() if key != "to_edition"}
        source, target = old.get("edition"), asked["to_edition"]
        new = old | {"edition": target}
        if not source or target not in self._kept:
            return new
        if source in self._kept:
            self._note_meanings(source, old)
        profile = self._kept[target].views.profile
        for key, kind in _NUMBERED.items():
            if number_in(old.get(key, "")):
                number = number_of(profile, kind, self._meanings.get((source, key, old[key])))
                new[key] = f"#{number}" if number else ""
        new = {key: value for key, value in new.items() if value and key not in _OF_ROWS}
        if source in self._kept and old.keys() & _OF_ROWS:
            with suppress(CutawayError):
                new |= _carried_rows(self._kept[source], old, self._kept[target], new)
        return new


def _carried_rows(source: Answers, old: Parameters, target: Answers, new: Parameters) -> Json:
    before = row_identities(source.numbered_table(old))
    places = {each: place for place, each in enumerate(row_identities(target.numbered_table(new)))}
    carried = {}
    for key in old.keys() & _OF_ROWS:
        chosen = (before[row] for row in numbers_in(old[key], len(before)))
        if found := sorted(places[each] for each in chosen if each in places):
            carried[key] = packed(np.array(found))
    return carried
