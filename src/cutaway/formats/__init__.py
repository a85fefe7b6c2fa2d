"""Other tools' files: a module for each format."""

from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from cutaway.formats.importer import Importer
from cutaway.model.profile import ProfileData

# In the order in which they are tried.
READERS = {
    "perf_data": "perf.data",
    "pstats": "pstats",
    "pprof": "pprof",
    "speedscope": "speedscope",
    "chrome_trace": "a Chrome trace",
    "cpuprofile": ".cpuprofile",
    "callgrind": "callgrind",
    "visual_studio": "Visual Studio CSV",
    "vtune": "VTune CSV",
    "perf_script": "perf script",
    "folded": "folded stacks",
}


class Reader(Protocol):
    def recognises(self, start: bytes) -> bool: ...

    def read(self, path: Path, importer: Importer) -> ProfileData: ...


def reader(name: str) -> Reader:
    return cast(Reader, import_module(f"{__name__}.{name}"))
