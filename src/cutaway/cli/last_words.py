"""What `record` prints when the recording is written."""

import io
from typing import TYPE_CHECKING, NamedTuple

from cutaway.terminal.screen import Device, Screen

if TYPE_CHECKING:
    from cutaway.model.profile import ProfileData


class LastWords(NamedTuple):
    summary: str
    warnings: list[str]
    """Those that even a quiet run prints."""


def last_words(profile: "ProfileData", device: Device | None, saved_as: str) -> LastWords:
    """A quiet run has no device."""
    if not device:
        is_incomplete = profile.run.unfollowed_processes or profile.run.lost_records
        return LastWords("", profile.run.warnings if is_incomplete else [])
    from cutaway.query.query import Query
    from cutaway.terminal.summary import print_summary
    from cutaway.views.engine import build_view

    screen = Screen(text := io.StringIO(), device)
    screen.line()
    print_summary(screen, build_view(profile, Query(), for_screen=True), saved_as)
    return LastWords(text.getvalue(), [])
