"""Refusals of an option's value, in the command line's words."""

import math
from numbers import Integral, Real
from typing import Any, get_args

from cutaway.model.errors import CutawayError


def require_word(option: str, value: object, words: Any) -> None:
    """`words` is a Literal."""
    if value not in get_args(words):
        raise CutawayError(f"{option} takes {' or '.join(get_args(words))}, not {value!r}")


def require_number(
    option: str, value: Any, least: int, most: float = math.inf, is_whole: bool = True
) -> None:
    is_number = isinstance(value, Integral if is_whole else Real) and not isinstance(value, bool)
    if value is not None and not (is_number and least <= value <= most):
        limits = f"of {least} or more" if most == math.inf else f"from {least} to {most:g}"
        raise CutawayError(f"{option} takes a {'whole ' * is_whole}number {limits}, not {value!r}")
