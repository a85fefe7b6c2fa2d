"""Folded stacks, for flame graph tools. The count is samples, or else the ranking measure."""

from typing import IO

import numpy as np

from cutaway.exports.costs import costs_of
from cutaway.model.methods import SAMPLES
from cutaway.model.text import printable
from cutaway.query.selection import Selection


def write(selection: Selection, file: IO[bytes]) -> None:
    profile, measures, costs = selection.profile, selection.measures, costs_of(selection)
    column = measures.index(SAMPLES) if selection.has_even_samples else 0
    # The format has no escapes, so a semicolon in a name becomes its full-width twin.
    names, name_of = np.unique(
        np.array([printable(name).replace(";", "；") for name in profile.functions.name], object),
        return_inverse=True,
    )
    labels = name_of[profile.frames.function]
    costs = costs.summed(costs.tree.merged(labels[costs.frame])[2][costs.node])
    for path, count in zip(costs.paths(labels), costs.values[:, column].tolist(), strict=True):
        if count:
            file.write(f"{';'.join(names[path[::-1]])} {count}\n".encode())
