"""The time of suspended tasks, as states beside those of their threads."""

from dataclasses import dataclass

import numpy as np

from cutaway.ingest.intake import Intake, Slice
from cutaway.ingest.samples import rounding_phase, whole_periods
from cutaway.model.columnar import NONE, Array, Table, number, reference
from cutaway.model.methods import State
from cutaway.model.profile import States
from cutaway.spool import records


@dataclass(frozen=True, eq=False)
class _Changes(Table):
    task: Array = number()
    timestamp: Array = number()
    context: Array = reference("contexts")
    stack: Array = reference("stacks", optional=True)
    """NONE while the task does not count."""


def awaits_of(intake: Intake, piece: Slice) -> States:
    states = States.concatenate([_told(intake, piece), _seen(intake, piece)])
    period, time = intake.spool.header.settings.period, states.end_time - states.timestamp
    phase = rounding_phase(intake, "awaits", time, period)
    states.samples[:] = whole_periods(time, states.stack, states.context, period, phase)
    states.time[:], states.state[:] = states.samples * period, State.AWAIT
    return states.take(states.samples > 0)


def _told(intake: Intake, piece: Slice) -> States:
    """By the agent. An open await is left to a later slice, or ends with its thread."""
    raw = piece.records[records.Await]
    context = intake.identities.contexts(raw["context"])
    # One whose context is not known still ends the await before it.
    stack, counts = np.full(len(raw), NONE), (raw["stack"] != 0) & (context != NONE)
    stack[counts] = intake.stacks.rows(raw["stack"][counts])
    new = _Changes.of(
        task=raw["task"], timestamp=raw["timestamp"] - intake.origin, context=context, stack=stack
    )
    changes = intake.journal.with_carried("wall.awaits", new)
    changes = changes.take(np.lexsort((changes.timestamp, changes.task)))
    end_time, is_last = np.roll(changes.timestamp, -1), np.diff(changes.task, append=0) != 0
    is_settled = changes.stack != NONE
    if piece.lives:
        still_open = changes.take(is_last & is_settled)
        thread = intake.identities.thread_of(still_open.context)
        end_time[is_last & is_settled] = piece.lives.threads.end_time[thread]
        if piece.cut:
            still_open.timestamp[:] = piece.lives.threads.end_time[thread]
            intake.journal.carry("wall.awaits", still_open.take(~piece.cut.is_over[thread]))
    else:
        intake.journal.carry("wall.awaits", changes.take(is_last & is_settled))
        is_settled &= ~is_last
    return States.of(
        timestamp=changes.timestamp,
        end_time=np.maximum(end_time, changes.timestamp),
        context=changes.context,
        stack=changes.stack,
    ).take(is_settled)


def _seen(intake: Intake, piece: Slice) -> States:
    """By the sampler outside, or by the agent for a task that only waited for its turn."""
    raw = piece.records[records.SeenAwait]
    context = intake.identities.contexts(raw["context"])
    raw, context = raw[context != NONE], context[context != NONE]
    end_time = raw["timestamp"] - intake.origin
    return States.of(
        timestamp=np.maximum(end_time - raw["length"], 0),
        end_time=end_time,
        context=context,
        stack=intake.stacks.rows(raw["stack"]),
    )
