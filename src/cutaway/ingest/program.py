"""What the recorded program is, as far as that decides whose code a file is."""

import os
import shlex
import shutil

from cutaway.ingest.spool_file import Record, Spool
from cutaway.model.columnar import NONE
from cutaway.model.profile import Processes
from cutaway.model.spool import Session
from cutaway.symbols.commands import targets_of
from cutaway.symbols.frozen import FrozenProgram, is_bootloader, is_bundle
from cutaway.symbols.origins import Origins

ROLE_INTERPRETER = 1


def read_origins(spool: Spool, session: Session, processes: Processes, root: str) -> Origins:
    words_of = {line: _words(line or "") for line in set(processes.command)}
    commands = [words_of[line] for line in processes.command]
    targets = targets_of(commands, _starters(processes))
    scripts = {os.path.normpath(os.path.join(session.directory, each)) for each in targets.scripts}
    targets.scripts = scripts if root else scripts | set(map(os.path.realpath, scripts))
    programs = {words[0] for words in words_of.values() if words}
    return Origins(root, targets, _frozen_program(spool, session, programs, root))


def _starters(processes: Processes) -> list[int]:
    """Each one's parent, except that a program which another execs takes that one's place."""
    starters: list[int] = []
    for pid, parent in zip(processes.pid, processes.parent.tolist(), strict=True):
        is_exec = parent != NONE and processes.pid[parent] == pid
        starters.append(starters[parent] if is_exec else parent)
    return starters


def _words(command: str) -> list[str]:
    """Only Python's arguments matter, and a build has thousands of long lines, slow to split."""
    program = command.partition(" ")[0]
    return shlex.split(command) if "ython" in program or "'" in program else [program]


def _frozen_program(
    spool: Spool, session: Session, programs: set[str], root: str
) -> FrozenProgram | None:
    binaries = {os.fsdecode(fact.fields[0]): fact.flags for fact in spool.facts[Record.MODULE]}
    homes = {os.path.dirname(path) for path, role in binaries.items() if role == ROLE_INTERPRETER}
    bundles = {folder for folder in homes if is_bundle(root + folder)}
    if not bundles:
        return None
    paths = (
        os.path.join(session.directory, name) if "/" in name else shutil.which(name) or ""
        for name in sorted(programs)
    )
    executable = next((path for path in paths if is_bootloader(root + path)), None)
    files = {fact.python_text(2) for fact in spool.facts[Record.CODE]}
    in_folders = {path for path in binaries if path.startswith("/")}
    return FrozenProgram(
        bundles, executable and os.path.realpath(executable), files | in_folders, session.directory
    )
