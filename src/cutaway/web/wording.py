"""The views' errors and warnings speak of options, and the page has none."""

import re

from cutaway.query.filters import FILTERS

_KEYS = "|".join(each.key for each in FILTERS.values())
_ADVICE_ON_VIEWS = re.compile(r"; [^;]*--(view|frames)\b[^;]*$")
_FILTER_OPTION = re.compile(rf"--({_KEYS})(?![\w-])")


def for_the_page(text: str) -> str:
    """Advice on how to record stays, since that is done on the command line."""
    if "record " in text:
        return text
    return _FILTER_OPTION.sub(r"“\1”", _ADVICE_ON_VIEWS.sub("", text))
