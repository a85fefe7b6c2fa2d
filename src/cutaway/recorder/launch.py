"""Runs a program with the agent, and waits for it."""

import errno
import os
import shutil
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cutaway.model import processor
from cutaway.model.errors import CutawayError
from cutaway.model.living import clocks_of
from cutaway.model.masking import masked_text
from cutaway.recorder.agent import inspect_program, original_environment, with_agent
from cutaway.recorder.base import Recorder, check_machine
from cutaway.recorder.capabilities import may_call_ptrace, perf_refusal
from cutaway.recorder.descendants import family_of
from cutaway.recorder.door import Door
from cutaway.recorder.guests import Guests
from cutaway.recorder.outside import OutsideSampler
from cutaway.recorder.pidfd import open_pidfd, wait_for_any
from cutaway.recorder.relay import SignalRelay
from cutaway.recorder.resident import ResidentWatch
from cutaway.recorder.settings import Settings
from cutaway.recorder.spawn import spawn
from cutaway.recorder.spool import SpoolFolder
from cutaway.spool.header import Verdict
from cutaway.symbols.sources import snapshot

if TYPE_CHECKING:
    from cutaway.recorder.planner import Planner

CANNOT_RUN, NOT_FOUND = 126, 127


def resolve(command: Sequence[str]) -> tuple[str, list[str]]:
    """The file to run, and its arguments."""
    name, shown = command[0], masked_text(command[0])
    if name.endswith(".py") and (os.path.isfile(name) or not shutil.which(name)):
        if not os.path.exists(name):
            raise CutawayError(f"{shown}: no such file", NOT_FOUND)
        return resolve(["python3", *command])
    if path := shutil.which(name):
        return path, list(command)
    if "/" not in name and os.path.isfile(name):
        raise CutawayError(f"{name}: not on PATH; did you mean ./{name}?", NOT_FOUND)
    if os.path.exists(name) and "/" in name:
        raise CutawayError(
            f"{name}: not executable; check that it is a file, and chmod +x", CANNOT_RUN
        )
    raise CutawayError(f"{shown}: command not found", NOT_FOUND)


class Launch(Recorder):
    def __init__(self, command: Sequence[str], settings: Settings) -> None:
        check_machine(settings)
        path, arguments = resolve(command)
        verdict = inspect_program(path)
        scripts = [os.path.abspath(word) for word in arguments if word.endswith(".py")]
        digests = {
            script: digest for script in scripts if (digest := snapshot(script, time.time()))
        }
        has_agent, sampler = _choose_ways(settings, verdict)
        if has_agent and settings.is_sampled:
            # A machine's first perf event in a second blocks for 10 to 20 ms, while the kernel
            # turns its hooks on. The agent's would do so on the program's time.
            perf_refusal()
        self._relay = SignalRelay()
        super().__init__(arguments, settings)
        self.session.verdict, self.session.sources_at_start = verdict, digests
        self.session.lacks_system_time = bool(sampler and sampler.lacks_system_time)
        self.session.run.warnings += sampler.warnings if sampler else []
        if sampler and not has_agent:
            self.session.run.warnings += [
                f"The program cannot load the agent, so `{method.name}` has nothing of it. That "
                "takes a dynamic link to a glibc that is new enough, and room in memory."
                for method in settings.methods
                if method.hooks and not method.samples_waits
            ]
        environment = original_environment()
        if has_agent:
            environment = with_agent(environment, self.spool.agent, self.spool.path)
        door = Door(self.spool)
        guests = None
        if has_agent and (settings.is_sampled or settings.samples_waits):
            guests = Guests(settings, self.spool, self.session, sampler)
            self.spool.receive_guests()
        planner = _planner(self.spool, settings, arguments) if has_agent else None
        try:
            if sampler:
                sampler.open_spool(self.spool.lasting_path, self.session.monotonic_start)
            if sampler and settings.is_wide:
                sampler.watch_everything(settings.cgroup)
            elif sampler:
                sampler.watch_next_child()
            pid = self.pid = _start(path, arguments, environment, self._relay)
        except BaseException:
            door.close()
            if planner:
                planner.stop()
            self._relay.close()
            self.spool.remove()
            raise
        self._relay.direct_to(pid)
        self._helpers.append(door)
        if planner:
            planner.serve_in_thread()
            self._helpers.append(planner)
        # wait4 would also take the stops that are meant for the sampler.
        self._ending = open_pidfd(pid) if sampler and sampler.events else None
        self._nap = 0.2 if settings.is_endless else 0.01
        if sampler:
            sampler.start([] if sampler.events else [pid])
            self._helpers.append(sampler)
        self._helpers += [guests] if guests else []
        door.serve_in_thread(guests.receive if guests else None)
        if any(method.reads_resident_memory for method in settings.methods):
            self._helpers.append(ResidentWatch(pid, self.spool))

    def wait(self, seconds: float | None = None) -> int | None:
        run, pid = self.session.run, self.pid
        if run.exit_status is not None:
            return run.exit_status
        if self._ending is not None and not wait_for_any([self._ending], seconds):
            return None
        deadline = time.monotonic() + (seconds or 0)
        while not (ended := os.wait4(pid, 0 if seconds is None else os.WNOHANG))[0]:
            if time.monotonic() >= deadline:
                return None
            time.sleep(min(self._nap, max(deadline - time.monotonic(), 0)))
        _, status, usage = ended
        run.wall_time = time.monotonic_ns() - self.session.monotonic_start
        run.exit_status = os.waitstatus_to_exitcode(status)
        run.kernel_cpu_time = round((usage.ru_utime + usage.ru_stime) * 1e9)
        self._relay.close()
        return run.exit_status

    def stop_recording(self) -> None:
        super().stop_recording()
        if self.session.run.exit_status is None:
            self.session.clocks_at_stop = {str(pid): clocks_of(pid) for pid in family_of(self.pid)}


def _choose_ways(settings: Settings, verdict: Verdict) -> tuple[bool, OutsideSampler | None]:
    """Whether to load the agent, and the sampler that does the rest."""
    needs_events = settings.is_wide or bool(settings.sampled_events)
    has_agent = verdict == Verdict.FOLLOWED and (
        settings.needs_agent or settings.is_paused or not needs_events
    )
    if needs_events or (has_agent and (settings.polls_threads or settings.samples_waits)):
        return has_agent, OutsideSampler(settings, has_agent)
    # The kernel turns perf events off for a program that gains privileges.
    if has_agent or verdict == Verdict.PRIVILEGED:
        return has_agent, None
    if not settings.is_sampled or (perf_refusal() and not may_call_ptrace()):
        return False, OutsideSampler(settings, False) if settings.samples_waits else None
    return False, OutsideSampler(settings, has_agent=False, uses_stops=bool(perf_refusal()))


def _planner(spool: SpoolFolder, settings: Settings, command: list[str]) -> "Planner | None":
    if not (processor.CAN_PATCH and settings.takes("include")):
        return None
    from cutaway.recorder.planner import Planner

    return Planner(spool, settings, command)


def _start(
    path: str, arguments: list[str], environment: dict[bytes, bytes], relay: SignalRelay
) -> int:
    try:
        return spawn(path, arguments, environment, relay)
    except OSError as error:
        with open(path, "rb") as file:
            if error.errno == errno.ENOEXEC and b"\0" not in file.read(80):
                return _start("/bin/sh", ["/bin/sh", path, *arguments[1:]], environment, relay)
        if error.errno == errno.ENOENT:
            raise CutawayError(
                f"{path}: its interpreter or loader is missing", NOT_FOUND
            ) from error
        raise CutawayError(f"{path}: {error.strerror}", CANNOT_RUN) from error
