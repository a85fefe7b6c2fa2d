"""Pool work, and the stacks that handed it over."""

from dataclasses import replace

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import HANDOVERS, Kind, ProfileData
from cutaway.query.idle import idle_stacks


def is_handover(profile: ProfileData) -> Array:
    """For each stack, whether it ends in such a marker."""
    functions = profile.functions
    is_marker = (functions.kind == Kind.MARKER) & np.isin(functions.name, HANDOVERS)
    result: Array = is_marker[profile.frames.function][profile.stacks.frame]
    return result


def with_own_stacks(profile: ProfileData) -> ProfileData:
    """Each worker's frames stand alone. Stacks keep their ids."""
    follows = profile.tree.of_parent(is_handover(profile)) & (profile.stacks.parent != NONE)
    if not follows.any():
        return profile
    parent = np.where(follows, np.int32(NONE), profile.stacks.parent)
    own = replace(profile, stacks=replace(profile.stacks, parent=parent))
    if profile.store.size("states"):  # So that no total changes.
        own.remember(idle_stacks, profile.remembered(idle_stacks))
    return own
