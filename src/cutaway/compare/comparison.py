"""Two sets of runs, and the table of what changed between them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cutaway.compare.matching import Matcher
from cutaway.compare.noise import Side, noise_of, slowdown
from cutaway.model.columnar import NONE, Array, distinct, sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.methods import Column, Measure, RowIdentity
from cutaway.model.profile import ProfileData, Role
from cutaway.model.short_names import ShortNames
from cutaway.model.units import Unit
from cutaway.query.no_match import NoMatchError
from cutaway.query.query import Query
from cutaway.query.selection import Selection
from cutaway.query.shown_names import compiled_names
from cutaway.store.merge import check_alike, unlike_measures
from cutaway.tables.call_graph import call_graph
from cutaway.tables.cells import (
    Cells,
    function_cells,
    line_cells,
    stacked,
)
from cutaway.tables.columns import column_named
from cutaway.tables.cpi import cpi_of, has_cpi
from cutaway.tables.result import Draft, ViewTable
from cutaway.tables.shape import arrange_rows, choose_columns
from cutaway.tables.source_text import SourceText
from cutaway.views.engine import Views, draft_of
from cutaway.views.registry import VIEWS

MORE, LESS, SAME = "more", "less", "noise"
_WITH_LIBRARIES = "with_libraries"
"""Of a row in the user's code: its own cost, and that of the libraries that it calls."""
_LEADING_SHARE = 0.25

IDENTITIES = {name: view.identity for name, view in VIEWS.items() if view.identity}
_VERDICT = Column("verdict", "Verdict", Unit.TEXT, "more or less, or noise if chance explains it")


class Change(NamedTuple):
    """Of one column, for each row; means, if there are several runs."""

    base: Array
    new: Array
    noise: Array

    @property
    def amount(self) -> Array:
        return np.asarray(self.new - self.base)

    @property
    def is_real(self) -> Array:
        return np.asarray(np.abs(self.amount) > self.noise)

    @property
    def verdict(self) -> Array:
        return np.where(self.is_real, np.where(self.amount > 0, MORE, LESS), SAME).astype(object)


class Scaling(NamedTuple):
    """Of the base's amounts, for sides that did different amounts of work."""

    factor: float
    per: str
    text: str


class Comparison:
    def __init__(
        self,
        base: Sequence[ProfileData],
        new: Sequence[ProfileData],
        labels: Sequence[tuple[str, ...]] = (),
        scaling: Scaling | None = None,
    ) -> None:
        """`labels` has each run's own --label, if they differ."""
        profiles, self._labels, self.scaling = [*base, *new], labels, scaling
        check_alike(profiles, "compared")
        self.methods = [
            name for name in base[0].run.methods if all(name in p.run.methods for p in profiles)
        ]
        if not self.methods:
            kinds = dict.fromkeys(",".join(profile.run.methods) for profile in profiles)
            raise CutawayError(
                f"these were recorded with different methods ({' and '.join(kinds)}), whose "
                "numbers cannot be compared; record both with the same --method"
            )
        self.runs, self.base_runs = list(map(Views, profiles)), len(base)
        statuses = {profile.run.exit_status for profile in profiles} - {None}
        self.has_unlike_endings = len(statuses) > 1
        self.warnings = unlike_measures(profiles)
        if len({tuple(each.run.architectures) for each in profiles} - {()}) > 1:
            names = sorted({name for each in profiles for name in each.run.architectures})
            self.warnings.append(
                f"The runs are from different processors ({' and '.join(names)}), so times and "
                "native functions differ even where the source does not."
            )
        if self.has_unlike_endings:
            endings = " and ".join(map(str, statuses))
            self.warnings.append(f"The runs ended differently (status {endings}).")

    def query_for(self, run: Views, query: Query) -> Query:
        if not self._labels:
            return query
        labels = self._labels[self.runs.index(run)]
        return replace(query, filters=replace(query.filters, label=labels))

    def _side_of(self, run: Views) -> str:
        return "base" if self.runs.index(run) < self.base_runs else "new side"

    def _warnings(self, selections: Sequence[Selection]) -> list[str]:
        """Within a store, one that only one side has says which."""
        warnings = list(self.warnings)
        for run, selection in zip(self.runs, selections, strict=True):
            for text in selection.warnings:
                is_shared = not self._labels or all(text in each.warnings for each in selections)
                warnings.append(text if is_shared else f"{self._side_of(run).capitalize()}: {text}")
        return list(dict.fromkeys(warnings))

    def selections(self, query: Query) -> list[Selection]:
        """Each with only the measures that all have, so that one and the same ranks them."""
        implied = VIEWS[query.view].method or query.filters.implied_method
        query = replace(query, method=query.method or implied or self.methods[0])
        found, misses = dict[Views, Selection](), []
        for run in self.runs:
            try:
                found[run] = run.selection(self.query_for(run, query))
            except NoMatchError as error:  # A module or a lock may be new, or gone.
                misses.append(error)
            except CutawayError as error:
                if query.method in run.profile.run.methods or not self._labels:
                    raise
                raise CutawayError(f"the {self._side_of(run)} has no {query.method}") from error
        if not found:
            raise misses[-1]
        selections = [found.get(run) or run.empty_selection(query) for run in self.runs]
        shared = [m for m in selections[0].measures if all(m in s.measures for s in selections)]
        # What is live at one moment does not go by the work that was done.
        shared = [each for each in shared if not (each.is_balance and self.scaling)]
        if not shared or shared[0].scope != "both":
            raise CutawayError("these profiles have no measure in common; record both alike")
        return [selection.narrowed(shared) for selection in selections]

    def change(self, selections: Sequence[Selection], values: Array) -> Change:
        """`values` has a row for each run."""
        count, factor = self.base_runs, self.scaling.factor if self.scaling else 1.0
        base = Side(values[:count] * factor, selections[:count], factor)
        new = Side(values[count:].astype(float), selections[count:])
        columns = (np.rint(base.mean), np.rint(new.mean), np.ceil(noise_of(base, new)))
        return Change(*(column.astype(np.int64) for column in columns))

    def table(self, query: Query, for_screen: bool = False) -> ViewTable:
        if query.view not in IDENTITIES:
            raise CutawayError(f"a comparison has the views {', '.join(IDENTITIES)}")
        selections = self.selections(query)
        matcher, measures = Matcher(selections[0].profile), selections[0].measures
        parts = [_rows(selection, matcher) for selection in selections]
        draft = self._draft(selections, parts, IDENTITIES[query.view])
        limit = query.limit if query.limit is not None or not for_screen else 15
        rows, left_out = arrange_rows(draft, replace(query, limit=limit or None))
        totals = self.change(selections, np.array([each.totals for each in selections]))
        judged_at = list(map(measures.index, judged(measures)))
        draft.facts = {
            "is_diff": True,
            "runs": {"base": self.base_runs, "new": len(self.runs) - self.base_runs},
            "scaling": self.scaling and self.scaling._asdict(),
            "base_totals": _by_name(measures, totals.base),
            "noise": _by_name(judged(measures), totals.noise[judged_at]),
            "verdict": _by_name(judged(measures), totals.verdict[judged_at]),
            "machine_slowdown_pct": 100
            * slowdown(selections[: self.base_runs], selections[self.base_runs :]),
        }
        return ViewTable(
            view=query.view,
            method=selections[0].method.name,
            measures=measures,
            chosen=choose_columns(draft, query.columns, for_screen),
            totals=_by_name(measures, totals.new),
            warnings=self._warnings(selections),
            rows_left_out=left_out,
            facts=draft.facts,
            draft=draft,
            draft_rows=rows,
            short_names=ShortNames(
                name for run in self.runs for name in compiled_names(run.profile)
            ),
        )

    def _draft(
        self,
        selections: list[Selection],
        parts: list[Cells],
        identity: RowIdentity,
    ) -> Draft:
        every = stacked(parts)
        run = np.repeat(np.arange(len(parts)), [len(part["key"]) for part in parts])
        # From the end, so that a row is named and placed as in the new code.
        last, row = distinct(every["key"][::-1])
        row, count = row[::-1], len(last)
        cells = {name: every[name][::-1][last] for name in identity.on_screen + identity.others}
        columns, ranked = {_VERDICT.name: _VERDICT}, dict[str, Change]()
        measures, changes = list(identity.measures) or selections[0].measures, dict[str, Change]()
        for measure in measures:
            for name in (f"exclusive_{measure.name}", f"inclusive_{measure.name}", measure.name):
                if name not in every:
                    continue
                values = sum_by(run * count + row, every[name], len(parts) * count)
                is_known = sum_by(row, (every[name] == NONE).astype(int), count) == 0
                change = self.change(selections, values.reshape(len(parts), count) * is_known)
                changes[name] = change = change._replace(
                    noise=change.noise.clip(identity.least_noise)
                )
                ranks = measure in judged(measures)
                ranked |= {name: change} if ranks else {}
                for column, numbers in _columns(name, measure.unit, change, is_known, ranks):
                    columns[column.name], cells[column.name] = column, numbers
        is_library = cells.get("function_role", np.full(count, Role.USER)) != Role.USER
        arisen = np.zeros(count, np.int64)
        if all(_WITH_LIBRARIES in part for part in parts):
            values = sum_by(run * count + row, every[_WITH_LIBRARIES], len(parts) * count)
            change = self.change(selections, values.reshape(len(parts), count))
            arisen = np.abs(change.amount) * change.is_real
        order, cells["verdict"] = _ranking(ranked, is_library, arisen)
        name, *others_judged = ranked
        on_screen = [f"base_{name}", f"new_{name}", f"{name}_change", f"{name}_relative_change"]
        on_screen += [f"{name}_noise", *(f"{each}_change" for each in others_judged), "verdict"]
        for column, numbers in _cpi_columns(changes):
            columns[column.name], cells[column.name] = column, numbers
            on_screen.append(column.name)
        on_screen += identity.on_screen
        return Draft({k: v[order] for k, v in cells.items()}, on_screen, None, columns=columns)


def judged(measures: list[Measure]) -> list[Measure]:
    """Those that get a verdict."""
    return [measures[0], *(each for each in measures if each.is_judged)]


def _ranking(changes: dict[str, Change], is_library: Array, arisen: Array) -> tuple[Array, Array]:
    """The rows' order and verdicts. A row's own change counts before one in its callees, and of
    those, the user's functions come before the framework that calls them. What has `arisen` in
    the libraries that a user's row calls counts as its own, and large such rows lead."""
    first, last = next(iter(changes.values())), next(reversed(changes.values()))
    size, verdict, tier = np.abs(first.amount), first.verdict, np.where(first.is_real, 0, 2)
    for name, change in changes.items():
        own_tier = int(name.startswith("inclusive_"))
        is_greater = (own_tier == tier) & (np.abs(change.amount) > size)
        leads = change.is_real & ((own_tier < tier) | is_greater)
        size, verdict = (
            np.where(leads, np.abs(change.amount), size),
            np.where(leads, change.verdict, verdict),
        )
        tier = np.where(leads, own_tier, tier)
    is_origin = (arisen > 0) & (verdict != SAME)
    size = np.where(is_origin, np.maximum(arisen, size * (tier == 0)), size)
    tier = np.where(is_origin, 0, tier)
    is_leading = (
        ~is_library & (tier == 0) & (size >= size[tier == 0].max(initial=0) * _LEADING_SHARE)
    )
    # Of callers with one and the same change, the innermost has least.
    keys = last.new, -first.new, -size, is_library & (tier == 1), tier, ~is_leading
    return np.lexsort(keys), verdict


def _by_name(measures: list[Measure], values: Array) -> dict[str, Any]:
    return dict(zip((measure.name for measure in measures), values.tolist(), strict=True))


def _columns(
    name: str, unit: Unit, change: Change, is_known: Array, ranks: bool
) -> list[tuple[Column, Array]]:
    title = column_named(name).title

    def blanked(values: Array, where: Array = is_known) -> Array:
        """As objects, since -1 is a change like any other."""
        return np.where(where, values.astype(object), np.array(None))

    columns = [
        (Column(f"base_{name}", f"Base {title}", unit, "Before"), blanked(change.base)),
        (Column(f"new_{name}", f"New {title}", unit, "After"), blanked(change.new)),
        (
            Column(f"{name}_change", f"{title} Change", unit, "New less base"),
            blanked(change.amount),
        ),
    ]
    relative = blanked(change.amount * 100 / np.maximum(change.base, 1), change.base > 0)
    noise = Column(f"{name}_noise", f"{title} Noise", unit, "What chance could change it by")
    if not ranks:
        return columns
    return columns + [
        (Column(f"{name}_relative_change", f"{title} Change %", Unit.PERCENT, "Of base"), relative),
        (noise, blanked(change.noise)),
    ]


def _cpi_columns(changes: dict[str, Change]) -> list[tuple[Column, Array]]:
    """They tell whether cycles changed by more instructions, or by slower ones."""
    base = {name: change.base for name, change in changes.items()}
    new = {name: change.new for name, change in changes.items()}
    if not has_cpi(base, "exclusive_"):
        return []
    return [
        (Column("base_cpi", "Base CPI", Unit.RATIO, "Before"), cpi_of(base, "exclusive_")),
        (Column("new_cpi", "New CPI", Unit.RATIO, "After"), cpi_of(new, "exclusive_")),
    ]


def _rows(selection: Selection, matcher: Matcher) -> Cells:
    """One run's rows, each with the `key` that it has in every run."""
    view, profile = selection.query.view, selection.profile
    if IDENTITIES[view].key:
        cells = draft_of(selection).cells
        names = [cells[name] for name in IDENTITIES[view].key]
        return cells | {"key": matcher.numbers(zip(*names, strict=True))}
    key = getattr(matcher, view)(selection)
    graph = call_graph(selection)
    if view == "functions" and not graph.can_merge_functions:
        node, cells = graph.sum_functions()
    else:
        node, cells = graph.sum_nodes(key)
    if view == "lines":
        cells |= line_cells(profile, selection.frame[node])
        cells["source_text"] = SourceText(profile).of_frames(selection.frame[node])
    else:
        cells |= function_cells(profile, selection.function[node])
    if profile.run.has_stacks:
        cells[_WITH_LIBRARIES] = _with_libraries(selection, key)[key[node]]
    return cells | {"key": key[node]}


def _with_libraries(selection: Selection, key: Array) -> Array:
    """For each key. Each cost goes to the innermost of the user's frames that it arose under."""
    is_user = (selection.profile.functions.role == Role.USER)[selection.function]
    above = selection.tree.nearest(is_user)
    has_user = above != NONE
    return sum_by(key[above[has_user]], selection.own[has_user, 0], key.max(initial=0) + 1)
