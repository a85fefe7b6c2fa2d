"""Every filter. A field of `Filters` gives its option, keyword, URL key, docs and condition.

The command line reads this before the program starts, so it imports nothing heavy.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, get_args

from cutaway.model.durations import parse_duration
from cutaway.model.errors import CutawayError
from cutaway.model.registry import METHODS
from cutaway.query.requirements import require_number, require_word

if TYPE_CHECKING:
    from cutaway.model.columnar import Array
    from cutaway.model.scan import Keep
    from cutaway.query.matching import Matching

WaitKinds = Literal["locks", "all"]
LAST_SECOND = 1e9
"""Later than the end of any recording."""
_DECIMAL = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class Filter(NamedTuple):
    key: str
    """The option without its dashes, and the key in the viewer's address."""
    metavar: str
    meaning: str
    column: str
    """The one that it goes by. Events without it refuse the filter."""
    keeps: Callable[["Matching", Any], "Array | str | Keep"]
    """From its value: whether each id in that column is kept, a condition in SQL, or a step."""
    takes: Literal["names", "numbers", "moment", "duration", "seconds", "count", "word", "flag"] = (
        "names"
    )
    words: Any = None
    """A Literal with the choice of words. The first is the default, and is a filter too."""

    @property
    def option(self) -> str:
        return f"--{self.key}"


def _declared(declaration: Filter) -> Any:
    default = () if declaration.takes in ("names", "numbers") else None
    default = get_args(declaration.words)[0] if declaration.words else default
    return field(default=default, metadata={"filter": declaration})


@dataclass(frozen=True)
class Filters:
    process: tuple[str, ...] = _declared(
        Filter(
            "process",
            "ID|NAME",
            "Keep a process.",
            "thread",
            lambda match, _: match.processes()[match.profile.threads.process],
        )
    )
    thread: tuple[str, ...] = _declared(
        Filter(
            "thread",
            "ID|NAME",
            "Keep a thread.",
            "thread",
            lambda match, words: match.named(
                words, "thread", match.profile.threads.name, match.profile.threads.tid
            ),
        )
    )
    task: tuple[str, ...] = _declared(
        Filter(
            "task",
            "NAME",
            "Keep a kind of task.",
            "context",
            lambda match, _: match.contexts.of_tasks(),
        )
    )
    span: tuple[str, ...] = _declared(
        Filter(
            "span",
            "NAME|#ID",
            "Keep such requests, jobs or tests, or one of them.",
            "context",
            lambda match, _: match.contexts.of_spans(),
        )
    )
    slowest: int | None = _declared(
        Filter(
            "slowest",
            "N",
            "Keep the N slowest spans.",
            "context",
            lambda match, _: match.contexts.of_spans(),
            takes="count",
        )
    )
    min_latency: float | None = _declared(
        Filter(
            "min-latency",
            "SECONDS",
            "Keep spans that took at least so long.",
            "context",
            lambda match, _: match.contexts.of_spans(),
            takes="seconds",
        )
    )
    max_latency: float | None = _declared(
        Filter(
            "max-latency",
            "SECONDS",
            "Keep spans that took less than that.",
            "context",
            lambda match, _: match.contexts.of_spans(),
            takes="seconds",
        )
    )
    label: tuple[str, ...] = _declared(
        Filter(
            "label",
            "KEY=VALUE",
            "Keep what has this label. Different keys must all match.",
            "context",
            lambda match, _: match.contexts.of_labels(),
        )
    )
    cpu: tuple[int, ...] = _declared(
        Filter(
            "cpu",
            "N",
            "Keep what ran on a logical processor.",
            "cpu",
            lambda _, numbers: f"cpu IN {tuple(map(int, numbers))}",
            takes="numbers",
        )
    )
    module: tuple[str, ...] = _declared(
        Filter(
            "module",
            "NAME",
            "Keep what was executing in a module or package.",
            "stack",
            lambda match, names: match.stacks_executing_in(names),
        )
    )
    start: float | None = _declared(
        Filter(
            "from",
            "SECONDS|MARK|TIME",
            "Keep what happened from then on. A TIME is like 2027-01-02T14:30.",
            "timestamp",
            lambda match, _: f"{match.last_moment} >= {match.filters.window[0]}",
            takes="moment",
        )
    )
    end: float | None = _declared(
        Filter(
            "to",
            "SECONDS|MARK|TIME",
            "Keep what happened before then.",
            "timestamp",
            lambda match, _: f"timestamp < {match.filters.window[1]}",
            takes="moment",
        )
    )
    last: str | None = _declared(
        Filter(
            "last",
            "DURATION",
            "Keep the last 15m, 2h or 7d: of a store, up to now; of a recording, up to its end.",
            "timestamp",
            lambda *_: "true",
            takes="duration",
        )
    )
    focus: tuple[str, ...] = _declared(
        Filter(
            "focus",
            "REGEX",
            "Keep stacks that contain such a function.",
            "stack",
            lambda match, patterns: match.stacks_containing(patterns, "--focus"),
        )
    )
    ignore: tuple[str, ...] = _declared(
        Filter(
            "ignore",
            "REGEX",
            "Drop stacks that contain such a function.",
            "stack",
            lambda match, patterns: ~match.stacks_containing(patterns, "--ignore"),
        )
    )
    event: tuple[str, ...] = _declared(
        Filter(
            "event",
            "NAME",
            "Keep an event's samples, and rank by it.",
            "event",
            lambda match, _: match.events(),
        )
    )
    resource: tuple[str, ...] = _declared(
        Filter(
            "resource",
            "NAME",
            "Contention: keep the waits for a lock.",
            "resource",
            lambda match, words: match.named(
                words, "resource", match.profile.resources.name, is_numbered=True
            ),
        )
    )
    waits: WaitKinds = _declared(
        Filter(
            "waits",
            "locks|all",
            "Wall and contention: all adds waiting for work.",
            "stack",
            lambda match, word: "true" if word == "all" else match.without_idleness(),
            takes="word",
            words=WaitKinds,
        )
    )
    type: tuple[str, ...] = _declared(
        Filter(
            "type",
            "NAME",
            "Memory: keep a type's blocks.",
            "type",
            lambda match, words: match.types(words),
        )
    )
    own_stacks: bool | None = _declared(
        Filter(
            "own-stacks",
            "",
            "Show a pool's work on the worker's own stack, and not under what handed it over.",
            "stack",
            lambda *_: "true",
            takes="flag",
        )
    )

    start_mark: str | None = None
    end_mark: str | None = None
    """Marks or dates. These, and `last`, become `start` and `end` once there is a profile."""

    def __post_init__(self) -> None:
        for name, declared in FILTERS.items():
            value = getattr(self, name)
            if declared.takes == "moment" and value is not None and not value >= 0:
                raise CutawayError(
                    f"{declared.option} takes a mark, or seconds since the start, which "
                    f"{value:g} is not"
                )
            if declared.takes == "duration" and value is not None:
                parse_duration(declared.option, value)
            if declared.takes == "numbers":
                for number in value:
                    require_number(declared.option, number, 0, 2**31)
            if declared.takes == "seconds":
                require_number(declared.option, value, 0, LAST_SECOND, is_whole=False)
            if declared.takes == "count":
                require_number(declared.option, value, 1)
            if declared.takes == "word":
                require_word(declared.option, value, declared.words)
        if self.last and (self.start, self.start_mark) != (None, None):
            raise CutawayError("--last and --from both say where to begin; give one")

    def narrowed(self, **given: Any) -> Self:
        """A filter takes one value or several; `start` and `end` take seconds or a mark's name."""
        changes: dict[str, Any] = {}
        for name, value in given.items():
            if value is None:
                continue
            takes = FILTERS[name].takes
            if takes == "moment":
                value = value.isoformat() if isinstance(value, date) else value
                is_number = re.fullmatch(_DECIMAL, str(value))
                changes |= {name: None, f"{name}_mark": None}
                changes |= {name: float(value)} if is_number else {f"{name}_mark": value}
            elif takes == "duration":
                is_span = isinstance(value, timedelta)
                changes[name] = f"{value.total_seconds():f}s" if is_span else str(value)
            elif takes == "word":
                changes[name] = value
            elif takes == "flag":
                changes[name] = value is not False or None
            elif takes in ("seconds", "count"):
                is_text = isinstance(value, str) and re.fullmatch(_DECIMAL, value)
                changes[name] = (
                    float(value) if takes == "seconds" and is_text else _as_number(value)
                )
            else:
                is_several = isinstance(value, Iterable) and not isinstance(value, str)
                convert = _as_number if takes == "numbers" else str
                changes[name] = tuple(map(convert, value if is_several else [value]))
        return replace(self, **changes)

    def go_only_by(self, *columns: str) -> bool:
        """Whether every filter that was given goes by one of these columns."""
        return all(
            declared.column in columns or getattr(self, name) in ((), None)
            for name, declared in FILTERS.items()
            if declared.takes not in ("word", "flag")
        )

    @property
    def implied_method(self) -> str | None:
        for method in METHODS.values():
            if any(getattr(self, name) for name in method.own_filters):
                return method.name
        return None

    @property
    def keeps_whole_threads(self) -> bool:
        return self.go_only_by("thread")

    @property
    def picks_single_spans(self) -> bool:
        by_latency = (self.slowest, self.min_latency, self.max_latency) != (None, None, None)
        return by_latency or any(word.startswith("#") for word in self.span)

    @property
    def window(self) -> tuple[int, int]:
        """In nanoseconds."""
        end = LAST_SECOND if self.end is None else min(self.end, LAST_SECOND)
        start = min(self.start or 0, LAST_SECOND)
        if start > end:
            raise CutawayError("--from is after --to; both are seconds since the start")
        return round(start * 1e9), round(end * 1e9)

    @property
    def without_time(self) -> Self:
        return replace(self, start=None, end=None, start_mark=None, end_mark=None, last=None)

    @property
    def has_window(self) -> bool:
        return self.start is not None or self.end is not None


FILTERS: dict[str, Filter] = {
    each.name: each.metadata["filter"] for each in fields(Filters) if each.metadata
}
"""By their keywords in the API."""


def _as_number(value: Any) -> Any:
    """What is not one is left as it is, to be refused."""
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?\d{1,18}", value) else value
