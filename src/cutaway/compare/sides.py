"""Two parts of one store as the sides of a comparison, scaled to equal work."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from cutaway.compare.comparison import Comparison, Scaling
from cutaway.fleet.reading import OpenStore
from cutaway.model.columnar import NONE
from cutaway.model.errors import CutawayError
from cutaway.model.methods import State
from cutaway.model.profile import ProfileData
from cutaway.model.scan import Scan, total
from cutaway.model.text import counted
from cutaway.model.units import format_time
from cutaway.query.context_matching import ContextMatching
from cutaway.query.filters import Filters
from cutaway.query.no_match import NoMatchError
from cutaway.symbols.ownership import with_mine

Per = Literal["spans", "cpu", "none"]
_FEWEST_SPANS = 20


class _Side(NamedTuple):
    profile: ProfileData
    labels: tuple[str, ...]

    def cpu_time(self) -> int:
        profile = self.profile
        is_kept = np.ones(len(profile.contexts), bool)
        if self.labels:
            is_kept = ContextMatching(profile, Filters(label=self.labels)).of_labels()
        if any(method.is_sampled for method in profile.methods):
            scans = (Scan("samples"), Scan("states").where(f"state = {State.RUNNING}"))
            return sum(
                profile.store.totals(scan.keeping("context", is_kept), time=total("time"))["time"]
                for scan in scans
            )
        threads = np.flatnonzero(np.bincount(profile.contexts.thread[is_kept]))
        return int(profile.threads.kernel_cpu_time[threads].clip(0).sum())

    def span_count(self, names: tuple[str, ...]) -> int:
        """Of those that ended. Without names, the outermost."""
        spans = self.profile.spans
        try:
            chosen = ContextMatching(self.profile, Filters(label=self.labels, span=names)).spans
        except NoMatchError:
            return 0
        return int(
            spans.weight[chosen & ~spans.is_open & ((spans.parent == NONE) | bool(names))].sum()
        )


def filters_of_side(option: str, words: Sequence[str], shared: Filters) -> Filters:
    """Each word is KEY=VALUE or FROM..TO, and takes the place of its like in `shared`."""
    labels = tuple(word for word in words if "=" in word)
    keys = {label.partition("=")[0] for label in labels}
    filters = replace(
        shared,
        label=labels + tuple(each for each in shared.label if each.split("=")[0] not in keys),
    )
    stretches = [word for word in words if word not in labels]
    if len(stretches) > 1 or not all(".." in word for word in stretches):
        raise CutawayError(
            f"{option} takes labels such as version=41, and one stretch such as "
            "2027-01-02T14:00..2027-01-02T15:00"
        )
    for start, _, end in (word.partition("..") for word in stretches):
        filters = filters.without_time.narrowed(start=start or None, end=end or None)
    return filters


def compare_sides(
    store: OpenStore,
    base: Filters,
    new: Filters,
    per: Per | None = None,
    mine: Sequence[str] = (),
) -> Comparison:
    """Queries to it must have no filter on time, and their labels count for nothing."""
    if base == new:
        raise CutawayError("--base and --new choose the same; give other labels or stretches")
    sides = [
        _Side(with_mine(store.profile(store.stretch(each), each.label), mine), each.label)
        for each in (base, new)
    ]
    return Comparison(
        [sides[0].profile],
        [sides[1].profile],
        labels=[side.labels for side in sides],
        scaling=_scaling(sides, per, new.span),
    )


def _scaling(sides: list[_Side], per: Per | None, span_names: tuple[str, ...]) -> Scaling | None:
    if per == "none":
        return None
    if per != "cpu":
        base, new = (side.span_count(span_names) for side in sides)
        if min(base, new) >= (1 if per or span_names else _FEWEST_SPANS):
            words = f"the base's {counted(base, 'span')} are scaled to the new {new:,}"
            return Scaling(new / base, "spans", f"For equal numbers of spans: {words}.")
        if per:
            raise CutawayError("one side has no spans; use --per cpu, or record with --method wall")
    base, new = (side.cpu_time() for side in sides)
    if not base or not new:
        raise CutawayError("one side has no CPU time; --per none compares them as they are")
    words = f"the base's {format_time(base)} are scaled to the new {format_time(new)}"
    return Scaling(new / base, "cpu", f"For equal CPU time: {words}.")
