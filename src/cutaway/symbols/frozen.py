"""A program that PyInstaller made. Its code objects name their files from the top package on."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from cutaway.symbols import elf
from cutaway.symbols.runtimes import is_standard_module

FREEZER = "pyinstaller"
_FREEZERS_MODULE = re.compile(r"pyimod\d\d_\w+|pyiboot\d\d_\w+|_?pyi_\w+|PyInstaller")


def is_bundle(folder: str) -> bool:
    """Whether a frozen program keeps its interpreter here. One file removes it as it ends."""
    is_unpacked = os.path.basename(folder).startswith("_MEI")
    return is_unpacked or os.path.exists(f"{folder}/base_library.zip")


def is_bootloader(path: str) -> bool:
    with suppress(*elf.UNREADABLE), elf.open_elf(path) as binary:
        return binary.section("pydata") is not None
    return False


class FrozenProgram:
    def __init__(
        self, bundles: set[str], executable: str | None, files: Iterable[str], directory: str
    ) -> None:
        """`files` are the names of all the binaries and Python files that were seen."""
        self._bundles, self._executable, self._directory = bundles, executable, directory
        self._files = list(filter(None, map(self.relative, files)))

    def relative(self, path: str) -> str | None:
        """None for a file that is no part of the program."""
        if not path.startswith(("/", "<")):
            return path
        inside = (path[len(each) + 1 :] for each in self._bundles if path.startswith(f"{each}/"))
        return next((each.removeprefix("base_library.zip/") for each in inside), None)

    def package_of(self, relative: str) -> str:
        top = relative.partition("/")[0].partition(".")[0]
        if is_standard_module(top) or "lib-dynload/" in relative:
            return "python"
        return FREEZER if _FREEZERS_MODULE.fullmatch(top) else top

    def is_users(self, relative: str) -> bool:
        """Freezing mixes the user's packages with installed ones. The project tells them apart;
        without it, only their binaries and metadata give installed ones away."""
        package = self.package_of(relative)
        if package in ("python", FREEZER):
            return False
        if self._project:
            return self.source_of(relative) is not None
        return package not in self._installed

    def source_of(self, relative: str) -> str | None:
        is_runtime = self.package_of(relative) in ("python", FREEZER)
        return None if is_runtime or not self._project else _find(self._project, relative)

    @cached_property
    def frozen_at(self) -> float:
        """A source file that was edited after this is not the one that ran."""
        with suppress(OSError):
            return os.stat(self._executable or "").st_mtime
        return 0

    @cached_property
    def _project(self) -> str | None:
        above = Path(self._executable or "/").parents[:3]
        own = [each for each in self._files if self.package_of(each) not in ("python", FREEZER)]
        for folder in (self._directory, *map(str, above)):
            if any(_find(folder, file) for file in own if file.endswith(".py")):
                return folder
        return None

    @cached_property
    def _installed(self) -> set[str]:
        described = (path for each in self._bundles for path in Path(each).glob("*.dist-info"))
        with_binaries = {self.package_of(file) for file in self._files if ".so" in file}
        return with_binaries | {path.name.partition("-")[0] for path in described}


def _find(project: str, relative: str) -> str | None:
    paths = (os.path.join(project, folder, relative) for folder in ("", "src", "lib"))
    return next(filter(os.path.isfile, paths), None)
