import os
import signal

import pytest
from support import PYTHONS, Workshop


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    root = tmp_path_factory.getbasetemp()
    is_worker = "PYTEST_XDIST_WORKER" in os.environ
    os.environ["XDG_CACHE_HOME"] = str((root.parent if is_worker else root) / "cache")


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background jobs ignore these, and so would the programs under test."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


@pytest.fixture(params=PYTHONS.values(), ids=PYTHONS)
def python(request):
    """Each interpreter that is at hand."""
    return request.param


def pytest_collection_modifyitems(items):
    """These compare with a program's own clocks, which a stall of a shared machine can upset."""
    for item in items:
        if item.path.parent.name in ("api", "calls", "contention", "cpu", "outside"):
            item.add_marker(pytest.mark.flaky(reruns=2))
