"""Checks that a wheel is what its tag says, and that its libraries load into any program.

Usage: python tools/check_wheel.py WHEEL OLDEST_GLIBC
"""

import io
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

LARGEST_PAGE = {"x86_64": 4 << 10, "aarch64": 64 << 10}
TAG = re.compile(r"manylinux_(\d+)_(\d+)_(\w+)")
ALLOWED_TO_AGENT = re.compile(r"libc\.so\.6|ld-linux.*")


def as_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def faults_of_library(name: str, elf: Any, processor: str, glibc: str) -> Iterator[str]:
    for section in elf.iter_sections("SHT_GNU_verneed"):
        for version in (each.name for _, names in section.iter_versions() for each in names):
            if as_numbers(version.removeprefix("GLIBC_")) > as_numbers(glibc):
                yield f"needs {version}"
    versions = elf.get_section_by_name(".gnu.version")
    for index, symbol in enumerate(elf.get_section_by_name(".dynsym").iter_symbols()):
        is_needed = symbol["st_shndx"] == "SHN_UNDEF" and symbol["st_info"]["bind"] == "STB_GLOBAL"
        # The linker gives a version to all that it finds in the C library.
        if is_needed and not isinstance(versions.get_symbol(index)["ndx"], int):
            yield f"needs {symbol.name}, which glibc {glibc} lacks"
    for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED"):
        if "agent" in name and not ALLOWED_TO_AGENT.fullmatch(tag.needed):
            yield f"would bring {tag.needed} into the program"
    if any(each["p_align"] % LARGEST_PAGE[processor] for each in elf.iter_segments("PT_LOAD")):
        yield f"is not aligned for pages of {LARGEST_PAGE[processor]} bytes"


def faults_of_wheel(wheel: Path, glibc: str) -> Iterator[str]:
    claimed = TAG.search(wheel.stem)
    assert claimed, "the wheel has no manylinux tag"
    audit = [sys.executable, "-m", "auditwheel", "show", str(wheel)]
    found = TAG.search(subprocess.check_output(audit, text=True).split("platform", 1)[-1])
    if not found or found[3] != claimed[3] or int(found[2]) > int(claimed[2]):
        yield f"auditwheel finds it fit for {found[0] if found else 'no manylinux'}"
    with zipfile.ZipFile(wheel) as archive:
        for name in (each for each in archive.namelist() if each.endswith(".so")):
            elf = ELFFile(io.BytesIO(archive.read(name)))
            for fault in faults_of_library(name, elf, claimed[3], glibc):
                yield f"{name} {fault}"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    sys.exit("\n".join(f"{path.name}: {each}" for each in faults_of_wheel(path, sys.argv[2])) or 0)
