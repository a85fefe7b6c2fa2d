"""Scales the samples of hardware events that had to take turns on the processor's counters."""

from dataclasses import dataclass

import numpy as np

from cutaway.ingest.intake import Intake, Slice
from cutaway.model.columnar import Array, Table, number, small_number, sum_by
from cutaway.spool import records

_LEAST_MISSED = 0.02
"""Less may only be the time that the kernel takes to switch the counters."""
_MANY_TURNS = 40_000_000
_MILLIONTHS = 1_000_000
_MOST_CPUS = 1 << 16


@dataclass(frozen=True, eq=False)
class Scales(Table):
    """Each is for the samples of an event on a processor, since the one before it."""

    event: Array = small_number()
    cpu: Array = small_number()
    timestamp: Array = number()
    millionths: Array = number()


def scales_of(readings: Array) -> Scales:
    """A thread may be on a core for only a turn or two. That goes by all cores of its kind."""
    keys = np.stack([readings[name] for name in ("timestamp", "event", "core_kind")], axis=1)
    pool = np.unique(keys, axis=0, return_inverse=True)[1].reshape(-1)
    is_brief = readings["wanted"] < _MANY_TURNS
    wanted, missed = (
        np.where(is_brief, sum_by(pool, readings[name], len(pool))[pool], readings[name])
        for name in ("wanted", "missed")
    )
    is_scaled = (missed > wanted * _LEAST_MISSED) & (missed < wanted)
    scale = np.where(is_scaled, wanted / np.maximum(wanted - missed, 1), 1)
    return Scales.of(
        event=readings["event"],
        cpu=readings["cpu"],
        timestamp=readings["timestamp"],
        millionths=np.rint(scale * _MILLIONTHS).astype(np.int64),
    )


def scaled(counts: Array, cpu: Array, timestamp: Array, scales: Scales) -> Array:
    """Of one event. Samples after a processor's last reading go by that one."""
    result = counts.copy()
    for each in set(scales.cpu[scales.millionths != _MILLIONTHS].tolist()):
        own, rows = scales.take(scales.cpu == each), cpu == each
        reading = np.minimum(np.searchsorted(own.timestamp, timestamp[rows]), len(own) - 1)
        result[rows] = np.rint(counts[rows] * (own.millionths[reading] / _MILLIONTHS))
    return result


def take_scales(intake: Intake, piece: Slice) -> Scales:
    """Those of this slice, after the last of the earlier ones."""
    journal, readings = intake.journal, piece.records[records.CounterTimes]
    readings = readings[np.argsort(readings["timestamp"], kind="stable")]
    for event in sorted(set(readings["event"].tolist())):
        for name in ("wanted", "missed"):
            journal.add(
                f"counters.{name}.{event}", readings[name][readings["event"] == event].sum()
            )
    new = scales_of(readings)
    new.timestamp[:] -= intake.origin
    scales = journal.with_carried("counter_scales", new)
    newest_first = scales.take(np.arange(len(scales))[::-1])
    keys = newest_first.event.astype(np.int64) * _MOST_CPUS + newest_first.cpu
    journal.carry("counter_scales", newest_first.take(np.unique(keys, return_index=True)[1]))
    return scales


def note_scaling(intake: Intake, event: int, counts: Array, estimates: Array) -> None:
    intake.journal.add(f"counters.scaled.{event}", np.count_nonzero(counts != estimates))


def multiplexing_warnings(intake: Intake) -> list[str]:
    count, shares, never = intake.journal.count, [], []
    for event, name in enumerate(intake.session.events):
        wanted, missed = count(f"counters.wanted.{event}"), count(f"counters.missed.{event}")
        if wanted and missed == wanted:
            never.append(name)
        elif missed > wanted * _LEAST_MISSED or count(f"counters.scaled.{event}"):
            shares.append(f"{name} for {min(1 - missed / max(wanted, 1), 0.99):.0%}")
    remedy = "record fewer at once, or end what else uses the counters"
    warnings = []
    if shares:
        warnings.append(
            f"Events were multiplexed, and had a counter for only part of the time: "
            f"{', '.join(shares)}. Their counts are scaled up, and are estimates; {remedy}."
        )
    if never:
        warnings.append(f"No counter was ever free for {', '.join(never)}; {remedy}.")
    return warnings
