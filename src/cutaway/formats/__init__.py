"""Other tools' files: a module for each format."""

from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from cutaway.formats.importer import Importer
from cutaway.model.profile import ProfileData

# In the order in which they are tried.
READERS = {
    "perf_data": "perf.data",
    "pstats": "pstats",
    "pprof": "pprof",
    "callgrind": "callgrind",
    "visual_studio": "Visual Studio CSV",
    "vtune": "VTune CSV",
    "perf_script": "perf script",
    "austin": "Austin",
    "folded": "folded stacks",
}
# A JSON object's keys come in any order, so these are tried on the whole of it.
JSON_READERS = {
    "speedscope": "speedscope",
    "chrome_trace": "a Chrome trace",
    "cpuprofile": ".cpuprofile",
}


class Reader(Protocol):
    def recognises(self, start: bytes) -> bool: ...

    def read(self, path: Path, importer: Importer) -> ProfileData: ...


class JsonReader(Protocol):
    def recognises(self, content: Any) -> bool: ...

    def read(self, content: Any, importer: Importer) -> ProfileData: ...


def json_reader(name: str) -> JsonReader:
    return cast(JsonReader, import_module(f"{__name__}.{name}"))


def reader(name: str) -> Reader:
    return cast(Reader, import_module(f"{__name__}.{name}"))
