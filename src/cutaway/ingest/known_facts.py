"""The facts of all slices so far."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from cutaway.ingest.journal import Journal
from cutaway.spool import facts
from cutaway.spool.decoding import RawFact, decode_fact, pack, unpack

F = TypeVar("F")
# An agent tells of these once, however many recordings its process makes.
LASTING = (
    *(facts.Module, facts.Code, facts.Builtin, facts.ObjectType, facts.Interpreter),
    *(facts.GeneratedMethod, facts.NotebookCell, facts.GeneratedText, facts.GeneratedLines),
    *(facts.NativeResource, facts.PythonResource, facts.CompiledFunction),
)


def due_and_later(raw: list[RawFact], horizon: int) -> tuple[list[RawFact], list[RawFact]]:
    """Beyond the horizon, an earlier fact may be yet to come. To lasting ones that is no matter."""
    due, later = list[RawFact](), list[RawFact]()
    for fact in raw:
        is_due = fact.timestamp < horizon or facts.FACTS.get(fact.type) in LASTING
        (due if is_due else later).append(fact)
    return due, later


class KnownFacts:
    def __init__(self, journal: Journal, since: int) -> None:
        """What is older than `since` belongs to an earlier recording by the same process."""
        self._journal, self._since = journal, since
        self._of_kind = defaultdict[type, list[Any]](list)
        self._indexes = defaultdict[type, dict[str, dict[Hashable, Any]]](dict)
        for content in journal.logged("facts"):
            self._learn(unpack(content))

    def add(self, raw: list[RawFact]) -> None:
        raw = sorted(raw, key=lambda fact: fact.timestamp)
        self._journal.log("facts", pack(raw))
        self._learn(raw)

    def _learn(self, raw: Iterable[RawFact]) -> None:
        for fact in map(decode_fact, raw):
            if fact.timestamp >= self._since or isinstance(fact, LASTING):
                self.note(fact)

    def note(self, fact: Any) -> None:
        """The journal's log does not get it."""
        self._of_kind[type(fact)].append(fact)
        for name, index in self._indexes[type(fact)].items():
            index.setdefault(getattr(fact, name), fact)

    def keep(self, kind: type[F], is_kept: Callable[[F], object]) -> None:
        """Forgets the others, also in the lists and indexes that have been handed out."""
        before = self._of_kind[kind].copy()
        if len(kept := list(filter(is_kept, before))) < len(before):
            self._of_kind[kind].clear()
            for index in self._indexes[kind].values():
                index.clear()
            for fact in kept:
                self.note(fact)

    def of(self, kind: type[F]) -> list[F]:
        """In the order of slices, and of time within each. The list stays up to date."""
        return self._of_kind[kind]

    def in_time_order(self, kind: type[F]) -> list[F]:
        return sorted(self._of_kind[kind], key=lambda fact: fact.timestamp)

    def by(self, kind: type[F], name: str) -> dict[Hashable, F]:
        """The first fact with each value of a field. It stays up to date."""
        if name not in self._indexes[kind]:
            index = {getattr(fact, name): fact for fact in reversed(self._of_kind[kind])}
            self._indexes[kind][name] = index
        return self._indexes[kind][name]

    @property
    def last_timestamp(self) -> int:
        return max((fact.timestamp for each in self._of_kind.values() for fact in each), default=0)
