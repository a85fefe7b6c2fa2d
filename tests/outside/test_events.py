import os
import sys

import pytest
from pytest import approx
from support import by_the_clock

from cutaway.recorder.capabilities import available_events

EVENTS, CUT = available_events(), "[stack cut]"
TOUCH = """
    import mmap
    def touch(pages):
        memory = mmap.mmap(-1, pages * mmap.PAGESIZE)
        for page in range(pages): memory[page * mmap.PAGESIZE] = 1
    def few(): touch(2000)
    def many(): touch(6000)
    def naps():
        for _ in range(50): time.sleep(0.002)
    few(), many(), naps()
"""


def under(stacks, name):
    return sum(amount for path, amount in stacks.items() if name in path)


def test_page_faults_match_the_pages_touched(shop):
    program = shop.compile("""
        #include <sys/mman.h>
        KEEP void touch(int pages) {
            char *memory = mmap(0, pages * getpagesize(), 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            for (int page = 0, size = getpagesize(); page < pages; page++) memory[page * size] = 1;
        }
        int main(void) { touch(1500); }
    """)
    recording = shop.record(program, options="--event page-faults:1")
    row = recording.function("touch")
    assert row["exclusive_page_faults_events"] == row["exclusive_page_faults_samples"] <= 1500
    assert "inclusive_time" not in row
    # Other users' buffers are too small to hold them all while the recorder waits for a processor.
    if os.geteuid() == 0 or "were lost" not in recording.warnings:
        assert row["exclusive_page_faults_samples"] == 1500


@pytest.mark.skipif("context-switches" not in EVENTS, reason="needs to sample the kernel")
def test_several_events_with_python_stacks(shop):
    options = (
        "--event page-faults:20 --event context-switches --event task-clock --method cpu,contention"
    )
    recording = shop.record(sys.executable, shop.script(TOUCH), options=options)
    # On a busy machine the recorder misses some turns. Those stacks must be cut, and never wrong.
    faults, switches = map(recording.stacks, ("page_faults_events", "context_switches_events"))
    for name, pages in (("few", 2000), ("many", 6000)):
        assert pages * 0.95 - under(faults, CUT) <= under(faults, name) <= pages * 1.05
    assert under(switches, "naps") + under(switches, CUT) >= 44
    with by_the_clock():
        assert under(faults, "few") + under(faults, "many") > 0
        assert under(switches, "naps") <= 56
    totals = recording.table("functions").totals
    assert totals["page_faults_events"] == totals["page_faults_samples"] * 20 > 8000
    assert len(recording.rows("processes")) == 1
    table = recording.table("functions", event=("context-switches",))
    assert list(table.totals) == [
        "context_switches_events",
        "context_switches_samples",
        "time",
        "samples",
    ]


def test_faults_that_the_recorder_reads_late_get_no_earlier_caller(shop):
    script = shop.script("""
        import mmap, os, signal
        def touch(pages):
            memory = mmap.mmap(-1, pages * mmap.PAGESIZE)
            for page in range(pages): memory[page * mmap.PAGESIZE] = 1
        def watched(): touch(2000)
        def unwatched(): touch(400)
        time.sleep(0.05), watched(), os.kill(os.getppid(), signal.SIGSTOP), time.sleep(0.05)
        unwatched(), os.kill(os.getppid(), signal.SIGCONT), time.sleep(0.05)
    """)
    recording = shop.record(sys.executable, script, options="--event page-faults:20")
    assert under(recording.stacks("page_faults_events"), "watched") <= 2040


def test_an_event_for_each_call(shop):
    script = shop.script("import os; os.closerange(3, 2000)\n" + TOUCH.replace("\n    ", "\n"))
    recording = shop.record(sys.executable, script, options="--method calls --event page-faults")
    assert recording.function("few")["inclusive_page_faults_events"] == approx(2000, abs=10)
    assert recording.function("touch")["exclusive_page_faults_events"] == approx(8000, abs=10)
    assert recording.function("touch")["calls"] == 2


@pytest.mark.skipif("cycles" in EVENTS, reason="test_counters.py is for this machine")
def test_what_there_is_instead_of_hardware_events(shop):
    refusal = shop.refusal("record", "--event", "cpi", "true", status=125)
    assert "no hardware counters" in refusal
    assert "page-faults" in refusal


def test_stopping_at_every_fault_does_not_repeat_them(shop):
    """The first read of the vDSO's clock is a fault that a pending signal aborts."""
    script = shop.script("burn(0.05)")
    recording = shop.record(
        sys.executable, "-S", script, options="--event task-clock --event page-faults:1"
    )
    assert 0 < recording.table("functions").totals["page_faults_events"] < 4000


def test_ranking_calls_by_their_event_keeps_their_times(shop):
    options = "--method calls --event page-faults --include app"
    recording = shop.record(sys.executable, shop.script(TOUCH), options=options)
    row = recording.function("touch", event=("page-faults",))
    assert row["calls"] == 2
    assert row["inclusive_elapsed_time"] > 0
