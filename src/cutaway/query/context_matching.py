"""Which tasks, spans and labels the filters keep, and so which contexts."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cutaway.model.columnar import NONE, Array, lookup
from cutaway.model.errors import CutawayError
from cutaway.model.profile import ProfileData
from cutaway.model.tree import Tree
from cutaway.query.filters import Filters
from cutaway.query.no_match import NoMatchError, some_of
from cutaway.store.derived import DerivedStore, Member


def has_single_spans(profile: ProfileData) -> bool:
    """Whether events know their own span, and not only its name."""
    return bool((profile.contexts.span != NONE).any())


def has_own_events(profile: ProfileData) -> Array:
    """For each span. In one store, some hosts may record with `memory`, and others without."""
    contexts, process = profile.contexts, profile.threads.process
    knows_spans = np.zeros(len(profile.processes), bool)
    knows_spans[process[contexts.thread[contexts.span != NONE]]] = True
    knows_spans |= "memory" not in profile.run.methods and knows_spans.any()
    result: Array = profile.spans.is_single & knows_spans[process[profile.spans.thread]]
    return result


def span_tree(profile: ProfileData) -> Tree:
    return Tree(profile.spans.parent)


def span_name_tree(profile: ProfileData) -> Tree:
    """A name has a parent if all its spans lie within spans of that one."""
    spans, parent = profile.spans, np.full(len(profile.span_names), NONE, np.int32)
    outer = lookup(spans.span_name, spans.parent)
    parent[spans.span_name] = outer
    parent[spans.span_name[outer != parent[spans.span_name]]] = NONE
    return Tree(parent)


def _is_true_at(is_true: Array, ids: Array) -> Array:
    result: Array = np.append(is_true, False)[ids]
    return result


def _named(words: Sequence[str], noun: str, names: Array) -> Array:
    """By the whole name, or else by its last dotted parts."""
    chosen = np.zeros(len(names), bool)
    for word in words:
        matches = names == word
        if not matches.any():
            matches = np.array([name.endswith(f".{word}") for name in names], bool)
        if not matches.any():
            raise NoMatchError(f"no {noun} is named {word!r}; there are: {some_of(names)}")
        chosen |= matches
    return chosen


class ContextMatching:
    """An array says which rows of a table match."""

    def __init__(self, profile: ProfileData, filters: Filters) -> None:
        self._profile, self._filters = profile, filters

    def tasks(self) -> Array:
        names = self._profile.tasks.name
        return (
            _named(self._filters.task, "task", names)
            if self._filters.task
            else np.ones(len(names), bool)
        )

    def of_tasks(self) -> Array:
        return _is_true_at(self.tasks(), self._profile.contexts.task)

    def _label_sets(self) -> Array:
        labels, count = self._profile.labels, len(self._profile.label_sets)
        by_key: dict[str, Array] = {}
        for word in self._filters.label:
            key, has_value, value = word.partition("=")
            matches = (labels.key == key) & ((labels.value == value) | (not has_value))
            if not matches.any():
                known = (
                    f"{key}={value}" for key, value in zip(labels.key, labels.value, strict=True)
                )
                raise NoMatchError(f"nothing has the label {word!r}; there are: {some_of(known)}")
            by_key.setdefault(key, np.zeros(count, bool))[labels.label_set[matches]] = True
        result: Array = np.all(list(by_key.values()), axis=0)
        return result

    def of_labels(self) -> Array:
        return _is_true_at(self._label_sets(), self._profile.contexts.labels)

    def _span_names(self) -> Array:
        words = [word for word in self._filters.span if not re.fullmatch(r"#\d+", word)]
        return _named(words, "span", self._profile.span_names.name)

    def spans_by_name(self) -> Array:
        spans, words = self._profile.spans, self._filters.span
        chosen: Array = self._span_names()[spans.span_name] | (not words)
        for word in (word for word in words if re.fullmatch(r"#\d+", word)):
            if (
                len(word) > 18
                or not spans.is_single[int(word[1:]) - 1 :][:1].any()
                or not int(word[1:])
            ):
                raise NoMatchError(f"there is no span {word}; `--view span-list` has their ids")
            chosen[int(word[1:]) - 1] = True
        return chosen

    def _spans_with_labels(self) -> Array:
        """From their start, or in some block within them."""
        profile, span = self._profile, self._profile.contexts.span
        has_them = _is_true_at(self._label_sets(), profile.spans.labels)
        has_them[span[self.of_labels() & (span != NONE)]] = True
        has_them = profile.remembered(span_tree).subtree_sums(has_them.astype(np.int64)) > 0
        result: Array = has_them | _is_true_at(has_them, profile.spans.summed_in)
        return result

    @cached_property
    def _matching_spans(self) -> Array:
        filters, spans = self._filters, self._profile.spans
        if not len(spans):
            raise NoMatchError("this profile has no spans; `record --span FUNCTION` makes some")
        start, end = filters.window
        chosen: Array = self.spans_by_name() & (spans.begin_time < end) & (spans.end_time >= start)
        if filters.label:
            chosen &= self._spans_with_labels()
        if filters.min_latency is not None:
            chosen &= spans.latency >= round(filters.min_latency * 1e9)
        if filters.max_latency is not None:
            chosen &= spans.latency < round(filters.max_latency * 1e9)
        return chosen

    @cached_property
    def spans(self) -> Array:
        """By their names, their labels, their time and their latency."""
        filters, spans, chosen = self._filters, self._profile.spans, self._matching_spans.copy()
        if filters.picks_single_spans:
            chosen &= self._can_be_picked
        if filters.slowest:
            rows = np.flatnonzero(chosen)
            chosen[rows[np.argsort(-spans.latency[rows], kind="stable")[filters.slowest :]]] = False
        return chosen

    @cached_property
    def _can_be_picked(self) -> Array:
        """The events of the others cannot be told apart."""
        profile = self._profile
        return has_own_events(profile) if has_single_spans(profile) else profile.spans.is_single

    def summed_spans_missed(self) -> int:
        """How many spans the filters would keep, had a store kept them whole."""
        spans = self._profile.spans
        if not self._filters.picks_single_spans or self._can_be_picked.all():
            return 0
        rows = np.flatnonzero(self._matching_spans)
        rows = rows[np.argsort(-spans.latency[rows], kind="stable")]
        so_far = np.cumsum(spans.weight[rows]).clip(max=self._filters.slowest or 2**62)
        return int(np.diff(so_far, prepend=0)[~self._can_be_picked[rows]].sum())

    def of_spans(self) -> Array:
        """With the spans that lie within those."""
        profile, contexts = self._profile, self._profile.contexts
        if not self._filters.picks_single_spans:
            names = profile.remembered(span_name_tree).along_paths(
                np.logical_or, self._span_names()
            )
            chosen, by_name = self.spans_by_name(), _is_true_at(names, contexts.span_name)
        elif len(profile.spans) and not has_single_spans(profile):
            raise CutawayError(
                "with calls or memory, a recording has totals for each name of span only; "
                "record with wall or cpu to pick single spans"
            )
        else:
            chosen, by_name = self.spans, np.zeros(len(contexts), bool)
        within = profile.remembered(span_tree).along_paths(np.logical_or, chosen)
        result: Array = by_name | _is_true_at(within, contexts.span)
        return result


def with_only_labelled(profile: ProfileData, labels: tuple[str, ...]) -> ProfileData:
    """Without the events that --label drops. The small tables stay whole."""
    if not labels:
        return profile
    is_kept = ContextMatching(profile, Filters(label=labels)).of_labels()
    member = Member(profile.store, lambda scan: scan.keeping("context", is_kept))
    return replace(profile, store=DerivedStore(member))
