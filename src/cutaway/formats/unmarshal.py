"""The plain data in Python's marshal format. `marshal.loads` also builds code objects, and can
crash on a damaged file."""

import io
import struct
from typing import Any

from cutaway.formats.importer import MalformedError
from cutaway.model.text import decode

_DEEPEST = 100
_MAY_RECUR = 0x80
_END = object()
_CONSTANTS = {"0": _END, "N": None, "T": True, "F": False, ".": None}
# The parts of a code object, before and after the number of its first line.
_CODE = (
    ("bytecode", "constants", "names", "locals", "kinds", "file", "name", "qualified name"),
    ("lines", "exceptions"),
)
_CODE_BEFORE_3_11 = (
    ("bytecode", "constants", "names", "locals", "free", "cells", "file", "name"),
    ("lines",),
)


class Unmarshaller:
    def __init__(self, content: bytes) -> None:
        self._file, self._earlier = io.BytesIO(content), list[Any]()
        self._is_before_3_11: bool | None = None

    def _bytes(self, count: int) -> bytes:
        if len(content := self._file.read(count)) != count:
            raise MalformedError("it is cut short")
        return content

    def _number(self, layout: str) -> Any:
        return struct.unpack(layout, self._bytes(struct.calcsize(layout)))[0]

    def read(self, depth: int = 0) -> Any:
        if depth > _DEEPEST:
            raise MalformedError("it is nested too deeply")
        code = self._number("B")
        if not code & _MAY_RECUR:
            return self._value(chr(code), depth)
        slot = len(self._earlier)
        self._earlier.append(None)
        value = self._value(chr(code & ~_MAY_RECUR), depth)
        # Repeats of anything larger could make a small file stand for endless work.
        self._earlier[slot] = value if _is_flat(value) else None
        return value

    def _value(self, kind: str, depth: int) -> Any:
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if kind in "ig":
            return self._number("<i" if kind == "i" else "<d")
        if kind == "l":
            size = self._number("<i")
            digits = struct.unpack(f"<{abs(size)}H", self._bytes(2 * abs(size)))
            is_amount = 0 <= size <= 5
            return (
                sum(each << 15 * place for place, each in enumerate(digits)) if is_amount else None
            )
        if kind == "y":
            return complex(self._number("<d"), self._number("<d"))
        if kind == ":":  # A slice.
            return tuple(self.read(depth + 1) for _ in range(3))
        if kind == "c":
            return self._name_of_code(depth)
        if kind in "zZaAuts":
            return decode(self._bytes(self._number("B" if kind in "zZ" else "<I")))
        if kind in "rR":
            return self._earlier[self._number("<I")]
        if kind in "()>":
            size = self._number("B" if kind == ")" else "<I")
            return tuple(self.read(depth + 1) for _ in range(size))
        if kind == "{":
            return {key: self.read(depth + 1) for key in iter(lambda: self.read(depth + 1), _END)}
        raise MalformedError("it holds something other than names and numbers")

    def _name_of_code(self, depth: int) -> str:
        """`python -m profile` names its outermost entry by the script's code object."""
        self._bytes(5 * 4)  # Counts of arguments and the like.
        if self._is_before_3_11 is None:
            # A sixth number follows, or else the bytecode. A module's flags never look like that.
            self._is_before_3_11 = chr(self._number("B") & ~_MAY_RECUR) != "s"
            self._file.seek(-1, io.SEEK_CUR)
        if self._is_before_3_11:
            self._bytes(4)
        before_line, after_line = _CODE_BEFORE_3_11 if self._is_before_3_11 else _CODE
        parts = {name: self.read(depth + 1) for name in before_line}
        self._bytes(4)
        parts |= {name: self.read(depth + 1) for name in after_line}
        return f"<code of {parts['file']}>" if isinstance(parts["file"], str) else "<code>"


def _is_flat(value: object) -> bool:
    if isinstance(value, tuple):
        return len(value) < 8 and not any(isinstance(each, tuple | dict) for each in value)
    return not (isinstance(value, dict) and value)
