"""CPython's own tests"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from soak.methods import ALONE, METHODS, prefix

SUITES = [
    *(f"multiprocessing_{start}" for start in ("fork", "forkserver", "spawn")),
    *("asyncio", "signal", "subprocess", "threading", "os", "gc", "generators"),
]
_AT_ONCE, _HUNG_AFTER = 4, 900


def _results(python: str, method: str, suite: str, *cases: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        report = Path(folder, "report.xml").absolute()
        command = [python, "-m", "test", f"--timeout={_HUNG_AFTER}", f"--junit-xml={report}"]
        command += [f"--match={case}" for case in cases]
        ended = subprocess.run(
            [*prefix(method, "run.cutaway"), *command, f"test_{suite}"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
        )
        if not report.exists() or ended.returncode == 125:
            return {suite: f"ended with {ended.returncode}: {ended.stderr[-1000:]!r}"}
        return {
            case.attrib["name"]: next(
                (each.tag for each in case if each.tag in ("failure", "error", "skipped")), "passed"
            )
            for case in ElementTree.parse(report).iter("testcase")
            if "name" in case.attrib
        }


def _differences(python: str, method: str, suite: str, alone: dict[str, str]) -> list[str]:
    if suite in alone:
        return [f"{python} cannot run test_{suite} alone"] * (method == METHODS[0])
    under = _results(python, method, suite)
    if suite in under:
        return [f"{method}: {suite} {under[suite]}"]
    differing = sorted(name for name in alone.keys() | under if alone.get(name) != under.get(name))
    print(f"{suite}, {method}: {len(under)} tests, differing: {differing or 'none'}", flush=True)
    if not differing:
        return []
    # Some of these tests fail by chance on a busy machine.
    alone, under = (_results(python, each, suite, *differing) for each in (ALONE, method))
    return [
        f"{method}: {name}: {under.get(name)}, but alone {alone.get(name)}"
        for name in sorted(alone.keys() | under)
        if alone.get(name) != under.get(name)
    ]


def run(python: str = sys.executable, *suites: str) -> list[str]:
    """The interpreter needs its `test` package."""
    chosen = suites or SUITES
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        alone = list(pool.map(lambda suite: _results(python, ALONE, suite), chosen))
        jobs = [
            pool.submit(_differences, python, method, suite, results)
            for suite, results in zip(chosen, alone, strict=True)
            for method in METHODS
        ]
        return [fault for job in jobs for fault in job.result()]
