"""What can be recorded here, and the step that unlocks the rest."""

import errno
import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from cutaway.model.errors import CutawayError
from cutaway.recorder import capabilities
from cutaway.recorder.agent import agent_path, inspect_program
from cutaway.recorder.clock import counter_doubt
from cutaway.recorder.perf import Flag, open_event
from cutaway.recorder.perf_events import KNOWN
from cutaway.recorder.rings import FULL_STACK_BYTES, LOCKING_REMEDY, map_rings
from cutaway.spool.header import Verdict
from cutaway.symbols import elf
from cutaway.symbols.cache import cache_folder

SUPPORTED_MINORS = range(10, 16)


class Finding(NamedTuple):
    subject: str
    detail: str
    remedy: str | None = None
    """None when all is well."""


def examine() -> Iterator[Finding]:
    if reason := capabilities.unsupported_reason():
        yield Finding("System", reason, "Record on another machine; `report` works here.")
        return
    yield Finding("System", f"Linux {platform.release()} on {platform.machine()}")
    try:
        agent_path()
    except CutawayError as error:
        yield Finding("Agent", str(error), "Run `pip install --force-reinstall` on Cutaway.")
        return
    yield Finding("Agent", "built; it needs neither privileges nor ptrace")
    yield _sampling()
    yield _clock()
    yield from _from_outside()
    yield _python()
    yield _system_symbols()
    yield _spool_space()
    yield _cache()


def _sampling() -> Finding:
    refusal = capabilities.perf_refusal()
    if not refusal:
        return Finding("CPU sampling", "any rate, through perf events")
    detail = "at the kernel's tick only (100 to 1000 Hz): perf events fail with "
    detail += errno.errorcode[refusal]
    return Finding("CPU sampling", detail, _sentence(capabilities.perf_remedy(2)))


def _clock() -> Finding:
    if doubt := counter_doubt():
        return Finding("Clock", f"the monotonic clock, so calls and memory cost more: {doubt}")
    return Finding("Clock", "the processor's counter, which the kernel trusts")


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _from_outside() -> Iterator[Finding]:
    if capabilities.perf_refusal():
        remedy = _sentence(capabilities.perf_remedy(2))
        yield Finding("Events", "--event and --all need perf events", remedy)
        yield _attaching_without_perf()
        return
    events = capabilities.available_events()
    hardware = "" if "cycles" in events else "; no hardware counters"
    yield Finding("Events", ", ".join(events) + hardware)
    if not capabilities.may_read_others():
        yield Finding(
            "Attaching",
            "native frames only, and no wall time",
            _sentence(capabilities.ptrace_remedy()),
        )
    elif not capabilities.may_see_kernel():
        yield Finding(
            "Attaching",
            "Python and native frames, but system time has no stacks",
            _sentence(capabilities.perf_remedy(1)),
        )
    else:
        yield Finding("Attaching", "Python and native frames")
    yield from _locked_memory()
    try:
        flags, cpu = Flag.DISABLED | Flag.USER_ONLY, min(os.sched_getaffinity(0))
        os.close(open_event(KNOWN["cpu-clock"], flags, task=-1, cpu=cpu))
    except OSError:
        yield Finding(
            "Whole machine",
            "--all and --cgroup are refused",
            _sentence(capabilities.perf_remedy(0)),
        )
    else:
        yield Finding("Whole machine", "--all and --cgroup are allowed")


def _attaching_without_perf() -> Finding:
    if refusal := capabilities.attach_refusal():
        reason, _, remedy = refusal.partition("; ")
        return Finding("Attaching", reason, _sentence(remedy))
    if not capabilities.may_read_others():
        remedy = _sentence(capabilities.ptrace_remedy())
        return Finding("Attaching", "--pid needs perf events or the right to use ptrace", remedy)
    return Finding("Attaching", "Python and native frames, in short stops with ptrace")


def _locked_memory() -> Iterator[Finding]:
    remedy = _sentence(LOCKING_REMEDY)
    try:
        with ExitStack() as cleanup:
            stack_bytes = map_rings(cleanup)[0].stack_bytes
    except CutawayError:
        yield Finding("Locked memory", "too little for --pid, --event and static programs", remedy)
        return
    if stack_bytes < FULL_STACK_BYTES:
        detail = f"samples from outside hold only {stack_bytes >> 10} KiB of native stack"
        yield Finding("Locked memory", detail, remedy)


def _python() -> Finding:
    if not (python := shutil.which("python3")):
        return Finding("Python", "no python3 on PATH", "Name an interpreter in the command.")
    question = "import sys; print(sys.implementation.name, *sys.version_info[:2], sys.executable)"
    answer = subprocess.run([python, "-c", question], capture_output=True, text=True).stdout.split(
        None, 3
    )
    if len(answer) < 4 or answer[:2] != ["cpython", "3"] or int(answer[2]) not in SUPPORTED_MINORS:
        return Finding("Python", f"{python} gives native frames only", "Use CPython 3.10 to 3.15.")
    if inspect_program(answer[3].strip()) != Verdict.FOLLOWED:
        return Finding(
            "Python", f"{python} cannot load the agent", "Use a build that links to glibc."
        )
    return Finding("Python", f"CPython 3.{answer[2]} ({python}): Python and native frames")


def _system_symbols() -> Finding:
    mappings = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    libc = next(
        line.split(None, 5)[5] for line in mappings if "/libc.so" in line or "/libc-" in line
    )
    with elf.open_elf(libc) as binary:
        if elf.find_debug_file(binary, libc) or binary.section(".symtab"):
            return Finding("System symbols", "the C library's inner functions have names")
    return Finding(
        "System symbols",
        "only the C library's exported functions have names",
        "Run `apt install libc6-dbg` or `dnf debuginfo-install glibc`.",
    )


def _spool_space() -> Finding:
    folder = tempfile.gettempdir()
    free = shutil.disk_usage(folder).free
    remedy = None if free > 200 << 20 else "Set TMPDIR to a larger disk."
    return Finding("Spool", f"{free >> 20:,} MiB free in {folder}", remedy)


def _cache() -> Finding:
    folder = cache_folder("sources").parent
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if os.access(nearest, os.W_OK):
        return Finding("Cache", f"source text and symbols are kept in {folder}")
    return Finding(
        "Cache", f"{folder} cannot be written", "Set XDG_CACHE_HOME to a folder of yours."
    )
