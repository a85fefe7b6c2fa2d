"""gunicorn under load, with workers that drop privileges and restart"""

import os
import signal
from pathlib import Path

from cutaway.loading import open_profile
from soak.gunicorn import load, serving
from soak.methods import ALONE, METHODS


def run(seconds: str = "20") -> list[str]:
    faults, dropping = [], ["--user=65534", "--group=65534"] * (os.geteuid() == 0)
    for method in (ALONE, *METHODS):
        with serving(method, "--max-requests=1000", *dropping) as (server, port):
            seen = load(port, float(seconds) / 2)
            os.kill(int(Path("server.pid").read_text()), signal.SIGHUP)
            seen += load(port, float(seconds) / 2)
        wrong = seen.pop("wrong", 0)
        workers, users = ({int(each.split()[at]) for each in seen} for at in (0, 1))
        if method != ALONE:
            workers -= set(open_profile(Path("run.cutaway")).processes.pid.tolist())
        missed = len(workers) * (method != ALONE)
        line = (
            f"{method}: {seen.total():,} right answers and {wrong} wrong from {len(seen)} workers "
            f"of user {users}, {missed} of them not recorded; status {server.returncode}"
        )
        print(line, flush=True)
        faults += [line] * bool(wrong or missed or server.returncode)
    return faults
