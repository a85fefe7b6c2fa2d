"""Cycles for each instruction, where the samples suffice to tell."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from cutaway.model.columnar import NONE, Array
from cutaway.model.event_names import CPI_EVENTS

FEWEST_SAMPLES = 30
"""Of each event. Chance alone may then still move the ratio by a quarter."""


def has_cpi(amounts: Mapping[str, ArrayLike], prefix: str = "") -> bool:
    return all(f"{prefix}{event}_events" in amounts for event in CPI_EVENTS)


def cpi_of(amounts: Mapping[str, ArrayLike], prefix: str = "") -> Array:
    """NONE where it is not known. Counts that come without samples are taken as exact."""
    cycles, instructions = (np.asarray(amounts[f"{prefix}{each}_events"]) for each in CPI_EVENTS)
    is_known = instructions > 0
    for event in CPI_EVENTS:
        # Read back from an export, the number of samples is an event of its own.
        for name in amounts.keys() & {f"{prefix}{event}_samples{end}" for end in ("", "_events")}:
            is_known = is_known & (np.asarray(amounts[name]) >= FEWEST_SAMPLES)
    return np.where(is_known, cycles / np.maximum(instructions, 1), NONE)
