"""The graphs that processes wrote as they ended, as the table of retainers."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cutaway.ingest.intake import Intake, Slice
from cutaway.ingest.stack_marks import ancestors_of
from cutaway.methods.memory.retainers.paths import Paths
from cutaway.methods.memory.retainers.rows import Graph, Rows
from cutaway.model.columnar import NONE, Array, lookup, new_rows
from cutaway.model.profile import ProfileData, Retainers, Stacks
from cutaway.model.sites import site_lines
from cutaway.model.text import counted
from cutaway.spool.facts import GraphPiece, HeapGraph, Process
from cutaway.spool.graph import (
    MOST_GRAPH_SECONDS,
    Edge,
    GraphArray,
    GraphOutcome,
    Node,
    Step,
    StepKind,
)

MOST_GRAPH_BYTES = 300_000_000
"""Of all the graphs that one recording analyses."""
_TIME_TO_UNMAP = 50_000_000
_LEFT_OUT = "What it did not reach stands under `[not searched]`, and other sizes may be too low."
_CUT_SHORT: dict[int, str] = {
    GraphOutcome.OUT_OF_TIME: f"The search for retainers stopped after {MOST_GRAPH_SECONDS} s. "
    + _LEFT_OUT,
    GraphOutcome.OUT_OF_ROOM: "The search for retainers ran out of room. " + _LEFT_OUT,
}
_TANGLED = (
    "Too many objects lead into cycles to tell which keeps which. They stand at the top of the "
    "retainers view, each under its shortest path, and their holders' sizes are too low."
)


class HeapGraphs:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._graphs: dict[int, Graph] = {}
        """By the row of their process."""
        self._warnings: list[str] = []

    def take(self, piece: Slice) -> None:
        """Stacks get rows until the last slice, and no later."""
        if not piece.ending:
            return
        known, row_of = self._intake.facts, self._intake.identities.row_of_process
        latest = {fact.process: fact for fact in known.in_time_order(HeapGraph)}
        pieces = defaultdict[int, list[GraphPiece]](list)
        for each in known.of(GraphPiece):
            pieces[each.graph].append(each)
        room, left_out = MOST_GRAPH_BYTES, 0
        for row, fact in sorted((row_of[key], latest[key]) for key in latest.keys() & row_of):
            graph = self._read(fact, pieces[fact.id]) if fact.size <= room else None
            if graph:
                self._graphs[row], room = graph, room - fact.size
                self._warnings += [_CUT_SHORT[fact.outcome]] if fact.outcome in _CUT_SHORT else []
            left_out += not graph
        if left_out:
            self._warnings.append(
                f"There was no room for the retainers of {counted(left_out, 'process')}."
            )

    def _read(self, fact: HeapGraph, pieces: list[GraphPiece]) -> Graph | None:
        if sum(len(each.content) for each in pieces) != fact.size:
            return None
        pieces = sorted(pieces, key=lambda each: each.offset)
        content = {
            array: b"".join(each.content for each in pieces if each.array == array)
            for array in GraphArray
        }
        nodes, edges, steps = (
            np.frombuffer(content[array], layout, len(content[array]) // np.dtype(layout).itemsize)
            for array, layout in (
                (GraphArray.NODES, Node),
                (GraphArray.EDGES, Edge),
                (GraphArray.STEPS, Step),
            )
        )
        names = content[GraphArray.NAMES].split(b"\0")
        if not _holds_together(nodes, edges, steps, len(names)):
            return None
        stack, recorded = np.full(len(nodes), NONE, np.int32), np.flatnonzero(nodes["stack"])
        stack[recorded] = self._intake.stacks.rows(nodes["stack"][recorded])
        weight = nodes["bytes"]
        if sample_bytes := self._intake.session.run.sample_bytes:
            weight = np.maximum(weight, np.maximum(nodes["count"], 1).astype(int) * sample_bytes)
        # What a forked child inherits is its parent's.
        is_forked = self._intake.facts.by(Process, "id")[fact.process].forked_from
        return Graph(
            nodes=nodes,
            edges=edges,
            steps=steps,
            paths=Paths(steps, names, fact.main_file),
            is_whole=fact.outcome == GraphOutcome.WHOLE,
            bytes=weight * (stack != NONE) if is_forked else nodes["bytes"],
            stack=stack,
            weight=weight,
        )

    def undisturbed(self, readings: Array) -> Array:
        """The readings of resident memory that do not include a graph."""
        identities, is_kept = self._intake.identities, np.ones(len(readings), bool)
        for fact in self._intake.facts.of(HeapGraph):
            if (row := identities.row_of_process.get(fact.process)) is not None:
                times = readings["timestamp"]
                is_during = (times >= fact.began_at) & (times <= fact.timestamp + _TIME_TO_UNMAP)
                is_kept &= ~is_during | (readings["pid"] != identities.processes[row].pid)
        result: Array = readings[is_kept]
        return result

    def finish(self, profile: ProfileData) -> ProfileData:
        if not self._graphs and not self._warnings:
            return profile
        tables, warnings = [Retainers.of()], self._warnings.copy()
        lines = _lines_of_live_stacks(profile, self._graphs.values())
        for process, graph in self._graphs.items():
            rows, start = Rows(graph), sum(map(len, tables))
            table = rows.table(lines)
            table.process[:] = process
            table.parent[table.parent != NONE] += start
            tables.append(table)
            warnings += [] if rows.is_exact else [_TANGLED]
        run = replace(profile.run, warnings=[*profile.run.warnings, *dict.fromkeys(warnings)])
        return replace(profile, run=run, retainers=Retainers.concatenate(tables))


def _lines_of_live_stacks(profile: ProfileData, graphs: Iterable[Graph]) -> Array:
    """Like `site_lines`, with NONE for the great many stacks that no graph needs."""
    stacks, is_live = profile.stacks, np.zeros(len(profile.stacks), bool)
    for graph in graphs:
        is_live[graph.stack[graph.stack != NONE]] = True
    is_kept = ancestors_of(stacks.parent, is_live)
    row = new_rows(is_kept)
    kept = Stacks.of(parent=lookup(row, stacks.parent[is_kept]), frame=stacks.frame[is_kept])
    return lookup(site_lines(replace(profile, stacks=kept)), row)


def _holds_together(nodes: Array, edges: Array, steps: Array, name_count: int) -> bool:
    """Any recorded process can write to the spool."""
    limits = [
        (nodes["parent"], np.arange(len(nodes)).clip(1)),
        (nodes["step"], len(steps)),
        (edges["holder"], len(nodes)),
        (edges["held"], len(nodes)),
        (edges["label"], name_count),
        (steps["previous"], np.arange(len(steps)).clip(1)),
        (steps["label"], name_count),
        (steps["name"], name_count),
        (steps["kind"], len(StepKind)),
    ]
    return len(nodes) > 0 and all((values < limit).all() for values, limit in limits)
