"""`record --store`, and what befalls its processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from ctypes import sizeof
from itertools import pairwise
from pathlib import Path

import pytest
from pytest import approx
from support import CUTAWAY, by_the_clock, needs, needs_root, wait_until

import cutaway
from benchmarks.recorder_costs import recorder_processes
from cutaway.fleet.layout import FileName, without_covered
from cutaway.spool.extents import extents_in_use
from cutaway.spool.records import RECORD_BYTES

COUNTER = """
    import os, sys, cutaway
    print(os.getpid(), flush=True)
    for line in sys.stdin:
        for _ in range(int(line)):
            with cutaway.span("step"): pass
        burn(0.1)
        print(time.process_time(), flush=True)
    sys.exit(7)
"""


class Service:
    def __init__(self, shop, *options, **environment):
        shop.script(COUNTER)
        self.store, self.scratch = shop.folder / "store", shop.folder / "scratch"
        self.scratch.mkdir()
        self.recorder = shop.spawn(
            *(*CUTAWAY, "record", "--store=store", *options, sys.executable, "app.py"),
            env=os.environ | {"TMPDIR": str(self.scratch)} | environment,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        self.pid = int(self.recorder.stdout.readline())

    def step(self, count):
        """Gives the program's CPU time so far."""
        print(count, file=self.recorder.stdin, flush=True)
        return float(self.recorder.stdout.readline())

    def worker(self):
        found = []

        def has_one():
            with suppress(OSError):  # One may end as it is looked at.
                found[:] = recorder_processes(self.recorder.pid)
            return len(found) == 3

        wait_until(has_one)
        return found[-1]

    def names(self):
        paths = (str(each.relative_to(self.store)) for each in self.store.glob("*/*/*.parquet"))
        return without_covered(filter(None, map(FileName.parse, paths)))

    def await_slice(self):
        now = time.time_ns()
        wait_until(lambda: any(name.end > now for name in self.names()), 100)

    def steps(self):
        return sum(row["count"] for row in cutaway.load(self.store).view("spans").rows)


def test_a_killed_worker_changes_no_number(shop):
    service = Service(shop, "--slice=0.1", "--label=host=web-1")
    service.step(100)
    service.await_slice()
    service.step(20)
    os.kill(service.worker(), signal.SIGKILL)
    service.step(3)
    service.await_slice()  # with the program idle
    assert service.steps() == 123
    cpu_time = service.step(4000)
    told = service.recorder.communicate()[1].splitlines()
    assert service.recorder.returncode == 7
    assert told == [
        "Recording to store, a slice every 0.1 s.",
        "cutaway: the process that makes slices died of signal 9; starting another",
        "Stopped recording to store.",
    ]
    assert service.steps() == 4123
    names = service.names()
    assert {name.host for name in names} == {"web-1"}
    assert all(one.end <= other.begin for one, other in pairwise(names))
    assert sorted(os.listdir(shop.folder)) == ["app.py", "scratch", "store"]
    assert os.listdir(service.scratch) == []
    rows = cutaway.load(service.store).view("functions").rows
    with by_the_clock():
        assert sum(row["exclusive_time"] for row in rows) == approx(cpu_time * 1e9, abs=1e8)


def test_a_worker_that_has_grown_makes_way_and_changes_no_number(shop):
    hurry = """
        import sys
        if "cutaway.always_on.worker" in sys.orig_argv:
            from cutaway.always_on import own_memory
            own_memory.SETTLING_SLICES = own_memory.MOST_GROWTH = 0
    """
    path = [shop.write("hurry/sitecustomize.py", hurry).parent, os.environ.get("PYTHONPATH", "")]
    service = Service(shop, "-q", "--slice=0.5", PYTHONPATH=":".join(map(str, path)))
    service.step(100)
    first = service.worker()
    wait_until(lambda: not Path(f"/proc/{first}").exists(), 100)
    service.step(20)
    service.await_slice()
    service.step(3)
    assert (service.recorder.communicate()[1], service.recorder.returncode) == ("", 7)
    assert service.steps() == 123


def test_sigterm_to_every_process_writes_the_last_slice(shop):
    service = Service(shop, "-q")
    service.step(5)
    for pid in (service.worker(), service.recorder.pid):
        os.kill(pid, signal.SIGTERM)
    assert service.recorder.wait() == -signal.SIGTERM
    assert service.recorder.stderr.read() == ""
    assert service.steps() == 5


def test_a_killed_recorder_leaves_its_slice_and_no_spool(shop):
    state = shop.folder / "state"
    service = Service(shop, "-q", XDG_STATE_HOME=str(state))
    service.step(5)
    wait_until(state.exists, 100)  # The worker makes it once it has its orders.
    service.recorder.kill()
    wait_until(service.names, 100)
    assert service.step(1) > 0
    assert service.steps() == 5
    assert os.listdir(service.scratch) == []


def test_a_stuck_worker_costs_records_and_the_recording_goes_on(shop):
    service = Service(shop, "--slice=0.1", CUTAWAY_SPOOL_BYTES=str(1 << 20))
    service.step(1)
    os.kill(worker := service.worker(), signal.SIGSTOP)
    service.step(20_000)
    os.kill(worker, signal.SIGCONT)
    service.await_slice()
    assert 1000 < (before := service.steps()) < 20_000
    service.step(10)
    service.recorder.communicate()
    assert service.steps() == before + 10
    assert "could not be written" in " ".join(cutaway.load(service.store).view().warnings)


def test_a_damaged_record_costs_one_slice(shop):
    service = Service(shop, "-q", "--slice=0.1")
    os.kill(worker := service.worker(), signal.SIGSTOP)
    service.step(5)
    with next(service.scratch.glob("*/cutaway-spool-*")).open("r+b") as spool:
        offset, header = max(
            extents_in_use(spool.fileno()).items(), key=lambda each: each[1].begun_at
        )
        spool.seek(offset + sizeof(header) + (header.record_count - 1) * RECORD_BYTES)
        spool.write(b"\xff")
    os.kill(worker, signal.SIGCONT)
    service.await_slice()
    service.step(10)
    assert "a slice could not be made" in service.recorder.communicate()[1]
    assert service.steps() == 10


@pytest.mark.parametrize("method", ["cpu", "wall"])
def test_a_running_process(shop, method):
    shop.script("print(flush=True), input(), burn(0.6)")
    with shop.running(sys.executable, "app.py") as program:
        options = ["--store=store", "--slice=0.2", f"--method={method}", f"--pid={program.pid}"]
        recorder = shop.spawn(*CUTAWAY, "record", *options, stderr=subprocess.PIPE)
        assert recorder.stderr.readline().startswith("Recording to store")
        wait_until(lambda: list(shop.folder.glob("store/*/*/*.parquet")), 100)
        program.communicate("\n")
        assert recorder.wait() == 0
    rows = cutaway.load(shop.folder / "store").view("functions").rows
    measure = "exclusive_running_time" if method == "wall" else "exclusive_time"
    with by_the_clock():
        assert sum(row[measure] for row in rows) == approx(6e8, abs=2e8)
        assert any(row["function_name"] == "app.burn" for row in rows)


@needs_root
@needs("unshare")
def test_the_whole_of_a_pid_namespace(shop):
    shop.compile("int main() { burn(0.15); }")
    loop = "until ls store/*/*/*.parquet; do sleep 0.1; done; for n in 1 2 3 4; do ./prog; done"
    record = [*CUTAWAY, "record", "--store=store", "--slice=0.2", "--all", "sh", "-c", loop]
    assert shop.run("unshare", "--pid", "--fork", "--mount-proc", *record).returncode == 0
    rows = cutaway.load(shop.folder / "store").view("processes").rows
    times = [row["inclusive_time"] for row in rows if row["process_name"] == "prog"]
    with by_the_clock():
        assert len(times) == 4
        assert sum(times) == approx(6e8, abs=2.5e8)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--store s --method calls", "not calls"),
        ("--store s --event page-faults", "--event does not go"),
        ("--store s -o x.cutaway", "-o does not go"),
        ("--store s --slice nan", "--slice takes"),
        ("--store s --keep 7", "--keep takes"),
        ("--keep 7d", "--keep goes with"),
        ("--slice 5", "--slice goes with"),
        ("--store file", "is a file"),
        ("--store file/below", "cannot write"),
    ],
)
def test_refusals_come_before_the_program(shop, options, words):
    shop.write("file", "")
    assert words in shop.refusal("record", *options.split(), "touch", "ran", status=125)
    assert os.listdir(shop.folder) == ["file"]
