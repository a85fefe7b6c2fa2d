"""Whose code a file is, told by where it lies: its module, its package, and if it is the user's."""

import glob
import os
import re
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from cutaway.symbols.archives import archive_holding
from cutaway.symbols.commands import Targets
from cutaway.symbols.distributions import Site
from cutaway.symbols.frozen import FREEZER, FrozenProgram, is_bootloader
from cutaway.symbols.paths import INSTALLED, STANDARD, SYSTEM_BINARY, dotted, is_cell

_IN_ARCHIVE = re.compile(r"^[^/]+\.(egg|whl|zip)/")


class Origin(NamedTuple):
    module: str
    package: str
    is_user: bool


class Origins:
    """Remembers what it read from disk, so it serves one ingest."""

    def __init__(self, root: str, targets: Targets, frozen: FrozenProgram | None) -> None:
        """`root` leads to the files of a program in another mount namespace."""
        self.root, self.frozen, self._targets = root, frozen, targets
        self._scripts_run = targets.scripts
        targets = replace(targets, scripts={root + script for script in targets.scripts})
        self._site = cache(lambda folder: Site(root + folder, targets))
        self._is_environment = cache(lambda prefix: _is_environment(root + prefix))

    def agrees_with(self, other: "Origins") -> bool:
        """Whether the two would say the same of every file."""
        is_frozen = self.frozen or other.frozen
        return not is_frozen and (self.root, self._targets) == (other.root, other._targets)

    def covers(self, other: "Origins") -> bool:
        """Whether the other knows of no program that this one does not."""
        own, theirs = self._targets, other._targets
        has_targets = own.modules >= theirs.modules and own.scripts >= theirs.scripts
        has_files = other.root in ("", self.root) and bool(self.frozen or not other.frozen)
        return has_targets and has_files and own.is_typed >= theirs.is_typed

    def of_python(self, path: str) -> Origin:
        if frozen := re.fullmatch(r"<frozen (.+)>", path):
            return Origin(frozen[1], "python", False)
        if is_cell(path):
            return Origin("cell", "notebook", True)
        if path.startswith("<"):
            is_program = path == ("<string>" if self._targets.is_typed else "<stdin>")
            return Origin(path, path, is_program)
        if self.frozen and (relative := self.frozen.relative(path)):
            package = self.frozen.package_of(relative)
            return Origin(dotted(relative), package, self.frozen.is_users(relative))
        if installed := INSTALLED.fullmatch(path):
            return self._installed(dotted(_IN_ARCHIVE.sub("", installed[2])), *installed.groups())
        if standard := STANDARD.fullmatch(path):
            return Origin(dotted(standard[1]), "python", False)
        root = folder = os.path.dirname(path)
        while root != "/" and os.path.exists(f"{self.root}{root}/__init__.py"):
            root = os.path.dirname(root)
        if archive := archive_holding(self.root + path):
            root = archive.removeprefix(self.root)
        module = dotted(os.path.relpath(path, root))
        is_tool = folder.endswith("/bin") and self._is_tool(path)
        return Origin(module, module.partition(".")[0], not is_tool)

    def of_binary(self, path: str) -> Origin:
        name = os.path.basename(path)
        if installed := INSTALLED.fullmatch(path):
            return self._installed(name, *installed.groups())
        if STANDARD.fullmatch(path):
            return Origin(name, "python", False)
        if self.frozen and path.startswith("/") and (relative := self.frozen.relative(path)):
            return Origin(
                name, self.frozen.package_of(relative) if "/" in relative else name, False
            )
        if self.frozen and is_bootloader(self.root + path):
            return Origin(name, FREEZER, False)
        is_installed = SYSTEM_BINARY.match(path) or self._is_environment(
            os.path.dirname(os.path.dirname(path))
        )
        return Origin(name, name, not is_installed)

    def _is_tool(self, script: str) -> bool:
        """Whether a file in a `bin` folder only starts an installed package, or came with one."""
        script = script if self.root else os.path.realpath(script)  # pipx links to them.
        prefix, name = os.path.dirname(os.path.dirname(script)), os.path.basename(script)
        sites = glob.iglob("lib/python3*/*-packages", root_dir=self.root + prefix or "/")
        if any(name in self._site(f"{prefix}/{site}").console_scripts for site in sites):
            return True
        return script not in self._scripts_run and self._is_environment(prefix)

    def _installed(self, module: str, folder: str, relative: str) -> Origin:
        site = self._site(folder)
        package = site.package_of(_IN_ARCHIVE.sub("", relative))
        # auditwheel copies other people's libraries into a wheel.
        is_vendored = relative.partition("/")[0].endswith(".libs")
        return Origin(module, package, site.is_users(package) and not is_vendored)


def _is_environment(prefix: str) -> bool:
    return any(os.path.exists(f"{prefix}/{mark}") for mark in ("bin/python3", "conda-meta"))
