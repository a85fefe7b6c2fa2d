"""The tests of asyncio, uvloop, trio, greenlet and gevent"""

import os
import subprocess
import sys
import tarfile
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from soak.cpython import cpython_suite
from soak.methods import METHODS
from soak.suites import Suite, baseline, differences

_HUNG_AFTER = 600
# Some tests listen on every address, so each run gets a network that has only loopback.
_LOOPBACK_ONLY = [
    *("unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]
_GEVENT_MODULES = """
    api api_timeout contextvars event exc_info greenlet greenletset hub hub_join hub_join_timeout
    iwait joinall lock order pool queue real_greenlet semaphore systemerror threadpool timeout util
"""
# These patch the standard library as they are imported, which the others do not expect.
_PATCHING_GEVENT_MODULES = "local monkey_hub_in_thread monkey_queue threadpool_executor_patched"


def _pytest(python: str, name: str, arguments: Sequence[str], omitted: Sequence[str] = ()) -> Suite:
    """`omitted` has parts of the names of tests and their modules."""

    def command(report: Path, cases: Sequence[str]) -> list[str]:
        functions = sorted({case.partition("[")[0].rpartition(".")[2] for case in cases})
        terms = [f"not {each}" for each in omitted] + [f"({' or '.join(functions)})"] * bool(cases)
        options = ["-q", "-p", "no:cacheprovider", "-c", os.devnull, f"--junit-xml={report}"]
        options.append("--rootdir=/")  # Otherwise the report leaves out the modules' names.
        return [python, "-m", "pytest", *options, "-k", " and ".join(terms), *arguments]

    return Suite(name, command)


def _asyncio(python: str) -> Suite:
    return cpython_suite(python, "asyncio")


def _uvloop(python: str) -> Suite:
    """Its wheel has no tests."""
    ask = [python, "-c", "import uvloop; print(uvloop.__version__)"]
    version = subprocess.check_output(ask, text=True).strip()
    download = [python, "-m", "pip", "download", "-q", "--no-deps", "--no-binary=uvloop"]
    subprocess.run([*download, f"uvloop=={version}"], check=True)
    tests = f"uvloop-{version}/tests/"
    with tarfile.open(f"uvloop-{version}.tar.gz") as archive:
        members = [each for each in archive if each.name.startswith(tests)]
        archive.extractall(members=members, filter="data")
    outside = ["test_dns", "test_udp_sendto_dns", "test_udp_sendto_broadcast"]
    arguments = ["--assert=plain", "--capture=no", str(Path(tests).absolute())]
    return _pytest(python, "uvloop", arguments, [*outside, "test_sourcecode"])


def _trio(python: str) -> Suite:
    arguments = ["-p", "trio._tests.pytest_plugin", "--skip-optional-imports"]
    arguments += ["--pyargs", "trio._tests", "trio._core._tests"]
    outside, linters = ["test_socket.py"], ["test_exports.py", "tools"]
    # With some versions of OpenSSL, test_dtls hangs even alone.
    return _pytest(python, "trio", arguments, [*outside, *linters, "test_dtls.py"])


def _greenlet(python: str) -> Suite:
    # They walk the whole heap several times for each test. An empty value asks for them.
    os.environ.setdefault("GREENLET_SKIP_LEAKCHECKS", "1")
    slow = ["increase_unfinished_thread"]  # Each starts 10,000 threads, up to 100 times.
    return _pytest(python, "greenlet", ["--pyargs", "greenlet.tests"], slow)


def _gevent(python: str, name: str = "gevent", modules: str = _GEVENT_MODULES) -> Suite:
    arguments = ["--pyargs", *(f"gevent.tests.test__{each}" for each in modules.split())]
    return _pytest(python, name, arguments, ["TestCloseSocketWhilePolling"])  # It looks up a host.


_SUITES: dict[str, Callable[[str], Suite]] = {
    "greenlet": _greenlet,
    "gevent": _gevent,
    "gevent-patched": lambda python: _gevent(python, "gevent-patched", _PATCHING_GEVENT_MODULES),
    "trio": _trio,
    "uvloop": _uvloop,
    "asyncio": _asyncio,
}


def run(*arguments: str) -> list[str]:
    """The interpreter needs its `test` package, pip, and the packages of the extra `loops`."""
    parser = ArgumentParser(prog="python -m soak loops")
    parser.add_argument("python", nargs="?", default=sys.executable)
    parser.add_argument("suites", nargs="*", help=f"of: {', '.join(_SUITES)}")
    parser.add_argument("--method", action="append", choices=METHODS)
    options = parser.parse_args(arguments)
    if unknown := set(options.suites) - _SUITES.keys():
        parser.error(f"there is no suite {min(unknown)}")
    faults = []
    for name in options.suites or _SUITES:
        suite = _SUITES[name](options.python)
        suite = replace(suite, wrapper=_LOOPBACK_ONLY, hung_after=_HUNG_AFTER)
        if not (alone := baseline(suite)):
            faults.append(f"{options.python} cannot run the tests of {name}")
            continue
        for method in options.method or METHODS:
            faults += differences(suite, method, alone)
    return faults
