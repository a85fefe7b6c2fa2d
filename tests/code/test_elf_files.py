"""Our own reader of ELF files, against pyelftools and against damage."""

import random
from contextlib import suppress
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from cutaway.recorder.agent import library_path
from cutaway.symbols import elf
from cutaway.symbols.symbol_table import FUNCTION, SymbolTable

LIBC = next(
    line.split()[-1]
    for line in Path("/proc/self/maps").read_text().splitlines()
    if "/libc.so" in line or "/libc-" in line
)


@pytest.mark.parametrize("path", [LIBC, str(library_path("outside"))], ids=["libc", "ours"])
def test_it_reads_what_pyelftools_reads(path):
    with open(path, "rb") as file, elf.open_elf(path) as ours:
        theirs = ELFFile(file)
        assert [(each.name, each.address, each.size) for each in ours.sections] == [
            (each.name, each["sh_addr"], each["sh_size"]) for each in theirs.iter_sections()
        ]
        (note,) = theirs.get_section_by_name(".note.gnu.build-id").iter_notes()
        assert elf.build_id_of(ours) == note["n_desc"]
        assert elf.defined_versions(ours) == {
            next(names).name
            for section in theirs.iter_sections("SHT_GNU_verdef")
            for _, names in section.iter_versions()
        }
        assert elf.needed_versions(ours) == {
            name.name
            for section in theirs.iter_sections("SHT_GNU_verneed")
            for _, names in section.iter_versions()
            for name in names
        }
        functions = [
            (each["st_value"], each["st_size"], each.name)
            for each in theirs.get_section_by_name(".dynsym").iter_symbols()
            if each["st_info"]["type"] == "STT_FUNC" and each["st_shndx"] != "SHN_UNDEF"
        ]
        assert elf.exported_addresses(ours) == {name: address for address, _, name in functions}
        table = SymbolTable.of(ours, ".dynsym", FUNCTION)
    assert all(each in table.at(each[0]) for each in functions)
    assert sorted(table.containing(b"st")) == sorted(each for each in functions if "st" in each[2])


def test_a_damaged_file_is_unreadable_and_nothing_worse(tmp_path):
    whole, chance = library_path("outside").read_bytes(), random.Random(1)
    with elf.open_elf(str(library_path("outside"))) as file:
        headers = [*range(4096), *range(len(whole) - 64 * len(file.sections), len(whole))]
    read = 0
    for _ in range(200):
        damaged = bytearray(whole)
        for offset in chance.sample(headers, 30):
            damaged[offset] = chance.randrange(256)
        (tmp_path / "damaged").write_bytes(damaged)
        with suppress(*elf.UNREADABLE), elf.open_elf(str(tmp_path / "damaged")) as file:
            for reader in (elf.build_id_of, elf.exported_addresses, elf.needed_versions):
                reader(file)
            SymbolTable.of(file, ".symtab", FUNCTION).containing(b"a")
            read += 1
    assert 0 < read < 200
