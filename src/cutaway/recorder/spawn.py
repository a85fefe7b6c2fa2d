"""Starts a program with the signal state that the recorder itself was given."""

import ctypes
import os
import signal
import subprocess
from collections.abc import Iterable

from cutaway.recorder.relay import SignalRelay

_SET_DEFAULTS, _SET_MASK = 0x04, 0x08
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
# posix_spawn leaves these ignored unless they are named, and Python refuses to name them.
_RESERVED_BY_GLIBC = (32, 33)
_libc = ctypes.CDLL(None)


def spawn(
    path: str, arguments: list[str], environment: dict[bytes, bytes], relay: SignalRelay
) -> int:
    """Not by a fork, whose milliseconds would count as the program's, if that can be helped."""
    if relay.inherited.ignores_children:
        return _fork_and_exec(path, arguments, environment, relay)
    attributes, pid = (ctypes.c_long * 64)(), ctypes.c_int()
    _libc.posix_spawnattr_init(attributes)
    _libc.posix_spawnattr_setflags(attributes, _SET_DEFAULTS | _SET_MASK)
    _libc.posix_spawnattr_setsigmask(attributes, _set_of(relay.inherited.blocked))
    _libc.posix_spawnattr_setsigdefault(
        attributes, _set_of([*_IGNORED_BY_PYTHON, *_RESERVED_BY_GLIBC])
    )
    words = _strings(list(map(os.fsencode, arguments)))
    variables = _strings([b"=".join(pair) for pair in environment.items()])
    relay.expect_child()
    if error := _libc.posix_spawn(
        ctypes.byref(pid), os.fsencode(path), None, attributes, words, variables
    ):
        raise OSError(error, os.strerror(error))
    return pid.value


def _fork_and_exec(
    path: str, arguments: list[str], environment: dict[bytes, bytes], relay: SignalRelay
) -> int:
    """posix_spawn cannot make a child ignore SIGCHLD while its parent waits for it."""

    def restore_signals() -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, relay.inherited.blocked)

    relay.expect_child()
    process = subprocess.Popen(
        arguments, executable=path, env=environment, close_fds=False, preexec_fn=restore_signals
    )
    process.returncode = 0  # The caller waits for it, so Popen must not.
    return process.pid


def _set_of(numbers: Iterable[int]) -> ctypes.Array[ctypes.c_uint64]:
    """A sigset_t, in which signal 1 is the lowest bit."""
    return (ctypes.c_uint64 * 16)(sum(1 << (number - 1) for number in numbers))


def _strings(texts: list[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * (len(texts) + 1))(*texts, None)
