"""What a program can tell its recording. Outside one, these do nothing."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_process = ctypes.PyDLL(None)
agent: ctypes.PyDLL | None = _process if hasattr(_process, "cutaway_mark") else None
"""Preloaded by `cutaway record`, or loaded by `cutaway.record`."""


def mark(name: str) -> None:
    """Name this moment, for the marks view and for --from and --to."""
    if agent:
        text = str(name)[:1000].encode(errors="backslashreplace")
        agent.cutaway_mark(text, ctypes.c_size_t(len(text)))


def pause(*, thread: bool = False) -> None:
    """Stop recording this process, or only this thread, until as many resumes."""
    if agent:
        agent.cutaway_pause(bool(thread))


def resume(*, thread: bool = False) -> None:
    """End a pause, or else start a recording that began paused."""
    if agent:
        agent.cutaway_resume(bool(thread))


class paused:  # noqa: N801
    """A context manager, or a decorator."""

    def __init__(self, *, thread: bool = False) -> None:
        self._thread = thread

    def __enter__(self) -> None:
        pause(thread=self._thread)

    def __exit__(self, *_: object) -> None:
        resume(thread=self._thread)

    def __call__(self, function: F) -> F:
        from cutaway.api.wrappers import within

        return within(self, function)
