"""Everything that can be asked of a view. The command line's options have the same names."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

from cutaway.model.errors import CutawayError
from cutaway.model.registry import METHODS

FrameMode = Literal["mixed", "python", "native", "all", "mine"]
Split = Literal["process", "thread"]
WaitKinds = Literal["locks", "all"]
Grouping = Literal["module", "package"]

METHODS_WITH_WAITS = [name for name, method in METHODS.items() if method.takes_all_waits]
"""Those to which `waits` can apply."""
LAST_SECOND = 1e9
"""Later than the end of any recording."""


def _require_word(option: str, value: object, words: Any) -> None:
    """`words` is a Literal."""
    if value not in get_args(words):
        raise CutawayError(f"{option} takes {' or '.join(get_args(words))}, not {value!r}")


def _require_number(
    option: str, value: Any, least: int, most: float = math.inf, is_whole: bool = True
) -> None:
    is_number = isinstance(value, Integral if is_whole else Real) and not isinstance(value, bool)
    if value is not None and not (is_number and least <= value <= most):
        limits = f"of {least} or more" if most == math.inf else f"from {least} to {most:g}"
        raise CutawayError(f"{option} takes a {'whole ' * is_whole}number {limits}, not {value!r}")


def _as_number(value: Any) -> Any:
    """What is not one is left as it is, to be refused."""
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?\d{1,18}", value) else value


@dataclass(frozen=True)
class Filters:
    process: tuple[str, ...] = ()
    thread: tuple[str, ...] = ()
    cpu: tuple[int, ...] = ()
    module: tuple[str, ...] = ()
    start: float | None = None
    end: float | None = None
    start_mark: str | None = None
    end_mark: str | None = None
    focus: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    resource: tuple[str, ...] = ()
    waits: WaitKinds = "locks"
    type: tuple[str, ...] = ()
    event: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for option, seconds in (("--from", self.start), ("--to", self.end)):
            if seconds is not None and not seconds >= 0:
                raise CutawayError(
                    f"{option} takes a mark, or seconds since the start, which {seconds:g} is not"
                )
        for cpu in self.cpu:
            _require_number("--cpu", cpu, 0, 2**31)
        _require_word("--waits", self.waits, WaitKinds)

    def narrowed(self, **given: Any) -> Self:
        """A filter takes one value or several; `start` and `end` take seconds or a mark's name."""
        changes: dict[str, Any] = {}
        for name, value in given.items():
            if value is None:
                continue
            if name in ("start", "end"):
                is_number = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", str(value))
                changes |= {name: None, f"{name}_mark": None}
                changes |= {name: float(value)} if is_number else {f"{name}_mark": value}
            elif isinstance(getattr(self, name, None), tuple):
                values = (
                    value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
                )
                changes[name] = tuple(map(_as_number if name == "cpu" else str, values))
            else:
                changes[name] = value
        return replace(self, **changes)

    def of_rows(self) -> Self:
        """Without those that go by thread or stack, which can apply after the rows are summed."""
        return replace(self, process=(), thread=(), module=(), focus=(), ignore=())

    @property
    def implied_method(self) -> str | None:
        for method in METHODS.values():
            if any(getattr(self, name) for name in method.own_filters):
                return method.name
        return None

    @property
    def keeps_whole_threads(self) -> bool:
        return replace(self, process=(), thread=(), waits="locks") == Filters()

    @property
    def window(self) -> tuple[int, int]:
        """In nanoseconds."""
        end = LAST_SECOND if self.end is None else min(self.end, LAST_SECOND)
        start = min(self.start or 0, LAST_SECOND)
        if start > end:
            raise CutawayError("--from is after --to; both are seconds since the start")
        return round(start * 1e9), round(end * 1e9)

    @property
    def has_window(self) -> bool:
        return self.start is not None or self.end is not None


@dataclass(frozen=True)
class Query:
    view: str = "summary"
    method: str | None = None
    filters: Filters = Filters()
    frames: FrameMode = "mixed"
    split: Split | None = None
    top_threads: int | None = None
    columns: str | None = None
    sort: str | None = None
    limit: int | None = None
    depth: int | None = None
    by: Grouping = "module"
    function: str | None = None
    asm: bool = False
    root: str | None = None
    invert: bool = False
    hot_path: bool = False
    trim: float | None = None
    fold: float | None = None

    def __post_init__(self) -> None:
        _require_word("--frames", self.frames, FrameMode)
        _require_word("--by", self.by, Grouping)
        if self.split is not None:
            _require_word("--split", self.split, Split)
        _require_number("--limit", self.limit, 0)
        _require_number("--depth", self.depth, 1)
        _require_number("--top-threads", self.top_threads, 1)
        _require_number("--trim", self.trim, 0, 100, is_whole=False)
        _require_number("--fold", self.fold, 0, 100, is_whole=False)
        for name in ("method", "columns", "sort", "function", "root"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value.strip(" ,")):
                raise CutawayError(f"--{name} takes a name, not {value!r}")
