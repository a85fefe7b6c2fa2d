"""What every view starts from: the filtered cost on the tree of shown frames."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

import numpy as np

from cutaway.model.columnar import NONE, Array, distinct, max_by, rows_by, sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.methods import SAMPLES, Measure, Method
from cutaway.model.profile import Profile
from cutaway.model.registry import METHODS
from cutaway.model.text import counted
from cutaway.model.tree import Tree
from cutaway.query.filters import chosen_stacks, chosen_threads, some_of
from cutaway.query.frame_modes import ShownStacks, shown_stacks
from cutaway.query.grouping import Grouped, list_events, measures_of
from cutaway.query.owners import Owners
from cutaway.query.query import Filters, Query

T = TypeVar("T")


@dataclass(frozen=True)
class Selection:
    recorded: Profile
    query: Query
    method: Method
    measures: list[Measure]
    totals: Array
    of_threads: Array
    """The totals of each thread."""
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
    """For each node, as in Grouped."""
    warnings: list[str] = field(default_factory=list)
    _known: dict[str, object] = field(default_factory=dict)
    """What follows from the tree, and so holds for every query that shares it."""

    @property
    def profile(self) -> Profile:
        """The recorded one, with the frame mode's stand-in."""
        return self.shown.profile

    @property
    def totals_by_name(self) -> dict[str, int]:
        return dict(zip((each.name for each in self.measures), self.totals.tolist(), strict=True))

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
        if name not in self._known:
            self._known[name] = compute()
        return cast(T, self._known[name])

    @property
    def function(self) -> Array:
        return self.remembered("function", lambda: self.profile.frames.function.take(self.frame))

    @property
    def below(self) -> Array:
        """Like `own`, for each node with all that it calls."""
        return self.remembered("below", lambda: self.tree.subtree_sums(self.own))

    def events(self, table: str | None = None) -> dict[str, Array]:
        """The single events that the filters keep, of the method's table or of one like it."""
        events = list_events(
            self.recorded, self.method, table or self.method.table, self.query.filters
        )
        is_kept = self.is_kept_thread[events["thread"]]
        is_kept &= chosen_stacks(self.recorded, self.shown, self.query)[events["stack"]]
        return (
            events if is_kept.all() else {name: values[is_kept] for name, values in events.items()}
        )

    def narrowed(self, measures: list[Measure]) -> "Selection":
        """With some of its measures."""
        if measures == self.measures:
            return self
        kept = list(map(self.measures.index, measures))
        return replace(
            self,
            measures=measures,
            totals=self.totals[kept],
            of_threads=self.of_threads[:, kept],
            own=self.own[:, [*kept, *range(len(self.measures), self.own.shape[1])]],
            _known={},
        )

    def emptied(self) -> "Selection":
        """With the same measures, and no thread or cost."""
        no_nodes = np.zeros(0, np.int64)
        return replace(
            self.reshaped(Tree(no_nodes), old=no_nodes, new=np.full(len(self.tree), NONE)),
            totals=np.zeros_like(self.totals),
            of_threads=np.zeros_like(self.of_threads),
            is_kept_thread=np.zeros_like(self.is_kept_thread),
        )

    def groups_of(self, thread: Array) -> Array:
        return _groups_of(self.recorded, self.query, thread)

    def reshaped(self, tree: Tree, old: Array, new: Array) -> "Selection":
        """On another tree. `old` has a node for each new one; `new` says where each cost goes."""
        own = sum_by(new[new != NONE], self.own[new != NONE], len(tree))
        extremes = max_by(new[new != NONE], self.extremes[new != NONE], len(tree))
        return replace(
            self,
            tree=tree,
            frame=self.frame[old],
            group=self.group[old],
            own=own,
            extremes=extremes,
            _known={},
        )


Grouper = Callable[[Method, Filters], Grouped]


def select(profile: Profile, group_events: Grouper, query: Query) -> Selection:
    method = _method_of(profile, query)
    measures = measures_of(profile, method, query.filters)
    shown = shown_stacks(profile, query.frames)
    rows = group_events(method, query.filters.of_rows())
    is_kept_thread = chosen_threads(profile, query)
    rows = rows.take(is_kept_thread[rows.thread] & chosen_stacks(profile, shown, query)[rows.stack])
    totals, warnings = rows.values.sum(axis=0), list(profile.run.warnings)
    if query.top_threads:
        rows = _heaviest_threads(rows, query.top_threads, warnings)
        is_kept_thread = np.isin(np.arange(len(profile.threads)), rows.thread)
    of_threads = sum_by(rows.thread, rows.values, len(profile.threads))
    is_hidden = np.flatnonzero(~shown.is_shown[rows.stack])
    rows.values[
        np.ix_(is_hidden, np.flatnonzero([measure.scope == "own" for measure in measures]))
    ] = 0
    rows.extremes[is_hidden] = 0
    group = _groups_of(profile, query, rows.thread)
    tree, source, node_group, node = _copy_for_groups(
        shown.tree, shown.node_of_stack[rows.stack], group
    )
    owners = Owners(profile, rows.thread)
    own = np.array(
        [
            sum_by(node, column, len(tree))
            for column in (*rows.values.T, *owners.evidence(rows.thread).T)
        ]
    ).T
    return Selection(
        profile,
        query,
        method,
        measures,
        totals,
        of_threads,
        is_kept_thread,
        shown,
        owners,
        tree,
        shown.frame[source],
        node_group,
        own,
        max_by(node, rows.extremes, len(tree)),
        warnings,
    )


def _groups_of(profile: Profile, query: Query, thread: Array) -> Array:
    if query.split == "process":
        return profile.threads.process[thread].astype(np.int64)
    return thread if query.split else np.zeros_like(thread)


def _method_of(profile: Profile, query: Query) -> Method:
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


def _heaviest_threads(rows: Grouped, count: int, warnings: list[str]) -> Grouped:
    threads, position = distinct(rows.thread)
    weight = sum_by(position, rows.values[:, 0], len(threads))
    if len(threads) > count:
        warnings.append(
            f"Left out {counted(len(threads) - count, 'lighter thread')}; percentages are of all."
        )
    return rows.take(np.isin(position, np.argsort(-weight, kind="stable")[:count]))


def _copy_for_groups(tree: Tree, node: Array, group: Array) -> tuple[Tree, Array, Array, Array]:
    """A tree of the (group, node) pairs given and of their ancestors.

    Also returns the old node and the group of each new node, and the new node of each pair.
    """
    if not len(node) or group.min() == group.max():
        is_used = tree.leading_to(node)
        pruned, new = tree.pruned(is_used)
        return pruned, np.flatnonzero(is_used), np.full(len(pruned), group[:1].sum()), new[node]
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
