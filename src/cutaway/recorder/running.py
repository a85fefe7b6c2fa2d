"""Chooses how to record what is running already."""

from cutaway.recorder.attach import Attachment
from cutaway.recorder.settings import Settings


def attach(settings: Settings) -> Attachment:
    if not settings.needs_agent:
        return Attachment(settings)
    # It reads ELF files, whose library is slow to import.
    from cutaway.recorder.injection.recorder import Injection

    return Injection(settings)
