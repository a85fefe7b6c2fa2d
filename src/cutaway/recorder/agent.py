"""The agent library, and the environment that carries it into a program."""

import ctypes
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.model.methods import Method
from cutaway.spool.header import FIRST_EXEC_ID, Verdict


def library_path(name: str) -> Path:
    # Found as if it were an extension module, which works in an editable install too.
    spec = find_spec(f"cutaway.cutaway_{name}")
    if not spec or not spec.origin:
        raise CutawayError("the C core is not built; install Cutaway with pip")
    return Path(spec.origin)


def agent_path(methods: Sequence[Method] = ()) -> Path:
    return library_path(
        "_".join(["agent", *sorted({method.hooks for method in methods if method.hooks})])
    )


def inspect_program(path: str) -> Verdict:
    return Verdict(ctypes.CDLL(str(agent_path())).cutaway_inspect_program(os.fsencode(path)))


def original_environment() -> dict[bytes, bytes]:
    """As this process was given it: Python may add a locale, and the command line a setting."""
    entries = (
        each.partition(b"=") for each in Path("/proc/self/environ").read_bytes().split(b"\0")
    )
    return {name: value for name, equals, value in entries if name and equals}


def with_agent(environment: dict[bytes, bytes], agent: Path, spool: Path) -> dict[bytes, bytes]:
    """native/agent/environment.h describes the two variables."""
    others = environment.get(b"LD_PRELOAD")
    return environment | {
        b"LD_PRELOAD": bytes(agent) + (b"" if others is None else b":" + others),
        b"CUTAWAY_SPOOL": b"%x:%s" % (FIRST_EXEC_ID, bytes(spool)),
    }
