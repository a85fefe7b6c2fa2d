"""Everything that can be asked of a view. The command line's options have the same names."""

from dataclasses import dataclass
from typing import Literal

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
    focus: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    resource: tuple[str, ...] = ()
    waits: WaitKinds = "locks"
    type: tuple[str, ...] = ()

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
