"""An ELF file on disk: whether it is the one that ran, its code, and its separate debug file."""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from cutaway.model.text import decode
from cutaway.symbols import debuginfod

_VARIABLE, _FUNCTION = 1, 2
EXECUTABLE = 1
"""Among a segment's flags."""
VDSO = "[vdso]"
DEBUG_ROOT = "/usr/lib/debug"
UNREADABLE = (OSError, ValueError, ELFError)


def identity(build_id: str, modified_ns: int) -> str:
    """What tells one build of a binary from the next."""
    return build_id or f"modified-{modified_ns}"


@cache
def own_vdso() -> bytes:
    """The kernel gives every process the same one. It is kept, since symbolic only borrows it."""
    line = next(
        line
        for line in Path("/proc/self/maps").read_bytes().splitlines()
        if line.endswith(b" [vdso]")
    )
    start, end = (int(bound, 16) for bound in line.split()[0].split(b"-"))
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), end - start, start)


@contextmanager
def open_elf(path: str) -> Iterator[Any]:
    if path != VDSO and not os.path.isfile(path):
        raise FileNotFoundError(path)
    with io.BytesIO(own_vdso()) if path == VDSO else open(path, "rb") as file:
        elf = ELFFile(file)
        elf.get_section = cache(elf.get_section)  # Every search would parse them all again.
        yield elf


def build_id_of(elf: Any) -> str:
    holders = elf.iter_sections("SHT_NOTE") if elf.num_sections() else elf.iter_segments("PT_NOTE")
    for holder in holders:
        for note in holder.iter_notes():
            if note["n_type"] == "NT_GNU_BUILD_ID":
                return str(note["n_desc"])
    return ""


def is_same_build(elf: Any, path: str, expected: str | None) -> bool:
    modified = 0 if path == VDSO else os.stat(path).st_mtime_ns
    # Go's linker leaves the build id out of the notes that are loaded.
    return expected in (identity(build_id_of(elf), modified), identity("", modified))


def has_dwarf(elf: Any) -> bool:
    return any(map(elf.get_section_by_name, (".debug_info", ".zdebug_info")))


def find_debug_file(elf: Any, path: str) -> str | None:
    """Looks where gdb does, and takes only a file that belongs to this build."""
    build_id = build_id_of(elf)
    candidates = [f"{DEBUG_ROOT}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"] if build_id else []
    checksum = None
    if section := elf.get_section_by_name(".gnu_debuglink"):
        link = section.data()
        name, checksum = os.fsdecode(link.partition(b"\0")[0]), int.from_bytes(link[-4:], "little")
        folder = os.path.dirname(path)
        candidates += [
            f"{root}/{name}" for root in (folder, f"{folder}/.debug", DEBUG_ROOT + folder)
        ]
    if fetched := debuginfod.cached_file(build_id):
        candidates.append(str(fetched))
    for candidate in candidates:
        try:
            with open_elf(candidate) as debug:
                if candidate != path and (
                    build_id_of(debug) == build_id
                    if build_id
                    else zlib.crc32(Path(candidate).read_bytes()) == checksum
                ):
                    return candidate
        except UNREADABLE:
            continue
    return None


def _symbols(elf: Any, section_name: str, kind: int) -> Iterator[tuple[int, int, str]]:
    """(address, size, name). pyelftools would take a second for a large table."""
    if section := elf.get_section_by_name(section_name):
        yield from _decoded(elf, section, section.data(), kind)


def _decoded(elf: Any, section: Any, rows: bytes, kind: int) -> Iterator[tuple[int, int, str]]:
    names = elf.get_section(section["sh_link"]).data()
    for name, info, _, index, address, size in struct.iter_unpack("<IBBHQQ", rows):
        if index and info & 15 == kind:
            yield address, size, decode(names[name : names.index(0, name)])


def functions_behind_empty(elf: Any) -> dict[str, str]:
    """For the name of a function without code, that of the one at the same address."""
    import numpy as np

    if not (section := elf.get_section_by_name(".symtab")):
        return {}
    rows = np.frombuffer(section.data(), [("rest", "<u8"), ("address", "<u8"), ("size", "<u8")])
    # np.isin would import numpy.ma, which takes longer than all of this.
    empty = np.sort(rows["address"][rows["size"] == 0])
    first, end = (empty.searchsorted(rows["address"], side) for side in ("left", "right"))
    rows = rows[first < end]
    functions = list(_decoded(elf, section, rows.tobytes(), _FUNCTION))
    with_code = {address: name for address, size, name in functions if size}
    return {
        name: with_code[address]
        for address, size, name in functions
        if not size and address in with_code
    }


def exported_functions(elf: Any) -> dict[int, str]:
    """The plainest name of each, by address."""
    functions = _symbols(elf, ".dynsym", _FUNCTION)
    by_plainness = sorted(functions, key=lambda each: (each[2].startswith("_"), len(each[2])))
    return {address: name for address, _, name in reversed(by_plainness)}


@cache
def exported_names(path: str) -> frozenset[str]:
    with open_elf(path) as elf:
        return frozenset(exported_addresses(elf))


def exported_addresses(elf: Any) -> dict[str, int]:
    return {name: address for address, _, name in _symbols(elf, ".dynsym", _FUNCTION)}


def defined_versions(elf: Any) -> set[str]:
    sections = elf.iter_sections("SHT_GNU_verdef")
    return {next(names).name for each in sections for _, names in each.iter_versions()}


def needed_versions(elf: Any) -> set[str]:
    sections = elf.iter_sections("SHT_GNU_verneed")
    return {name.name for each in sections for _, names in each.iter_versions() for name in names}


def functions(elf: Any) -> Iterator[tuple[int, int, str]]:
    return _symbols(elf, ".symtab", _FUNCTION)


def variables(elf: Any) -> list[tuple[int, int, str]]:
    return [*_symbols(elf, ".symtab", _VARIABLE), *_symbols(elf, ".dynsym", _VARIABLE)]


def read_code(elf: Any, start: int, end: int) -> bytes:
    for segment in elf.iter_segments("PT_LOAD"):
        inside = start - segment["p_vaddr"]
        if 0 <= inside < segment["p_filesz"]:
            elf.stream.seek(segment["p_offset"] + inside)
            return bytes(elf.stream.read(min(end - start, segment["p_filesz"] - inside)))
    return b""


def symbols_containing(elf: Any, part: bytes) -> list[str]:
    section = elf.get_section_by_name(".strtab")
    return [decode(name) for name in section.data().split(b"\0") if part in name] if section else []
