"""What the words of a filter stand for in a profile."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cutaway.model.columnar import Array
from cutaway.model.durations import parse_duration
from cutaway.model.errors import CutawayError
from cutaway.model.moments import parse_moment
from cutaway.model.profile import CONTENDED_KINDS, EVENT_TABLES, ProfileData
from cutaway.model.scan import Keep
from cutaway.query.context_matching import ContextMatching
from cutaway.query.filters import FILTERS, LAST_SECOND, Filters
from cutaway.query.frame_modes import shown_stacks
from cutaway.query.idle import BLOCKED_STATES, idle_stacks
from cutaway.query.no_match import NoMatchError, some_of
from cutaway.query.query import Query
from cutaway.query.shown_names import short_names_of, shown_as


def with_marks_resolved(profile: ProfileData, filters: Filters) -> Filters:
    """A name that was given several times means its first, or its first after the start."""
    marks = profile.marks
    for edge, name in (("start", filters.start_mark), ("end", filters.end_mark)):
        if name is None:
            continue
        if name not in marks.name and (moment := parse_moment(name)):
            filters = filters.narrowed(**{edge: _since_start(profile, moment)})
            continue
        times = np.sort(marks.timestamp[marks.name == name] / 1e9).tolist()
        times += {"start": [0], "end": [LAST_SECOND]}.get(name, [])
        if not times:
            raise CutawayError(
                f"{name!r} is not a number of seconds, a date or a mark; there are: "
                f"{some_of(['start', *marks.name, 'end'])}"
            )
        later = [time for time in times if edge == "start" or time > (filters.start or 0)]
        filters = filters.narrowed(**{edge: (later or times)[0]})
    if filters.last:
        if not profile.run.wall_time:
            raise CutawayError("this file does not tell when it ended, so --last cannot apply")
        end = profile.run.wall_time / 1e9 if filters.end is None else filters.end
        start = max(end - parse_duration("--last", filters.last), 0)
        filters = replace(filters, last=None, start=start)
    return filters


def _since_start(profile: ProfileData, moment: int) -> float:
    if profile.run.started_at is None:
        raise CutawayError("this file does not tell when it began; give seconds since its start")
    return max(moment / 1e9 - profile.run.started_at, 0)


class Matching:
    """What the conditions in filters.py are made of. An array says which rows of a table match."""

    def __init__(self, profile: ProfileData, query: Query, table: str = "samples") -> None:
        self.profile: ProfileData = profile
        self.filters: Filters = query.filters
        self.query = query
        self.columns = {column.name for column in EVENT_TABLES[table].schema()}
        self.contexts: ContextMatching = ContextMatching(profile, query.filters)

    @property
    def last_moment(self) -> str:
        """Of an event, in SQL."""
        return "greatest(end_time - 1, timestamp)" if "end_time" in self.columns else "timestamp"

    def types(self, words: Sequence[str]) -> Array:
        """A type's module may be left out, as in `ndarray`."""
        names = self.profile.types.name
        whole = [
            [word] if word in names else [name for name in names if name.endswith(f".{word}")]
            for word in words
        ]
        return self.named(
            [name for word, each in zip(words, whole, strict=True) for name in each or [word]],
            "type",
            names,
        )

    def named(
        self,
        words: Sequence[str],
        noun: str,
        names: Array,
        ids: Array | None = None,
        is_numbered: bool = False,
    ) -> Array:
        """By name, by id, or as `#N` for the Nth row: ids and names can both repeat.

        With no words, every row."""
        numbers, chosen = np.arange(len(names)) + 1, np.full(len(names), not words)
        ids = numbers if is_numbered else ids
        for word in words:
            matches = names == word
            if ids is not None and re.fullmatch(r"\d{1,18}", word, re.ASCII):
                matches |= ids == int(word)
            elif re.fullmatch(r"#\d{1,18}", word, re.ASCII):
                matches |= numbers == int(word[1:])
            if not matches.any():
                raise NoMatchError(
                    f"no {noun} has the id or name {word!r}; there are: {some_of(names)}"
                )
            chosen |= matches
        return chosen

    def processes(self) -> Array:
        table = self.profile.processes
        return self.named(self.filters.process, "process", table.name, table.pid)

    def threads(self) -> Array:
        """Those that no filter rules out."""
        chosen = np.ones(len(self.profile.threads), bool)
        for name, declared in FILTERS.items():
            if declared.column == "thread" and (value := getattr(self.filters, name)):
                chosen &= np.asarray(declared.keeps(self, value))
        return chosen

    def without_idleness(self) -> Keep | str:
        if "state" in self.columns:
            is_busy = ~self.profile.remembered(idle_stacks)
            return Keep("stack", is_busy, exempt=f"state NOT IN {BLOCKED_STATES}")
        if "resource" in self.columns and not self.filters.resource:
            return Keep("resource", np.isin(self.profile.resources.kind, CONTENDED_KINDS))
        return "true"

    def events(self) -> Array:
        names = self.profile.events.name
        words = [word if word in names else word.replace("_", "-") for word in self.filters.event]
        return self.named(words, "event", names)

    def stacks_containing(self, patterns: Sequence[str], option: str) -> Array:
        """Hidden frames count too, so that the frame mode changes no total."""
        profile = self.profile
        names, short = profile.functions.name, profile.remembered(short_names_of).of
        # A C++ name from the screen is seldom the regular expression for itself.
        copied = {
            pattern: shown_as(profile, dict(enumerate(names)), pattern)
            for pattern in patterns
            if re.search(r"[<(\[…]", pattern)
        }
        try:
            expressions = [re.compile(pattern) for pattern in patterns if not copied.get(pattern)]
        except re.error as error:
            raise CutawayError(f"{option} takes a regular expression: {error}") from error
        matches = np.array(
            [
                any(each.search(name) or each.search(short(name)) for each in expressions)
                for name in names
            ],
            bool,
        )
        for functions in copied.values():
            matches[functions] = True
        return profile.tree.along_paths(
            np.logical_or, matches[profile.frames.function][profile.stacks.frame]
        )

    def stacks_executing_in(self, names: Sequence[str]) -> Array:
        result: Array = np.any([self._executing_in(name) for name in names], axis=0)
        return result

    def _executing_in(self, name: str) -> Array:
        shown = shown_stacks(self.profile, self.query.frames)
        profile, modules = shown.profile, shown.profile.modules
        matches = (modules.name == name) | (modules.path == name)
        if self.query.by == "package" or not matches.any():
            matches |= modules.package == name
        if not matches.any():
            raise NoMatchError(
                f"no module or package is named {name!r}; `--view modules` lists them"
            )
        is_inside = matches[profile.functions.module[profile.frames.function]]
        # The rows of the modules view, unless this mode hides the module altogether.
        is_ever_shown = is_inside[shown.frame].any()
        result: Array = is_inside[
            shown.frame[shown.node_of_stack] if is_ever_shown else profile.stacks.frame
        ]
        return result
