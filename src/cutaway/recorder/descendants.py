"""The threads and processes under a process, as /proc shows them."""

import os
from contextlib import suppress
from pathlib import Path

from cutaway.model.living import threads_of


def children_of(pid: int) -> list[int]:
    children: list[int] = []
    for tid in threads_of(pid):
        with suppress(OSError):
            children += map(int, Path(f"/proc/{pid}/task/{tid}/children").read_bytes().split())
    return children


def family_of(pid: int) -> list[int]:
    """Parents first, and without the recorder."""
    family = [pid]
    for each in family:
        family += [child for child in children_of(each) if child != os.getpid()]
    return family
