"""Takes the secrets out of a profile that an older Cutaway or another tool wrote."""

import re
import shlex
from functools import cache

from cutaway.model.masking import masked, masked_text
from cutaway.model.profile import ProfileData

# py-spy puts a frame with the command line at the root of each process's stacks.
_PROCESS_FRAME = re.compile(r'(process \d+:")(.*?)("?)', re.DOTALL)


def mask_secrets(profile: ProfileData) -> None:
    profile.run.warnings = list(map(masked_text, profile.run.warnings))
    for column, mask in (
        (profile.processes.command, cache(_masked_command)),
        (profile.processes.name, cache(masked_text)),
        (profile.threads.name, cache(masked_text)),
        (profile.functions.name, _masked_frame),
    ):
        column[:] = [text and mask(text) for text in column]


def _masked_command(line: str) -> str:
    try:
        words = shlex.split(line) if "'" in line else line.split(" ")
    except ValueError:
        return masked_text(line)
    safe = masked(words)
    return line if safe == words else shlex.join(safe)


def _masked_frame(name: str) -> str:
    found = _PROCESS_FRAME.fullmatch(name)
    return found[1] + masked_text(found[2]) + found[3] if found else name
