"""Collects another tool's frames, stacks and samples into a profile."""

import os
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from cutaway.methods.calls.declaration import CALLS
from cutaway.methods.cpu.declaration import CPU
from cutaway.model.builder import CodeBuilder
from cutaway.model.columnar import NONE, Array, TableBuilder
from cutaway.model.labels import LabelBuilder
from cutaway.model.methods import event_measure
from cutaway.model.privacy import mask_secrets
from cutaway.model.profile import (
    Calls,
    Contexts,
    Kind,
    Pairs,
    PerfEvents,
    Processes,
    ProfileData,
    Role,
    Samples,
    Stacks,
    Threads,
)
from cutaway.model.run import Run
from cutaway.model.text import storable
from cutaway.model.units import Unit
from cutaway.store.memory import MemoryStore
from cutaway.symbols.paths import is_installed, module_by_path
from cutaway.symbols.runtimes import is_native_runtime

DEEPEST_STACK = 100_000
LARGEST_TOTAL = 2**62
MOST_EVENTS = 64
_DEEPEST_PREFIX = 6
UNKNOWN = "[unknown]"
NEGATIVE = "it holds negative amounts, as a comparison does"
NANOSECONDS_IN = {"nanoseconds": 1, "microseconds": 10**3, "milliseconds": 10**6, "seconds": 10**9}
_CALL_COLUMNS = [column.name for column in Calls.schema()]
_COLUMNS = ("stack", "thread", "samples", "time", "timestamp", "cpu", "event", "events", "context")


class MalformedError(Exception):
    """What is wrong with a file, in a few words."""


def amount(value: float) -> int:
    if value < 0:
        raise MalformedError(NEGATIVE)
    if not value < LARGEST_TOTAL:
        raise MalformedError("it holds an amount that is not a number below 2^62")
    return round(value)


def _small(number: int) -> int:
    return number if 0 < number < 2**31 else NONE


class Importer:
    def __init__(self, title: str) -> None:
        """`title` names the process, unless the file does."""
        self.code, self.run, self._title = CodeBuilder(), Run(), title
        self._processes, self._threads = TableBuilder(Processes), TableBuilder(Threads)
        self.labels, self._labelled = LabelBuilder(), TableBuilder(Contexts)
        self._events = TableBuilder(PerfEvents)
        self._nodes: dict[tuple[int, int], int] = {}
        self._depths = array("i")
        self._samples, self._calls = array("q"), array("q")
        self._pairs: list[tuple[int, int, int, str, int]] = []
        self._event_ids: dict[Hashable, int] = {}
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
        start: int = NONE,
    ) -> int:
        """`module` is a name or a path. Without one, the file stands in for it. `line_file` is
        for a line that may lie in another file than its function. `start` is the function's
        address."""
        code, path = self.code, module if module and "/" in module else None
        source = code.sources.add(path=storable(file)) if file else NONE
        if file and (file.endswith(".py") or file.startswith("<frozen ")):
            kind, module, path = Kind.PYTHON, module_by_path(file), file
        else:
            module, path = os.path.basename(module or file or ""), path if module else file
        module = storable(module or UNKNOWN)
        package = module.partition(".")[0] if kind == Kind.PYTHON else module
        is_library = is_installed(path or file or "") or (
            kind != Kind.PYTHON and is_native_runtime(name, module, file)
        )
        function = code.functions.add(
            name=storable(name) or UNKNOWN,
            module=code.modules.add(name=module, package=package, path=path and storable(path)),
            kind=kind.value,
            role=(Role.LIBRARY if is_library else Role.USER).value,
            is_unnamed=name in ("", UNKNOWN),
            source=source,
            first_line=_small(first_line),
            address=start,
        )
        return code.frames.add(
            function=function,
            source=code.sources.add(path=storable(line_file)) if line_file else source,
            line=_small(line),
            address=address if 0 <= address < 2**63 else NONE,
        )

    def warn(self, warning: str) -> None:
        if warning not in self.run.warnings:
            self.run.warnings.append(warning)

    def function_of(self, frame: int) -> int:
        return self.code.frames.value("function", frame)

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

    def event(
        self, name: str, period: int = NONE, key: Hashable = None, unit: Unit = Unit.COUNT
    ) -> int:
        """Events of one name are one event, unless their keys differ."""
        if (name, key) not in self._event_ids:
            if len(self._event_ids) == MOST_EVENTS:
                raise MalformedError(f"it may count {MOST_EVENTS} kinds of event at most")
            taken = {event_measure(row["name"], "events").name for row in self._events.rows}
            unique = storable(name) or "unnamed"
            while event_measure(unique, "events").name in taken:  # Each needs its own columns.
                unique += f" {len(taken) + 1}"
            self._event_ids[name, key] = self._events.add(
                name=unique, period=period, unit=unit.value
            )
        return self._event_ids[name, key]

    def event_name(self, event: int) -> str:
        return str(self._events.rows[event]["name"])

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
        labels: int = NONE,
    ) -> None:
        """`labels` is a row of `self.labels`."""
        context = NONE if labels == NONE else self._labelled.add(thread=thread, labels=labels)
        self._samples.extend((stack, thread, samples, time, timestamp, cpu, event, events, context))

    def add_calls(self, stack: int, thread: int, **columns: int) -> None:
        columns |= {"stack": stack, "thread": thread}
        self._calls.extend([columns.get(name, NONE) for name in _CALL_COLUMNS])

    def state(self, thread: int, caller: int, callee: int, **columns: int) -> None:
        """What a file without stacks says of a function, or of its calls by one caller."""
        self._pairs += [(thread, caller, callee, *each) for each in columns.items()]

    def finish(self) -> ProfileData:
        samples, calls = _by_name(self._samples, _COLUMNS), _by_name(self._calls, _CALL_COLUMNS)
        self.run.methods = [
            method.name for method, rows in ((CPU, self._samples), (CALLS, self._calls)) if rows
        ]
        if not self.run.methods:
            raise MalformedError("it holds no samples")
        for method, columns in ((CPU, samples), (CALLS, calls)):
            for name in ("events", *(measure.name for measure in method.measures)):
                _check_amounts(columns[name])
        pairs = dict(zip(Pairs.of().columns(), zip(*self._pairs, strict=True), strict=False))
        _check_amounts(np.array(pairs.get("value", ()), np.int64))
        times = [samples["timestamp"], calls["timestamp"], calls["end_time"]]
        origin = min(each[each != NONE].min(initial=LARGEST_TOTAL) for each in times)
        for each in times:
            each[each != NONE] -= origin
        _tell_apart(self.code.modules.rows)
        plain, labelled = Contexts.plain(len(self._threads.rows)), samples["context"]
        samples["context"] = np.where(labelled == NONE, samples["thread"], labelled + len(plain))
        parent, frame = np.array(list(self._nodes)).reshape(-1, 2).T
        profile = ProfileData(
            self.run,
            processes=self._processes.finish(),
            threads=self._threads.finish(),
            events=self._events.finish(),
            stacks=Stacks.of(parent=parent, frame=frame),
            contexts=Contexts.concatenate([plain, self._labelled.finish()]),
            **self.labels.finish(),
            store=MemoryStore(
                {
                    "samples": Samples.of(**samples),
                    "calls": Calls.of(**calls | {"context": calls["thread"]}),
                }
            ),
            pairs=Pairs.of(**pairs),
            **self.code.finish(),
        )
        if not all(map(profile.measures, profile.methods)):
            raise MalformedError("its rows have no amount in common")
        mask_secrets(profile)
        return profile


def _tell_apart(modules: list[dict[str, Any]]) -> None:
    """Files of one name in different folders get as many folders in front as it takes."""
    for depth in range(2, _DEEPEST_PREFIX):
        uses = Counter(row["name"] for row in modules)
        for row in modules:
            parts = (row["path"] or "").removesuffix("/__init__.py").split("/")
            if uses[row["name"]] > 1 and len(parts) >= depth and parts[-depth]:
                row["name"] = parts[-depth] + "./"[not row["path"].endswith(".py")] + row["name"]


def _by_name(values: "array[int]", names: Sequence[str]) -> dict[str, Array]:
    return dict(zip(names, np.array(values).reshape(-1, len(names)).T.copy(), strict=True))


def _check_amounts(values: Array) -> None:
    if values.min(initial=0) < NONE:
        raise MalformedError(NEGATIVE)
    if values.sum(dtype=float) >= LARGEST_TOTAL:
        raise MalformedError("its amounts add up to more than 2^62")
