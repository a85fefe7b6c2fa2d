"""Everything that can be asked of a view. The command line's options have the same names."""

from dataclasses import dataclass
from typing import Literal

from cutaway.model.errors import CutawayError
from cutaway.model.registry import METHODS
from cutaway.query.filters import Filters
from cutaway.query.requirements import require_number, require_word

FrameMode = Literal["mixed", "python", "native", "all", "mine"]
Split = Literal["process", "thread"]
Grouping = Literal["module", "package"]

METHODS_WITH_WAITS = [name for name, method in METHODS.items() if method.takes_all_waits]
"""Those to which `waits` can apply."""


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
        require_word("--frames", self.frames, FrameMode)
        require_word("--by", self.by, Grouping)
        if self.split is not None:
            require_word("--split", self.split, Split)
        require_number("--limit", self.limit, 0)
        require_number("--depth", self.depth, 1)
        require_number("--top-threads", self.top_threads, 1)
        require_number("--trim", self.trim, 0, 100, is_whole=False)
        require_number("--fold", self.fold, 0, 100, is_whole=False)
        for name in ("method", "columns", "sort", "function", "root"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value.strip(" ,")):
                raise CutawayError(f"--{name} takes a name, not {value!r}")
