"""The plain data in Python's marshal format. `marshal.loads` also builds code objects, and can
crash on a damaged file."""

import io
import struct
from typing import Any

from cutaway.formats.importer import MalformedError
from cutaway.model.text import decode

_DEEPEST = 8
_MAY_RECUR = 0x80
_END = object()
_CONSTANTS = {"0": _END, "N": None, "T": True, "F": False}


class Unmarshaller:
    def __init__(self, content: bytes) -> None:
        self._file, self._earlier = io.BytesIO(content), list[Any]()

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
        if kind == "l" and 0 <= (size := self._number("<i")) <= 5:
            return sum(self._number("<H") << 15 * place for place in range(size))
        if kind in "zZaAuts":
            return decode(self._bytes(self._number("B" if kind in "zZ" else "<I")))
        if kind in "rR":
            return self._earlier[self._number("<I")]
        if kind in "()":
            size = self._number("B" if kind == ")" else "<I")
            return tuple(self.read(depth + 1) for _ in range(size))
        if kind == "{":
            return {key: self.read(depth + 1) for key in iter(lambda: self.read(depth + 1), _END)}
        raise MalformedError("it holds something other than names and numbers")


def _is_flat(value: object) -> bool:
    if isinstance(value, tuple):
        return len(value) < 8 and not any(isinstance(each, tuple | dict) for each in value)
    return not (isinstance(value, dict) and value)
