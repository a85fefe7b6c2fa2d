"""The frame of a stack that a reader would point at."""

import re

import numpy as np

from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import Profile, Role

_MODULES = re.compile(
    r"threading|queue|contextlib|multiprocessing\.synchronize|concurrent\.futures\._base"
    r"|(libc|libpthread|libstdc\+\+|_multiprocessing|_queue)[.-].*"
)


def is_machinery(profile: Profile) -> Array:
    """For each function, whether it only carries out locking or allocation for its caller."""
    functions = profile.functions
    in_module = np.array([bool(_MODULES.fullmatch(name)) for name in profile.modules.name], bool)
    is_template = [name.startswith(("std::", "__gthread", "__gnu_cxx")) for name in functions.name]
    result: Array = in_module[functions.module] | np.array(is_template, bool)
    result |= functions.role == Role.INTERPRETER
    return result


def site_frames(profile: Profile) -> Array:
    """For each stack: its innermost frame in the user's code, or else outside such machinery."""
    function = profile.frames.function[profile.stacks.frame]
    site = np.arange(len(profile.stacks))
    for is_better in (~is_machinery(profile), profile.functions.role == Role.USER):
        nearest = profile.tree.nearest(is_better[function])
        site = np.where(nearest == NONE, site, nearest)
    result: Array = profile.stacks.frame[site]
    return result
