"""What has been read of a store. Each choice of slices becomes an edition, and a few are kept."""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cutaway.compare.sides import compare_sides
from cutaway.fleet.reading import OpenStore
from cutaway.model.errors import CutawayError
from cutaway.model.profile import ProfileData
from cutaway.query.query import Query
from cutaway.symbols.ownership import with_mine
from cutaway.tables.recognition import identities
from cutaway.web.answers import Answers
from cutaway.web.carrying import NUMBERED
from cutaway.web.diff_answers import DiffAnswers
from cutaway.web.store_choice import Choice

_MOST_EDITIONS = 4


class Edition(NamedTuple):
    name: str
    """It goes by the content, so an address still holds when the viewer is started again."""
    answers: Answers
    profiles: list[ProfileData]
    answering: threading.Lock


class StoreEditions:
    def __init__(self, store: OpenStore, mine: Sequence[str]) -> None:
        self._store, self._mine = store, mine
        self.answers: dict[str, Answers] = {}
        """Of the kept editions, by name."""
        self.choices: dict[str, Choice] = {}
        """Of every edition that there has been."""
        self._kept: dict[str, Edition] = {}
        """The one that was used last comes last."""
        self._newest: dict[Choice, str] = {}
        self._readings: dict[Choice, threading.Lock] = {}
        self._changing = threading.Lock()

    def expire(self) -> None:
        """Each choice is to be read again."""
        self._newest.clear()

    def of_choice(self, choice: Choice) -> Edition:
        """A long reading holds up only those who want the same."""
        with self._readings.setdefault(choice, threading.Lock()):
            return self._use(self._kept.get(self._newest.get(choice, "")) or self._read(choice))

    def named(self, name: str) -> Edition:
        if edition := self._kept.get(name):
            return self._use(edition)
        if name in self.choices and (again := self.of_choice(self.choices[name])).name == name:
            return again
        raise CutawayError("the store has changed since this page read it; press Refresh")

    def _use(self, edition: Edition) -> Edition:
        with self._changing:
            self._kept.pop(edition.name, None)
            self._kept[edition.name], self.answers[edition.name] = edition, edition.answers
            if len(self._kept) > _MOST_EDITIONS:
                oldest = next(iter(self._kept))
                del self._kept[oldest], self.answers[oldest]
        return edition

    def _read(self, choice: Choice) -> Edition:
        answers: Answers
        if choice.base:
            new = replace(choice.new.filters, span=(choice.span,) if choice.span else ())
            compared = compare_sides(self._store, choice.base.filters, new, choice.per, self._mine)
            answers = DiffAnswers(compared, [], Query("functions"))
            profiles = [run.profile for run in compared.runs]
        else:
            profiles = [with_mine(self._store.profile(*choice.new), self._mine)]
            answers = Answers(profiles[0])
        name = _digest(choice, profiles)
        self._newest[choice], self.choices[name] = name, choice
        return Edition(name, answers, profiles, threading.Lock())


def _digest(choice: Choice, profiles: list[ProfileData]) -> str:
    digest = hashlib.blake2b(repr(choice).encode(), digest_size=5)
    for profile in profiles:
        sizes = [profile.store.size(method.table) for method in profile.methods]
        numbered = [profile.remembered(identities, kind) for kind in NUMBERED.values()]
        digest.update(ascii((profile.run, sizes, numbered)).encode())
    return digest.hexdigest()
