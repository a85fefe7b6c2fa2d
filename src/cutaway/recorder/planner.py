"""Tells each recorded program what to patch. native/methods/calls/patching is the other side."""

import ctypes
import hashlib
import os
import shutil
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from hmac import compare_digest
from mmap import PROT_READ, mmap
from pathlib import Path

from cutaway import patching
from cutaway.patching.answers import answer
from cutaway.patching.choice import Choice, is_on_the_way
from cutaway.recorder.settings import Settings
from cutaway.recorder.spool import SpoolFolder
from cutaway.spool import patching as protocol
from cutaway.spool.facts import PatchOutcome
from cutaway.spool.patching import PLANNER_SUFFIX, PlanRequest
from cutaway.symbols.cache import cache_folder, keep, prune

_CACHE, _CACHE_BYTES = "plans", 256 << 20
_PATIENCE_SECONDS, _MOST_CALLERS = 60, 64


class Planner:
    """Programs wait from now until it is served. Without it, they say that they had no plan."""

    def __init__(self, spool: SpoolFolder, settings: Settings, command: Sequence[str]) -> None:
        self._password, self._command = spool.password, command
        patterns = os.fsdecode(settings.patterns).split("\0")
        self._include, self._exclude = (
            tuple(each[1:] for each in patterns if each.startswith(sign)) for sign in "+-"
        )
        self._planning, self._places = threading.Lock(), threading.Semaphore(_MOST_CALLERS)
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        with suppress(OSError):
            self._socket.bind(b"\0" + os.fsencode(spool.path.name) + PLANNER_SUFFIX)
            self._socket.listen()

    def serve_in_thread(self) -> None:
        threading.Thread(target=self._serve, daemon=True).start()

    def stop(self) -> None:
        with self._socket, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _serve(self) -> None:
        """Any user can connect, so one who says nothing must not hold up the others."""
        with self._socket, suppress(OSError, RuntimeError):
            while self._places.acquire():
                threading.Thread(
                    target=self._answer, args=[self._socket.accept()[0]], daemon=True
                ).start()

    def _answer(self, caller: socket.socket) -> None:
        files: list[int] = []
        size = ctypes.sizeof(PlanRequest)
        try:
            with caller, suppress(OSError):
                caller.settimeout(_PATIENCE_SECONDS)
                message, files, _, _ = socket.recv_fds(caller, size, 1)
                request = PlanRequest.from_buffer_copy(message.ljust(size, b"\0"))
                if files and compare_digest(bytes(request.password), self._password):
                    caller.sendall(self._plan_for(request, files[0]), socket.MSG_NOSIGNAL)
        finally:
            self._places.release()
            for file in files:
                os.close(file)

    def _plan_for(self, request: PlanRequest, file: int) -> bytes:
        path = os.readlink(f"/proc/self/fd/{file}").removesuffix(" (deleted)")
        choice = Choice(os.path.basename(path), self._include, self._exclude)
        if not choice.names_binary:
            if request.is_interpreter or not request.is_program:
                return answer(PatchOutcome.NOT_ASKED)
            named = [
                os.path.realpath(found) for word in self._command if (found := shutil.which(word))
            ]
            if is_on_the_way(path, named):
                return answer(PatchOutcome.PASSED_BY)
        with self._planning:
            return _cached_plan(file, choice)


def _cached_plan(file: int, choice: Choice) -> bytes:
    """A build id would not do: stripping keeps it, and changes what is known of the code."""
    status = os.fstat(file)
    key = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns, choice, _own_version())
    name = hashlib.sha256(ascii(key).encode()).hexdigest()
    with suppress(OSError):
        digest, _, plan = (cache_folder(_CACHE) / name).read_bytes().partition(b"\n")
        if digest == _digest(plan):
            return plan
    from cutaway.patching.binary import Binary
    from cutaway.patching.plan import make_plan

    try:
        with mmap(file, 0, prot=PROT_READ) as content:
            plan = make_plan(Binary(content), choice)
    except Exception:  # A file may be damaged in any way, and the program must still run.
        return answer(PatchOutcome.REFUSED, "its tables could not be read")
    prune(_CACHE, _CACHE_BYTES)
    keep(_CACHE, name, _digest(plan) + b"\n" + plan, may_replace=True)
    return plan


def _digest(plan: bytes) -> bytes:
    """A plan is code to run, so a damaged one must never be used."""
    return hashlib.sha256(plan).hexdigest().encode()


@cache
def _own_version() -> bytes:
    sources = sorted(Path(patching.__file__).parent.rglob("*.py"))
    return _digest(b"".join(each.read_bytes() for each in [*sources, Path(protocol.__file__)]))
