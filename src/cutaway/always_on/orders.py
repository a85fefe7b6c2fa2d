"""What `record` is asked to do with its slices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cutaway.fleet.layout import LONGEST_SLICE
from cutaway.model.durations import parse_duration
from cutaway.model.errors import CutawayError
from cutaway.model.methods import Method

USUAL_SLICE, _LONGEST_SECONDS = 60.0, LONGEST_SLICE / 1e9
_METHODS = ("cpu", "wall", "contention", "memory")


@dataclass(frozen=True)
class Orders:
    store: str | None
    push: str | None
    slice_seconds: float
    keep_seconds: float | None
    embeds_sources: bool


def parse_orders(
    store: str | None,
    push: str | None,
    slice_seconds: float | None,
    keep: str | None,
    embeds_sources: bool,
) -> Orders | None:
    """None for a recording that has an end."""
    if store == "" or push == "":
        raise CutawayError("--store and --push take a place, and not an empty one")
    if keep is not None and not store:
        raise CutawayError("--keep goes with --store")
    if not (store or push):
        if slice_seconds is not None:
            raise CutawayError("--slice goes with --store or --push")
        return None
    if slice_seconds is not None and not 0.01 <= slice_seconds <= _LONGEST_SECONDS:
        raise CutawayError(f"--slice takes a number of seconds, from 0.01 to {_LONGEST_SECONDS:g}")
    keep_seconds = None if keep is None else parse_duration("--keep", keep)
    return Orders(store, push, slice_seconds or USUAL_SLICE, keep_seconds, embeds_sources)


def check_company(methods: Sequence[Method], given: Mapping[str, object]) -> None:
    """`given` has the options that need a recording with an end."""
    if option := next((name for name, value in given.items() if value), None):
        raise CutawayError(f"{option} does not go with --store or --push")
    if other := next((each.name for each in methods if each.name not in _METHODS), None):
        raise CutawayError(
            f"--store and --push take --method {', '.join(_METHODS)}, and not {other}"
        )
