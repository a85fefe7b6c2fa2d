"""Folded stacks, for flame graph tools. The count is samples, or else the ranking measure."""

import re
from typing import IO

import numpy as np

from cutaway.exports.costs import costs_of
from cutaway.model.methods import SAMPLES
from cutaway.model.text import printable
from cutaway.query.selection import Selection

IS_GZIPPED = False


def recognises(start: bytes, is_whole: bool) -> bool:
    """The reader would also take notes in which one line ends with a number."""
    lines = start.splitlines() if is_whole else start.splitlines()[:-1]
    return bool(lines) and all(re.fullmatch(rb"\S.* \d+", line) for line in lines)


def write(selection: Selection, file: IO[bytes]) -> None:
    profile, measures, costs = selection.profile, selection.measures, costs_of(selection)
    column = measures.index(SAMPLES) if selection.has_even_samples else 0
    # The format has no escapes, so a semicolon in a name becomes its full-width twin.
    names, name_of = np.unique(
        np.array([printable(name).replace(";", "；") for name in profile.functions.name], object),
        return_inverse=True,
    )
    labels = name_of[profile.frames.function]
    _, _, merged_node = costs.tree.merged(labels[costs.frame])
    costs = costs.summed(merged_node[costs.node])
    for path, count in zip(costs.paths(labels), costs.values[:, column].tolist(), strict=True):
        if count:
            file.write(f"{';'.join(names[path[::-1]])} {count}\n".encode())
