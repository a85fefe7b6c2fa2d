"""The agent's totals for each call path, as times with the probes' overhead taken out."""

from dataclasses import dataclass, replace

import numpy as np

from cutaway.ingest.gaps import unfollowed_programs
from cutaway.ingest.intake import MethodIngest, Slice
from cutaway.ingest.lives import Lives
from cutaway.methods.calls.patching import patching_warnings, why_no_native_calls
from cutaway.model.columnar import NONE, Array, Table, flag, max_by, number, sum_by
from cutaway.model.profile import Calls, ProfileData
from cutaway.spool import facts, records

_SHORTEST_SLEEP = 1_000_000
_EXTREMES = (
    "inclusive_elapsed_time",
    "exclusive_elapsed_time",
    "inclusive_application_time",
    "exclusive_application_time",
    "latency",
)
"""In the agent's order."""


@dataclass(frozen=True, eq=False)
class _LastProbes(Table):
    thread: Array = number()
    context: Array = number()
    stack: Array = number()
    ticks: Array = number()
    is_running: Array = flag()


class Ingest(MethodIngest):
    reads_clocks = True

    def take(self, piece: Slice) -> dict[str, Table]:
        intake, blocks = self.intake, piece.records[records.CallTotals]
        context = intake.identities.contexts(blocks["context"])
        is_whole = (context != NONE) & (blocks["last"] != 0)
        if not is_whole.all():
            blocks, context = blocks[is_whole], context[is_whole]
        calls = self._calls(blocks, context)
        thread, count = intake.identities.thread_of(context), intake.identities.thread_count
        intake.for_each_thread("calls.accounted")[:] += sum_by(
            thread, calls.cpu_time + calls.probe_overhead, count
        )
        intake.journal.add("calls.rows", len(calls))

        probes = _LastProbes.of(
            thread=thread,
            context=context,
            stack=calls.stack,
            ticks=blocks["last"] // 2 * 2,
            is_running=blocks["last"] % 2 == 1,
        )
        probes = intake.journal.with_carried("calls.last_probes", probes)
        probes = probes.take(
            probes.ticks == max_by(probes.thread, probes.ticks, count)[probes.thread]
        )
        intake.journal.carry("calls.last_probes", probes)
        if piece.ending:
            calls = Calls.concatenate([calls, self._last_intervals(probes, piece.ending)])
        intake.journal.add("probed_time", calls.cpu_time.sum() + calls.probe_overhead.sum())
        return {"calls": calls}

    def _calls(self, blocks: Array, context: Array) -> Calls:
        intake, nanoseconds = self.intake, self.intake.ticks.nanoseconds
        whole, switched = nanoseconds(blocks["elapsed"]), nanoseconds(blocks["switched"])
        # The overhead is an estimate, which must not reach into time off the processor.
        away = np.clip(blocks["off_cpu"], 0, np.minimum(switched, whole))
        elapsed = np.maximum(nanoseconds(blocks["elapsed"] - blocks["overhead"]), away)
        switched = np.minimum(switched, elapsed)
        has_ended = blocks["inverted_shortest"][:, 0] != 0
        extremes = {"min": (~blocks["inverted_shortest"]).view("i8"), "max": blocks["longest"]}
        return Calls.of(
            timestamp=intake.ticks.time_at(blocks["first"]),
            end_time=intake.ticks.time_at(np.maximum(blocks["first"], blocks["last"])),
            context=context,
            stack=intake.stacks.rows(blocks["stack"]),
            calls=blocks["calls"],
            resumes=blocks["resumes"],
            elapsed_time=elapsed,
            application_time=elapsed - switched,
            cpu_time=elapsed - away,
            probe_overhead=whole - elapsed,
            transitions=blocks["transitions"],
            event=np.full(
                len(blocks), 0 if intake.spool.header.settings.call_event_count else NONE
            ),
            events=np.maximum(blocks["events"], 0),
            suspended_time=nanoseconds(blocks["suspended"]),
            ended_calls=blocks["ended_calls"],
            latency_sum=nanoseconds(blocks["latencies"]),
            **{
                f"{form}_{name}": np.where(has_ended, nanoseconds(ticks[:, index]), NONE)
                for form, ticks in extremes.items()
                for index, name in enumerate(_EXTREMES)
            },
        )

    def _last_intervals(self, probes: _LastProbes, ending: Lives) -> Calls:
        """From each thread's last probe to its end, for the calls that never returned."""
        intake, threads, latest = self.intake, ending.threads, self.intake.clocks.latest
        last_probe = max_by(probes.thread, intake.ticks.time_at(probes.ticks), len(threads))
        running = probes.take(probes.is_running)
        begin = last_probe[running.thread]
        end = np.where(ending.is_confined, latest.timestamp, threads.end_time)
        elapsed = np.maximum(end[running.thread] - begin, 0)
        accounted = intake.for_each_thread("calls.accounted")
        clock, readings = latest.clock - intake.identities.births.clock, intake.clocks.readings
        readings = readings.take(readings.timestamp <= last_probe[readings.thread])
        since_reading = latest.clock - max_by(readings.thread, readings.clock, len(threads))
        cpu = np.clip(np.minimum(clock - accounted, since_reading)[running.thread], 0, elapsed)
        # A killed thread has no last clock reading, but the kernel has a figure for the whole run.
        # Of what that leaves unexplained, a thread has certainly used what the others had no time
        # for.
        total = intake.session.run.kernel_cpu_time
        if total and not (unfollowed_programs(intake) or ending.is_confined.any()):
            explained = np.maximum(clock, accounted).sum() + ending.start_cost.sum()
            unexplained = total - explained - ending.unfollowed_time.sum()
            last_heard = np.maximum(last_probe, latest.timestamp)
            unread = np.where(
                ending.is_clock_final, 0, np.maximum(threads.end_time - last_heard, 0)
            )
            least = np.clip(unexplained - (unread.sum() - unread), 0, unread)
            cpu = np.clip(least[running.thread], cpu, elapsed)
        has_slept = elapsed - cpu > _SHORTEST_SLEEP
        nothing = np.zeros(len(running))
        return Calls.of(
            timestamp=begin,
            end_time=begin + elapsed,
            context=running.context,
            stack=running.stack,
            calls=nothing,
            resumes=nothing,
            elapsed_time=elapsed,
            application_time=np.where(has_slept, 0, elapsed),
            cpu_time=np.where(has_slept, cpu, elapsed),
            probe_overhead=nothing,
            transitions=has_slept,
            suspended_time=nothing,
            ended_calls=nothing,
            latency_sum=nothing,
        )

    def finish(self, profile: ProfileData, ending: Lives) -> ProfileData:
        intake, warnings = self.intake, list(profile.run.warnings)
        patched = intake.facts.of(facts.Patching)
        warnings += patching_warnings(patched)
        has_python = bool(intake.facts.of(facts.Interpreter))
        was_running = any(thread.was_running for thread in intake.facts.of(facts.Thread))
        if not intake.journal.count("calls.rows"):
            may_mean_native = not has_python or any(intake.spool.header.settings.patterns)
            why = why_no_native_calls(patched, was_running) if may_mean_native else None
            needs = [why] if why else []
            if any(intake.spool.header.settings.patterns):
                needs.append("--include and --exclude take names as the functions view shows them.")
            warnings.append(" ".join(["No call was probed.", *needs]))
        builtins = {(fact.module, fact.name) for fact in intake.facts.of(facts.Builtin)}
        if (b"_interpreters", b"create") in builtins:
            warnings.append(
                "The program made a subinterpreter, whose calls are not probed; their time goes to "
                "the call that ran it."
            )
        return replace(profile, run=replace(profile.run, warnings=warnings))
