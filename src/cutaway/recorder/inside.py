"""Records the process that it runs in. native/agent/hooks/late.h declares the agent's side."""

import atexit
import ctypes
import os
import sys
import threading
import time
from contextlib import suppress
from functools import cache

from cutaway.model.errors import CutawayError
from cutaway.model.living import threads_of
from cutaway.model.registry import METHODS
from cutaway.recorder.agent import agent_path
from cutaway.recorder.base import Recorder, check_machine
from cutaway.recorder.door import Door
from cutaway.recorder.poller import Poller
from cutaway.recorder.settings import Settings
from cutaway.recorder.spool import SpoolFolder
from cutaway.symbols.elf import exported_names


class _Agent:
    """It is loaded once, and its hooks stay, idle between recordings."""

    def __init__(self) -> None:
        self.library = ctypes.PyDLL(str(agent_path(list(METHODS.values()))))
        self.library.cutaway_start.restype = ctypes.c_bool
        self.pid = os.getpid()
        self.spool: SpoolFolder | None = None
        self.sample_bytes: set[int | None] = set()
        self.hooks: set[str] = set()
        atexit.register(self._clean_up)

    def _clean_up(self) -> None:
        if self.spool and self.pid == os.getpid():
            self.spool.remove()

    def prepare(self, settings: Settings) -> SpoolFolder:
        if self.pid != os.getpid():
            raise CutawayError(
                "this process was forked from one that has recorded; record in the parent, "
                "which follows its children"
            )
        if settings.takes("sample-bytes"):
            if self.sample_bytes - {settings.sample_bytes}:
                raise CutawayError("a process keeps the sample_bytes of its first memory recording")
            self.sample_bytes.add(settings.sample_bytes)
        for name in exported_names(str(agent_path(settings.methods))) - self.hooks:
            self.library.cutaway_choose_hook(name.encode())
            self.hooks.add(name)
        self.library.cutaway_bind_hooks()
        if self.spool:
            self.spool.reopen(settings)
        self.spool = self.spool or SpoolFolder(settings)
        return self.spool


_agent = cache(_Agent)


def _poller_for(settings: Settings, spool: SpoolFolder) -> Poller | None:
    if settings.polls_threads:
        return Poller(spool)
    with suppress(CutawayError):  # Hooks see nearly every wait without it.
        return Poller(spool) if settings.samples_waits else None
    return None


class InsideRecorder(Recorder):
    def __init__(self, settings: Settings) -> None:
        check_machine(settings)
        agent = _agent()
        spool = agent.prepare(settings)
        self._poller = _poller_for(settings, spool)
        super().__init__(sys.orig_argv, settings, spool)
        self.settings = settings
        self.library, self._is_sampling = agent.library, settings.signals_threads
        self._names = self.session.python_names = _thread_names()
        if os.geteuid() == 0:  # Only then can a child become another user.
            self._helpers.append(door := Door(self.spool))
            door.serve_in_process()

    def start(self, own_frames: int) -> None:
        """So many of the caller's innermost frames belong to Cutaway."""
        self.spool.open()
        if self._poller:
            self._poller.begin()
        # Getting ready is no part of the block.
        self.session.monotonic_start = time.monotonic_ns()
        if not self.library.cutaway_start(bytes(self.spool.path), bytes(self.spool.agent)):
            raise CutawayError(f"the agent cannot open its spool in {self.spool.folder}")
        for tid in threads_of(os.getpid()) if self._is_sampling else []:
            self.library.cutaway_invite_thread(tid)
        self.library.cutaway_enter_python(ctypes.c_size_t(own_frames + 1))

    def divide(self) -> int:
        """Returns the time since the start, which no counter of calls will straddle."""
        self.library.cutaway_divide()
        self._names |= _thread_names()
        return time.monotonic_ns() - self.session.monotonic_start

    def stop_recording(self) -> None:
        if self._poller:
            self._poller.stop()
        self.library.cutaway_stop()
        super().stop_recording()
        self._names |= _thread_names()


def _thread_names() -> dict[str, str]:
    return {str(thread.native_id): thread.name for thread in threading.enumerate()}
