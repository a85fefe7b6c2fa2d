"""Records processes that are already running."""

import os
import time
from contextlib import suppress
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.model.living import age_of, threads_of
from cutaway.recorder.base import Recorder, check_machine
from cutaway.recorder.capabilities import ptrace_remedy
from cutaway.recorder.descendants import family_of
from cutaway.recorder.outside import OutsideSampler
from cutaway.recorder.pidfd import open_pidfd, wait_for_any
from cutaway.recorder.settings import Settings
from cutaway.recorder.stop_request import listen_for_stop


class Attachment(Recorder):
    def __init__(self, settings: Settings) -> None:
        self._endings = [listen_for_stop()]
        check_machine(settings)
        if settings.pid:
            self._endings.append(_ending_of(settings.pid))
        command = ["--cgroup", str(settings.cgroup)] if settings.cgroup else ["--all"]
        if settings.pid:
            folder = Path(f"/proc/{settings.pid}")
            command = os.fsdecode((folder / "cmdline").read_bytes()).rstrip("\0").split("\0")
            if settings.polls_threads:
                _check_readable(folder)
        super().__init__(command, settings)
        self._is_over = False
        try:
            if settings.pid:
                self._describe(folder)
            self._begin(settings)
        except BaseException:
            self.spool.remove()
            raise

    def _begin(self, settings: Settings) -> None:
        sampler = OutsideSampler(settings, has_agent=False)
        self.session.lacks_system_time = sampler.lacks_system_time
        pids = family_of(settings.pid) if settings.pid else []
        if settings.pid:
            sampler.watch_threads([tid for pid in pids for tid in threads_of(pid)])
        else:
            sampler.watch_everything(settings.cgroup)
        sampler.start(self.spool.path, self.session.monotonic_start, pids)
        self._helpers.append(sampler)

    def _describe(self, folder: Path) -> None:
        with suppress(OSError):
            self.session.directory = os.readlink(folder / "cwd")
        self.session.running_since = time.time() - age_of(int(folder.name))

    def wait(self, seconds: float | None = None) -> int:
        """Until the time is up, the process ends, or the user says so."""
        if self._is_over:
            return 0
        self._is_over = True
        wait_for_any(self._endings, seconds)
        return 0


def _ending_of(pid: int) -> int:
    try:
        return open_pidfd(pid)
    except OSError as error:
        hint = (
            "is a thread; give its process's id"
            if Path(f"/proc/{pid}").exists()
            else "is not running"
        )
        raise CutawayError(f"process {pid} {hint}") from error


def _check_readable(folder: Path) -> None:
    try:
        (folder / "mem").open("rb").close()
    except PermissionError as error:
        raise CutawayError(
            f"the kernel refuses to let that process be read; {ptrace_remedy()}"
        ) from error
