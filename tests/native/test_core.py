"""The C core, under the address and undefined-behaviour sanitizers."""

import platform
import re
import subprocess
from pathlib import Path

import pytest
from support import ROOT

HERE, NATIVE = Path(__file__).parent, ROOT / "native"
FLAGS = "-O1 -g -D_GNU_SOURCE -Wall -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"


def build(folder, main, *parts, flags=FLAGS):
    walker = [
        "base/system.c",
        "base/lookup.c",
        "walk/unwind/*.c",
        f"arch/{platform.machine()}/effects.c",
    ]
    sources = [path for part in (*walker, *parts) for path in NATIVE.glob(part)]
    command = ["cc", *flags.split(), "-DSEEDED", f"-I{NATIVE}", "-o", folder / "checked"]
    subprocess.run([*command, HERE / main, *sources, "-ldl"], check=True)
    return folder / "checked"


def run(*command):
    # Leak detection needs ptrace, and the core never calls malloc.
    result = subprocess.run(command, capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert result.returncode == 0, result.stderr.decode()


@pytest.fixture(scope="module")
def units(tmp_path_factory):
    parts = [f"base/{name}.c" for name in ("own_memory", "pages", "address_map", "sparse_bits")]
    parts += ["walk/merge/*.c", "methods/heap/*blocks.c", "methods/heap/tables.c"]
    return build(tmp_path_factory.mktemp("units"), "units.c", *parts)


@pytest.mark.parametrize("unit", re.findall(r"RUN\((?!unit)(\w+)", (HERE / "units.c").read_text()))
def test_unit(units, unit):
    run(units, unit)


def test_damaged_unwind_tables(tmp_path):
    run(build(tmp_path, "fuzz_unwind.c"))


def test_reading_code_agrees_with_the_tables_at_every_instruction(tmp_path):
    # The sanitizers' own functions would be most of the instructions.
    program = build(tmp_path, "step_by_step.c", "base/own_memory.c", flags="-O1 -D_GNU_SOURCE")
    stops, cut, impossible = map(int, subprocess.check_output(program).split())
    assert stops > 10_000
    assert cut < stops / 2
    assert not impossible
