"""Collects another tool's frames, stacks and samples into a Profile."""

import os
from array import array
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from cutaway.model.builder import CodeBuilder
from cutaway.model.profile import Events, Kind, Processes, Profile, Role, Samples, Stacks, Threads
from cutaway.model.run import Run
from cutaway.model.table import NONE, Array, TableBuilder
from cutaway.model.text import storable
from cutaway.symbols.origins import is_installed

DEEPEST_STACK = 100_000
LARGEST_TOTAL = 2**62
UNKNOWN = "[unknown]"
_COLUMNS = ("stack", "thread", "samples", "time", "timestamp", "cpu", "event", "events")


class MalformedError(Exception):
    """What is wrong with a file, in a few words."""


def _small(number: int) -> int:
    return number if 0 < number < 2**31 else NONE


class Importer:
    def __init__(self, title: str) -> None:
        """`title` names the process, unless the file does."""
        self.code, self.run, self._title = CodeBuilder(), Run(), title
        self._processes, self._threads = TableBuilder(Processes), TableBuilder(Threads)
        self._events = TableBuilder(Events)
        self._nodes: dict[tuple[int, int], int] = {}
        self._depths = array("i")
        self._values = array("q")
        self.frame = cache(self._add_frame)

    def _add_frame(
        self,
        name: str,
        module: str | None = None,
        file: str | None = None,
        line: int = NONE,
        first_line: int = NONE,
        address: int = NONE,
        kind: Kind = Kind.OTHER,
        line_file: str | None = None,
    ) -> int:
        """`module` is a name or a path. Without one, the file stands in for it. `line_file` is
        for a line that may lie in another file than its function."""
        code, path = self.code, module if module and "/" in module else None
        source = code.sources.add(path=storable(file)) if file else NONE
        module = storable(os.path.basename(module or file or "") or UNKNOWN)
        if file and (file.endswith(".py") or file.startswith("<frozen ")):
            kind, module = Kind.PYTHON, module.removesuffix(".py")
        function = code.functions.add(
            name=storable(name) or UNKNOWN,
            module=code.modules.add(name=module, package=module, path=path and storable(path)),
            kind=kind.value,
            role=(Role.LIBRARY if is_installed(path or file or "") else Role.USER).value,
            is_unnamed=name in ("", UNKNOWN),
            source=source,
            first_line=_small(first_line),
        )
        return code.frames.add(
            function=function,
            source=code.sources.add(path=storable(line_file)) if line_file else source,
            line=_small(line),
            address=address if 0 <= address < 2**63 else NONE,
        )

    def node(self, parent: int, frame: int) -> int:
        node = self._nodes.setdefault((parent, frame), len(self._nodes))
        if node == len(self._depths):
            self._depths.append(1 if parent == NONE else self._depths[parent] + 1)
            if self._depths[node] > DEEPEST_STACK:
                raise MalformedError(f"a stack may have {DEEPEST_STACK:,} frames at most")
        return node

    def stack(self, frames: Iterable[int]) -> int:
        """Outermost first."""
        node = NONE
        for frame in frames:
            node = self.node(node, frame)
        return self.node(NONE, self.frame(UNKNOWN)) if node == NONE else node

    def thread(
        self, pid: int = NONE, tid: int = NONE, name: str = "", process_name: str = ""
    ) -> int:
        process_name = storable(process_name or self._title)
        process = self._processes.add(
            (pid, process_name if pid == NONE else ""), pid=pid, name=process_name
        )
        if pid == tid:  # Its main thread has its name, and an exec changes that.
            self._processes.rows[process]["name"] = process_name
        return self._threads.add(
            (process, tid, name), process=process, tid=tid, name=storable(name)
        )

    def event(self, name: str, period: int = NONE) -> int:
        return self._events.add((name,), name=storable(name) or "unnamed", period=period)

    def add(
        self,
        stack: int,
        thread: int,
        samples: int = NONE,
        time: int = NONE,
        timestamp: int = NONE,
        cpu: int = NONE,
        event: int = NONE,
        events: int = NONE,
    ) -> None:
        self._values.extend((stack, thread, samples, time, timestamp, cpu, event, events))

    def tables(self) -> dict[str, Any]:
        """All but the samples, as arguments for Profile."""
        parent, frame = np.array(list(self._nodes)).reshape(-1, 2).T
        return self.code.finish() | {
            "processes": self._processes.finish(),
            "threads": self._threads.finish(),
            "events": self._events.finish(),
            "stacks": Stacks.of(parent=parent, frame=frame),
        }

    def finish(self) -> Profile:
        if not self._values:
            raise MalformedError("it holds no samples")
        columns = dict(
            zip(_COLUMNS, np.array(self._values).reshape(-1, len(_COLUMNS)).T.copy(), strict=True)
        )
        for name in ("samples", "time", "events"):
            check_amounts(columns[name])
        if (is_timed := columns["timestamp"] != NONE).any():
            columns["timestamp"][is_timed] -= columns["timestamp"][is_timed].min()
        return Profile(self.run, samples=Samples.of(**columns), **self.tables())


def check_amounts(values: Array) -> None:
    if values.min(initial=0) < NONE:
        raise MalformedError("it holds negative amounts, as a comparison does")
    if values.sum(dtype=float) >= LARGEST_TOTAL:
        raise MalformedError("its amounts add up to more than 2^62")
