"""Hands the spool to recorded programs that cannot open it. native/agent/door.h is the other side.

It also runs as a script, and so imports the standard library alone.
"""

import os
import selectors
import socket
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from hmac import compare_digest
from pathlib import Path
from typing import NamedTuple

_CREDENTIALS = struct.Struct("iII")
_MOST_WAITING, _EXPECTED_SECONDS, _PATIENCE_SECONDS = 128, 60, 5
_ASKS_FOR_SPOOL = b"?"
_ARRIVAL = struct.Struct("IIi")


class Stage(IntEnum):
    BEFORE_EXEC = 0
    EXEC_FAILED = 1
    BEFORE_SPAWN = 2
    SPAWNED = 3


class Arrival(NamedTuple):
    """Of a program that the agent cannot enter. All but `pid` follows the password."""

    pid: int
    stage: int
    exec_id: int
    task: int
    """The thread that execs, or the spawned child, as the caller's PID namespace has it."""


class _Process(NamedTuple):
    pid: int
    started: int
    """It tells the process from a later one with the same id."""


def _status(pid: int) -> tuple[_Process, int]:
    """The process, and its parent's id."""
    after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return _Process(pid, started=int(after_name[19])), int(after_name[1])


def open_door(spool_name: str) -> socket.socket:
    door = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        door.bind(f"\0{spool_name}")
        door.listen()
    except OSError:
        door.close()
        raise
    return door


def dismiss(spool_name: str, countersign: bytes) -> None:
    """Returns once the door's name is free again."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
        caller.settimeout(_PATIENCE_SECONDS)
        caller.connect(f"\0{spool_name}")
        caller.send(countersign, socket.MSG_NOSIGNAL)
        caller.recv(1)


class Doorkeeper:
    def __init__(
        self,
        door: socket.socket,
        spool: int,
        password: bytes,
        countersign: bytes,
        recorder: int,
        receive: Callable[[Arrival], None] | None = None,
    ) -> None:
        self._door, self._spool, self._recorder = door, spool, recorder
        self._password, self._countersign = password, countersign
        self._receive = receive
        self._vouched_at: dict[_Process, float] = {}

    def _is_on_duty(self) -> bool:
        with suppress(ProcessLookupError):
            os.kill(self._recorder, 0)
            return self._door.fileno() >= 0
        return False

    def serve(self) -> None:
        """Until it is dismissed, or the recorder has died."""
        waiting: list[socket.socket] = []
        self._door.setblocking(False)
        with selectors.PollSelector() as selector:
            selector.register(self._door, selectors.EVENT_READ)
            while self._is_on_duty():
                ready = {key.fd for key, _ in selector.select(_PATIENCE_SECONDS)}
                # Any user can knock, so callers who say nothing must not hold up the others.
                done = [each for each in waiting if each.fileno() in ready]
                for caller in done or waiting[:-_MOST_WAITING]:
                    waiting.remove(caller)
                    selector.unregister(caller)
                    with caller, suppress(OSError):
                        self._answer(caller)
                with suppress(OSError):
                    waiting.append(self._door.accept()[0])
                    waiting[-1].setblocking(False)
                    selector.register(waiting[-1], selectors.EVENT_READ)
        for caller in waiting:
            caller.close()

    def _answer(self, caller: socket.socket) -> None:
        word, now = caller.recv(len(self._password) + _ARRIVAL.size + 1), time.monotonic()
        peer = caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        pid, _user, _group = _CREDENTIALS.unpack(peer)
        if pid == self._recorder and compare_digest(word, self._countersign):
            self._door.close()
            return
        password, rest = word[: len(self._password)], word[len(self._password) :]
        if len(rest) == _ARRIVAL.size and compare_digest(password, self._password):
            if self._receive:
                self._receive(Arrival(pid, *_ARRIVAL.unpack(rest)))
            return
        process, parent = _status(pid)
        self._vouched_at = {
            each: at for each, at in self._vouched_at.items() if now - at < _EXPECTED_SECONDS
        }
        if compare_digest(word, self._password):
            self._vouched_at[process] = now
            caller.send(self._countersign, socket.MSG_NOSIGNAL)
        elif word == _ASKS_FOR_SPOOL and (
            process in self._vouched_at or _status(parent)[0] in self._vouched_at
        ):
            # Opened anew, or the caller would share the recorder's lock and flags.
            with open(f"/proc/self/fd/{self._spool}", "r+b", buffering=0) as spool:
                socket.send_fds(caller, [b"!"], [spool.fileno()], socket.MSG_NOSIGNAL)


if __name__ == "__main__":
    door, spool = map(int, sys.argv[1:])
    password, countersign = map(bytes.fromhex, input().split())
    keeper = Doorkeeper(socket.socket(fileno=door), spool, password, countersign, os.getppid())
    if not os.fork():  # Away from a program that might wait for all its children.
        keeper.serve()
