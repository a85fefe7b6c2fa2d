"""Whose code a file is, told by where it lies: its module, its package, and if it is the user's."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_INSTALLED = re.compile(r"(.*/(?:site|dist)-packages)/(.+)")
_STANDARD = re.compile(r".*/lib(?:64)?/python3\.?\d+t?(?:\.zip)?/(.+)")
_SYSTEM_BINARY = re.compile(r"/(usr|lib|lib64|bin|sbin|nix/store|snap)/(?!src/|local/src/)|\[")
_SYSTEM_SOURCE = re.compile(r"^/(usr/(local/)?(include|lib)|rustc?)/|/\.cargo/|/include/c\+\+/")


class Origin(NamedTuple):
    module: str
    package: str
    is_user: bool


class Origins:
    """Remembers what it read from disk, so it serves one ingest."""

    def __init__(self, root: str = "") -> None:
        """`root` leads to the files of a program in another mount namespace."""
        self._root = root
        self._records = cache(lambda site: _read_records(root + site))
        self._is_environment = cache(lambda prefix: _is_environment(root + prefix))

    def of_python(self, path: str) -> Origin:
        if frozen := re.fullmatch(r"<frozen (.+)>", path):
            return Origin(frozen[1], "python", False)
        if is_cell(path):
            return Origin("cell", "notebook", True)
        if path.startswith("<"):
            return Origin(path, path, False)
        if installed := _INSTALLED.fullmatch(path):
            return Origin(_dotted(installed[2]), self._distribution(*installed.groups()), False)
        if standard := _STANDARD.fullmatch(path):
            return Origin(_dotted(standard[1]), "python", False)
        root = folder = os.path.dirname(path)
        while root != "/" and os.path.exists(f"{self._root}{root}/__init__.py"):
            root = os.path.dirname(root)
        module = _dotted(os.path.relpath(path, root))
        is_tool = folder.endswith("/bin") and self._is_environment(os.path.dirname(folder))
        return Origin(module, module.partition(".")[0], not is_tool)

    def of_binary(self, path: str) -> Origin:
        name = os.path.basename(path)
        if installed := _INSTALLED.fullmatch(path):
            return Origin(name, self._distribution(*installed.groups()), False)
        if _STANDARD.fullmatch(path):
            return Origin(name, "python", False)
        is_installed = _SYSTEM_BINARY.match(path) or self._is_environment(
            os.path.dirname(os.path.dirname(path))
        )
        return Origin(name, name, not is_installed)

    def _distribution(self, site: str, relative: str) -> str:
        top = relative.partition("/")[0]
        owners = self._records(site).get(top, [])
        for name, record in owners:
            if len(owners) == 1 or f"{relative}," in record:
                return name
        return top.partition(".")[0]


def is_cell(path: str) -> bool:
    """IPython's name for code that was typed in."""
    return bool(re.fullmatch(r"<ipython-input-.*>|.*/ipykernel_\d+/\d+\.py", path))


def is_installed(path: str) -> bool:
    """By its path alone, for a file on another machine."""
    return bool(
        _INSTALLED.fullmatch(path)
        or _STANDARD.fullmatch(path)
        or _SYSTEM_BINARY.match(path)
        or path.startswith("<frozen ")
    )


def module_by_path(path: str) -> str:
    """For a Python file on another machine. Outside a library, its packages cannot be seen."""
    found = (
        re.fullmatch(r"<frozen (.+)>", path)
        or _INSTALLED.fullmatch(path)
        or _STANDARD.fullmatch(path)
    )
    return _dotted(found.groups()[-1]) if found else _dotted(path).rpartition(".")[2]


def is_system_source(path: str) -> bool:
    """Whether it is a header or crate that was compiled into someone else's binary."""
    return bool(_SYSTEM_SOURCE.search(path) or _INSTALLED.fullmatch(path))


def _dotted(relative: str) -> str:
    return relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _is_environment(prefix: str) -> bool:
    return any(os.path.exists(f"{prefix}/{mark}") for mark in ("bin/python3", "conda-meta"))


def _read_records(site: str) -> dict[str, list[tuple[str, str]]]:
    """For each top-level name in a site-packages folder: who installs files under it, and which."""
    owners = defaultdict(list)
    for path in filter(Path.is_file, Path(site).glob("*.dist-info/RECORD")):
        with suppress(OSError):
            record = path.read_text(errors="replace")
            for top in set(re.findall(r"^[^/,\n]+", record, re.MULTILINE)):
                owners[top].append((path.parent.name.partition("-")[0], record))
    return owners
