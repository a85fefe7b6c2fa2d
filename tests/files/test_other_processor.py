"""Each processor reads the other's recordings. These run alike on both."""

import platform
import struct
from dataclasses import replace

import pytest
from support import ROOT, Recording, table_of

from cutaway.compare.comparison import Comparison
from cutaway.loading import open_profiles
from cutaway.model.run import Run
from cutaway.spool.session import Session

OF_ARM, OF_X86 = (ROOT / f"tests/recordings/v2-{name}.cutaway" for name in ("of-arm", "cpu"))
EM_X86_64, EM_AARCH64 = 62, 183


def write_binary(path, machine, build_id, address, code):
    """The least ELF file that has a build id, and that code at that address."""
    note = struct.pack("<III4s", 4, len(build_id), 3, b"GNU") + build_id
    note_at = 64 + 2 * 56
    header = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header += struct.pack("<HHIQQQIHHHHHH", 2, machine, 1, 0, 64, 0, 0, 64, 56, 2, 64, 0, 0)
    segment = struct.Struct("<IIQQQQQQ")
    header += segment.pack(1, 5, note_at + len(note), address, address, len(code), len(code), 1)
    header += segment.pack(4, 4, note_at, 0, 0, len(note), len(note), 4)
    path.write_bytes(header + note + code)


@pytest.mark.parametrize(
    ("path", "function", "machine", "code", "expected", "costly"),
    [
        (
            OF_ARM, "fire", EM_AARCH64,
            "5f2403d5 ff4300d1 ff0700f9 1f0000f1 ffffffff 010080d2 e20740f9 c0035fd6 1f2003d5",
            ["bti", "sub", "str", "cmp", ".byte", "mov", "ldr", "ret"], "ldr",
        ),
        (
            OF_X86, "__clone3", EM_X86_64, "31ed 4c89c7 4889f8 90 ffd2 c3 90",
            ["xor", "mov", "mov", "nop", "call", "ret"], "call",
        ),
    ],
    ids=["aarch64", "x86_64"],
)  # fmt: skip
def test_disassembly(tmp_path, monkeypatch, path, function, machine, code, expected, costly):
    monkeypatch.chdir(tmp_path)
    asked = {"function": function, "method": "cpu", "asm": True, "frames": "all"}
    assert "not on this machine" in " ".join(Recording(path).table("source", **asked).warnings)
    profile = Recording(path).profile
    row = profile.functions.name.tolist().index(function)
    module = profile.functions.module[row]
    address = profile.frames.code_start[profile.frames.function == row][0]
    build_id = bytes.fromhex(profile.modules.identity[module])
    binary = tmp_path / profile.modules.path[module]
    write_binary(binary, machine, build_id, address, bytes.fromhex(code))
    rows = [row for row in Recording(path).rows("source", **asked) if row["kind"] == "instruction"]
    assert [row["source_text"].split()[0] for row in rows] == expected
    assert [row["source_text"].split()[0] for row in rows if row["inclusive_time"]] == [costly]


def test_arms_symbols_are_plain():
    names = set(Recording(OF_ARM).profile.functions.name)
    assert {"fire", "weigh", "[linker stub]"} <= names
    assert not any(name.startswith("$") for name in names)


def test_recordings_say_their_processor_and_can_be_merged(shop):
    arm, x86 = Recording(OF_ARM), Recording(OF_X86)
    assert (arm.profile.run.architectures, x86.profile.run.architectures) == (
        ["aarch64"],
        ["x86_64"],
    )
    assert shop.folded("main;work 3\n").profile.run.architectures == []
    both = open_profiles([OF_ARM, OF_X86])
    assert both.run.architectures == ["aarch64", "x86_64"]
    totals = [
        table_of(each, "functions", method="cpu").totals
        for each in (arm.profile, x86.profile, both)
    ]
    assert totals[0]["time"] + totals[1]["time"] == totals[2]["time"]


def test_a_comparison_warns():
    profile = Recording(OF_ARM).profile
    other = replace(profile, run=replace(profile.run, architectures=["x86_64"]))
    assert "different processors (aarch64 and x86_64)" in Comparison([other], [profile]).warnings[0]
    assert not Comparison([profile], [profile]).warnings


def test_an_unfinished_recording_must_be_finished_at_home(shop):
    other = "x86_64" if platform.machine() == "aarch64" else "aarch64"
    session = Session(str(shop.write("spool", "")), Run(architectures=[other]), "/", 0, None)
    (shop.folder / "run.cutaway").write_bytes(session.to_bytes())
    assert "another kind of processor" in shop.refusal("report", "run.cutaway")
