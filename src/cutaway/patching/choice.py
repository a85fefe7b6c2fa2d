"""Which binaries and functions the user means. Every program waits for this: import little."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

_LAUNCHER = re.compile(
    r"(ba|da|a|z|k|mk|c|tc|fi)?sh|busybox|env|nice|nohup|setsid|stdbuf|taskset|time|timeout|xargs"
    r"|chrt|ionice|numactl|flock|setpriv|unshare|sudo|perl[\d.]*|python[\d.]*[dmt]*"
    r"|g?make|ninja|cmake|ctest|just|bazel|uvx?|pixi|(micro)?mamba|mpirun|mpiexec"
    r"|cargo(-.*)?|rustup|rustc|rustdoc|rust-lld|build[-_]script[-_].*|s?ccache"
    r"|(.*-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|as|ld|ld\.\w+)(-\d+)?|cc1(plus)?|collect2|lto1"
)
_INSTALLED = re.compile(
    r"/(usr/(local/)?)?(s?bin|lib(32|64|exec)?)/|/(snap|nix/store)/|.*/(\.rustup|toolchains|\.cargo/bin)/"
)


def _expression(pattern: str) -> str:
    return ".*".join(map(re.escape, pattern.split("*")))


def _matches(patterns: Sequence[str], names: Sequence[str]) -> bool:
    """As in native/agent/capture/patterns.c, but a template's arguments also end a name."""
    return any(
        re.search(rf"(?<![^.]){_expression(pattern)}(?![^.<])", name)
        for pattern in patterns
        for name in names
    )


@dataclass(frozen=True)
class Choice:
    """For the binary of one name."""

    binary: str
    include: tuple[str, ...]
    exclude: tuple[str, ...]

    @property
    def has_patterns(self) -> bool:
        return bool(self.include or self.exclude)

    @property
    def names_binary(self) -> bool:
        """A pattern must begin with its name: one meant for Python's `json` patches no library."""
        stem = self.binary.partition(".")[0]
        firsts = (pattern.partition(".")[0] for pattern in self.include)
        return any(first != "*" and re.fullmatch(_expression(first), stem) for first in firsts)

    def wants(self, function: str) -> bool:
        """By its demangled name, which is empty in a stripped binary."""
        dotted = re.sub(r"^<(?=\w+::)", "", function).replace("::", ".")
        names = [f"{binary}.{dotted}" for binary in (self.binary, self.binary.partition(".")[0])]
        is_included = not self.include or _matches(self.include, names)
        return is_included and not _matches(self.exclude, names)


def is_on_the_way(path: str, command: Sequence[str]) -> bool:
    """Whether a program only serves to start or build the user's. An installed one does, unless
    the command names it: `path` has its links resolved, and so must `command`."""
    return bool(
        _LAUNCHER.fullmatch(os.path.basename(path))
        or (_INSTALLED.match(path) and path not in command)
    )
