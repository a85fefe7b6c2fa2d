"""Writes the agent's side of the spool's schema, from src/cutaway/spool."""

import ctypes
import re
import typing
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import ModuleType

from cutaway.spool import attaching, facts, graph, header, patching, records

FOLDER = Path(__file__).parent.parent / "native" / "spool"
PREAMBLE = """\
/* Made by tools/write_spool_format.py from src/cutaway/spool, which says what each field means. */
/* clang-format off */
#pragma once
"""
ENUM_PREFIXES: dict[type[Enum], str] = {
    header.MethodFlag: "METHOD",
    header.Verdict: "VERDICT",
    attaching.Answer: "ANSWER",
    records.FrameKind: "FRAME",
    records.FrameMarker: "MARKER",
    records.SampleFlag: "SAMPLE",
    records.ThreadState: "STATE",
    records.ClockRole: "CLOCK",
    records.Primitive: "WAIT",
    records.WaitOutcome: "WAIT",
    records.FutexWord: "WORD",
    records.SpanStep: "SPAN",
    records.SpanKind: "SPAN_OF",
    records.Allocator: "BY",
    records.HeapStep: "HEAP",
    facts.ModuleRole: "ROLE",
    facts.PauseScope: "PAUSE",
    facts.NoticeKind: "NOTICE",
    facts.PatchOutcome: "PATCHING",
    graph.GraphArray: "GRAPH",
    graph.GraphOutcome: "GRAPH",
    graph.StepKind: "STEP",
}
ATOMIC_FIELDS: dict[records.Layout, set[str]] = {
    header.Header: {field[0] for field in header.Header._fields_} - {"magic", "settings"},
    header.FreeExtents: {"taken", "offered"},
    header.ExtentHeader: {"record_count", "data_start", "begun_at", "sealed_at"},
}
STRUCT_NAMES: dict[records.Layout, str] = {
    header.AgentSettings: "settings",
    header.Header: "spool_header",
    header.FreeExtents: "free_extents",
    header.Presence: "presence",
    header.Handover: "handover",
    header.ExtentHeader: "extent_header",
    attaching.LoadingOrder: "loading_order",
    attaching.Terms: "terms",
    patching.PlanRequest: "plan_request",
    patching.PlanHeader: "plan_header",
    patching.Patch: "function_patch",
    facts.FactRecord: "fact_record",
    graph.Node: "graph_node",
    graph.Edge: "graph_edge",
    graph.Step: "graph_step",
}
SCALARS: dict[type, str] = {
    ctypes.c_char: "char",
    ctypes.c_uint8: "uint8_t",
    ctypes.c_int16: "int16_t",
    ctypes.c_int32: "int32_t",
    ctypes.c_uint16: "uint16_t",
    ctypes.c_uint32: "uint32_t",
    ctypes.c_int64: "int64_t",
    ctypes.c_uint64: "uint64_t",
    ctypes.c_double: "double",
}
FACT_FIELDS: dict[object, tuple[str, str]] = {
    int: ("uint64_t", "encode_number"),
    bytes: ("struct field", "encode_bytes"),
    str: ("struct text", "encode_text"),
    list[bytes]: ("struct field_list", "encode_bytes_list"),
    list[str]: ("struct text_list", "encode_text_list"),
}
"""A field's C type, and the function in encoder.h that writes it."""


def snake_case(named: type) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", named.__name__).lower()


def constants(module: ModuleType) -> Iterator[str]:
    for name, value in vars(module).items():
        if name.isupper() and isinstance(value, bytes):
            yield f'#define {name} "{value.decode()}"'
        elif name.isupper() and isinstance(value, int):
            fits_enum = value < 1 << 31
            yield f"enum {{ {name} = {value} }};" if fits_enum else f"#define {name} {value:#x}ul"


def enum(name: str, values: dict[str, int]) -> str:
    members = "".join(f"    {member} = {value},\n" for member, value in values.items())
    return f"enum {name} {{\n{members}}};"


def type_numbers(prefix: str, by_number: typing.Mapping[int, type]) -> str:
    values = {f"{prefix}_{snake_case(each)}".upper(): number for number, each in by_number.items()}
    return enum(f"{prefix}_type", values)


def member(name: str, kind: typing.Any) -> str:
    if issubclass(kind, ctypes.Array):
        return member(f"{name}[{kind._length_}]", kind._type_)
    return f"{SCALARS.get(kind) or 'struct ' + STRUCT_NAMES[kind]} {name}"


def struct(name: str, layout: records.Layout) -> str:
    atomic = ATOMIC_FIELDS.get(layout, set())
    members = "".join(
        f"    {'_Atomic ' if field in atomic else ''}{member(field, kind)};\n"
        for field, kind, *_ in layout._fields_
    )
    check = f'_Static_assert(sizeof(struct {name}) == {ctypes.sizeof(layout)}, "as in Python");'
    return f"struct {name} {{\n{members}}};\n{check}"


def fact(declared: type) -> str:
    name, hints = f"{snake_case(declared)}_fact", typing.get_type_hints(declared)
    members = "".join(f"    {FACT_FIELDS[kind][0]} {field};\n" for field, kind in hints.items())
    steps = "".join(
        f"    {FACT_FIELDS[kind][1]}(encoder, fact->{field});\n"
        for field, kind in hints.items()
        if field != "timestamp"
    )
    number = f"FACT_{snake_case(declared).upper()}"
    return f"""\
struct {name} {{
{members}}};
static inline void encode_{name}(struct encoder *encoder, const void *untyped)
{{
    const struct {name} *fact = untyped;
{steps}}}
static inline bool write_{name}(struct spool_writer *writer, struct {name} fact)
{{
    return spool_write_fact(writer, {number}, fact.timestamp, encode_{name}, &fact);
}}"""


def format_header() -> Iterator[str]:
    yield "#include <stdatomic.h>\n#include <stdint.h>"
    yield "\n".join(
        dict.fromkeys(
            line
            for each in (header, records, graph, attaching, patching)
            for line in constants(each)
        )
    )
    for declared, prefix in ENUM_PREFIXES.items():
        members = {f"{prefix}_{name}": each.value for name, each in declared.__members__.items()}
        yield enum(snake_case(declared), members)
    yield type_numbers("record", records.RECORDS)
    yield type_numbers("block", records.BLOCKS)
    yield type_numbers("fact", facts.FACTS)
    yield from (struct(name, layout) for layout, name in STRUCT_NAMES.items())
    yield from (struct(f"{snake_case(each)}_record", each) for each in records.RECORDS.values())
    yield from (struct(snake_case(each), each) for each in records.BLOCKS.values())


def facts_header() -> Iterator[str]:
    yield '#include "spool/writer.h"'
    yield "/* A timestamp of 0 means now. */"
    yield from map(fact, facts.FACTS.values())


def headers() -> dict[Path, str]:
    parts = {"format.h": format_header(), "facts.h": facts_header()}
    return {FOLDER / name: PREAMBLE + "\n" + "\n\n".join(parts[name]) + "\n" for name in parts}


if __name__ == "__main__":
    for path, text in headers().items():
        path.write_text(text)
