import os
import signal
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import audit
import pytest
from fork_server import ForkServer
from support import NOBODY, PYTHONS, Workshop, as_user, unavailable


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Also a $TMPDIR, which takes with it the spools of recorders that tests have killed."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    for name in [name for name in os.environ if name.startswith("DEBUGINFOD_")]:
        del os.environ[name]
    # Other users cannot enter pytest's folders.
    with tempfile.TemporaryDirectory(prefix="cutaway-tests-", ignore_cleanup_errors=True) as folder:
        os.chmod(folder, 0o1777)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TMPDIR", folder)
            patch.setattr(tempfile, "tempdir", folder)
            yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background jobs ignore these, and so would the programs under test."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture(scope="session", autouse=True)
def fork_server(private_folders, interruptible):
    with closing(ForkServer()) as server:
        Workshop.fork_server = server
        yield server


@pytest.fixture(autouse=True)
def lawful_recordings():
    yield
    if breaches := audit.breaches():
        pytest.fail("\n".join(breaches), pytrace=False)


@pytest.fixture
def shop(tmp_path):
    with closing(Workshop(tmp_path)) as workshop:
        yield workshop


@pytest.fixture
def user_shop():
    """A workshop whose commands run without privileges: as `nobody`, if the tests run as root."""
    # Other users cannot enter pytest's folders.
    with tempfile.TemporaryDirectory(prefix="cutaway-test-") as folder:
        workshop = Workshop(Path(folder))
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            workshop.prefix = as_user(NOBODY, home=folder)
            if workshop.run(sys.executable, "-c", "import cutaway").returncode:
                unavailable("an installation that other users can read")
        with closing(workshop):
            yield workshop


@pytest.fixture(params=PYTHONS.values(), ids=PYTHONS)
def python(request):
    """Each interpreter that is at hand."""
    return request.param
