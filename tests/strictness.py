"""A pytest plugin: every test has a time-out, and only a missed clock gets another try."""

import os
import shutil
import signal
from contextlib import nullcontext
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol
from company import alone, beside_others
from support import SLOWNESS, clock_misses, unavailable
from watchdog import Watchdog, now

TIMEOUT = 150
TRIES = 4
TRIES_BESIDE_OTHERS = 2  # A long test on the other worker would upset all of them alike.
_WATCHDOG = pytest.StashKey[Watchdog]()
_STARTED = pytest.StashKey[float]()
_MISSED_ONLY_CLOCKS = pytest.StashKey[bool]()


def pytest_configure(config):
    config.addinivalue_line("markers", f"timeout(seconds): a limit other than {TIMEOUT} s")
    config.addinivalue_line("markers", "needs(program): a program on the PATH")
    config.addinivalue_line("markers", "needs_root: skipped for other users")
    config.stash[_WATCHDOG] = watchdog = Watchdog()
    config.add_cleanup(watchdog.close)


def _within_limit(item):
    marker = item.get_closest_marker("timeout")
    seconds = (marker.args[0] if marker else TIMEOUT) * SLOWNESS
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"timed out after {seconds} s"))
    with item.config.stash[_WATCHDOG].limit(seconds, item.stash[_STARTED]):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    item.stash[_STARTED], item.stash[_MISSED_ONLY_CLOCKS] = now(), False
    clock_misses.clear()
    if item.get_closest_marker("needs_root") and os.geteuid() != 0:
        pytest.skip("needs root")
    for marker in item.iter_markers("needs"):
        if not shutil.which(*marker.args):
            unavailable(*marker.args)
    return (yield from _within_limit(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    yield from _within_limit(item)
    if clock_misses:
        item.stash[_MISSED_ONLY_CLOCKS] = True
        raise clock_misses[0]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    return (yield from _within_limit(item))


def _end_module_fixtures(item):
    """A recording that a module's tests share would miss its clock in the same way again."""
    item.session._setupstate.teardown_exact(item.getparent(pytest.Module).parent)


def _turn(config, earlier_tries):
    if not hasattr(config, "workerinput"):
        return nullcontext()
    company = beside_others if earlier_tries < TRIES_BESIDE_OTHERS else alone
    return company(Path(config.option.basetemp).parent)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    misses = []
    for _ in range(TRIES):
        if misses:
            _end_module_fixtures(item)
        with _turn(item.config, len(misses)):
            reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if not item.stash[_MISSED_ONLY_CLOCKS] or reports[-1].failed:
            break
        misses.append(("missed clock", str(clock_misses[0]).partition("\n")[0]))
    for report in reports:
        report.user_properties += misses
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports("passed"):
        for name, miss in report.user_properties:
            if name == "missed clock":
                terminalreporter.line(f"RETRIED {report.nodeid} - {miss}")
