"""Whether probes may take their times from the processor's own counter."""

import ctypes
import os
import platform
from contextlib import suppress
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.recorder.agent import library_path

_SOURCES = "sys/devices/system/clocksource/clocksource0"


def counter_doubt() -> str | None:
    """Why they must take the monotonic clock instead."""
    asked = os.environ.get("CUTAWAY_CLOCK")
    if asked == "monotonic":
        return "CUTAWAY_CLOCK asks for it"
    if asked:
        raise CutawayError(f"CUTAWAY_CLOCK must be monotonic or unset, not {asked!r}")
    doubt = kernels_doubt(Path("/"), platform.machine())
    # Arm's kernel stands in for a counter that has a flaw, and no file tells of that.
    if not doubt and platform.machine() == "aarch64" and _is_trapped():
        return "the kernel traps each reading of the processor's counter"
    return doubt


def kernels_doubt(root: Path, machine: str) -> str | None:
    try:
        current, available = (
            (root / _SOURCES / f"{name}_clocksource").read_text().split()
            for name in ("current", "available")
        )
    except OSError:
        return "/sys does not show which clocks the kernel trusts"
    if machine == "aarch64":
        is_used = current == ["arch_sys_counter"]
        return None if is_used else "the kernel does not use the processor's counter"
    # It leaves this list if it drifts, or differs between processors. A virtual machine may well
    # trust it and still prefer its hypervisor's clock.
    if "tsc" not in available:
        return "the kernel found the time-stamp counter unstable"
    if not {"constant_tsc", "nonstop_tsc"} <= _flags(root):
        return "the time-stamp counter may change its rate, or stop in idle"
    return None


def _flags(root: Path) -> set[str]:
    with suppress(OSError), (root / "proc/cpuinfo").open(errors="replace") as lines:
        return set(next((line for line in lines if line.startswith("flags")), "").split())
    return set()


def _is_trapped() -> bool:
    return bool(ctypes.CDLL(str(library_path("outside"))).cutaway_counter_is_trapped())
