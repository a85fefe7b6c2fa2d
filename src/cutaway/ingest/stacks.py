"""The spool's raw stacks as a tree of named frames."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from cutaway.ingest.address_frames import address_frames, jit_frame
from cutaway.ingest.native_frames import NativeFrames
from cutaway.ingest.python_frames import PythonFrames
from cutaway.ingest.spool_file import (
    ADDRESS_FRAME,
    MARKER_FRAME,
    NATIVE_FRAME,
    Record,
    Spool,
    index_of,
    split_frame,
)
from cutaway.model.builder import CodeBuilder, distinct_stacks
from cutaway.model.columnar import NONE, Array, lookup, sum_by
from cutaway.model.profile import Kind, Marker, Role, Stacks
from cutaway.model.spool import Session
from cutaway.model.tree import Tree

_MARKERS = {1: Marker.CUT, 2: Marker.PATH_LIMIT}
_MARKER_JIT = 3
_UNKNOWN_OFFSET = 2**32 - 1
_SAMPLE_COLLECTING = 4
_COLLECTOR = re.compile(r"gc_collect(_main|_with_callback|_region|_young|_full)?|_PyGC_Collect")
_C_LIBRARY = re.compile(r"(libc|libpthread|ld-linux)[.-].*")
_ROOT_MARKERS = (Marker.CUT, Marker.START, Marker.NOT_SAMPLED, Marker.STILL_HOLDING, Marker.ARENAS)


@dataclass
class NamedStacks:
    stacks: Stacks
    _hashes: Array
    _ids: Array
    of_marker: dict[Marker, int]
    """Stacks that consist of one marker."""

    def find(self, hashes: Array) -> Array:
        """A stack whose record was lost counts as cut."""
        ids = np.append(self._ids, [self.of_marker[Marker.CUT]]).astype(np.int32)
        return np.asarray(ids[index_of(self._hashes, hashes)])


def read_stacks(
    spool: Spool,
    session: Session,
    code: CodeBuilder,
    python: PythonFrames,
    native: NativeFrames,
    wanted: Array | None,
) -> NamedStacks:
    nodes = spool.bulk[Record.NODE]
    nodes = nodes[np.unique(nodes["stack"], return_index=True)[1]]
    if wanted is not None:
        nodes = nodes[
            Tree(index_of(nodes["stack"], nodes["parent"])).subtree_sums(
                np.isin(nodes["stack"], wanted)
            )
            > 0
        ]
    raw_frames, first, raw_of_node = np.unique(
        nodes["frame"], return_index=True, return_inverse=True
    )
    offsets = nodes["offset_in_function"][first]
    bare = address_frames(
        spool, session, code, raw_frames[raw_frames >> 62 == ADDRESS_FRAME].tolist()
    )
    chains = [
        [bare[frame]] if frame in bare else _frames_of(frame, offset, code, python, native)
        for frame, offset in zip(raw_frames.tolist(), offsets.tolist(), strict=True)
    ]
    native.tell_overloads_apart()

    raw_parent = index_of(nodes["stack"], nodes["parent"])
    parent, frame, leaf = _expand(raw_parent, raw_of_node, chains)
    markers = len(parent) + np.arange(len(_ROOT_MARKERS))
    parent[
        (parent == NONE) & np.isin(np.arange(len(parent)), _orphans(nodes, raw_parent, leaf))
    ] = markers[0]
    parent = np.append(parent, [NONE] * len(markers))
    frame = np.append(frame, [code.marker(marker) for marker in _ROOT_MARKERS])

    _mark_entry_functions(code, Tree(parent), frame)
    samples = spool.bulk[Record.SAMPLE]
    is_collecting = samples["flags"] & _SAMPLE_COLLECTING != 0

    def samples_at(chosen: Array) -> Array:
        sampled = index_of(nodes["stack"], samples["stack"][chosen]) + 1
        return sum_by(leaf, np.bincount(sampled, minlength=len(nodes) + 1)[1:], len(parent))

    parent, frame = _mark_collections(code, Tree(parent), frame, samples_at, is_collecting)
    stacks, new = distinct_stacks(parent, frame)
    return NamedStacks(
        stacks,
        nodes["stack"],
        new[leaf],
        dict(zip(_ROOT_MARKERS, new[markers].tolist(), strict=True)),
    )


def _orphans(nodes: Array, raw_parent: Array, leaf: Array) -> Array:
    """The outermost frames of stacks whose callers were lost."""
    outermost = np.append([0], leaf[:-1] + 1)[: len(leaf)]
    return np.compress((raw_parent == NONE) & (nodes["parent"] != 0), outermost)


def _frames_of(
    frame: int,
    offset_in_function: int,
    code: CodeBuilder,
    python: PythonFrames,
    native: NativeFrames,
) -> list[int]:
    kind, owner, offset = split_frame(frame)
    if kind == NATIVE_FRAME:
        is_known = offset_in_function != _UNKNOWN_OFFSET
        return native.frames(owner, offset, offset - offset_in_function if is_known else NONE)
    if kind == MARKER_FRAME and offset == _MARKER_JIT:
        return [jit_frame(code)]
    if kind == MARKER_FRAME:
        return [code.marker(_MARKERS.get(offset, Marker.CUT))]
    found = python.frame(owner, offset)
    return [code.marker(Marker.CUT) if found is None else found]


def _expand(
    raw_parent: Array, chain_of_node: Array, chains: list[list[int]]
) -> tuple[Array, Array, Array]:
    """Give each inlined frame a node. Returns parents, frames, and each raw node's innermost."""
    chain_length = np.array([len(frames) for frames in chains], np.int64)
    chain_start = np.cumsum(chain_length) - chain_length
    length = chain_length[chain_of_node]
    leaf = np.cumsum(length) - 1
    outermost = leaf - length + 1
    parent = np.arange(length.sum()) - 1
    position = parent + 1 + np.repeat(chain_start[chain_of_node] - outermost, length)
    parent[outermost] = lookup(leaf, raw_parent)
    return parent, np.fromiter(chain.from_iterable(chains), np.int64)[position], leaf


def _functions_of(code: CodeBuilder, frame: Array) -> Array:
    functions: Array = np.array([row["function"] for row in code.frames.rows])[frame]
    return functions


def _mark_entry_functions(code: CodeBuilder, tree: Tree, frame: Array) -> None:
    """_start, clone and their like: they lie above everything else wherever they appear."""
    rows, modules = code.functions.rows, code.modules.rows
    function = _functions_of(code, frame)
    may_enter = np.array(
        [
            row["name"] == "_start" or bool(_C_LIBRARY.fullmatch(modules[row["module"]]["name"]))
            for row in rows
        ]
    )[function]
    is_native = np.array([row["kind"] == Kind.NATIVE for row in rows])[function]
    is_cut = np.array([row["name"] == Marker.CUT for row in rows])[function]
    may_enter |= (tree.parent == NONE) & (is_native | is_cut)
    is_leading = tree.along_paths(np.logical_and, may_enter)
    is_interpreter = np.array([row["role"] == Role.INTERPRETER for row in rows])[function]
    enters_python = is_leading & (tree.subtree_sums(is_interpreter) > 0)
    for entry in np.setdiff1d(function[enters_python & is_native], function[~is_leading]):
        rows[entry]["role"] = Role.ENTRY.value


def _mark_collections(
    code: CodeBuilder,
    tree: Tree,
    frame: Array,
    samples_at: Callable[[Array], Array],
    is_collecting: Array,
) -> tuple[Array, Array]:
    """Put a marker above the interpreter's garbage collector."""
    rows = code.functions.rows
    function = _functions_of(code, frame)
    is_interpreter = np.array([row["role"] == Role.INTERPRETER for row in rows])
    is_collector = is_interpreter & [bool(_COLLECTOR.fullmatch(row["name"])) for row in rows]
    if not is_collector.any() and is_collecting.any() and not is_collecting.all():
        # A stripped interpreter: take the functions that only ever ran during a collection.
        def samples_in_function(chosen: Array) -> Array:
            return sum_by(function, tree.subtree_sums(samples_at(chosen)), len(rows))

        is_collector = is_interpreter & (samples_in_function(~is_collecting) == 0)
        is_collector &= samples_in_function(is_collecting) >= 3
    inside = tree.along_paths(np.logical_or, is_collector[function])
    starts = np.flatnonzero(inside & ~tree.of_parent(inside))
    parent = np.append(tree.parent, tree.parent[starts])
    parent[starts] = len(tree) + np.arange(len(starts))
    return parent, np.append(frame, np.full(len(starts), code.marker(Marker.COLLECTION)))
