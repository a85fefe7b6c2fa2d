"""What must be known of a process before anything is loaded into it."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cutaway.model import processor
from cutaway.model.living import status_of
from cutaway.recorder.agent import agent_path
from cutaway.recorder.capabilities import ptrace_remedy
from cutaway.recorder.injection.refusal import NotNowError, RefusalError
from cutaway.symbols import elf
from cutaway.symbols.elf_file import EXECUTABLE

_MAPPING = re.compile(rb"^(\w+)-(\w+) (\S+) (\w+) \S+ \d+ *(.*)$", re.MULTILINE)
_C_LIBRARY = re.compile(r"/libc(\.so\.6|-[\d.]+\.so)( \(deleted\))?$")
# Before glibc 2.34, threads and dlopen are in libraries of their own.
_SPLIT_OFF = re.compile(r"/lib(pthread|dl)(\.so\.\d|-[\d.]+\.so)( \(deleted\))?$")
_NEVER_UNLOADED = re.compile(
    r"/(ld-linux|ld-2\.|libpthread|libm\.so|libm-2\.|libpython|libstdc\+\+|libgcc_s)"
)
_NEEDED = ("__errno_location", "pthread_create", "pthread_detach", "dlopen", "dlsym", "dlerror")
_WITHOUT_LIBDL = {"dlopen": "__libc_dlopen_mode", "dlsym": "__libc_dlsym"}
AGENT_FILE_PREFIX = "cutaway-agent-"


class Mapping(NamedTuple):
    start: int
    end: int
    access: str
    offset: int
    path: str


class Binary(NamedTuple):
    bias: int
    functions: dict[str, int]
    code_end: int
    """From there to the end of that page, nothing is in use."""
    is_go: bool
    versions: set[str]


class Target:
    """It describes one program. After an exec, its memory can no longer be written."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        try:
            self.memory = os.open(f"/proc/{pid}/mem", os.O_RDWR)
        except PermissionError as error:
            raise RefusalError(f"may not be traced; {ptrace_remedy()}") from error
        self.mappings: list[Mapping] = []
        self._binaries: dict[str, Binary | None] = {}

    def read_mappings(self) -> None:
        self.mappings = [
            Mapping(
                int(start, 16), int(end, 16), access.decode(), int(offset, 16), os.fsdecode(path)
            )
            for start, end, access, offset, path in _MAPPING.findall(
                Path(f"/proc/{self.pid}/maps").read_bytes()
            )
        ]

    def mapping_at(self, address: int) -> Mapping | None:
        return next((each for each in self.mappings if each.start <= address < each.end), None)

    def is_examined(self, path: str) -> bool:
        return path in self._binaries

    def binary(self, path: str) -> Binary | None:
        """None if its file is gone, or is another by now."""
        if path not in self._binaries:
            self._binaries[path] = self._examine(path)
        return self._binaries[path]

    def _examine(self, path: str) -> Binary | None:
        first = next((each for each in self.mappings if each.path == path), None)
        if not first or first.offset or not path.startswith("/"):
            return None
        folder = f"/proc/{self.pid}"
        places = [f"{folder}/map_files/{first.start:x}-{first.end:x}", f"{folder}/root{path}", path]
        for place in [f"{folder}/exe"] if path == self.program else places:
            try:
                with open(place, "rb") as file:
                    # The first page has the build id, and the program never changes that.
                    start = file.read(1024)
                if start == os.pread(self.memory, len(start), first.start):
                    return _read_binary(place, first.start)
            except elf.UNREADABLE:
                continue
        return None

    @cached_property
    def program(self) -> str:
        return os.readlink(f"/proc/{self.pid}/exe")

    @cached_property
    def c_library(self) -> str:
        for each in self.mappings:
            if _C_LIBRARY.search(each.path):
                return each.path
        if any("ld-musl" in each.path for each in self.mappings):
            raise RefusalError("is built for musl, and the agent needs glibc")
        if (
            any(re.search(r"/ld-(linux|2\.)", each.path) for each in self.mappings)
            or not self.mappings
        ):
            raise NotNowError("is still starting")
        raise RefusalError("is statically linked, and so cannot load a library")

    @property
    def c_libraries(self) -> list[str]:
        others = (each.path for each in self.mappings if _SPLIT_OFF.search(each.path))
        return [self.c_library, *dict.fromkeys(others)]

    def check(self, agent_name: str) -> None:
        """Raises the reason why it cannot take the agent."""
        program = self.binary(self.program)
        if not all(map(self.binary, self.c_libraries)) or not program:
            raise RefusalError("has a C library that was replaced after it started; restart it")
        if program.is_go:
            raise RefusalError("is a Go program, whose threads have no room for C code")
        if not self._has_versions_for_agent():
            raise RefusalError("has a glibc that is too old for this build of the agent")
        if not self.functions()["pthread_create"]:
            raise RefusalError("has no libpthread, which a glibc before 2.34 needs for a thread")
        for path in {each.path for each in self.mappings}:
            if "/cutaway_agent" in path and self._has_spool():
                raise RefusalError("was started by `cutaway record`, or records itself")
            if AGENT_FILE_PREFIX in path and agent_name not in path:
                raise RefusalError("has the agent of another Cutaway version; restart it")
            if re.search(r"/lib(a|t|l|m|hwa)san\.so", path):
                raise RefusalError("runs under a sanitizer; start it with `cutaway record`")
        if "shstk" in status_of(self.pid).get("x86_Thread_features", ""):
            raise RefusalError("has a shadow stack, which keeps a thread from being borrowed")
        if processor.FLAG_FOR_BORROWING not in Path("/proc/cpuinfo").read_bytes().split():
            raise RefusalError("runs on a processor that cannot save all its registers")

    def _has_versions_for_agent(self) -> bool:
        library = self.binary(self.c_library)
        with elf.open_elf(str(agent_path())) as agent:
            return library is not None and elf.needed_versions(agent) <= library.versions

    def _has_spool(self) -> bool:
        return any("cutaway-spool-" in each.path for each in self.mappings)

    def functions(self) -> dict[str, int]:
        """0 for one that it lacks."""
        found: dict[str, int] = {}
        for library in filter(None, map(self.binary, self.c_libraries)):
            for name in {*_NEEDED, *_WITHOUT_LIBDL.values()} & library.functions.keys():
                found.setdefault(name, library.bias + library.functions[name])
        return {
            name.lstrip("_"): found.get(name) or found.get(_WITHOUT_LIBDL.get(name, name), 0)
            for name in _NEEDED
        }

    def room_for(self, size: int) -> int:
        """The address of so many unused bytes in a page of code."""
        others = (each.path for each in self.mappings if _NEVER_UNLOADED.search(each.path))
        for path in dict.fromkeys([self.c_library, self.program, *others]):
            if binary := self.binary(path):
                end = binary.bias + binary.code_end
                mapping = self.mapping_at(end - 1)
                if mapping and "x" in mapping.access and mapping.end - end >= size:
                    return mapping.end - size
        raise RefusalError("has no room for the loader in its code")


def _read_binary(path: str, start: int) -> Binary:
    with elf.open_elf(path) as file:
        segments = file.loaded
        code = [each for each in segments if each.flags & EXECUTABLE]
        return Binary(
            bias=start - (segments[0].address - segments[0].offset),
            functions=elf.exported_addresses(file),
            versions=elf.defined_versions(file),
            code_end=max((each.address + each.memory_size for each in code), default=0),
            is_go=any(note.owner == b"Go" for note in file.notes()),
        )
