"""Everything that can be asked of a view. The command line's options have the same names."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

FrameMode = Literal["mixed", "python", "native", "all", "mine"]
Split = Literal["process", "thread"]
WaitKinds = Literal["locks", "all"]
Grouping = Literal["module", "package"]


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
                values = value if isinstance(value, list | tuple) else [value]
                changes[name] = tuple(map(int if name == "cpu" else str, values))
            else:
                changes[name] = value
        return replace(self, **changes)

    def of_rows(self) -> Self:
        """Without those that go by thread or stack, which can apply after the rows are summed."""
        return replace(self, process=(), thread=(), module=(), focus=(), ignore=())

    @property
    def implied_method(self) -> str | None:
        return "contention" if self.resource else "memory" if self.type else None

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
