"""What a program can tell its recording. Outside one, these do nothing."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_process = ctypes.PyDLL(None)
agent: ctypes.PyDLL | None = _process if hasattr(_process, "cutaway_mark") else None
"""Preloaded by `cutaway record`, or loaded by `cutaway.record`."""


def mark(name: str) -> None:
    """Name this moment, for the marks view and for --from and --to."""
    if agent:
        agent.cutaway_mark(*_sized(_as_bytes(name)))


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


class span:  # noqa: N801
    """Make a block a span, with the tasks and pool work that it starts. Also a decorator."""

    def __init__(self, name: str) -> None:
        if callable(name):
            raise TypeError('write @cutaway.span("name")')
        self._name, self._code = _as_bytes(name), sys._getframe(1).f_code

    def __enter__(self) -> None:
        if agent:
            agent.cutaway_begin_span(_address(self), _address(self._code), *_sized(self._name))

    def __exit__(self, *_: object) -> None:
        if agent:
            agent.cutaway_end_block(_address(self))

    def __call__(self, function: F) -> F:
        from cutaway.api.wrappers import within

        self._code = getattr(function, "__code__", self._code)
        return within(self, function)


class label:  # noqa: N801
    """Label a block, with the tasks and pool work that it starts. Also a decorator."""

    def __init__(self, /, **labels: object) -> None:
        self._labels = [(_as_bytes(key), _as_bytes(value)) for key, value in labels.items()]

    def __enter__(self) -> None:
        for key, value in self._labels:
            if agent:
                agent.cutaway_begin_label(_address(self), *_sized(key), *_sized(value))

    def __exit__(self, *_: object) -> None:
        for _label in self._labels:
            if agent:
                agent.cutaway_end_block(_address(self))

    def __call__(self, function: F) -> F:
        from cutaway.api.wrappers import within

        return within(self, function)


def _as_bytes(name: object) -> bytes:
    return str(name)[:1000].encode(errors="backslashreplace")


def _sized(text: bytes) -> tuple[bytes, ctypes.c_size_t]:
    return text, ctypes.c_size_t(len(text))


def _address(thing: object) -> ctypes.c_void_p:
    return ctypes.c_void_p(id(thing))
