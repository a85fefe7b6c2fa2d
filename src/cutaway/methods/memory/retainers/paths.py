"""The text of a graph's paths."""

from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from cutaway.methods.memory.retainers.dominators import nearest
from cutaway.model.columnar import Array
from cutaway.model.text import decode, storable
from cutaway.spool.graph import StepKind

ARROW = " → "
SMALLER_HOLDERS = "[smaller holders]"
STATIC_DATA = "[static data of "
_STAND_INS = {StepKind.NATIVE: "[native memory]", StepKind.DEEP: "…"}


def is_thread(path: str) -> bool:
    return path.startswith(("thread ", "main thread", "unnamed thread"))


class Path(NamedTuple):
    text: str
    holder: str
    """The text up to its last variable or attribute."""

    def labelled(self, label: str) -> "Path":
        return Path(f"{self.text}.{label}", f"{self.text}.{label}") if label else self


class Paths:
    def __init__(self, steps: Array, names: list[bytes], main_file: str) -> None:
        self._steps, self._names = steps, names
        self._main = storable(PurePath(main_file).stem) or "__main__"
        self._known: dict[int, Path] = {}

    def _name(self, number: int) -> str:
        return decode(self._names[number])

    def of(self, step: int, label: int = 0) -> Path:
        if step not in self._known:
            self._known[step] = self._spelled(step)
        return self._known[step].labelled(self._name(label))

    def _spelled(self, step: int) -> Path:
        previous, label, number, kind = self._steps[step].item()
        name = _STAND_INS.get(kind) or self._name(number)
        if not previous:
            if kind == StepKind.OWNER and not name.startswith("["):
                name = f"{STATIC_DATA}{name}]"
            name = self._main if name == "__main__" else name
            return Path(name, name)
        path = self.of(previous, label)
        if kind == StepKind.OBJECT and " " not in name:
            name = name.rpartition(".")[2]
        return path._replace(text=path.text + ARROW + name) if name else path

    def type_name(self, step: int) -> str | None:
        if self._steps["kind"][step] != StepKind.OBJECT:
            return None
        first_word = self._name(self._steps["name"][step]).partition(" ")[0]
        return "type" if first_word == "class" else first_word

    def packages(self) -> tuple[list[str], Array]:
        """A text for all that each package or thread holds, and which is each step's."""
        previous = self._steps["previous"].astype(np.int32)
        origins, origin = np.unique(nearest(previous, previous == 0), return_inverse=True)
        texts, place = np.unique(list(map(self._package, origins.tolist())), return_inverse=True)
        return texts.tolist(), place[origin]

    def _package(self, origin: int) -> str:
        if self._steps["kind"][origin] != StepKind.SCOPE:
            return SMALLER_HOLDERS
        name = self.of(origin).text
        return f"{name}{ARROW}*" if is_thread(name) else f"{name.partition('.')[0]}.*"
