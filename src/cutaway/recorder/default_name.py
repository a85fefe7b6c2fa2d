"""A name for a recording that was given none."""

import os
import re
import time
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from cutaway.model.masking import masked


def _is_option(word: str) -> bool:
    return word.startswith("-")


def new_name(command: Sequence[str]) -> Path:
    """It may be taken; `claimed` finds a free one like it."""
    command = masked(command)
    program = command[0]
    has_code = any(re.match(r"-[a-zA-Z]*c", word) for word in takewhile(_is_option, command[1:]))
    if re.fullmatch(r"python[\d.t]*", os.path.basename(program)) and not has_code:
        program = next((word for word in command[1:] if not _is_option(word)), program)
    stem = re.sub(r"[^\w.-]+", "_", os.path.basename(program).removesuffix(".py")).lstrip(".-")[:40]
    return Path(f"{stem or 'run'}-{time.strftime('%Y%m%d-%H%M%S')}.cutaway")
