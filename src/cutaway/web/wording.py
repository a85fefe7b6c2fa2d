"""The views' errors, warnings and findings speak of options, and the page has none."""

import re

from cutaway.query.filters import FILTERS

_KEYS = "|".join(each.key for each in FILTERS.values())
_ADVICE_ON_VIEWS = re.compile(r"; [^;]*--(view|frames)\b[^;]*$")
_FILTER_OPTION = re.compile(rf"--({_KEYS})(?![\w-])")
_CONTROLS = {
    ": --waits all": "; “Waits for work too” shows it",
    "--waits all": "“Waits for work too”",
    "--own-stacks": "“Own stacks”",
    "--view spans": "The Spans tab",
    "Use --thread": "Double-click a row of the Threads tab",
}
_NO_SLICES = "nothing in the chosen stretch was recorded; choose a longer one, or press All"
_CODE_OR_OPTION = re.compile("|".join(["`[^`]*`", *_CONTROLS]))


def naming_controls(finding: str) -> str:
    """The program's own code, between backticks, stays as it is."""
    return _CODE_OR_OPTION.sub(lambda found: _CONTROLS.get(found[0], found[0]), finding)


def for_the_page(text: str) -> str:
    """Advice on how to record stays, since that is done on the command line."""
    if "record " in text:
        return text
    text = text.replace(" in --view spans", " in the Spans tab")
    return _FILTER_OPTION.sub(r"“\1”", _ADVICE_ON_VIEWS.sub("", text))


def naming_store_controls(error: str) -> str:
    """Its times are left out, since the page may show another zone."""
    error = re.sub(r"^.* has no slices from .*?; it has some [^;]*", _NO_SLICES, error)
    return re.sub(r"; (use )?--per .*", "; choose another “Scale”", error)
