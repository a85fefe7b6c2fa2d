"""What to record."""

import os
from dataclasses import dataclass

from cutaway.model.errors import CutawayError
from cutaway.model.methods import CALLS, CPU, MEMORY, METHODS, Method
from cutaway.model.spool import PATTERN_BYTES

MOST_PATHS = 250_000


def parse_methods(names: str) -> tuple[Method, ...]:
    try:
        return tuple(dict.fromkeys(METHODS[name.strip().lower()] for name in names.split(",")))
    except KeyError as error:
        raise CutawayError(
            f"there is no method {error}; there are: {', '.join(METHODS)}"
        ) from error


@dataclass(frozen=True)
class Settings:
    methods: tuple[Method, ...] = (CPU,)
    rate: int = 1000
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    most_paths: int = MOST_PATHS
    sample_bytes: int | None = None

    def __post_init__(self) -> None:
        if len(clashing := [method.name for method in self.methods if not method.combines]) > 1:
            raise CutawayError(
                f"{' and '.join(clashing)} would measure each other; record one at a time"
            )
        if (self.include or self.exclude) and CALLS not in self.methods:
            raise CutawayError("--include and --exclude go with --method calls")
        if self.sample_bytes and MEMORY not in self.methods:
            raise CutawayError("--sample-bytes goes with --method memory")
        if len(self.patterns) >= PATTERN_BYTES:
            raise CutawayError(
                f"--include and --exclude take {PATTERN_BYTES} characters in all; use *"
            )

    @property
    def period(self) -> int:
        return round(1e9 / self.rate)

    @property
    def patterns(self) -> bytes:
        """As the agent reads them."""
        return b"".join(
            os.fsencode(f"{sign}{pattern.strip().replace('::', '.')}\0")
            for sign, options in (("+", self.include), ("-", self.exclude))
            for option in options
            for pattern in option.split(",")
        )
