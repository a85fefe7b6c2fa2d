"""Recording a block or a function, with no launcher."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from cutaway.api import marks
from cutaway.model.errors import CutawayError
from cutaway.model.files import writable, writable_recording
from cutaway.recorder.default_name import new_name
from cutaway.recorder.destination import this_or_numbered
from cutaway.recorder.perf_events import parse_events
from cutaway.recorder.settings import HIGHEST_RATE, Settings, clock_period, parse_methods
from cutaway.spool.session import Session
from cutaway.symbols.commands import packages_named_in
from cutaway.unfinished import leave_pointers, read_spool

if TYPE_CHECKING:
    from cutaway import api
    from cutaway.recorder.inside import InsideRecorder

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(eq=False)
class _Block:
    recorder: "InsideRecorder"
    pid: int
    tid: int
    start: int = 0
    other_tids: set[int] = field(default_factory=set)
    """Of the blocks that were open at the same time, and so shared the recorder."""


_lock = threading.Lock()
_open_blocks: list[_Block] = []
# A new recorder would reopen the spool.
_reading = threading.Lock()


class Recording:
    """A context manager, or a decorator."""

    def __init__(
        self,
        path: Path | None,
        settings: Settings,
        embed_sources: bool = False,
        runner: tuple[str, ...] = (),
        may_replace: bool = True,
        own_frames: int = 1,
    ) -> None:
        """`runner` names packages whose frames are left out. A name that the user did not choose
        replaces no file, and `path` may gain a number as the block begins. So many frames,
        with that of `__enter__`, end before the block does."""
        if settings.sampled_events:
            raise CutawayError("events are sampled from outside; use `cutaway record`")
        self.path, self._settings = path, settings
        self._embed_sources, self._runner = embed_sources, runner
        self._block: _Block | None = None
        self._profile: api.profile.Profile | None = None
        self._target: Path | None = None
        self._reservation = ExitStack()
        self._may_replace, self._own_frames = may_replace, own_frames
        self._depth = 0

    @property
    def profile(self) -> "api.profile.Profile":
        """What was recorded, once the block has ended."""
        if not self._profile:
            raise CutawayError(
                "there is a profile only after the block, and outside other recordings"
            )
        return self._profile

    def __enter__(self) -> Self:
        from cutaway.recorder.inside import InsideRecorder

        with _lock:
            if self._depth:  # A decorated function may call itself, or run on several threads.
                self._depth += 1
                return self
            is_recording = marks.agent and marks.agent.cutaway_is_recording() & 1
            if is_recording and not self._can_share():
                warnings.warn(
                    "cutaway.record() inside a recording only marks its block", stacklevel=2
                )
                marks.mark("record")
                self._depth = 1
                return self
            with ExitStack() as stack, nullcontext() if is_recording else _reading:
                self._target = self.path and self._reserve(self.path, stack)
                recorder = (
                    _open_blocks[0].recorder if is_recording else InsideRecorder(self._settings)
                )
                self._reservation = stack.pop_all()
            block = self._block = _Block(recorder, os.getpid(), threading.get_native_id())
            leave_pointers(recorder.session, self._target)
            for other in _open_blocks:
                other.other_tids.add(block.tid)
                block.other_tids.add(other.tid)
            if is_recording:
                block.start = recorder.divide()
            else:
                marks.agent = recorder.library
                recorder.start(self._own_frames)
            _open_blocks.append(block)
            self._depth = 1
        return self

    def _can_share(self) -> bool:
        """With the blocks of other threads. The blocks of memory belong to the whole process."""
        return (
            bool(_open_blocks)
            and _open_blocks[0].pid == os.getpid()
            and _open_blocks[0].recorder.settings == self._settings
            and all(each.tid != threading.get_native_id() for each in _open_blocks)
            and not self._settings.takes("sample-bytes")
        )

    def _reserve(self, path: Path, stack: ExitStack) -> Path:
        wanted = writable_recording(path, sys.argv) if self._may_replace else writable(path, [])
        target = stack.enter_context(this_or_numbered(wanted, self._may_replace))
        if target != wanted:
            if self._may_replace:  # Not a warning, which the program may turn into an error.
                print(f"cutaway: {path} was taken; recording in {target}", file=sys.stderr)
            self.path = target
        self._may_replace = True  # A decorated function keeps its file from call to call.
        return target

    def __exit__(self, *_: object) -> None:
        with _lock:
            self._depth -= 1
            if self._depth:
                return
            block, self._block = self._block, None
            if not block:
                marks.mark("end of record")
                return
            if block.pid != os.getpid():  # A forked child leaves the block too.
                return
            _open_blocks.remove(block)
            end = block.recorder.divide()
            if not _open_blocks:
                block.recorder.stop_recording()
            session = deepcopy(block.recorder.session)
            session.run.wall_time = session.run.wall_time or end
            # Taken before the other is let go, or the next recording could begin between the two.
            _reading.acquire()
        try:
            with self._reservation, marks.paused(thread=True):
                self._finish(block, session, end)
        finally:
            _reading.release()

    def _finish(self, block: _Block, session: Session, end: int) -> None:
        import numpy as np

        from cutaway.api.profile import Profile
        from cutaway.store.archive import save
        from cutaway.store.hiding import stacks_in_modules, without_runner, without_stacks
        from cutaway.store.stretch import stretch_of

        profile = read_spool(
            session, block.recorder.spool.descriptor, embed_sources=self._embed_sources
        )
        if block.other_tids:
            profile = stretch_of(profile, block.start, end, block.other_tids - {block.tid})
        if self._runner:
            profile = without_runner(profile, self._runner)
        is_own = stacks_in_modules(profile, (__name__, marks.__name__))
        profile = without_stacks(profile, profile.tree.along_paths(np.logical_or, is_own))
        self._profile = Profile(profile)
        if self._target:
            save(profile, self._target)

    def __call__(self, function: F) -> F:
        from cutaway.api.wrappers import within

        return within(self, function)


def record(
    path: str | os.PathLike[str] | None = None,
    method: str | Sequence[str] = "cpu",
    *,
    rate: int | None = None,
    paused: bool = False,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    mine: Sequence[str] = (),
    span: Sequence[str] = (),
    label: Mapping[str, object] | None = None,
    event: str | None = None,
    sample_bytes: int | None = None,
    embed_sources: bool = False,
) -> Recording:
    """Record a `with` block or a decorated function, on all threads and in new children.

    The options are those of `cutaway record`. Without a path, the file gets a new name.
    """
    if callable(path):
        raise CutawayError("write @cutaway.record(), with parentheses")
    if rate is not None and not 1 <= rate <= HIGHEST_RATE:
        raise CutawayError(f"the rate is from 1 to {HIGHEST_RATE:,}")
    settings = Settings(
        methods=parse_methods(method if isinstance(method, str) else ",".join(method)),
        rate=rate,
        include=(include,) if isinstance(include, str) else tuple(include),
        exclude=(exclude,) if isinstance(exclude, str) else tuple(exclude),
        mine=(mine,) if isinstance(mine, str) else tuple(mine),
        spans=(span,) if isinstance(span, str) else tuple(span),
        labels=tuple(f"{key}={value}" for key, value in (label or {}).items()),
        own_packages=packages_named_in(sys.orig_argv),
        sample_bytes=sample_bytes,
        events=parse_events([event] if event else [], clock_period(rate)),
        is_paused=paused,
    )
    name = Path(path) if path else new_name(sys.orig_argv)
    return Recording(name, settings, embed_sources, may_replace=bool(path))
