"""The rows of stacks. A stack gets its row when it is first mentioned, and its names at the end."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cutaway.ingest.forgetting import Forgetting
from cutaway.ingest.frame_names import RAW_FRAME, FrameNames, Place
from cutaway.ingest.journal import Journal, LoggedArray
from cutaway.ingest.numbering import Numbering
from cutaway.ingest.stack_marks import ancestors_of, mark_collections, mark_entry_functions
from cutaway.model.builder import CodeBuilder
from cutaway.model.columnar import NONE, Array, distinct, lookup, new_rows
from cutaway.model.profile import Marker, Stacks
from cutaway.spool.decoding import kind_of, offset_of, owner_of
from cutaway.spool.records import FrameKind, FrameMarker

# These take the first rows, under ids that no hash will be. The agent's id for no stack is 0.
_ROOT_MARKERS = (Marker.CUT, Marker.START, Marker.NOT_SAMPLED, Marker.STILL_HOLDING, Marker.ARENAS)
_NODE = np.dtype([("row", "i4"), ("parent", "i4"), ("raw_frame", "i4")])
_DEEPEST_STACK = 1 << 16


def marker_stack(marker: Marker) -> int:
    """The row of the stack that consists of a marker."""
    return _ROOT_MARKERS.index(marker)


class StackRows:
    def __init__(self, journal: Journal, make_names: Callable[[], FrameNames]) -> None:
        self._journal, self._make_names = journal, make_names
        self._names: FrameNames | None = None
        self._stacks, self._frames = (
            Numbering(journal, "stack_ids"),
            Numbering(journal, "frame_ids"),
        )
        self._raw_frames = LoggedArray(journal, "raw_frames", RAW_FRAME)
        self._stacks.rows(np.arange(len(_ROOT_MARKERS)))
        self.parent, self._raw_frame = np.zeros((2, 0), np.int32)
        for content in journal.logged("nodes"):
            self._define(np.frombuffer(content, _NODE))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_names": None}

    @property
    def names(self) -> FrameNames:
        self._names = self._names or self._make_names()
        return self._names

    def add_nodes(self, records: Array, is_use: bool = False) -> None:
        rows = self._stacks.rows(records["stack"])
        self._grow()
        if is_use:
            self.is_used()[rows] = True
        undefined = np.flatnonzero(self._raw_frame[rows] == NONE)
        new = undefined[distinct(rows[undefined])[0]]
        nodes, parent = np.zeros(len(new), _NODE), records["parent"][new]
        nodes["row"] = rows[new]
        nodes["parent"] = np.where(parent, self._stacks.rows(parent), NONE)
        nodes["raw_frame"] = raw_frame = self._frames.rows(records["frame"][new])
        with_new_frame = np.flatnonzero(raw_frame >= len(self._raw_frames.values))
        of_new_frames = records[new[with_new_frame[distinct(raw_frame[with_new_frame])[0]]]]
        self._raw_frames.extend(of_new_frames[list(RAW_FRAME.names or ())])
        self._journal.log("nodes", nodes.tobytes())
        self._define(nodes)

    def _define(self, nodes: Array) -> None:
        self._grow()
        self.parent[nodes["row"]], self._raw_frame[nodes["row"]] = (
            nodes["parent"],
            nodes["raw_frame"],
        )

    def _grow(self) -> None:
        if more := len(self._stacks) - len(self.parent):
            blank = np.full(more, NONE, np.int32)
            self.parent, self._raw_frame = (
                np.append(self.parent, blank),
                np.append(self._raw_frame, blank),
            )

    def find(self, ids: Array) -> Array:
        return self._stacks.find(ids)

    def always_kept(self) -> Array:
        """The markers, and where work was handed to a pool, which the agent tells of only once."""
        frames = self._raw_frames.values["frame"]
        is_handover = (kind_of(frames) == FrameKind.MARKER) & np.isin(
            offset_of(frames), [FrameMarker.OTHER_THREAD, FrameMarker.OTHER_PROCESS]
        )
        result: Array = np.append(is_handover, False)[self._raw_frame]
        result[: len(_ROOT_MARKERS)] = True
        return result

    def rows(self, ids: Array) -> Array:
        """For the stacks of events. One whose nodes never come counts as cut."""
        rows = self._stacks.rows(ids)
        self._grow()
        self.is_used()[rows] = True
        return rows

    def is_used(self) -> Array:
        return self._journal.for_each("stacks", "stacks.is_used", len(self._stacks), bool)

    def count_samples(self, rows: Array, is_collecting: Array) -> None:
        """They show which functions of a stripped interpreter are its garbage collector."""
        for name, chosen in (("collecting", is_collecting), ("others", ~is_collecting)):
            if chosen.any():
                np.add.at(self._samples(name), rows[chosen], np.int32(1))

    def _samples(self, name: str) -> Array:
        return self._journal.for_each("stacks", f"stacks.{name}", len(self._stacks), np.int32)

    def name_ahead(self) -> None:
        """While there is time, so that little is left for the end."""
        self.names.name(self._raw_frames.values, np.arange(len(self._raw_frames.values)))

    def places(self, row: int) -> Iterator[Place]:
        """Innermost first."""
        for _ in range(_DEEPEST_STACK):  # A damaged spool may have a cycle.
            if row == NONE or (raw_frame := self._raw_frame[row]) == NONE:
                return
            if not self.names.has_named(raw_frame):
                self.names.name(self._raw_frames.values, np.array([raw_frame]))
            yield from self.names.places(raw_frame)
            row = self.parent[row]

    def ends_in(self, rows: Array, is_wanted: Callable[[str], bool]) -> Array:
        """Whether each stack's last call is of a function with such a name."""
        raw_frames, position = np.unique(self._raw_frame[rows], return_inverse=True)
        self.names.name(self._raw_frames.values, raw_frames[raw_frames != NONE])
        answers = [is_wanted(self.names.outermost_name(each)) for each in raw_frames.tolist()]
        result: Array = np.array(answers, bool)[position]
        return result

    def modules_with_cost(self) -> set[int]:
        """The ids of the binaries that are in the stack of some event."""
        self._grow()
        raw_frame = self._raw_frame[ancestors_of(self.parent, self.is_used())]
        frames = self._raw_frames.values["frame"][raw_frame[raw_frame != NONE]]
        return set(owner_of(frames[kind_of(frames) == FrameKind.NATIVE]).tolist())

    def forget_names(self) -> None:
        self._names = None

    def settle_names(self, names: FrameNames) -> FrameNames:
        """`names` are those of the whole run. The ones in use are kept if they agree."""
        if not (self._names and self._names.origins.agrees_with(names.origins)):
            self._names = names
        return self.names

    def renew_names(self, names: FrameNames) -> None:
        """`names` go by the processes that are known now, which may be fewer than before."""
        if not (self._names and self._names.origins.covers(names.origins)):
            self._names = names

    def finish(self) -> dict[str, Any]:
        """The stacks and the tables of code, as arguments for ProfileData."""
        names = self.names
        self._grow()
        # An earlier recording by the same process has left its stacks too.
        is_kept = ancestors_of(self.parent, self.is_used()) & (self._raw_frame != NONE)
        samples = (self._samples("collecting"), self._samples("others"))
        del self._stacks, self._frames  # The largest of all, and no more rows are to come.
        is_wanted = np.zeros(len(self._raw_frames.values), bool)
        is_wanted[self._raw_frame[is_kept]] = True
        names.name(self._raw_frames.values, np.flatnonzero(is_wanted), is_final=True)
        names.native.tell_overloads_apart()
        parent, frame = self._with_inlined_frames(self.parent, self._raw_frame, is_kept)
        return _marked_tables(names.code, parent, frame, samples)

    def part(self, used: Array, functions: Array) -> tuple[dict[str, Any], Array, Array]:
        """Like `finish`, of only these stacks and functions and what they need. Modules and sources
        keep their rows. Also gives the new rows of stacks, and of functions."""
        names, is_wanted = self.names, np.zeros(len(self.parent), bool)
        is_wanted[used] = is_wanted[: len(_ROOT_MARKERS)] = True
        is_wanted = ancestors_of(self.parent, is_wanted)
        new_stack, raw_frame = new_rows(is_wanted), self._raw_frame[is_wanted]
        names.name(self._raw_frames.values, raw_frame[raw_frame != NONE], is_final=True)
        names.native.tell_overloads_apart()
        parent, frame = self._with_inlined_frames(
            lookup(new_stack, self.parent[is_wanted]), raw_frame, raw_frame != NONE
        )
        frames, frame = np.unique(frame, return_inverse=True)
        code, new_function = names.part(frames, functions)
        samples = (self._samples("collecting")[is_wanted], self._samples("others")[is_wanted])
        return _marked_tables(code, parent, frame, samples), new_stack, new_function

    def forget(self, forgetting: Forgetting) -> None:
        is_kept = forgetting.is_kept["stacks"]
        if is_kept.all():
            return
        self._stacks.keep(is_kept)
        self.parent = forgetting.renumbered("stacks", self.parent[is_kept])
        raw_frame, has_stack = self._raw_frame[is_kept], np.zeros(len(self._frames), bool)
        has_stack[raw_frame[raw_frame != NONE]] = True
        self._frames.keep(has_stack)
        self._raw_frames.values = self._raw_frames.values[has_stack]
        self._raw_frame, self._names = lookup(new_rows(has_stack), raw_frame), None

    def _with_inlined_frames(
        self, parent: Array, raw_frame_of: Array, is_kept: Array
    ) -> tuple[Array, Array]:
        """Each row gets the innermost frame of its chain. The outer ones get rows at the end."""
        chains, markers = self.names.chains(), list(map(self.names.code.marker, _ROOT_MARKERS))
        parent = np.where(is_kept, parent, np.int32(NONE))
        frame = np.full(len(parent), markers[marker_stack(Marker.CUT)], np.int32)
        frame[: len(markers)] = markers
        innermost = chains.frames[(chains.start + chains.length - 1)[chains.length > 0]]
        frame_of_raw = np.zeros(len(chains.length), np.int32)
        frame_of_raw[chains.length > 0] = innermost
        frame[is_kept] = frame_of_raw[raw_frame_of[is_kept]]

        inlining = np.flatnonzero(is_kept & np.append(chains.length > 1, False)[raw_frame_of])
        raw_frame = raw_frame_of[inlining]
        count = chains.length[raw_frame] - 1
        first_added = np.cumsum(count) - count
        added = np.arange(count.sum())
        added_frame = chains.frames[added + np.repeat(chains.start[raw_frame] - first_added, count)]
        added_parent = (len(parent) + added - 1).astype(np.int32)
        added_parent[first_added] = parent[inlining]
        parent[inlining] = len(parent) + first_added + count - 1
        parent, frame = np.append(parent, added_parent), np.append(frame, added_frame)
        return self.names.wrappers.skipped(self.names.code, parent, frame), frame


def _marked_tables(
    code: CodeBuilder, parent: Array, frame: Array, samples: tuple[Array, Array]
) -> dict[str, Any]:
    function = code.frames.finish().function[frame]
    mark_entry_functions(code, parent, function)
    parent, frame = mark_collections(code, parent, frame, function, *samples)
    tables = code.finish()
    first, new = distinct(*tables["frames"].columns().values())
    stacks = Stacks.of(parent=parent, frame=new.astype(np.int32)[frame])
    return tables | {"frames": tables["frames"].take(first), "stacks": stacks}
