"""Chooses how to record what is running already."""

from cutaway.recorder.agent import inspect_program
from cutaway.recorder.attach import Attachment
from cutaway.recorder.settings import Settings
from cutaway.spool.header import Verdict


def _can_only_be_sampled(settings: Settings) -> bool:
    """Whether the process cannot take the agent, and its methods can make do without."""
    can_do_without = all(method.samples_waits or not method.hooks for method in settings.methods)
    without_agent = (Verdict.STATIC, Verdict.FOREIGN, Verdict.GO)
    return can_do_without and inspect_program(f"/proc/{settings.pid}/exe") in without_agent


def attach(settings: Settings) -> Attachment:
    if not settings.needs_agent or _can_only_be_sampled(settings):
        return Attachment(settings)
    # It reads ELF files, whose library is slow to import.
    from cutaway.recorder.injection.recorder import Injection

    return Injection(settings)
