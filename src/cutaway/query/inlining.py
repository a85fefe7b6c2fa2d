"""A library's inlined helpers, counted with the function that they were inlined into."""

import re
from dataclasses import replace

import numpy as np

from cutaway.model.columnar import NONE
from cutaway.model.profile import Role
from cutaway.query.selection import Selection

_CLOSURE = re.compile(r"^operator\(\)(<|$)|\{lambda\(.*\}::operator\(\)|\{closure(#\d+)?\}+$")


def without_inlined_helpers(selection: Selection) -> Selection:
    """The same selection if it has none. The user's own inlined functions stay, and so
    does a closure that a library's function has inlined."""
    folded = selection.remembered("without_inlined_helpers", lambda: _folded(selection))
    return replace(folded, query=selection.query) if folded else selection


def _folded(selection: Selection) -> Selection | None:
    profile, tree = selection.profile, selection.tree
    frames = profile.frames
    is_inlined = frames.inline_depth > 0
    # A count of calls cannot be handed to the caller.
    if not is_inlined.any() or any(each.scope == "own" for each in selection.measures):
        return None
    # Where the function that has the helper is hidden, the parent has another address.
    address = frames.address[selection.frame]
    is_inside = is_inlined[selection.frame] & (tree.parent != NONE)
    is_inside &= address == tree.of_parent(address)
    is_users = profile.functions.role == Role.USER
    is_closure = is_users.copy()
    is_closure[is_users] = [
        bool(_CLOSURE.search(name)) for name in profile.functions.name[is_users]
    ]
    is_users, is_closure = is_users[selection.function], is_closure[selection.function]
    is_dropped = is_inside & ~is_users
    if is_closure.any():
        is_dropped |= is_inside & is_closure & is_users[tree.of_parent(tree.nearest(~is_dropped))]
    if not is_dropped.any():
        return None
    kept, new = tree.kept(~is_dropped)
    return selection.reshaped(kept, old=np.flatnonzero(~is_dropped), new=new)
