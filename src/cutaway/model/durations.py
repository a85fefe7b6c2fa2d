"""Lengths of time as people type them, such as `15m` or `1h30m`."""

import re

from cutaway.model.errors import CutawayError

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"(\d+\.?\d*|\.\d+)\s*(s|m|h|d|w)(?:ec(?:ond)?s?|in(?:ute)?s?|(?:ou)?rs?|ays?|eeks?)?\s*"
_LONGEST = 100 * 365 * _SECONDS_IN["d"]


def parse_duration(option: str, text: str) -> float:
    """In seconds. The unit is required, as a bare 7 could delete a week."""
    words = text.strip().lower()
    is_whole = len(words) < 100 and re.fullmatch(f"(?:{_PART})+", words, re.ASCII)
    parts = re.findall(_PART, words) if is_whole else []
    seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
    if not 0 < seconds <= _LONGEST:
        raise CutawayError(f"{option} takes a time such as 30s, 15m, 2h or 7d, not {text!r}")
    return seconds
