"""A frame's variables as short text. They are only read: no `__repr__` or property runs."""

import struct
from collections.abc import Iterable
from itertools import islice

from cutaway.dump.objects import WORD, LiveFrame, Objects

_LONGEST_TEXT, _MOST_ITEMS, _DEEPEST = 80, 6, 2
_BRACKETS = {"list": "[]", "tuple": "()", "set": "{}", "frozenset": "{}"}
Variables = tuple[tuple[str, str], ...]


def variable_names(objects: Objects, code: int) -> list[str]:
    """In the order of a frame's slots."""
    groups = ["code_local_names"] + ["code_cell_names", "code_free_names"] * (objects.minor == 10)
    return [name for group in groups for name in objects.texts(objects.member(code, group))]


def variables_of(objects: Objects, frame: LiveFrame) -> Variables:
    names = variable_names(objects, objects.code_of(frame))
    slots = objects.references(frame.address + objects.layout("frame_locals"), len(names))
    values = (
        objects.body(slot, 0) if objects.built_in_type(slot) == "cell" else slot for slot in slots
    )
    return tuple(
        (name, _shown(objects, value, 0))
        for name, value in zip(names, values, strict=False)
        if value and name.isidentifier()
    )


def _shown(objects: Objects, value: int, depth: int) -> str:
    kind = objects.built_in_type(value)
    if (plain := _plain(objects, value, kind)) is not None:
        return plain
    name = objects.type_name(value) or "unreadable"
    if depth == _DEEPEST:
        return f"<{name}>"

    def inner(each: int) -> str:
        return _shown(objects, each, depth + 1)

    if kind in _BRACKETS:
        is_set = kind.endswith("set")
        items = objects.set_items(value) if is_set else objects.sequence(value, _MOST_ITEMS + 1)
        text = _listed(map(inner, items))
        return f"{kind}()" if is_set and not text else text.join(_BRACKETS[kind])
    if kind == "dict":
        pairs = objects.dict_items(value)
        return _listed(f"{inner(key)}: {inner(item)}" for key, item in pairs).join("{}")
    if depth or kind:
        return f"<{name}>"
    pairs = objects.attributes(value)
    text = _listed(f"{objects.text(key)}={inner(item)}" for key, item in pairs)
    return f"<{name} {text}>" if text else f"<{name}>"


def _plain(objects: Objects, value: int, kind: str) -> str | None:
    match kind:
        case "NoneType":
            return "None"
        case "bool":
            return str(bool(objects.integer(value)))
        case "int":
            number = objects.integer(value)
            return "<long int>" if number is None else str(number)
        case "float":
            return repr(struct.unpack("d", objects.body(value, 0).to_bytes(WORD, "little"))[0])
        case "str":
            return _cut(objects.text(value) or "")
        case "bytes":
            return _cut(objects.bytes_of(value, _LONGEST_TEXT + 1))
    return None


def _cut(text: str | bytes) -> str:
    return repr(text[:_LONGEST_TEXT]) + "…" * (len(text) > _LONGEST_TEXT)


def _listed(parts: Iterable[str]) -> str:
    first = list(islice(parts, _MOST_ITEMS + 1))
    return ", ".join(first[:_MOST_ITEMS] + ["…"] * (len(first) > _MOST_ITEMS))
