"""What every view starts from: the filtered cost on the tree of shown frames."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar, cast

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, max_by, rows_by, sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.methods import SAMPLES, Measure, Method
from cutaway.model.profile import ProfileData
from cutaway.model.registry import METHODS
from cutaway.model.scan import Aggregate, Scan
from cutaway.model.text import counted
from cutaway.model.tree import Tree
from cutaway.query.frame_modes import ShownStacks, shown_stacks
from cutaway.query.grouping import (
    Grouped,
    filtered,
    group_by_stack,
    measures_of,
    sums_by_thread,
    sums_of,
    with_groups,
)
from cutaway.query.handovers import with_own_stacks
from cutaway.query.matching import Matching
from cutaway.query.no_match import some_of
from cutaway.query.outline import shown_outline, summed_in_outline
from cutaway.query.owners import Owners
from cutaway.query.query import FrameMode, Query

T = TypeVar("T")
_LARGE_TREE = 1_500_000


@dataclass(frozen=True)
class Selection:
    recorded: ProfileData
    query: Query
    method: Method
    measures: list[Measure]
    totals: Array
    scan: Scan
    """The method's events that are kept."""
    is_kept_thread: Array
    shown: ShownStacks
    owners: Owners
    tree: Tree
    """Has a copy of a stack for each group that ran it."""
    frame: Array
    group: Array
    """The thread or process, when rows are split; otherwise 0."""
    own: Array
    """A row for each node: its measures, followed by the columns of `owners`."""
    extremes: Array
    """For each node, as in Grouped. A brief selection has none."""
    warnings: list[str] = field(default_factory=list)
    is_outline: bool = False
    """Whether the tree lacks the lines of libraries."""
    other_totals: dict[str, int] = field(default_factory=dict)
    """Of the measures that a brief selection leaves out."""
    _known: dict[str, object] = field(default_factory=dict)
    """What follows from the tree, and so holds for every query that shares it."""
    _known_of_events: dict[str, object] = field(default_factory=dict)
    """What follows from the events alone, and so holds on any tree."""

    @property
    def profile(self) -> ProfileData:
        """The recorded one, with the frame mode's stand-in."""
        return self.shown.profile

    @property
    def totals_by_name(self) -> dict[str, int]:
        names = (each.name for each in self.measures)
        return dict(zip(names, self.totals.tolist(), strict=True)) | self.other_totals

    @property
    def has_even_samples(self) -> bool:
        """Whether a count of samples ranks as the first measure does. It does not across events,
        nor across runs at different rates."""
        run, events = self.recorded.run, {each.event for each in self.measures} - {None}
        is_of_one_rate = bool(run.period) or run.is_imported
        return (
            SAMPLES in self.measures
            and len(events) < 2
            and is_of_one_rate
            and self.measures[0].name in ("samples", "time")
        )

    def remembered(self, name: str, compute: Callable[[], T]) -> T:
        return _remembered_in(self._known, name, compute)

    def remembered_of_events(self, name: str, compute: Callable[[], T]) -> T:
        return _remembered_in(self._known_of_events, name, compute)

    @property
    def function(self) -> Array:
        return self.remembered("function", lambda: self.profile.frames.function.take(self.frame))

    @property
    def below(self) -> Array:
        """Like `own`, for each node with all that it calls."""
        return self.remembered("below", lambda: self.tree.subtree_sums(self.own))

    @property
    def of_threads(self) -> Array:
        """The totals of each thread."""
        sums = sums_by_thread(self.recorded, self.scan, **sums_of(self.measures))
        return np.array(list(sums.values())).T

    def shown_in(self, mode: FrameMode) -> ShownStacks:
        return _shown(self.recorded, mode, self.is_outline)

    def columns_below(self) -> Iterable[Array]:
        """Those of `below`. Of a large tree, only one at a time is in memory."""
        if len(self.tree) <= _LARGE_TREE or "below" in self._known:
            return list(self.below.T)
        return map(self.tree.subtree_sums, self.own.T)

    def events(self, table: str | None = None, **other_filters: object) -> Scan:
        """What the filters keep of the method's table, or of one like it, with a `group` column."""
        scan = self.scan
        if table or other_filters:
            query = replace(self.query, filters=self.query.filters.narrowed(**other_filters))
            scan = filtered(self.recorded, self.method, query, table or self.method.table)
            scan = scan.keeping("thread", self.is_kept_thread)
        return with_groups(self.recorded, scan, self.query.split)

    def sums(self, by: Sequence[str], **values: Aggregate) -> dict[str, Array]:
        """Of its events. By default, those of its measures."""
        return self.recorded.store.group(self.events(), by, **values or sums_of(self.measures))

    def narrowed(self, measures: list[Measure]) -> "Selection":
        """With some of its measures."""
        if measures == self.measures:
            return self
        kept = list(map(self.measures.index, measures))
        return replace(
            self,
            measures=measures,
            totals=self.totals[kept],
            own=self.own[:, [*kept, *range(len(self.measures), self.own.shape[1])]],
            _known={},
            _known_of_events={},
        )

    def emptied(self) -> "Selection":
        """With the same measures, and no thread or cost."""
        no_nodes = np.zeros(0, np.int64)
        return replace(
            self.reshaped(Tree(no_nodes), old=no_nodes, new=np.full(len(self.tree), NONE)),
            totals=np.zeros_like(self.totals),
            scan=self.scan.where("false"),
            is_kept_thread=np.zeros_like(self.is_kept_thread),
            _known_of_events={},
        )

    def groups_of(self, thread: Array) -> Array:
        if self.query.split == "process":
            return self.recorded.threads.process[thread].astype(np.int64)
        return thread if self.query.split else np.zeros_like(thread)

    def reshaped(self, tree: Tree, old: Array, new: Array) -> "Selection":
        """On another tree. `old` has a node for each new one; `new` says where each cost goes."""
        # What goes nowhere lands in an extra last row.
        own = sum_by(new, self.own, len(tree) + 1)[:-1]
        extremes = max_by(new, self.extremes, len(tree) + 1)[:-1]
        return replace(
            self,
            tree=tree,
            frame=self.frame[old],
            group=self.group[old],
            own=own,
            extremes=extremes,
            _known={},
        )


def _remembered_in(known: dict[str, object], name: str, compute: Callable[[], T]) -> T:
    if name not in known:
        known[name] = compute()
    return cast(T, known[name])


def select(
    profile: ProfileData,
    recent: dict[Query, Grouped],
    query: Query,
    is_outline: bool = False,
    is_brief: bool = False,
) -> Selection:
    """`recent` keeps the last sums, which serve again if only the frame mode changes. An outline
    may be brief, and then serves only for a screen's summary."""
    profile = profile.remembered(with_own_stacks) if query.filters.own_stacks else profile
    method = _method_of(profile, query)
    measures = measures_of(profile, method, query)
    scan = filtered(profile, method, query, method.table)
    is_kept_thread, warnings = Matching(profile, query).threads(), list(profile.run.warnings)
    other_totals = _left_out_of_brief(profile, scan, method, measures) if is_brief else {}
    measures = [each for each in measures if each.name not in other_totals]
    totals = None
    if query.top_threads:
        of_threads = np.array(list(sums_by_thread(profile, scan, **sums_of(measures)).values())).T
        totals = of_threads.sum(axis=0)
        is_kept_thread = _heaviest_threads(of_threads, query.top_threads, warnings)
        scan = scan.keeping("thread", is_kept_thread)
    owners = Owners(profile, np.flatnonzero(is_kept_thread))
    summed = partial(
        group_by_stack,
        profile,
        measures=measures,
        with_extremes=() if other_totals else method.extremes,
        owners=owners,
        split=query.split,
    )
    if is_outline:
        rows = summed_in_outline(profile, scan, summed)
    elif len(profile.stacks) > _LARGE_TREE:  # Its sums take too much room to keep.
        rows = summed(scan)
    else:
        asked = query if query.filters.module else replace(query, frames="mixed")
        rows = recent.get(asked) or summed(scan)
        recent.clear()
        recent[asked], rows = rows, rows.with_own_lists()
    if totals is None:
        totals = np.array([values.sum() for values in rows.values])
    shown = _shown(profile, query.frames, is_outline)
    _clear_hidden(rows, shown, measures)
    tree, source, group, node = _copy_for_groups(
        shown.tree, shown.node_of_stack[rows.stack], rows.group
    )
    frame = shown.frame[source]
    rows.values.extend(rows.evidence)
    rows.evidence.clear()
    return Selection(
        recorded=profile,
        query=query,
        method=method,
        measures=measures,
        totals=totals,
        scan=scan,
        is_kept_thread=is_kept_thread,
        shown=shown,
        owners=owners,
        tree=tree,
        frame=frame,
        group=group,
        own=_moved_to_nodes(np.add, rows.values, node, len(tree)),
        extremes=_moved_to_nodes(np.maximum, rows.extremes, node, len(tree)),
        warnings=warnings,
        is_outline=is_outline,
        other_totals=other_totals,
    )


def _left_out_of_brief(
    profile: ProfileData, scan: Scan, method: Method, measures: list[Measure]
) -> dict[str, int]:
    """Their totals."""
    others = [
        each for each in measures[1:] if not (each.event or each.name in method.brief_measures)
    ]
    if not (method.brief_measures and others):
        return {}
    totals = profile.store.totals(scan, **sums_of(others))
    return {} if any(each.brings and totals[each.name] for each in others) else totals


def _shown(profile: ProfileData, mode: FrameMode, is_outline: bool) -> ShownStacks:
    return profile.remembered(shown_outline, mode) if is_outline else shown_stacks(profile, mode)


def _clear_hidden(rows: Grouped, shown: ShownStacks, measures: list[Measure]) -> None:
    """What is a function's own does not pass to its caller."""
    own = [index for index, each in enumerate(measures) if each.scope == "own"]
    for columns, indexes in ((rows.values, own), (rows.extremes, range(len(rows.extremes)))):
        for index in indexes:
            columns[index] = columns[index] * shown.is_shown[rows.stack]


def _moved_to_nodes(combine: np.ufunc, columns: list[Array], node: Array, count: int) -> Array:
    """Empties `columns` as it goes, so that they are not in memory twice."""
    result = np.zeros((count, len(columns)), np.int64, order="F")
    for column in result.T:
        combine.at(column, node, columns.pop(0))
    return result


def _method_of(profile: ProfileData, query: Query) -> Method:
    for method in profile.methods:
        if query.method in (None, method.name):
            return method
    if query.method not in METHODS:
        raise CutawayError(
            f"--method takes one name, not {query.method!r}; this recording has "
            f"{some_of(profile.run.methods)}"
        )
    raise CutawayError(
        f"this recording has {some_of(profile.run.methods)} only; record with --method "
        f"{query.method}"
    )


def _heaviest_threads(of_threads: Array, count: int, warnings: list[str]) -> Array:
    busy = np.flatnonzero(of_threads.any(axis=1))
    if len(busy) > count:
        warnings.append(
            f"Left out {counted(len(busy) - count, 'lighter thread')}; percentages are of all."
        )
    heaviest = busy[np.argsort(-of_threads[busy, 0], kind="stable")[:count]]
    return np.isin(np.arange(len(of_threads)), heaviest)


def _copy_for_groups(tree: Tree, node: Array, group: Array) -> tuple[Tree, Array, Array, Array]:
    """A tree of the (group, node) pairs given and of their ancestors.

    Also returns the old node (or a mask of them) and the group of each new node, and the new node
    of each pair.
    """
    if not len(node) or group.min() == group.max():
        is_used = tree.leading_to(node)
        pruned, new = tree.pruned(is_used)
        return pruned, is_used, np.broadcast_to(group[:1].sum(), len(pruned)), new[node]
    given = group * len(tree) + node
    by_depth = rows_by(tree.depth[node])
    pairs, parent_links, new = [], [], np.empty(len(node), np.int64)
    climbing, count = given[:0], 0
    for depth in range(max(by_depth), -1, -1):
        rows = by_depth.get(depth, given[:0])
        here = np.concatenate([given[rows], climbing])
        first, number = distinct(here)
        new[rows] = count + number[: len(rows)]
        parent_links.append(count + number[len(rows) :])
        pairs.append(here[first])
        old = pairs[-1] % len(tree)
        climbing, count = pairs[-1] - old + tree.parent[old], count + len(first)
    groups, old = np.divmod(np.concatenate(pairs), len(tree))
    copied = Tree(np.concatenate([*parent_links, np.full(len(climbing), NONE)]))
    copied.depth = tree.depth[old]
    return copied, old, groups, new
