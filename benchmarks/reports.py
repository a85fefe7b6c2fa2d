"""Reading: 100,000 samples of a real program, and the same repeated to 10 million"""

import ctypes
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    CUTAWAY,
    Command,
    cost_of,
    cutaway,
    peer,
    print_table,
    spread,
    workload,
)
from cutaway.loading import open_profile
from cutaway.model.scan import Scan, total
from cutaway.recorder.launch import Launch
from cutaway.recorder.settings import Settings
from cutaway.spool.extents import SpoolReader
from cutaway.spool.header import EXTENT_MAGIC, ExtentHeader, Header
from cutaway.spool.records import Sample

_RATE, _SECONDS, _ROUNDS = 10_000, 10, 3
_SAVE = "import cutaway; cutaway.load('unfinished').save('large.cutaway')"
_VIEWS = ["summary", "functions", "lines", "modules", "call-tree", "call-tree --invert", "threads"]


def _row(title: str, command: list[str]) -> list[str]:
    seconds, peak = min(cost_of(command) for _ in range(2))
    return [title, f"{seconds:.2f} s", f"{peak / 1e6:,.0f} MB"]


def _from_the_end(*commands: Command) -> float:
    """Seconds from the program's last line, through the rest of its recording, to the report."""
    with subprocess.Popen(commands[0], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as tool:
        end = float(tool.communicate()[0].splitlines()[-1])
    for command in commands[1:]:
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.monotonic() - end


def _beside_perf(program: list[str]) -> None:
    """perf leaves its unwinding to the report, so our ingest must count too."""
    ours = [*CUTAWAY, "report", "--view", "functions", "run.cutaway"]
    tools = {"Cutaway": (cutaway(f"--rate {_RATE}"), ours, "run.cutaway")}
    if record := peer(f"perf record -q -N -o perf.data --call-graph dwarf -F {_RATE}"):
        theirs = [record[0], "report", "--children", "--stdio", "--no-inline", "-g", "none"]
        tools["perf"] = (record, theirs, "perf.data")
    first: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(_ROUNDS):
        for name, (recording, report, _file) in tools.items():
            first[name].append(_from_the_end([*recording, *program], report))
    store = open_profile(Path("run.cutaway")).store
    samples, rows = store.totals(Scan("samples"), all=total("samples"))["all"], []
    for name, (_, report, file) in tools.items():
        size = Path(file).stat().st_size / samples
        rows.append([name, spread(first[name], " s"), *_row("", report)[1:], f"{size:,.1f}"])
    titles = ["From the end to the report", "A second report", "Its memory", "Bytes a sample"]
    print_table([f"{samples:,} samples", *titles], rows)


def _repeat_samples(descriptor: int, count: int) -> None:
    """Appends later copies of a spool's samples, until it has about that many."""
    spool, content = SpoolReader(descriptor, None), bytearray()
    spool.look()
    spool.line_up({}, is_over=True)
    while piece := spool.next_slice():
        content += piece.arrays[Sample].tobytes()
        if piece.is_last:
            break
    samples = np.frombuffer(content, Sample)
    length = int(np.ptp(samples["timestamp"]))
    size = 1 << (samples.nbytes + ctypes.sizeof(ExtentHeader)).bit_length()
    with open(descriptor, "r+b", closefd=False) as file:
        file.seek(spool.header.used)
        for _ in range(round(count / len(samples)) - 1):
            samples["timestamp"] += length
            start = ExtentHeader(
                magic=EXTENT_MAGIC,
                size=size,
                record_count=len(samples),
                data_start=size,
                begun_at=samples["timestamp"].min(),
            )
            file.write((bytes(start) + samples.tobytes()).ljust(size, b"\0"))
        spool.header.used = file.tell()
        file.seek(0)
        file.write(spool.header)


def _at_scale(program: list[str]) -> None:
    silent = ["sh", "-c", 'exec "$@" >/dev/null', "sh", *program]
    recorder, rows = Launch(silent, Settings(rate=_RATE)), []
    try:
        recorder.wait()
        recorder.stop_recording()
        Path("unfinished").write_bytes(recorder.session.to_bytes())
        header = Header.read(recorder.spool.descriptor)
        for millions in (1, 10):
            _repeat_samples(recorder.spool.descriptor, millions * 10**6)
            rows.append(_row(f"Ingest and save, {millions} million", [sys.executable, "-c", _SAVE]))
            for view in _VIEWS if millions > 1 else _VIEWS[1:2]:
                command = [*CUTAWAY, "report", "large.cutaway", "--view", *view.split()]
                rows.append(_row(f"`--view {view}`, {millions} million", command))
            with recorder.spool.path.open("r+b") as file:
                file.write(header)
    finally:
        recorder.spool.remove()
    print_table(["Command", "Time", "Memory"], rows)


def run() -> None:
    program = workload("long_job.py", _SECONDS)
    _beside_perf(program)
    _at_scale(program)
