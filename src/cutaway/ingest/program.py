"""What the recorded program is, as far as that decides whose code a file is."""

import os
import shlex
import shutil

from cutaway.ingest.known_facts import KnownFacts
from cutaway.model.columnar import NONE
from cutaway.model.profile import Processes
from cutaway.spool import facts
from cutaway.spool.session import Session
from cutaway.symbols.commands import targets_of
from cutaway.symbols.frozen import FrozenProgram, is_bootloader, is_bundle
from cutaway.symbols.origins import Origins


def read_origins(known: KnownFacts, session: Session, processes: Processes) -> Origins:
    spaces = [] if session.is_wide else known.of(facts.AddressSpace)
    root = next((os.fsdecode(fact.root) for fact in spaces if fact.root), "")
    words_of = {line: _words(line or "") for line in set(processes.command)}
    commands = [words_of[line] for line in processes.command]
    targets = targets_of(commands, _starters(processes))
    scripts = {os.path.normpath(os.path.join(session.directory, each)) for each in targets.scripts}
    targets.scripts = scripts if root else scripts | set(map(os.path.realpath, scripts))
    programs = {words[0] for words in words_of.values() if words}
    return Origins(root, targets, _frozen_program(known, session, programs, root))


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
    known: KnownFacts, session: Session, programs: set[str], root: str
) -> FrozenProgram | None:
    binaries = {os.fsdecode(fact.path): fact.role for fact in known.of(facts.Module)}
    homes = {
        os.path.dirname(path)
        for path, role in binaries.items()
        if role == facts.ModuleRole.INTERPRETER
    }
    bundles = {folder for folder in homes if is_bundle(root + folder)}
    if not bundles:
        return None
    paths = (
        os.path.join(session.directory, name) if "/" in name else shutil.which(name) or ""
        for name in sorted(programs)
    )
    executable = next((path for path in paths if is_bootloader(root + path)), None)
    files = {fact.file for fact in known.of(facts.Code)}
    in_folders = {path for path in binaries if path.startswith("/")}
    return FrozenProgram(
        bundles, executable and os.path.realpath(executable), files | in_folders, session.directory
    )
