"""From each version of the file to the next. tests/recordings has examples of them all."""

from collections.abc import Callable
from dataclasses import replace

from cutaway.model.profile import Contexts, ProfileData
from cutaway.store.derived import DerivedStore, Member


def _add_contexts(profile: ProfileData) -> ProfileData:
    store = DerivedStore(Member(profile.store, lambda scan: scan.adding(context="thread")))
    return replace(profile, contexts=Contexts.plain(len(profile.threads)), store=store)


_STEP_FROM: dict[int, Callable[[ProfileData], ProfileData]] = {1: _add_contexts}
FORMAT_VERSION = max(_STEP_FROM) + 1


def upgraded(profile: ProfileData, version: int) -> ProfileData:
    """`profile` is as the file has it, with blanks for what its version lacks."""
    for each in range(version, FORMAT_VERSION):
        profile = _STEP_FROM[each](profile)
    return profile
