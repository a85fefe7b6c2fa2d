"""What the kernel tells of pages, for recordings with and without an end."""

import numpy as np

from cutaway.ingest.intake import Intake
from cutaway.methods.memory.block_types import BlockTypes
from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import PAGES_TYPE, Allocations


def growth_rows(intake: Intake, types: BlockTypes, found: Array) -> Allocations:
    """For ResidentGrowth records."""
    context = intake.identities.contexts(found["context"])
    found, context = found[context != NONE], context[context != NONE]
    time = np.maximum(found["timestamp"] - intake.origin, 0)
    return Allocations.of(
        timestamp=time,
        end_time=time,
        context=context,
        stack=intake.stacks.rows(found["stack"]),
        type=np.full(len(found), types.row(PAGES_TYPE)),
        resident_growth=np.maximum(found["bytes"], 0),
    )


def resident_warnings(readings: Array, tells_untouched: bool) -> list[str]:
    of_untouched = ", and its live bytes include any that were never touched" * tells_untouched
    sentences = {
        f"A process had pages in swap. Its resident bytes leave them out{of_untouched}.": (
            readings["has_swapped"]
        ),
        "The kernel would not tell which pages a process shares, so its resident bytes may "
        "repeat another's.": readings["repeats_shared_pages"],
    }
    return [sentence for sentence, applies in sentences.items() if applies.any()]
