"""Why the agent cannot be loaded into a process."""

from cutaway.model.errors import CutawayError


class RefusalError(CutawayError):
    """Its text goes on from "process 123"."""


class NotNowError(RefusalError):
    """It may work in a moment."""
