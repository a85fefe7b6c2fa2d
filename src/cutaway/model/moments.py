"""Dates and times of day, as nanoseconds since 1970."""

import re
from datetime import date, datetime

from cutaway.model.errors import CutawayError

_FIRST_YEAR, _LAST_YEAR = 1971, 2090


def parse_moment(text: str) -> int | None:
    """None unless it begins like an ISO date, or a time of today. The zone is by default local."""
    if re.match(r"\d\d:\d\d", text := text.strip()):
        text = f"{date.today()}T{text}"
    if not re.match(r"\d{4}-\d", text):
        return None
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError as error:
        raise CutawayError(
            f"{text!r} is not a time such as 2027-01-02T14:30 or 2027-01-02T14:30:05Z"
        ) from error
    if not _FIRST_YEAR <= moment.year <= _LAST_YEAR:
        raise CutawayError(f"{text!r} is not between the years {_FIRST_YEAR} and {_LAST_YEAR}")
    return round(moment.timestamp() * 1e6) * 1000


def format_moment(moment: int) -> str:
    """In the local zone, and as `parse_moment` takes it."""
    text = datetime.fromtimestamp(moment // 10**9).astimezone().isoformat()
    return text.replace("+00:00", "Z")
