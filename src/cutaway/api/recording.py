"""Recording a block or a function, with no launcher."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from cutaway.api import marks
from cutaway.model.errors import CutawayError
from cutaway.model.files import writable, writable_recording
from cutaway.recorder.default_name import new_name
from cutaway.recorder.destination import this_or_numbered
from cutaway.recorder.perf_events import parse_events
from cutaway.recorder.settings import HIGHEST_RATE, Settings, parse_methods
from cutaway.unfinished import leave_pointers, read_spool

if TYPE_CHECKING:
    from cutaway import api
    from cutaway.recorder.inside import InsideRecorder

F = TypeVar("F", bound=Callable[..., Any])

_lock = threading.Lock()


class Recording:
    """A context manager, or a decorator."""

    def __init__(
        self,
        path: Path | None,
        settings: Settings,
        embed_sources: bool = False,
        runner: tuple[str, ...] = (),
        may_replace: bool = True,
    ) -> None:
        """`runner` names packages whose frames are left out. A name that the user did not choose
        replaces no file, and `path` may gain a number as the block begins."""
        if settings.polls_threads or settings.sampled_events:
            raise CutawayError(
                "wall time and events are sampled from outside; use `cutaway record`"
            )
        self.path, self._settings = path, settings
        self._embed_sources, self._runner = embed_sources, runner
        self._recorder: InsideRecorder | None = None
        self._profile: api.profile.Profile | None = None
        self._target: Path | None = None
        self._reservation = ExitStack()
        self._may_replace = may_replace
        self._depth, self._pid = 0, 0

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
            if marks.agent and marks.agent.cutaway_is_recording() & 1:
                warnings.warn(
                    "cutaway.record() inside a recording only marks its block", stacklevel=2
                )
                marks.mark("record")
            else:
                with ExitStack() as stack:
                    self._target = self.path and self._reserve(self.path, stack)
                    self._recorder, self._pid = InsideRecorder(self._settings), os.getpid()
                    self._reservation = stack.pop_all()
                leave_pointers(self._recorder.session, self._target)
                marks.agent = self._recorder.library
                self._recorder.start(own_frames=1)
            self._depth = 1
        return self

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
            recorder, self._recorder = self._recorder, None
            if not recorder:
                marks.mark("end of record")
            elif self._pid == os.getpid():  # A forked child leaves the block too.
                recorder.stop_recording()
                with self._reservation:
                    self._finish(recorder)

    def _finish(self, recorder: "InsideRecorder") -> None:
        import numpy as np

        from cutaway.api.profile import Profile
        from cutaway.store.archive import save
        from cutaway.store.hiding import stacks_in_modules, without_runner, without_stacks

        profile = read_spool(
            recorder.session, recorder.spool.descriptor, embed_sources=self._embed_sources
        )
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
    rate: int = 1000,
    paused: bool = False,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    mine: Sequence[str] = (),
    event: str | None = None,
    sample_bytes: int | None = None,
    embed_sources: bool = False,
) -> Recording:
    """Record a `with` block or a decorated function, on all threads and in new children.

    The options are those of `cutaway record`. Without a path, the file gets a new name.
    """
    if callable(path):
        raise CutawayError("write @cutaway.record(), with parentheses")
    if not 1 <= rate <= HIGHEST_RATE:
        raise CutawayError(f"the rate is from 1 to {HIGHEST_RATE:,}")
    settings = Settings(
        methods=parse_methods(method if isinstance(method, str) else ",".join(method)),
        rate=rate,
        include=(include,) if isinstance(include, str) else tuple(include),
        exclude=(exclude,) if isinstance(exclude, str) else tuple(exclude),
        mine=(mine,) if isinstance(mine, str) else tuple(mine),
        sample_bytes=sample_bytes,
        events=parse_events([event] if event else [], round(1e9 / rate)),
        is_paused=paused,
    )
    name = Path(path) if path else new_name(sys.orig_argv)
    return Recording(name, settings, embed_sources, may_replace=bool(path))
