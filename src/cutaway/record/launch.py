"""Runs a program with the agent, and waits for it."""

import errno
import os
import platform
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.model.methods import MEMORY
from cutaway.model.run import Run
from cutaway.model.spool import Session, Verdict
from cutaway.model.text import storable
from cutaway.record.agent import inspect_program, original_environment, with_agent
from cutaway.record.capabilities import unsupported_reason
from cutaway.record.relay import SignalRelay
from cutaway.record.resident import ResidentWatch
from cutaway.record.settings import Settings
from cutaway.record.spool import SpoolFolder
from cutaway.symbols.sources import snapshot

CANNOT_RUN, NOT_FOUND = 126, 127


def resolve(command: Sequence[str]) -> tuple[str, list[str]]:
    """The file to run, and its arguments."""
    name = command[0]
    if name.endswith(".py") and (os.path.isfile(name) or not shutil.which(name)):
        if not os.path.exists(name):
            raise CutawayError(f"{name}: no such file", NOT_FOUND)
        return resolve(["python3", *command])
    if path := shutil.which(name):
        return path, list(command)
    if "/" not in name and os.path.isfile(name):
        raise CutawayError(f"{name}: not on PATH; did you mean ./{name}?", NOT_FOUND)
    if os.path.exists(name) and "/" in name:
        raise CutawayError(
            f"{name}: not executable; check that it is a file, and chmod +x", CANNOT_RUN
        )
    raise CutawayError(f"{name}: command not found", NOT_FOUND)


class Launch:
    def __init__(self, command: Sequence[str], settings: Settings) -> None:
        if reason := unsupported_reason():
            raise CutawayError(reason)
        path, arguments = resolve(command)
        verdict = inspect_program(path)
        scripts = [os.path.abspath(word) for word in arguments if word.endswith(".py")]
        digests = {
            script: digest for script in scripts if (digest := snapshot(script, time.time()))
        }
        self.spool = SpoolFolder(settings)
        environment = original_environment()
        if verdict == Verdict.FOLLOWED:
            environment = with_agent(environment, self.spool.agent, self.spool.path)
        run = Run(
            command=[storable(word) for word in arguments],
            methods=[method.name for method in settings.methods],
            host=storable(platform.node()),
            started_at=time.time(),
            period=settings.period,
            sample_bytes=settings.sample_bytes,
        )
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._relay = SignalRelay()
        self.session = Session(
            str(self.spool.path), run, os.getcwd(), time.monotonic_ns(), verdict, digests
        )
        try:
            self._process = _start(path, arguments, environment)
        except BaseException:
            self._relay.close()
            self.spool.remove()
            raise
        self._relay.direct_to(self._process.pid)
        self._watch = (
            ResidentWatch(self._process.pid, self.spool.path)
            if MEMORY in settings.methods
            else None
        )

    def stop_recording(self) -> None:
        self.spool.close()
        if self._watch:
            self._watch.stop()

    def wait(self, seconds: float | None = None) -> int | None:
        """The program's status (negative for a signal), or None if it is still running."""
        run, pid = self.session.run, self._process.pid
        if self._process.returncode is not None:
            return self._process.returncode
        deadline = time.monotonic() + (seconds or 0)
        while True:
            ended, status, usage = os.wait4(pid, 0 if seconds is None else os.WNOHANG)
            if ended or time.monotonic() >= deadline:
                break
            time.sleep(0.01)
        run.wall_time = time.monotonic_ns() - self.session.monotonic_start
        if ended:
            run.exit_status = self._process.returncode = os.waitstatus_to_exitcode(status)
            run.kernel_cpu_time = round((usage.ru_utime + usage.ru_stime) * 1e9)
            self._relay.close()
        return run.exit_status


def _start(
    path: str, arguments: list[str], environment: dict[bytes, bytes]
) -> subprocess.Popen[bytes]:
    try:
        # With a `cwd`, Popen avoids posix_spawn, which leaves two signals ignored in the child.
        return subprocess.Popen(
            arguments, executable=path, env=environment, close_fds=False, cwd=Path()
        )
    except OSError as error:
        with open(path, "rb") as file:
            if error.errno == errno.ENOEXEC and b"\0" not in file.read(80):
                return _start("/bin/sh", ["/bin/sh", path, *arguments[1:]], environment)
        if error.errno == errno.ENOENT:
            raise CutawayError(
                f"{path}: its interpreter or loader is missing", NOT_FOUND
            ) from error
        raise CutawayError(f"{path}: {error.strerror}", CANNOT_RUN) from error
