"""Records processes that are already running."""

import os
import time
from contextlib import suppress
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.model.living import start_of, status_of, threads_of
from cutaway.recorder.base import Recorder, check_machine
from cutaway.recorder.capabilities import (
    attach_refusal,
    may_call_ptrace,
    perf_refusal,
    ptrace_remedy,
)
from cutaway.recorder.descendants import family_of
from cutaway.recorder.outside import OutsideSampler, has_descriptors_for
from cutaway.recorder.pidfd import open_pidfd, wait_for_any
from cutaway.recorder.settings import Settings
from cutaway.recorder.stop_request import listen_for_stop


class Attachment(Recorder):
    loads_agent = False

    def __init__(self, settings: Settings) -> None:
        self._endings = [listen_for_stop()]
        check_machine(settings)
        if settings.pid:
            self._endings.append(_ending_of(settings.pid))
        command = ["--cgroup", str(settings.cgroup)] if settings.cgroup else ["--all"]
        if settings.pid:
            folder = Path(f"/proc/{settings.pid}")
            command = os.fsdecode((folder / "cmdline").read_bytes()).rstrip("\0").split("\0")
            if settings.polls_threads or (settings.samples_waits and not self.loads_agent):
                _check_readable(folder)
        super().__init__(command, settings)
        self._is_over = False
        self._sampler: OutsideSampler | None = None
        try:
            if settings.pid:
                self._describe(folder)
            self._begin(settings)
        except BaseException:
            self.spool.remove()
            raise

    def _begin(self, settings: Settings) -> None:
        pids = family_of(settings.pid) if settings.pid else []
        folder = Path(f"/proc/{settings.pid}")
        is_plain = bool(pids) and settings.is_sampled and not settings.sampled_events
        if uses_stops := is_plain and _needs_stops(pids):
            _check_stoppable(folder)
        sampler = self._sampler = OutsideSampler(settings, has_agent=False, uses_stops=uses_stops)
        self.session.lacks_system_time = sampler.lacks_system_time
        self.session.run.warnings += sampler.warnings
        if pids:
            sampler.watch_threads([tid for pid in pids for tid in threads_of(pid)])
            self.session.run.started_at = time.time()
            self.session.monotonic_start = time.monotonic_ns()
        else:
            sampler.watch_everything(settings.cgroup)
        may_become_wall = is_plain and not (
            settings.polls_threads or settings.samples_waits or settings.is_endless
        )
        watches_idleness = may_become_wall and _is_readable(folder)
        if is_plain and sampler.lacks_system_time and _is_stoppable(folder):
            sampler.allow_stops()
        sampler.open_spool(self.spool.path, self.session.monotonic_start, watches_idleness)
        sampler.start(pids)
        self._helpers.append(sampler)

    def _describe(self, folder: Path) -> None:
        with suppress(OSError):
            self.session.directory = os.readlink(folder / "cwd")
        self.session.running_since = start_of(int(folder.name))

    def wait(self, seconds: float | None = None) -> int:
        """Until the time is up, the process ends, or the user says so."""
        if self._is_over:
            return 0
        self._is_over = True
        if seconds and self._sampler:  # To list thousands of threads has taken some of it.
            seconds = max(seconds - (time.monotonic_ns() - self.session.monotonic_start) / 1e9, 0)
        wait_for_any(self._endings, seconds)
        return 0

    def stop_recording(self) -> None:
        super().stop_recording()
        if not self._sampler:
            return
        self.session.run.wall_time = self._sampler.ended_at - self.session.monotonic_start
        if self._sampler.saw_only_waits:
            self.session.saw_only_waits, self.session.run.methods = True, ["wall"]


def _needs_stops(pids: list[int]) -> bool:
    if refusal := attach_refusal():
        raise CutawayError(refusal)
    thread_count = sum(len(threads_of(pid)) for pid in pids)
    return bool(perf_refusal()) or (not has_descriptors_for(thread_count) and may_call_ptrace())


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


def _is_readable(folder: Path) -> bool:
    try:
        (folder / "mem").open("rb").close()
    except (PermissionError, ProcessLookupError):
        return False
    return True


def _check_readable(folder: Path) -> None:
    if not _is_readable(folder):
        raise CutawayError(f"the kernel refuses to let that process be read; {ptrace_remedy()}")


def _debugger_of(folder: Path) -> int:
    """The process that traces it, or 0. Another recorder's stopper is there only for a moment."""
    with suppress(OSError):
        tracer = int(status_of(folder.name)["TracerPid"])
        if tracer and status_of(tracer)["Name"] != "cutaway-stopper":
            return tracer
    return 0


def _is_stoppable(folder: Path) -> bool:
    return _is_readable(folder) and may_call_ptrace() and not _debugger_of(folder)


def _check_stoppable(folder: Path) -> None:
    _check_readable(folder)
    if tracer := _debugger_of(folder):
        raise CutawayError(
            f"process {tracer} traces that process, and without perf events --pid needs to; "
            "detach it first"
        )
