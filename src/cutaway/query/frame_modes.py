"""Frame modes: which frames are shown. A hidden frame's cost goes to its nearest shown caller."""

from dataclasses import dataclass, replace

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import Frames, Functions, Kind, Marker, Modules, ProfileData, Role
from cutaway.model.tree import Tree
from cutaway.query.query import FrameMode

# What stands for a stack that has no frame left to show.
_STAND_INS: dict[FrameMode, Marker] = {
    "mixed": Marker.INTERPRETER,
    "python": Marker.NATIVE_CODE,
    "native": Marker.PYTHON_CODE,
    "mine": Marker.LIBRARY_CODE,
    "all": Marker.CUT,
}


@dataclass(frozen=True)
class ShownStacks:
    profile: ProfileData
    """The given one, with the mode's stand-in added to its code."""
    tree: Tree
    frame: Array
    node_of_stack: Array
    is_shown: Array
    """For each stack, whether its innermost frame is."""


def shown_stacks(profile: ProfileData, mode: FrameMode) -> ShownStacks:
    return profile.remembered(_show, mode)


def _show(profile: ProfileData, mode: FrameMode) -> ShownStacks:
    function = profile.frames.function[profile.stacks.frame]
    is_shown = _is_shown(profile, function, mode)
    tree, node_of_stack = profile.tree.kept(is_shown)
    parent, frame, stand_in = tree.parent, profile.stacks.frame[is_shown], len(tree)
    levels_added = is_shown.astype(np.int32)
    if mode == "mixed":
        # What the interpreter calls while no Python code runs, as at start-up, stays under it.
        is_interpreter = (profile.functions.role == Role.INTERPRETER)[function]
        is_inside = profile.tree.along_paths(np.logical_or, is_interpreter)
        is_inside &= (profile.functions.kind != Kind.PYTHON)[function]
        is_moved = (parent == NONE) & is_inside[is_shown]
        parent[is_moved] = stand_in
        levels_added[is_shown] += is_moved
    tree = Tree(np.append(parent, np.int32(NONE)))
    tree.depth = np.append(
        profile.tree.along_paths(np.add, levels_added)[is_shown] - 1, np.int32(0)
    )
    extended = with_marker(profile, _STAND_INS[mode])
    return ShownStacks(
        extended,
        tree,
        np.append(frame, np.int32(len(extended.frames) - 1)),
        np.where(node_of_stack == NONE, stand_in, node_of_stack),
        is_shown,
    )


def _is_shown(profile: ProfileData, function: Array, mode: FrameMode) -> Array:
    functions, tree = profile.functions, profile.tree
    is_marker = functions.kind == Kind.MARKER
    is_cut = (is_marker & (functions.name == Marker.CUT))[function]
    shown: Array
    if mode == "all":
        return np.ones(len(function), bool)
    if mode == "python":
        shown = (functions.kind != Kind.NATIVE)[function] & ~(is_cut & (tree.parent != NONE))
    elif mode == "native":
        is_collection = is_marker & (functions.name == Marker.COLLECTION)
        shown = ((functions.kind != Kind.PYTHON) & ~is_collection)[function]
    else:
        shown = ((functions.role != Role.INTERPRETER) & (functions.role != Role.ENTRY))[function]
    if mode == "mine":
        is_user = (functions.role == Role.USER)[function]
        is_own_marker = is_marker[function] & ~is_cut & (tree.parent == NONE)
        shown &= ~is_cut
        caller = tree.of_parent(tree.nearest(shown))
        shown &= is_user | is_own_marker | (is_user[caller] & (caller != NONE))
    return np.asarray(shown)


def with_marker(
    profile: ProfileData, marker: Marker, kind: Kind = Kind.MARKER, role: Role = Role.LIBRARY
) -> ProfileData:
    """Its frame is the last."""
    module = Modules.of(name=[marker.value], package=[marker.value])
    function = Functions.of(
        name=[marker.value],
        module=[len(profile.modules)],
        kind=[kind.value],
        role=[role.value],
    )
    return replace(
        profile,
        modules=Modules.concatenate([profile.modules, module]),
        functions=Functions.concatenate([profile.functions, function]),
        frames=Frames.concatenate([profile.frames, Frames.of(function=[len(profile.functions)])]),
    )
