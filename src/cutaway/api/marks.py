"""What a program can tell its recording. Outside one, these do nothing."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_process = ctypes.PyDLL(None)
agent: ctypes.PyDLL | None = _process if hasattr(_process, "cutaway_mark") else None
"""Preloaded by `cutaway record`, or loaded by `cutaway.record`."""


def mark(name: str) -> None:
    """Name this moment, for the marks view and for --from and --to."""
    if agent:
        text = name[:1000].encode(errors="backslashreplace")
        agent.cutaway_mark(text, ctypes.c_size_t(len(text)))


def pause(*, thread: bool = False) -> None:
    """Stop recording this process, or only this thread, until as many resumes."""
    if agent:
        agent.cutaway_pause(bool(thread))


def resume(*, thread: bool = False) -> None:
    """End a pause, or else start a recording that began paused."""
    if agent:
        agent.cutaway_resume(bool(thread))


@contextmanager
def paused(*, thread: bool = False) -> Iterator[None]:
    pause(thread=thread)
    try:
        yield
    finally:
        resume(thread=thread)
