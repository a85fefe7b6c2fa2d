"""Comparing a test suite's results alone and recorded."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from soak.methods import ALONE, prefix

Results = dict[str, str]


class UnfinishedError(Exception):
    pass


@dataclass(frozen=True)
class Suite:
    name: str
    command: Callable[[Path, Sequence[str]], list[str]]
    """Runs these tests, or else all, and writes a JUnit report to the path."""
    wrapper: Sequence[str] = ()
    """Goes before the recorder."""
    hung_after: float | None = None


def _read(report: Path) -> Results:
    return {
        ".".join(filter(None, (case.get("classname"), case.attrib["name"]))): next(
            (each.tag for each in case if each.tag in ("failure", "error", "skipped")), "passed"
        )
        for case in ElementTree.parse(report).iter("testcase")
        if "name" in case.attrib
    }


def results_of(suite: Suite, method: str, cases: Sequence[str] = ()) -> Results:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        report, output = Path(folder, "report.xml").absolute(), Path(folder, "output")
        command = [*suite.wrapper, *prefix(method, "run.cutaway"), *suite.command(report, cases)]
        # A test's forgotten child would keep a pipe open.
        with output.open("wb") as stream:
            process = subprocess.Popen(
                ["env", "--default-signal=INT,QUIT", *command],  # Background jobs ignore these.
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )
        try:
            status = process.wait(suite.hung_after)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        # From 125 on, the recorder failed or a signal ended the program.
        if status not in range(125) or not report.exists():
            ending = "hung" if status is None else f"ended with {status}"
            raise UnfinishedError(f"{ending}: {output.read_text(errors='replace')[-3000:]}")
        return _read(report)


def _differing(alone: Results, under: Results) -> list[str]:
    return sorted(name for name in alone.keys() | under if alone.get(name) != under.get(name))


def baseline(suite: Suite) -> Results:
    """Empty if the suite does not run."""
    try:
        alone = results_of(suite, ALONE)
    except UnfinishedError as error:
        print(f"{suite.name}, alone: {error}", flush=True)
        return {}
    passed = list(alone.values()).count("passed")
    print(f"{suite.name}, alone: {len(alone)} tests, of which {passed} pass", flush=True)
    return alone if passed else {}


def differences(suite: Suite, method: str, alone: Results) -> list[str]:
    started, title = time.monotonic(), f"{suite.name}, {method}"
    try:
        under = results_of(suite, method)
        differing = _differing(alone, under)
        print(
            f"{title}, {time.monotonic() - started:.0f} s: {len(under)} tests, "
            f"differing: {differing or 'none'}",
            flush=True,
        )
        if not differing:
            return []
        # Some tests fail by chance on a busy machine.
        alone, under = (results_of(suite, each, differing) for each in (ALONE, method))
        faults = [
            f"{title}: {name}: {under.get(name)}, but alone {alone.get(name)}"
            for name in _differing(alone, under)
            if name in differing
        ]
    except UnfinishedError as error:
        faults = [f"{title}: {error}"]
    print("\n".join(faults) or f"{title}: the same when run again", flush=True)
    return faults
