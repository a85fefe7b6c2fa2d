"""How large a change chance alone could make."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cutaway.methods.analysis import analysis_of
from cutaway.model.columnar import Array
from cutaway.model.units import Unit
from cutaway.query.selection import Selection

STANDARD_ERRORS, _WITH_FEW_RUNS = 2.5, 2.2
BETWEEN_RUNS = 0.05
"""However long it runs, a process's speed depends by this much on where its memory lies."""
SMALLEST_SHARE = 0.002
"""Of the total. Among thousands of tiny rows, chance always moves some."""
SENSITIVITY, MOST_SENSITIVITY = 2.0, 3.5
"""On a shared core, programs lose about this many times what the agent's fixed work does."""
_SMALLEST_REST = 0.2


class Side(NamedTuple):
    values: Array
    """A row for each run."""
    selections: Sequence[Selection]
    scale: float = 1.0
    """What the recorded amounts were multiplied by."""

    @property
    def totals(self) -> list[float]:
        return [each.totals[0] * self.scale for each in self.selections]

    @property
    def mean(self) -> Array:
        return np.asarray(self.values.mean(axis=0))


def _grain(selection: Selection) -> float:
    """The amount that arrives by one chance event. A sum of such has the variance sum * grain."""
    return analysis_of(selection.method).grain(selection)


def _students(z: float, freedom: Array) -> Array:
    """The quantile of Student's t that matches a normal one, by Wallace's approximation."""
    return np.asarray(
        np.sqrt(freedom * np.expm1((z * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom))
    )


def _by_spread(sides: Sequence[Side]) -> Array:
    """Welch's test. A single run is taken to vary as the other side's runs do."""
    repeated = [side.values for side in sides if len(side.values) > 1]
    variances = [values.var(axis=0, ddof=1) for values in repeated]
    if len(repeated) == 1:
        runs = len(repeated[0])
        single = next(side.mean for side in sides if len(side.values) == 1)
        scale = np.minimum(single / np.maximum(repeated[0].mean(axis=0), 1), 1)
        variance, freedom = variances[0] * (scale**2 + 1 / runs), np.array(runs - 1.0)
    else:
        parts = [each / len(values) for each, values in zip(variances, repeated, strict=True)]
        variance = parts[0] + parts[1]
        below = sum(p**2 / (len(v) - 1) for p, v in zip(parts, repeated, strict=True))
        freedom = np.maximum(variance**2 / np.maximum(below, 1e-300), 1)
    # With two runs each, the spread is so uncertain that it would hide even a doubling.
    factor = np.maximum(_students(_WITH_FEW_RUNS, np.maximum(freedom, 3)), STANDARD_ERRORS)
    return np.asarray(factor * np.sqrt(variance))


def _is_timed_here(selections: Sequence[Selection]) -> bool:
    is_time = selections[0].measures[0].unit == Unit.NANOSECONDS
    return is_time and all(each.recorded.run.fixed_work_time for each in selections)


def slowdown(base: Sequence[Selection], new: Sequence[Selection]) -> float:
    """How much longer the machine took for a fixed piece of work in the new runs, as a fraction."""
    if not _is_timed_here([*base, *new]):
        return 0
    before, after = (
        [each.recorded.run.fixed_work_time or 0 for each in side] for side in (base, new)
    )
    return float(np.mean(after) / np.mean(before) - 1)


def _at_even_speed(side: Side) -> Side:
    """Without the part of the runs' spread that the machine's speed explains."""
    if not _is_timed_here(side.selections):
        return side
    work_times = np.array([each.recorded.run.fixed_work_time for each in side.selections])
    return side._replace(
        values=side.values / (work_times[:, None] / work_times.mean()) ** SENSITIVITY
    )


def _variance(side: Side) -> Array:
    """Of the mean."""
    grains = np.array([_grain(each) for each in side.selections]) * side.scale
    variances = grains[:, None] * side.values
    if len(side.values) == 1 and _is_timed_here(side.selections):
        variances = np.maximum(variances, (side.values * BETWEEN_RUNS) ** 2)
    return np.asarray(variances.sum(axis=0) / len(side.values) ** 2)


def _drift(base: Side, new: Side) -> Array:
    """The rest of the program tells best how the machine's speed changed, but may have changed
    itself. The agent's fixed work bounds how much of that is believed."""
    bound = (1 + slowdown(base.selections, new.selections)) ** MOST_SENSITIVITY
    before, after = np.mean(base.totals), np.mean(new.totals)
    rest = before - base.mean
    factor = np.clip((after - new.mean) / np.maximum(rest, 1), min(bound, 1), max(bound, 1))
    return np.asarray(base.mean * (np.where(rest > before * _SMALLEST_REST, factor, bound) - 1))


def noise_of(base: Side, new: Side) -> Array:
    noise = STANDARD_ERRORS * np.sqrt(_variance(base) + _variance(new))
    if _grain(base.selections[0]):
        noise = np.maximum(noise, base.totals[0] * SMALLEST_SHARE)
    if len(base.values) + len(new.values) > 2:
        spreads = (
            _by_spread(sides) for sides in ([base, new], [*map(_at_even_speed, (base, new))])
        )
        noise = np.maximum(noise, np.minimum(*spreads))
    drift = _drift(base, new)
    # The machine's speed excuses only a change in its own direction, and is itself uncertain.
    widened = np.abs(drift) + np.hypot(noise, drift / 2)
    return np.asarray(np.where(drift * (new.mean - base.mean) > 0, widened, noise))
