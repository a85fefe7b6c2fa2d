"""CPython's own tests"""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from soak.methods import METHODS
from soak.suites import Suite, baseline, differences

SUITES = [
    *(f"multiprocessing_{start}" for start in ("fork", "forkserver", "spawn")),
    *("asyncio", "signal", "subprocess", "threading", "os", "gc", "generators"),
]
_AT_ONCE, _HUNG_AFTER = 4, 900


def cpython_suite(python: str, name: str) -> Suite:
    def command(report: Path, cases: Sequence[str]) -> list[str]:
        options = [f"--timeout={_HUNG_AFTER}", f"--junit-xml={report}"]
        options += [f"--match={case}" for case in cases]
        return [python, "-m", "test", *options, f"test_{name}"]

    return Suite(name, command)


def run(python: str = sys.executable, *names: str) -> list[str]:
    """The interpreter needs its `test` package."""
    suites = [cpython_suite(python, name) for name in names or SUITES]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        baselines = list(zip(suites, pool.map(baseline, suites), strict=True))
        jobs = [
            pool.submit(differences, suite, method, alone)
            for suite, alone in baselines
            if alone
            for method in METHODS
        ]
        faults = [
            f"{python} cannot run test_{suite.name}" for suite, alone in baselines if not alone
        ]
        return faults + [fault for job in jobs for fault in job.result()]
