"""The agent's stay in one process."""

import fcntl
import os
import re
import socket
import time
from contextlib import ExitStack, suppress
from functools import cache

from cutaway.model.methods import Method
from cutaway.recorder.agent import agent_path
from cutaway.recorder.injection.loading import load_agent
from cutaway.recorder.injection.refusal import RefusalError
from cutaway.recorder.injection.target import Target
from cutaway.recorder.pidfd import wait_for_any
from cutaway.spool.attaching import Answer, Terms
from cutaway.symbols.elf import exported_names

_PATIENCE_FOR_GIL = 10
_NEEDLESS_HOOK = re.compile(r"cutaway_|__asan|f?exec|posix_spawn|system$|popen$|\w*rlimit|prlimit")
"""The recorder finds children itself, and the agent takes no part in the program's limits."""
_REASONS = {
    Answer.BUSY: "is being recorded already",
    Answer.NO_SPOOL: "has no room to map the recording",
}


@cache
def _hooks(methods: tuple[Method, ...]) -> bytes:
    names = sorted(exported_names(str(agent_path(methods))))
    return b"".join(name.encode() + b"\0" for name in names if not _NEEDLESS_HOOK.match(name))


class Visit:
    """The agent takes its hooks off as soon as the line is closed, however that happens."""

    def __init__(self, pid: int, methods: tuple[Method, ...], spool: int, patience: float) -> None:
        self.pid = pid
        with ExitStack() as opened:
            try:
                self._load(opened, methods, spool, patience)
            except (FileNotFoundError, ProcessLookupError) as error:
                raise RefusalError("has ended") from error
            except OSError as error:
                raise RefusalError(f"cannot be reached: {error.strerror}") from error
            self._opened = opened.pop_all()

    def _load(
        self, opened: ExitStack, methods: tuple[Method, ...], spool: int, patience: float
    ) -> None:
        target = Target(self.pid)
        opened.callback(os.close, target.memory)
        try:
            fcntl.flock(target.memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise RefusalError(_REASONS[Answer.BUSY]) from error
        self._line, far_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        opened.enter_context(self._line)
        terms = bytearray(Terms(pid=self.pid, root=root_of(self.pid).encode()))
        terms[Terms.hooks.offset : Terms.hooks.offset + len(_hooks(methods))] = _hooks(methods)
        self._line.send(terms)
        with far_end:
            load_agent(target, [spool, far_end.fileno()], patience)
        answer = self._answer(_PATIENCE_FOR_GIL)
        if answer is None:
            raise RefusalError(
                f"did not answer in {_PATIENCE_FOR_GIL} s, as when a thread keeps the GIL; "
                "`cutaway dump` shows which"
            )
        if len(answer) != 1:
            raise RefusalError(f"could not load the agent: {os.fsdecode(answer) or 'it hung up'}")
        if answer[0] != Answer.RECORDING:
            raise RefusalError(_REASONS[Answer(answer[0])])

    def _answer(self, seconds: float) -> bytes | None:
        if not wait_for_any([self._line.fileno()], max(seconds, 0)):
            return None
        with suppress(ConnectionResetError):
            return self._line.recv(1000)
        return b""

    @property
    def is_over(self) -> bool:
        """The process has ended, or become another program."""
        return wait_for_any([self._line.fileno()], 0)

    def ask_to_end(self, takes_last_look: bool) -> None:
        with suppress(OSError):
            if takes_last_look:
                self._line.send(b"e", socket.MSG_NOSIGNAL)
            else:
                self._line.shutdown(socket.SHUT_WR)

    def close(self, deadline: float) -> bool:
        """Returns whether the agent had left by then."""
        with self._opened:
            return self._answer(deadline - time.monotonic()) is not None


def root_of(pid: int) -> str:
    """How this process reaches that one's files, even once it has ended, unless by their paths."""
    theirs = [os.stat(f"/proc/{pid}/{name}").st_ino for name in ("ns/mnt", "root")]
    if theirs == [os.stat(f"/proc/self/{name}").st_ino for name in ("ns/mnt", "root")]:
        return ""
    os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)  # It keeps the mounts.
    return f"/proc/{os.getpid()}/fd/{os.open(f'/proc/{pid}/root', os.O_PATH)}"
