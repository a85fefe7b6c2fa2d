"""Recordings that outgrow their spool, read and killed while they run."""

import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support import Recording, wait_until

from cutaway.model.living import clocks_of
from cutaway.recorder import spare_room
from cutaway.recorder.descendants import children_of
from cutaway.spool.extents import extents_in_use
from cutaway.spool.header import Header
from cutaway.spool.session import Session

SPOOL_BYTES = 32 << 20
WAITS_IN_A_ROUND = 20_000  # 2.5 MB
# A round for each line of input. The test paces it, so a busy machine cannot overrun the spool.
PROGRAM = f"""
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    KEEP void *fail_to_lock(void *_) {{
        struct timespec past = {{-1}};
        while (getchar() == '\\n') {{
            for (int i = 0; i < {WAITS_IN_A_ROUND}; i++) pthread_mutex_timedlock(&mutex, &past);
            puts("done"), fflush(stdout);
        }}
        return 0;
    }}
    int main(void) {{
        pthread_t thread;
        pthread_mutex_lock(&mutex);
        pthread_create(&thread, 0, fail_to_lock, 0), pthread_join(thread, 0);
    }}
"""


def workers_of(recorder):
    workers = []
    for pid in children_of(recorder.pid):
        with suppress(OSError):  # One may end as it is looked at.
            if b"ingest_worker" in Path(f"/proc/{pid}/cmdline").read_bytes():
                workers.append(pid)
    return workers


def journal_of(worker):
    for descriptor in Path(f"/proc/{worker}/fd").iterdir():
        with suppress(FileNotFoundError):  # Its imports open and close files.
            if descriptor.readlink().name == "log":
                return descriptor.read_bytes()
    return b""


class Running:
    def __init__(self, shop, source=PROGRAM, method="contention"):
        self.shop, self.rounds = shop, 0
        (shop.folder / "tmp").mkdir()
        settings = {"CUTAWAY_SPOOL_BYTES": str(SPOOL_BYTES), "TMPDIR": str(shop.folder / "tmp")}
        program = shop.compile(source)
        self.recorder = shop.start(program, options=f"--method {method}", env=os.environ | settings)
        self.play(1, is_paced=False)
        pointer = shop.folder / "run.cutaway"
        wait_until(lambda: pointer.exists() and b"spool_path" in pointer.read_bytes())
        session = Session.from_bytes(pointer.read_bytes())
        self.spool = os.open(session.spool_path, os.O_RDONLY)

    def play(self, rounds, is_paced=True):
        for _ in range(rounds):
            wait_until(lambda: not is_paced or self.unread_bytes() < SPOOL_BYTES / 4, 60)
            self.recorder.stdin.write("\n"), self.recorder.stdin.flush()
            assert self.recorder.stdout.readline() == "done\n"
            self.rounds += 1

    def unread_bytes(self):
        return sum(each.size for each in extents_in_use(self.spool).values())

    def worker(self):
        (pid,) = workers_of(self.recorder)
        return pid

    def check_count(self):
        recording = Recording(self.shop.folder / "run.cutaway")
        waits = recording.function("fail_to_lock")["inclusive_contentions"]
        assert (waits, recording.profile.run.lost_records) == (self.rounds * WAITS_IN_A_ROUND, 0)

    def finish(self):
        summary = self.recorder.communicate()[1]
        assert self.recorder.returncode == 0, summary
        assert f"{self.rounds * WAITS_IN_A_ROUND:,} contentions" in summary
        self.check_count()


@pytest.fixture
def running(shop):
    result = Running(shop)
    yield result
    os.close(result.spool)


def test_a_run_far_longer_than_its_spool_loses_nothing(running):
    running.play(25)
    running.check_count()
    running.play(25)
    running.finish()
    assert Header.read(running.spool).used <= SPOOL_BYTES < running.rounds * 2.5e6 / 3
    assert not list((running.shop.folder / "tmp").iterdir())


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_recorder_goes_on_from_a_worker_that_died_or_starves(running, number):
    running.play(8)
    os.kill(running.worker(), number)
    running.play(8 if number == signal.SIGKILL else 1, is_paced=number == signal.SIGKILL)
    running.finish()


def test_a_killed_recorder_leaves_its_slices_and_the_rest_of_the_spool(running):
    running.play(8)
    worker = running.worker()
    running.recorder.kill()
    wait_until(lambda: not any(clocks_of(worker)))
    running.play(2, is_paced=False)
    running.recorder.communicate()
    running.check_count()


def test_a_program_may_empty_tmpdir_of_the_slices_too(running):
    running.play(8)
    for folder in (running.shop.folder / "tmp").iterdir():
        shutil.rmtree(folder, ignore_errors=True)
    running.play(8)
    running.finish()


def test_children_that_run_the_same_code_store_it_once(shop):
    script = shop.script("""
        import subprocess, sys
        for _ in range(int(sys.argv[1])): subprocess.run([sys.executable, "-S", "-c", "pass"])
    """)
    few, many = (
        shop.record(sys.executable, script, count, options="--method calls", output=count).profile
        for count in ("2", "12")
    )
    assert len(many.processes) > len(few.processes) + 9
    assert len(many.stacks) < len(few.stacks) * 1.1


def test_the_blocks_of_ended_children_are_reused_and_start_from_zero(shop):
    source = """
        void *volatile block;
        KEEP void leaf(int depth) { if (depth) leaf(depth - 1); block = malloc(100); }
        int main(void) {
            while (getchar() == '\\n') {
                for (int i = 0; i < 10; i++, wait(0)) if (!fork()) leaf(499), _exit(0);
                puts("done"), fflush(stdout);
            }
        }
    """
    running = Running(shop, source, "memory")
    running.play(29)
    running.recorder.communicate()
    assert Header.read(running.spool).used < 300 * 128e3 * 0.7
    os.close(running.spool)
    row = Recording(shop.folder / "run.cutaway").function("leaf")
    assert (row["inclusive_bytes"], row["live_bytes_at_peak"]) == (300 * 500 * 100,) * 2


@pytest.mark.skipif(not spare_room.has_spare_room(), reason="the worker would not start early")
@pytest.mark.parametrize("number", [0, signal.SIGSTOP])
def test_an_early_worker_gives_the_summary_that_the_file_gives(shop, number):
    script = shop.script("""
        import sys
        def early(): pass
        def late(): pass
        for _ in range(700): early()
        sys.stdin.readline()
        for _ in range(300): late()
    """)
    recorder = shop.start(sys.executable, script, options="--method calls", env=dict(os.environ))
    wait_until(lambda: workers_of(recorder))
    (worker,) = workers_of(recorder)
    # It has named the script's code once it has logged that.
    wait_until(lambda: b"early" in journal_of(worker), 60)
    os.kill(worker, number)
    summary = recorder.communicate("\n")[1]
    recording = Recording(shop.folder / "run.cutaway")
    assert [recording.function(name)["calls"] for name in ("early", "late")] == [700, 300]
    assert summary.strip().startswith(shop.cutaway("report", "run.cutaway").stdout.strip())


@pytest.mark.parametrize(
    ("files", "is_tight"),
    [
        ({"cpu.max": "max 100000", "memory.max": "max", "memory.current": "5"}, False),
        ({"cpu.max": "150000 100000"}, True),
        ({"cpu.max": "200000 100000", "memory.max": 3 << 30, "memory.current": 1 << 30}, False),
        ({"memory.max": 3 << 30, "memory.current": 5 << 29}, True),
        ({"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000}, False),
        ({"cpu.cfs_quota_us": 50000, "cpu.cfs_period_us": 100000}, True),
        ({"memory.limit_in_bytes": 1 << 29, "memory.usage_in_bytes": 0}, True),
    ],
)
def test_a_limit_on_a_cgroup_above_leaves_no_spare_room(tmp_path, files, is_tight):
    (tmp_path / "pod/box").mkdir(parents=True)
    for name, content in files.items():
        (tmp_path / "pod" / name).write_text(f"{content}\n")
    folders = spare_room.folders_of("0::/pod/box\n", tmp_path)
    assert any(map(spare_room.is_tight, folders)) == is_tight
