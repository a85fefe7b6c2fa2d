"""What is installed in a site-packages folder, and which of it is the user's."""

import csv
import json
import os
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from cutaway.symbols.commands import Targets

# They build each package in a folder, and ship the direct_url.json that says so.
_PACKAGE_MANAGERS = ("conda", "rpm", "debian", "dpkg", "brew", "nix", "spack")
_DAMAGE = (OSError, ValueError, TypeError, AttributeError)


class Site:
    def __init__(self, folder: str, targets: Targets) -> None:
        self._folder, self._targets = Path(folder), targets
        self._distributions = {
            path.name.partition("-")[0]: path for path in sorted(self._folder.glob("*.dist-info"))
        }
        self._records = {name: "\n" + self._text(name, "RECORD") for name in self._distributions}
        self._files, self._owners = cache(self._files_of), cache(self._owners_of)
        self.is_users = cache(self._is_users)

    def package_of(self, relative: str) -> str:
        """The distribution that installed a file or folder; without one, its top-level name."""
        top = relative.partition("/")[0]
        owners = self._owners(top)
        for name in owners:
            if len(owners) == 1 or self._has(name, relative):
                return name
        return top.partition(".")[0]

    def _owners_of(self, top: str) -> list[str]:
        """A search of the text comes first, since a run uses few of the packages."""
        return [
            name
            for name, record in self._records.items()
            if f"\n{top}" in record or f'\n"{top}' in record
            if self._has(name, top)
        ]

    def _files_of(self, package: str) -> set[str]:
        """`Distribution.files` takes several times as long: it makes an object for each file."""
        with suppress(csv.Error):
            return {row[0] for row in csv.reader(self._records[package].splitlines()) if row}
        return set()

    def _has(self, package: str, relative: str) -> bool:
        files, folder = self._files(package), f"{relative}/"
        return relative in files or any(file.startswith(folder) for file in files)

    def _is_users(self, package: str) -> bool:
        return package in self._run or (package != "cutaway" and self._is_from_source(package))

    def _is_from_source(self, package: str) -> bool:
        """Whether it was installed from a folder or a repository."""
        with suppress(*_DAMAGE):
            kinds = json.loads(self._text(package, "direct_url.json")).keys()
            is_repackaged = self._text(package, "INSTALLER").strip() in _PACKAGE_MANAGERS
            return bool(kinds & {"dir_info", "vcs_info"}) and not is_repackaged
        return False

    @cached_property
    def _run(self) -> set[str]:
        """The packages that the command ran."""
        packages = set()
        for module in self._targets.modules | self._modules_of_scripts():
            relative = module.replace(".", "/")
            is_folder = os.path.isdir(self._folder / relative)
            packages.add(self.package_of(relative if is_folder else f"{relative}.py"))
        for script in self._targets.scripts:
            relative = os.path.relpath(script, self._folder)
            if relative.startswith(".."):  # A script that was installed as a plain file.
                packages |= {
                    name
                    for name, record in self._records.items()
                    if relative in record and relative in self._files(name)
                }
            else:
                packages.add(self.package_of(relative))
        return packages

    @cached_property
    def console_scripts(self) -> dict[str, str]:
        """The module that each one starts."""
        from importlib.metadata import Distribution  # It is slow to import, and seldom needed.

        modules = {}
        for path in self._folder.glob("*-info/entry_points.txt"):
            with suppress(*_DAMAGE):
                for entry in Distribution.at(path.parent).entry_points:
                    if entry.group in ("console_scripts", "gui_scripts"):
                        modules[entry.name] = entry.module
        return modules

    def _modules_of_scripts(self) -> set[str]:
        places = map(os.path.split, self._targets.scripts)
        names = {name for folder, name in places if os.path.basename(folder) in ("bin", "sbin")}
        return {self.console_scripts[name] for name in names if name in self.console_scripts}

    def _text(self, package: str, file: str) -> str:
        with suppress(KeyError, *_DAMAGE):
            return (self._distributions[package] / file).read_text("utf-8")
        return ""
