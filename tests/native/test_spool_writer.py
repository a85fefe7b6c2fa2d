"""The agent's side of the spool, read back by the schema alone."""

import ctypes
import mmap
import os
import subprocess
import sys
import typing
from collections import Counter
from contextlib import contextmanager

import pytest
import write_spool_format
from support import ROOT

from cutaway.model.errors import CutawayError
from cutaway.model.registry import METHODS
from cutaway.recorder.settings import Settings
from cutaway.recorder.spool import SpoolFolder
from cutaway.spool import facts, records
from cutaway.spool.extents import extents_in_use
from cutaway.spool.header import (
    EXTENT_MAGIC,
    FIRST_EXEC_ID,
    SMALLEST_EXTENT,
    ExtentHeader,
    FreeExtents,
    Header,
    free_extents_at,
)

HEADER_BYTES = ctypes.sizeof(ExtentHeader)


class Spool:
    def __init__(self, folder):
        self.folder = folder
        self.bytes = mmap.mmap(folder.descriptor, folder.capacity)

    @property
    def header(self):
        return Header.from_buffer_copy(self.bytes)

    def extents(self):
        """Those in use, oldest first."""
        found, offset = {}, self.header.settings.first_extent
        while offset < self.header.used:
            extent = ExtentHeader.from_buffer_copy(self.bytes, offset)
            assert extent.magic == EXTENT_MAGIC
            if extent.begun_at:
                found[offset] = extent
            offset += extent.size
        return sorted(found.items(), key=lambda item: item[1].begun_at)

    def read(self, offset, extent):
        for index in range(extent.record_count):
            at = offset + HEADER_BYTES + index * records.RECORD_BYTES
            if self.bytes[at] in records.RECORDS:
                yield records.RECORDS[self.bytes[at]].from_buffer_copy(self.bytes, at)
            else:
                yield self._fact(offset, facts.FactRecord.from_buffer_copy(self.bytes, at))

    def all(self, kind):
        return [
            each for place in self.extents() for each in self.read(*place) if type(each) is kind
        ]

    def _fact(self, extent_offset, record):
        self.bytes.seek(extent_offset + record.data_offset)
        end, kind = self.bytes.tell() + record.data_size, facts.FACTS[record.type]
        _, *hints = typing.get_type_hints(kind).values()
        fact = kind(record.timestamp, *(self._field(hint, end) for hint in hints))
        assert self.bytes.tell() == end
        return fact

    def _field(self, hint, end):
        if hint is int:
            return int.from_bytes(self.bytes.read(8), "little")
        if hint is bytes:
            return self.bytes.read(int.from_bytes(self.bytes.read(4), "little"))
        if hint is str:
            coding = {2: "utf-16-le", 4: "utf-32-le"}.get(self._field(int, end), "latin-1")
            return self._field(bytes, end).decode(coding)
        items = []
        while self.bytes.tell() < end:
            items.append(self._field(*typing.get_args(hint), end))
        return items

    def offer(self, offset, size):
        settings = self.header.settings
        at = free_extents_at(settings, (size // SMALLEST_EXTENT).bit_length() - 1)
        queue = FreeExtents.from_buffer(self.bytes, at)
        slots = ctypes.c_uint32 * settings.free_extent_slots
        ring = slots.from_buffer(self.bytes, at + ctypes.sizeof(queue))
        ring[queue.offered % len(ring)] = offset // SMALLEST_EXTENT
        queue.offered += 1

    def free_sealed(self):
        """Returns their records, and leaves rubbish in their place."""
        found = []
        for offset, extent in self.extents():
            if extent.sealed_at:
                found += self.read(offset, extent)
                body = slice(offset + HEADER_BYTES, offset + extent.size)
                self.bytes[body] = b"\xff" * (extent.size - HEADER_BYTES)
                ExtentHeader.from_buffer(self.bytes, offset).begun_at = 0
                self.offer(offset, extent.size)
        return found


@pytest.fixture
def new_spool(monkeypatch):
    folders = []

    def make(capacity, *methods):
        monkeypatch.setenv("CUTAWAY_SPOOL_BYTES", str(capacity))
        folders.append(SpoolFolder(Settings(tuple(METHODS[name] for name in methods or ["cpu"]))))
        return Spool(folders[-1])

    yield make
    for folder in folders:
        folder.remove()


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    program, native = tmp_path_factory.mktemp("writer") / "writer", ROOT / "native"
    sources = [
        *native.glob("spool/*.c"),
        *(native / f"base/{name}.c" for name in ("system", "lookup", "pages")),
    ]
    flags = ["-D_GNU_SOURCE", "-Wall", "-Werror", f"-I{native}", "-o", program]
    subprocess.run(["cc", *flags, ROOT / "tests/native/write_spool.c", *sources], check=True)

    @contextmanager
    def start(spool):
        def do(letters):
            running.stdin.write(letters.encode())
            running.stdin.flush()
            assert running.stdout.read(len(letters)) == letters.encode()

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([program, spool.folder.path], **pipes) as running:
            yield do

    return start


def record(spool, program):
    invitation = f"{FIRST_EXEC_ID:x}:{spool.folder.path}"
    added = {"LD_PRELOAD": str(spool.folder.agent), "CUTAWAY_SPOOL": invitation}
    subprocess.run([sys.executable, "-S", "-c", program], env=os.environ | added, check=True)


def test_the_headers_are_current():
    for path, text in write_spool_format.headers().items():
        assert path.read_text() == text


def test_a_run_far_longer_than_the_spool_loses_nothing(new_spool, writer):
    spool, read = new_spool(1 << 18), []
    with writer(spool) as do:
        for letters in ["rb" * 10] * 100 + ["f"]:
            do(letters)
            read += spool.free_sealed()
    assert [each.duration for each in read] == list(range(100_000))
    assert (spool.header.lost_records, spool.header.is_full) == (0, 0)


def test_a_spool_is_full_only_when_nothing_is_free(new_spool, writer):
    spool = new_spool(1 << 18)
    with writer(spool) as do:
        do("r" * 100)
    header = spool.header
    assert (header.is_full, header.used) == (1, header.settings.capacity)
    assert len(spool.all(records.Pace)) + header.lost_records == 10_000


def test_offers_of_what_is_no_free_extent_are_passed_over(new_spool, writer):
    spool = new_spool(1 << 18)
    with writer(spool) as first, writer(spool) as second:
        first("r")
        (in_use, _), *_ = spool.extents()
        for offset in (SMALLEST_EXTENT, in_use, in_use + SMALLEST_EXTENT, 1 << 40):
            spool.offer(offset, SMALLEST_EXTENT)
        second("r")
    assert [each.duration for each in spool.all(records.Pace)] == [*range(100)] * 2


def test_a_full_table_of_known_code_gives_fresh_ids(new_spool, writer):
    spool = new_spool(1 << 20)
    slots = spool.header.settings.known_code_slots
    with writer(spool) as do:
        do("k" * (slots + 100))
    assert len({each.id for each in spool.all(facts.ObjectType)}) == slots + 100


CHILD = """
import dataclasses
def work(): return [bytearray(len(str(i))) for i in range(9)]
for name in "AB": dataclasses.make_dataclass(name, ["x"])(work())
"""


def test_executed_processes_tell_of_their_code_once(new_spool):
    spool = new_spool(1 << 28, "calls", "memory")
    child = f"subprocess.run([sys.executable, '-S', '-c', {CHILD!r}], check=True)"
    record(spool, f"import subprocess, sys\nfor _ in range(3): {child}")
    processes = {each.id for each in spool.all(facts.Process)}
    assert len(processes) == 4
    assert {extent.process for _, extent in spool.extents()} == processes
    for kind in (facts.Module, facts.Builtin, facts.ObjectType):
        told = [each._replace(timestamp=0, id=0) for each in spool.all(kind)]
        assert set(Counter(told).values()) == {1}
    (work,) = (each.id for each in spool.all(facts.Code) if each.name == "work")
    frame = records.FrameKind.PYTHON << records.FRAME_KIND_SHIFT | work << records.FRAME_ID_SHIFT
    whole = frame | records.WHOLE_FUNCTION
    stacks = [each.stack for each in spool.all(records.Node) if each.frame == whole]
    assert stacks == [stacks[0]] * 3
    methods = [each for each in spool.all(facts.GeneratedMethod) if each.owner in ("A", "B")]
    assert len(methods) == len({each.code for each in methods}) == 2


@pytest.mark.parametrize("text", ["lots", "-5", "12", "1.5e9"])
def test_a_bad_capacity_is_refused(new_spool, text):
    with pytest.raises(CutawayError, match="CUTAWAY_SPOOL_BYTES must be a whole number"):
        new_spool(text)


def test_a_header_that_changes_while_it_is_copied_is_not_believed(new_spool, writer, monkeypatch):
    """The first copy has the seal, but a count from before the writer's last records."""
    spool = new_spool(1 << 20)
    with writer(spool) as do:
        do("rr")
    (offset, whole), *_ = spool.extents()
    assert whole.sealed_at
    torn = ExtentHeader.from_buffer_copy(whole)
    torn.record_count = 1
    copies, read = [bytes(torn)], os.pread
    monkeypatch.setattr(
        os, "pread", lambda *call: copies.pop() if copies and call[2] == offset else read(*call)
    )
    assert bytes(extents_in_use(spool.folder.descriptor)[offset]) == bytes(whole)
    assert not copies
