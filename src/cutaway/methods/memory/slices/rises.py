"""Steady growth over slices, in all processes together.

Each process's time is cut into parts, and the parts of all processes are added up. So a leak shows
though workers come and go, and though each has too few samples to prove it alone."""

import numpy as np

from cutaway.methods.memory.growth import PARTS, of_sites, steady_gain
from cutaway.methods.memory.slices.levels import window_of
from cutaway.model.columnar import NONE, Array, distinct, sum_by
from cutaway.model.scan import total
from cutaway.query.selection import Selection
from cutaway.tables.cells import Cells, take

_MOST_CANDIDATES = 30
_FEWEST_SAMPLES, _LEAST_GROWTH = 4, 500_000
_DEVIATIONS = 3
_GAINED = "greatest(early_rise, 0) + greatest(late_rise, 0)"


def steady_rises(selection: Selection, lines: Cells) -> Cells:
    """For rows that have a `group`, a `site` and their `rise`: the `steady_growth`, and of the
    processes in which the line rose, their count and the sum of their times."""
    grain, count = selection.recorded.run.sample_bytes or 0, len(lines["site"])
    least = max(_FEWEST_SAMPLES * grain, _LEAST_GROWTH)
    highest = np.argsort(-lines["rise"], kind="stable")
    sites = np.unique(lines["site"][highest[lines["rise"][highest] >= least][:_MOST_CANDIDATES]])
    if not len(sites):
        return dict.fromkeys(("steady_growth", "processes", "time"), np.zeros(count, np.int64))
    found, life = _by_process(selection, sites)
    row = distinct(*(np.append(lines[key], found[key]) for key in ("group", "site")))[1]
    row = np.argsort(row[:count])[row[count:]]

    def by_line(values: Array) -> Array:
        return sum_by(row, values, count)

    gains = np.array([found[f"part_{part}"] for part in range(PARTS)]).T
    # Many processes that each jump once, at different ages, would add up to a slope.
    most = PARTS * np.sort(gains)[:, 1:2].clip(0)
    gains = np.where(gains > least, np.minimum(gains, most), gains)
    levels = np.pad(by_line(gains).cumsum(axis=1), ((0, 0), (1, 0)))
    steady = np.zeros(count)
    for line in np.unique(row).tolist():
        steady[line] = steady_gain(levels[line])

    # Where blocks come and go, samples come and go too, and a level wanders though nothing grows.
    mean_level = found["byte_time"] / life
    wandering = np.sqrt(by_line(2.0 * grain * np.minimum(found["fallen"], mean_level)))
    usual_fall = found["fallen"] / np.maximum(2 * life / selection.recorded.run.slice_time, 1)
    swinging = np.sqrt(by_line(usual_fall**2))
    usual_step = by_line(found["squares"]) / np.maximum(by_line(found["gained"]), 1)
    is_sure = steady >= np.maximum(least, _DEVIATIONS * np.maximum(wandering, swinging))
    # Each process's end may catch a sample that was about to go.
    is_sure &= steady >= _DEVIATIONS * grain * np.sqrt(by_line(np.ones(len(row))))
    is_sure &= steady >= PARTS * usual_step
    is_rising = gains.sum(axis=1) > 0
    return {
        "steady_growth": np.rint(steady * is_sure).astype(np.int64),
        "processes": by_line(is_rising.astype(np.int64)),
        "time": by_line(life * is_rising),
    }


def _by_process(selection: Selection, sites: Array) -> tuple[Cells, Array]:
    """A row for each line in each process; and for each row, that process's time in the window."""
    profile, (start, end) = selection.recorded, window_of(selection)
    processes, process = profile.processes, profile.threads.process
    first, last = (each.clip(start, end) for each in (processes.begin_time, processes.end_time))
    # A row without an id is of many brief processes, whose beginnings would pass for a leak.
    counts = (processes.pid != NONE) & (last > first)
    scan = (
        of_sites(selection, sites)
        .keeping("thread", counts[process])
        .looking_up(
            "thread",
            process=process,
            born=processes.begin_time[process],
            ended=processes.end_time[process],
            start=first[process],
            life=(last - first)[process],
        )
        .adding(begins="greatest(timestamp, born)", ends="least(end_time, ended)")
        .adding(half="greatest(ends - begins, 1) / 2")
    )

    def risen_by(part: int) -> str:
        halves = f"((start + life * {part / PARTS}::DOUBLE - begins) / half)"
        early, late = (f"least(greatest({halves} - {before}, 0), 1)" for before in (0, 1))
        return f"(early_rise * {early} + late_rise * {late})"

    parts = {
        f"part_{part}": total(f"{risen_by(part + 1)} - {risen_by(part)}", is_real=True)
        for part in range(PARTS)
    }
    # A line rises by whole blocks, or by less if it only makes one longer.
    squares = " + ".join(
        f"greatest({rise}, 0) * least({rise}, bytes / greatest(allocations, 1))"
        for rise in ("early_rise", "late_rise")
    )
    found = profile.store.group(
        scan,
        ["group", "site", "process"],
        **parts,
        gained=total(_GAINED),
        fallen=total(f"{_GAINED} - early_rise - late_rise"),
        squares=total(squares, is_real=True),
        byte_time=total("live_bytes * half * 2", is_real=True),
    )
    found = take(found, found["gained"] + found["fallen"] > 0)
    return found, (last - first)[found["process"]]
