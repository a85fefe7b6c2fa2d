"""Stacks without the interpreter's own C functions, which make many of each that a user knows."""

from typing import Any

import numpy as np

from cutaway.model.builder import distinct_stacks
from cutaway.model.columnar import Array
from cutaway.model.profile import Kind, Marker, ProfileData, Role
from cutaway.query.frame_modes import with_marker
from cutaway.query.idle import may_tell_idleness


def thin_stacks(profile: ProfileData) -> tuple[dict[str, Any], Array]:
    """The tables of code, and each stack's new id.

    A run of such functions becomes one frame, and none where it only leads to more Python."""
    functions, tree = profile.functions, profile.tree
    function = profile.frames.function[profile.stacks.frame]
    is_folded = (functions.role == Role.INTERPRETER) & (functions.kind == Kind.NATIVE)
    is_folded[is_folded] = [not may_tell_idleness(name) for name in functions.name[is_folded]]
    is_folded, is_python = is_folded[function], (functions.kind == Kind.PYTHON)[function]
    frame = np.where(is_folded, len(profile.frames), profile.stacks.frame)

    is_kept = ~(is_folded & tree.of_parent(is_folded))
    is_inside_python = tree.along_paths(np.logical_or, is_python)[is_kept]
    tree, shortened = tree.kept(is_kept)
    skips_caller = is_python[is_kept] & tree.of_parent(is_folded[is_kept] & is_inside_python)
    parent = np.where(skips_caller, tree.of_parent(tree.parent), tree.parent)
    stacks, new = distinct_stacks(parent, frame[is_kept])
    code = with_marker(profile, Marker.INTERPRETER, Kind.NATIVE, Role.INTERPRETER)
    tables = {"modules": code.modules, "functions": code.functions, "frames": code.frames}
    return tables | {"stacks": stacks}, new[shortened]
