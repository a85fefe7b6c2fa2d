"""What a path alone tells of a file, which may be on another machine."""

import re

INSTALLED = re.compile(r"(.*/(?:site|dist)-packages)/(.+)")
STANDARD = re.compile(r".*/lib(?:64)?/python3\.?\d+t?(?:\.zip)?/(.+)")
SYSTEM_BINARY = re.compile(r"/(usr|lib|lib64|bin|sbin|nix/store|snap)/(?!src/|local/src/)|\[")
_DEPENDENCY_SOURCE = re.compile(
    r"^/usr/(local/)?lib/|/\.?cargo/(registry|git)/|/pkg/mod/|@v\d[^/]*/.*\.go$|/vendor/.*\.(go|rs)$"
)


def is_cell(path: str) -> bool:
    """IPython's name for code that was typed in."""
    return bool(re.fullmatch(r"<ipython-input-.*>|.*/ipykernel_\d+/\d+\.py", path))


def is_installed(path: str) -> bool:
    return bool(
        INSTALLED.fullmatch(path)
        or STANDARD.fullmatch(path)
        or SYSTEM_BINARY.match(path)
        or path.startswith("<frozen ")
    )


def module_by_path(path: str) -> str:
    """For a Python file on another machine. Outside a library, its packages cannot be seen."""
    found = (
        re.fullmatch(r"<frozen (.+)>", path)
        or INSTALLED.fullmatch(path)
        or STANDARD.fullmatch(path)
    )
    return dotted(found.groups()[-1]) if found else dotted(path).rpartition(".")[2]


def is_dependency_source(path: str) -> bool:
    """Whether it is of a crate, module or package that was compiled into someone else's binary."""
    return bool(_DEPENDENCY_SOURCE.search(path) or INSTALLED.fullmatch(path))


def is_standard_file(path: str) -> bool:
    is_inside = STANDARD.fullmatch(path) and not INSTALLED.fullmatch(path)
    return bool(is_inside) or path.startswith("<frozen ")


def dotted(relative: str) -> str:
    return relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
