"""The suite's own rules on retries and time-outs."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from company import alone, beside_others
from support import ROOT, wait_until

HEAD = """
    import ctypes, pathlib, pytest, signal, subprocess
    from support import NoCostError, by_the_clock
    def helper(): assert False
    @pytest.fixture(scope="module")
    def shared(): return []
    def test_it(shared):
        with open("tries", "a") as tries: tries.write("x")
        count = len(pathlib.Path("tries").read_text())
"""


def run(shop, *lines):
    body = "".join(f"        {line}\n" for line in lines)
    # A module's fixtures end with its last test in any case.
    shop.write("test_it.py", HEAD + body, "def test_next(shared): pass")
    shop.write("conftest.py", "import strictness\nstrictness.TIMEOUT = 2")
    settings = {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = shop.run(sys.executable, "-m", "pytest", "-pstrictness", env=os.environ | settings)
    return result, len((shop.folder / "tries").read_text())


@pytest.mark.parametrize(
    ("lines", "status", "tries"),
    [
        (["with by_the_clock(): assert count == 2"], 0, 2),
        (["shared.append(count)", "with by_the_clock(): assert shared == [2]"], 0, 2),
        (["with by_the_clock(): assert False"], 1, 4),
        (["with by_the_clock(): assert False", "assert count == 2"], 1, 1),
        (["with by_the_clock(): helper()"], 1, 1),
        (["with by_the_clock(): raise KeyError"], 1, 1),
        (["with by_the_clock(): raise NoCostError"], 1, 4),
    ],
)
def test_only_a_missed_clock_is_retried(shop, lines, status, tries):
    result, made = run(shop, *lines)
    assert (result.returncode, made) == (status, tries), result.stdout
    assert ("RETRIED" in result.stdout) == (status == 0)


def test_one_who_asks_to_be_alone_goes_before_newcomers(tmp_path):
    order = []

    def take(turn):
        with turn(tmp_path):
            order.append(turn)

    def waiting():
        """How many of this process's requests for a lock are blocked."""
        lines = Path("/proc/locks").read_text().splitlines()
        return sum("->" in line and str(os.getpid()) in line.split() for line in lines)

    with ThreadPoolExecutor() as pool, beside_others(tmp_path):
        pool.submit(take, beside_others).result()
        for count, turn in enumerate((alone, beside_others), 1):
            pool.submit(take, turn)
            wait_until(lambda count=count: waiting() == count)
    assert order == [beside_others, alone, beside_others]


@pytest.mark.parametrize(
    ("stuck", "said"),
    [
        ("child.communicate()", "timed out"),
        ("pass", "timed out"),
        ("signal.pthread_sigmask(0, [signal.SIGALRM]), ctypes.PyDLL(None).sleep(600)", "Aborted"),
    ],
    ids=["communicate", "exit", "C"],
)
def test_a_stuck_test_ends_with_what_it_started(shop, stuck, said):
    def is_over(process_id):
        try:
            return psutil.Process(process_id).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    start = "subprocess.Popen('setsid sleep 600 & echo $! > id; wait', shell=True)"
    result, tries = run(shop, f"with {start} as child: {stuck}")
    assert (result.returncode != 0, tries) == (True, 1)
    assert said in result.stdout + result.stderr
    wait_until(lambda: is_over(int((shop.folder / "id").read_text())))
