"""What each process's resident memory consisted of, from the agent's censuses."""

from collections import defaultdict
from ctypes import c_int64

import numpy as np

from cutaway.ingest.intake import Intake
from cutaway.methods.memory.arenas import arena_owner
from cutaway.model.columnar import NONE
from cutaway.model.profile import Residences
from cutaway.spool.facts import Census, MappedPages
from cutaway.spool.records import Allocator

_USUAL_PADDING = 16
"""What a block takes beyond its size. Python's take 8 on average, and malloc's 16."""


def residences(intake: Intake) -> Residences:
    chosen = [
        (census, is_at_end)
        for censuses in _by_process(intake).values()
        for census, is_at_end in (
            (max(censuses, key=lambda each: each.resident_bytes), False),
            (censuses[-1], True),
        )
        if census.is_at_end or not is_at_end
    ]
    mapped = defaultdict[tuple[int, int], list[MappedPages]](list)
    for fact in intake.facts.of(MappedPages):
        mapped[fact.process, fact.timestamp].append(fact)
    parts = [_parts(intake, each, mapped[each.process, each.timestamp]) for each, _ in chosen]
    return Residences.of(
        timestamp=[census.timestamp - intake.origin for census, _ in chosen],
        process=[intake.identities.row_of_process[census.process] for census, _ in chosen],
        is_at_end=[is_at_end for _, is_at_end in chosen],
        **{
            name: [each[name] for each in parts]
            for name in ("resident_bytes", "live_bytes", "arena_bytes", "freed_bytes")
        },
    )


def _by_process(intake: Intake) -> dict[int, list[Census]]:
    censuses = defaultdict[int, list[Census]](list)
    for census in intake.facts.in_time_order(Census):
        if census.process in intake.identities.row_of_process:
            censuses[census.process].append(_with_signs(census))
    return censuses


def _with_signs(census: Census) -> Census:
    """A fact's numbers are unsigned, but these are differences, which may come out below zero."""
    return Census._make(c_int64(number).value for number in census)


def _is_arena(intake: Intake, pages: MappedPages) -> bool:
    (stack,) = intake.stacks.rows(np.array([pages.stack % 2**64], np.uint64))
    places = intake.stacks.places(stack)
    return arena_owner(places, pages.allocator == Allocator.RESERVATION) is not None


def _parts(intake: Intake, census: Census, mapped: list[MappedPages]) -> dict[str, int]:
    """Threads go on during a census, so each part is held to what the others leave."""
    resident = max(census.resident_bytes, 0)
    in_arenas = sum(each.resident_bytes for each in mapped if _is_arena(intake, each))
    in_mappings = sum(each.resident_bytes for each in mapped) - in_arenas
    is_sampled = bool(intake.session.run.sample_bytes)
    in_blocks = census.block_bytes if is_sampled else min(census.block_bytes, census.heap_bytes)
    arena = min(in_arenas, resident)
    live = min(max(in_blocks, 0) + in_mappings, resident - arena)
    unused = census.heap_bytes - in_blocks - max(census.block_count, 0) * _USUAL_PADDING
    return {
        "resident_bytes": resident,
        "live_bytes": live,
        "arena_bytes": arena,
        # Sampled blocks show only some of the heap's pages.
        "freed_bytes": NONE if is_sampled else min(max(unused, 0), resident - arena - live),
    }
