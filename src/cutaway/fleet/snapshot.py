"""The slices that a store had at one moment. They stay the same while compaction moves them."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar

from cutaway.fleet.batch import FORBIDDEN, Batch, Part, Trouble, attempt, gone_from
from cutaway.fleet.engines import Engine
from cutaway.fleet.layout import FileName, without_covered
from cutaway.fleet.listing import list_files
from cutaway.fleet.places import Place
from cutaway.fleet.stretch import Stretch
from cutaway.model.errors import CutawayError
from cutaway.model.text import counted

T = TypeVar("T")
_MOST_TRIES, _MOST_NAMED = 20, 20


class _ChangedError(Exception):
    """The parts are no longer those that were."""


class Snapshot:
    def __init__(self, place: Place, engine: Engine, stretch: Stretch) -> None:
        self.place, self.engine, self._stretch = place, engine, stretch
        self._names, foreign = list_files(place, stretch)
        self._skipped = dict.fromkeys(foreign, "is not a slice")
        self._lives: dict[str, tuple[int, int]] = {}
        for name in self._names:
            begin, end = self._lives.get(name.recorder, (name.begin, name.end))
            self._lives[name.recorder] = min(begin, name.begin), max(end, name.end)
        self._is_incomplete = False
        self.parts = self._choose_parts()

    def keep_recorders(self, recorders: Collection[str]) -> None:
        self._lives = {each: life for each, life in self._lives.items() if each in recorders}
        self.parts = self._choose_parts()

    def _choose_parts(self) -> list[Part]:
        names = [each for each in self._names if each.recorder in self._lives]
        (begin, end), parts = self._stretch.edges, list[Part]()
        for name in without_covered(each for each in names if each.path not in self._skipped):
            first, last = self._lives[name.recorder]
            low = max(begin, first) if name.begin < first else begin
            high = min(end, last) if name.end > last else end
            if name.end > low and name.begin < high:
                is_whole = low <= name.begin and name.end <= high
                parts.append(Part(len(parts), name, None if is_whole else (low, high)))
        return parts

    def steadily(self, read: Callable[[], T]) -> T:
        """Any use of `map` goes inside this. It starts again whenever the files have changed."""
        for _ in range(_MOST_TRIES):
            try:
                return read()
            except _ChangedError:
                continue
        raise CutawayError(f"the files in {self.place} keep changing as they are read; try again")

    def batches(self, parts: Sequence[Part] | None = None) -> list[Batch]:
        parts = self.parts if parts is None else parts
        count = min(self.engine.batch_count(len(parts)), len(parts))
        edges = [len(parts) * number // count for number in range(count)]
        return [
            Batch(self.place, list(parts[begin:end]))
            for begin, end in zip(edges, [*edges[1:], len(parts)], strict=False)
        ]

    def map(self, work: Callable[[Batch], T], batches: Sequence[Batch]) -> list[T]:
        try:
            results = self.engine.map(partial(attempt, work), batches)
            troubles = [each for each in results if isinstance(each, Trouble)]
            if not troubles:
                return [each for each in results if not isinstance(each, Trouble)]
            self._mend(troubles)
        except OSError as error:
            raise CutawayError(f"cannot read {self.place}: {error.strerror or error}") from error
        raise _ChangedError

    def watching(self, read: Callable[[], T]) -> T:
        """Like `map`, for work in this process whose failure is seldom a file's fault."""
        try:
            return read()
        except (CutawayError, OSError):
            if not (gone := gone_from(Batch(self.place, self.parts))):
                raise
        self._mend([Trouble(gone, {})])
        raise _ChangedError

    def _mend(self, troubles: list[Trouble]) -> None:
        for trouble in troubles:
            self._refuse_to_skip_what_only_workers_cannot_read(trouble)
            self._skipped |= {name.path: reason for name, reason in trouble.unreadable.items()}
        if gone := [name for trouble in troubles for name in trouble.gone]:
            self._names = list_files(self.place, self._stretch).names
            by_recorder = defaultdict[str, list[FileName]](list)
            for name in self._names:
                by_recorder[name.recorder].append(name)
            if any(name in by_recorder[name.recorder] for name in gone):
                raise CutawayError(f"the engine's workers cannot see the files in {self.place}")
            self._is_incomplete |= not all(
                any(other.covers(name) for other in by_recorder[name.recorder]) for name in gone
            )
        self.parts = self._choose_parts()

    def _refuse_to_skip_what_only_workers_cannot_read(self, trouble: Trouble) -> None:
        for name, reason in trouble.unreadable.items():
            if reason == FORBIDDEN and os.access(self.place.local_files([name.path])[0], os.R_OK):
                raise CutawayError(
                    f"the engine's workers may not read {name.path} in {self.place}; "
                    "run them as a user who may"
                )

    def warnings(self) -> list[str]:
        skipped = sorted(self._skipped.items(), key=lambda each: each[1] == "is not a slice")
        warnings = [f"{path} {reason}, and was skipped." for path, reason in skipped[:_MOST_NAMED]]
        for reason, count in Counter(reason for _, reason in skipped[_MOST_NAMED:]).items():
            warnings.append(f"{counted(count, 'more file')} skipped, as each {reason}.")
        deleted = "Some slices were deleted while the store was open, and their time is missing."
        return warnings + [deleted] * self._is_incomplete
