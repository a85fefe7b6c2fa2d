"""What can be recorded here, and the step that unlocks the rest."""

import errno
import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cutaway.model.errors import CutawayError
from cutaway.model.spool import Verdict
from cutaway.record import capabilities
from cutaway.record.agent import agent_path, inspect_program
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
    paranoid = Path("/proc/sys/kernel/perf_event_paranoid")
    if not paranoid.exists():
        return Finding("CPU sampling", detail, "Use a kernel built with CONFIG_PERF_EVENTS.")
    if int(paranoid.read_text()) > 2:
        return Finding("CPU sampling", detail, "Run `sudo sysctl kernel.perf_event_paranoid=2`.")
    if capabilities.is_confined():
        remedy = "Allow perf_event_open in the seccomp filter (Docker: `--cap-add PERFMON`)."
        return Finding("CPU sampling", detail, remedy)
    return Finding("CPU sampling", detail, "Allow perf_event in the SELinux or AppArmor policy.")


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
        if elf.find_debug_file(binary, libc) or binary.get_section_by_name(".symtab"):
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
