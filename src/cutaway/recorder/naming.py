"""A name for a recording that was given none."""

import os
import re
import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path


def new_name(command: Sequence[str]) -> Path:
    program = command[0]
    if re.fullmatch(r"python[\d.t]*", os.path.basename(program)) and "-c" not in command[1:3]:
        program = next((word for word in command[1:] if not word.startswith("-")), program)
    stem = re.sub(r"[^\w.-]+", "_", os.path.basename(program).removesuffix(".py")).lstrip(".-")[:40]
    base = f"{stem or 'run'}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (Path(f"{base}{f'-{n}' if n > 1 else ''}.cutaway") for n in count(1))
    return next(name for name in names if not name.exists())
