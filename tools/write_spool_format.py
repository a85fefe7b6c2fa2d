"""Writes the C side of the spool's schema, from src/cutaway/spool."""

import ctypes
import re
import typing
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import ModuleType

from cutaway.spool import attaching, dumping, facts, graph, header, patching, records, sampling

NATIVE = Path(__file__).parent.parent / "native"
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
SAMPLERS_STRUCTS: dict[records.Layout, str] = {
    sampling.AskedEvent: "event",
    sampling.Request: "request",
}
CHECKED_STRUCTS: dict[records.Layout, str] = {
    dumping.PythonFrame: "python_frame",
    dumping.Stack: "dumped_stack",
    dumping.Stop: "dumped_stop",
    dumping.Items: "items",
    dumping.Thread: "dumped_thread",
    dumping.Variable: "dumped_variable",
    dumping.Sequence: "sequence",
    dumping.Field: "field",
    dumping.Text: "text",
}
SCALARS: dict[type, str] = {
    ctypes.c_bool: "_Bool",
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


def members_of(declared: type[Enum], prefix: str) -> dict[str, int]:
    return {f"{prefix}_{name}": each.value for name, each in declared.__members__.items()}


def type_numbers(prefix: str, by_number: typing.Mapping[int, type]) -> str:
    values = {f"{prefix}_{snake_case(each)}".upper(): number for number, each in by_number.items()}
    return enum(f"{prefix}_type", values)


def member(name: str, kind: typing.Any) -> str:
    if issubclass(kind, ctypes.Array):
        return member(f"{name}[{kind._length_}]", kind._type_)
    return f"{SCALARS.get(kind) or 'struct ' + (STRUCT_NAMES | SAMPLERS_STRUCTS)[kind]} {name}"


def struct(name: str, layout: records.Layout) -> str:
    atomic = ATOMIC_FIELDS.get(layout, set())
    members = "".join(
        f"    {'_Atomic ' if field in atomic else ''}{member(field, kind)};\n"
        for field, kind, *_ in layout._fields_
    )
    return f"struct {name} {{\n{members}}};\n{size_check(name, layout)}"


def check(expression: str, value: int) -> str:
    return f'_Static_assert({expression} == {value}, "as in Python");'


def size_check(name: str, layout: records.Layout) -> str:
    return check(f"sizeof(struct {name})", ctypes.sizeof(layout))


def field_checks(name: str, layout: records.Layout) -> Iterator[str]:
    for field, *_ in layout._fields_:
        place = getattr(layout, field)
        yield check(f"offsetof(struct {name}, {field})", place.offset)
        yield check(f"sizeof((struct {name} *)0)->{field}", place.size)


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
        yield enum(snake_case(declared), members_of(declared, prefix))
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


def request_header() -> Iterator[str]:
    yield "#include <stdint.h>"
    yield from constants(sampling)
    yield enum("stops", members_of(sampling.Stops, "STOPS"))
    yield from (struct(name, layout) for layout, name in SAMPLERS_STRUCTS.items())


def dump_checks() -> Iterator[str]:
    yield '#include "outside/dump.h"'
    outcomes = members_of(dumping.StopOutcome, "STOP")
    yield "\n".join(check(name, value) for name, value in outcomes.items())
    for layout, name in CHECKED_STRUCTS.items():
        yield "\n".join([size_check(name, layout), *field_checks(name, layout)])


def headers() -> dict[Path, str]:
    parts = {
        "spool/format.h": format_header(),
        "spool/facts.h": facts_header(),
        "outside/request_format.h": request_header(),
        "outside/dump_checks.h": dump_checks(),
    }
    return {NATIVE / name: PREAMBLE + "\n" + "\n\n".join(parts[name]) + "\n" for name in parts}


if __name__ == "__main__":
    for path, text in headers().items():
        path.write_text(text)
