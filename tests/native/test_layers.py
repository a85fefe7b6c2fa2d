"""Calls between the C files point one way, as do those between their folders."""

import platform
import re
import subprocess
from graphlib import TopologicalSorter

import pytest
from elftools.elf.elffile import ELFFile
from support import ROOT

from cutaway.model import processor

NATIVE = ROOT / "native"
SOURCES = sorted(path.relative_to(NATIVE) for path in NATIVE.rglob("*.[ch]"))
WALKERS = ["arch", "base", "spool", "walk/unwind", "walk/cpython", "walk/merge"]
AGENT = [*WALKERS, "agent/capture", "agent"]


def layer_of(file):
    if file.parts[0] == "methods":
        return "/".join(file.parts[:2])
    return "arch" if file.parts[0] == "arch" else str(file.parent)


def is_built_here(file):
    is_foreign = file.parts[0] == "arch" and file.parts[1] != platform.machine()
    can_be_built = processor.CAN_PATCH or "patching" not in file.parts
    return file.suffix == ".c" and can_be_built and not is_foreign


def usable_from(layer):
    """Methods, the hooks and the sampler outside know nothing of each other."""
    if layer in AGENT:
        return AGENT[: AGENT.index(layer) + 1]
    return [*(WALKERS if layer in ("outside", "loader") else AGENT), layer]


def stands_in_for_a_library(symbol):
    """The agent means the C library's malloc, even where it has a hook of that name."""
    is_exported = symbol["st_other"]["visibility"] == "STV_DEFAULT"
    return is_exported and not symbol.name.startswith("cutaway_")


@pytest.fixture(scope="module")
def uses(tmp_path_factory):
    """For each file, those whose functions or variables its object code refers to."""
    built, homes, needs = tmp_path_factory.mktemp("objects") / "each.o", {}, {}
    for source in filter(is_built_here, SOURCES):
        flags = ["-c", "-D_GNU_SOURCE", "-fvisibility=hidden", "-I.", "-o", built]
        flags += ["-mgeneral-regs-only"] * source.match("patching/probes.c")
        subprocess.run(["cc", *flags, source], cwd=NATIVE, check=True)
        with built.open("rb") as file:
            symbols = list(ELFFile(file).get_section_by_name(".symtab").iter_symbols())
        needs[source] = {each.name for each in symbols if each["st_shndx"] == "SHN_UNDEF"}
        for symbol in symbols:
            is_shared = symbol["st_info"]["bind"] != "STB_LOCAL"
            if (
                is_shared
                and symbol.name not in needs[source]
                and not stands_in_for_a_library(symbol)
            ):
                homes.setdefault(symbol.name, []).append(source)

    def home(name, user):  # The agent and the sampler outside are linked apart.
        is_outside = layer_of(user) == "outside"
        return min(homes[name], key=lambda file: (layer_of(file) == "outside") != is_outside)

    return {user: {home(name, user) for name in needs[user] & homes.keys()} for user in needs}


def test_no_files_call_each_other_in_a_circle(uses):
    assert sum(map(len, uses.values())) > len(uses)
    TopologicalSorter(uses).prepare()


def test_folders_use_only_those_below(uses):
    wrong = []
    for source in SOURCES:
        included = re.findall(r'#include "(.+)"', (NATIVE / source).read_text())
        for used in (*uses.get(source, ()), *map(type(source), included)):
            if layer_of(used) not in usable_from(layer_of(source)):
                wrong.append(f"{source} uses {used}")
    assert wrong == []


@pytest.mark.parametrize(
    ("pattern", "layer"),
    [(r"\bspool->", "spool"), (r"(?i)x86|ia32|\bREG_R|%r[a-z]{2}\b", "arch")],
    ids=["the spool's header", "the processor"],
)
def test_one_folder_knows(pattern, layer):
    knowing = {
        layer_of(each) for each in SOURCES if re.search(pattern, (NATIVE / each).read_text())
    }
    assert knowing == {layer}
