"""Writing other tools' formats: a module for each."""

from importlib import import_module
from typing import IO, TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    from cutaway.query.selection import Selection

WRITERS = ("folded", "pprof", "otlp", "speedscope", "firefox", "callgrind", "pstats", "parquet")


class Writer(Protocol):
    IS_GZIPPED: bool

    def recognises(self, start: bytes, is_whole: bool) -> bool:
        """Whether a file is of this format, and so may be replaced. `start` is unpacked."""

    def write(self, selection: "Selection", file: IO[bytes]) -> None: ...


def writer(name: str) -> Writer:
    return cast(Writer, import_module(f"{__name__}.{name}"))
