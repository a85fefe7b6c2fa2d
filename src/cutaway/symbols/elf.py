"""An ELF file on disk: whether it is the one that ran, its code, and its separate debug file."""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from cutaway.model.text import decode
from cutaway.symbols import debuginfod
from cutaway.symbols.elf_file import ElfFile, string_at, unpack

_FUNCTION, _KIND_BITS, _BUILD_ID = 2, 0xF, 3
_SYMBOL = struct.Struct("<IBxHQ8x")
_DEFINED_VERSION, _VERSION_NAME = struct.Struct("<12xII"), struct.Struct("<I")
_NEEDED_FILE, _NEEDED_VERSION = struct.Struct("<2xH4xII"), struct.Struct("<8xII")
VDSO = "[vdso]"
DEBUG_ROOT = "/usr/lib/debug"
UNREADABLE = (OSError, ValueError)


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
def open_elf(path: str) -> Iterator[ElfFile]:
    if path != VDSO and not os.path.isfile(path):
        raise FileNotFoundError(path)
    with io.BytesIO(own_vdso()) if path == VDSO else open(path, "rb") as file:
        yield ElfFile(file)


def build_id_of(elf: ElfFile) -> str:
    ids = (note.content for note in elf.notes() if (note.owner, note.kind) == (b"GNU", _BUILD_ID))
    return next(ids, b"").hex()


def is_same_build(elf: ElfFile, path: str, expected: str | None) -> bool:
    modified = 0 if path == VDSO else os.stat(path).st_mtime_ns
    # Go's linker leaves the build id out of the notes that are loaded.
    return expected in (identity(build_id_of(elf), modified), identity("", modified))


def has_dwarf(elf: ElfFile) -> bool:
    return any(map(elf.section, (".debug_info", ".zdebug_info")))


def find_debug_file(elf: ElfFile, path: str) -> str | None:
    """Looks where gdb does, and takes only a file that belongs to this build."""
    build_id = build_id_of(elf)
    candidates = [f"{DEBUG_ROOT}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"] if build_id else []
    checksum = None
    if section := elf.section(".gnu_debuglink"):
        link = elf.content(section)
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


@cache
def exported_names(path: str) -> frozenset[str]:
    with open_elf(path) as elf:
        return frozenset(exported_addresses(elf))


def exported_addresses(elf: ElfFile) -> dict[str, int]:
    """Without NumPy, since a program that records itself asks this."""
    if not (section := elf.section(".dynsym")):
        return {}
    rows, names = elf.content(section), elf.strings_of(section)
    whole_rows = rows[: len(rows) - len(rows) % _SYMBOL.size]
    return {
        decode(string_at(names, name)): address
        for name, info, index, address in _SYMBOL.iter_unpack(whole_rows)
        if index and info & _KIND_BITS == _FUNCTION
    }


def defined_versions(elf: ElfFile) -> set[str]:
    if not (section := elf.section(".gnu.version_d")):
        return set()
    table, names, offset, found = elf.content(section), elf.strings_of(section), 0, set()
    for _ in range(min(section.info, len(table))):
        to_name, to_next = unpack(_DEFINED_VERSION, table, offset)
        (name,) = unpack(_VERSION_NAME, table, offset + to_name)
        found.add(decode(string_at(names, name)))
        offset += to_next
    return found


def needed_versions(elf: ElfFile) -> set[str]:
    if not (section := elf.section(".gnu.version_r")):
        return set()
    table, names, file_at, found = elf.content(section), elf.strings_of(section), 0, set()
    for _ in range(section.info):
        count, to_first, to_next_file = unpack(_NEEDED_FILE, table, file_at)
        offset = file_at + to_first
        for _ in range(count):
            name, to_next = unpack(_NEEDED_VERSION, table, offset)
            found.add(decode(string_at(names, name)))
            offset += to_next
        file_at += to_next_file
    return found
