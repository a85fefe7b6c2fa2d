"""The column catalogue: each column's title, unit and meaning."""

import re
from itertools import chain

from cutaway.model.methods import (
    DURATION,
    LONGEST_LATENCY,
    THREAD_COLUMNS,
    Column,
    Measure,
    event_measure,
)
from cutaway.model.registry import METHODS
from cutaway.model.units import Unit

_TEXT, _ID, _TIME = Unit.TEXT, Unit.ID, Unit.NANOSECONDS
_PERCENT = Unit.PERCENT

_FIRST = [
    Column("process_id", "Process ID", _ID, "The kernel's id for the process"),
    Column("unique_process_id", "Unique Process ID", _ID, "Distinct across pid reuse and exec"),
    Column("parent_unique_process_id", "Parent Unique ID", _ID, "The process that started it"),
    Column("process_name", "Process Name", _TEXT, "The name it was started under"),
    Column("command", "Command", _TEXT, "Its command line"),
    Column("host", "Host", _TEXT, "The machine that it ran on"),
    Column("thread_id", "Thread ID", _ID, "The kernel's id for the thread"),
    Column("unique_thread_id", "Unique Thread ID", _ID, "Distinct across id reuse and exec"),
    Column("thread_name", "Thread Name", _TEXT, "Python's name where it has one"),
    Column("begin_time", "Begin Time", _TIME, "When it began, since the start of the run"),
    Column("end_time", "End Time", _TIME, "When it ended, or was last seen"),
    Column("life_time", "Life Time", _TIME, "End less begin"),
    Column(
        "kernel_cpu_time", "Kernel CPU Time", _TIME, "The thread's own clock, for its whole life"
    ),
    Column("task_name", "Task Name", _TEXT, "The task's coroutine, or the greenlet's function"),
    Column("span_id", "Span ID", _ID, "For `--span '#N'`"),
    Column("span_name", "Span Name", _TEXT, "The function that handled it, or a block's name"),
    Column("span_kind", "Span Kind", _TEXT, "request, job, test, call or block"),
    Column("label", "Label", _TEXT, "KEY=VALUE"),
    Column("label_key", "Label Key", _TEXT, "The part before the equals sign"),
    Column("label_value", "Label Value", _TEXT, "The part after it"),
    Column("count", "Count", Unit.COUNT, "How many tasks or spans the row stands for"),
    Column(
        "open_count", "Open Count", Unit.COUNT, "Spans that had not ended, and count up to then"
    ),
    Column("latency", "Latency", _TIME, "From the span's start to its end"),
    Column("total_latency", "Total Latency", _TIME, "Of all the row's spans together"),
    Column("p50_latency", "P50 Latency", _TIME, "Half of the spans took no longer"),
    Column("p99_latency", "P99 Latency", _TIME, "99% of the spans took no longer"),
    LONGEST_LATENCY,
    Column("module_name", "Module Name", _TEXT, "A Python module or a binary"),
    Column("module_path", "Module Path", _TEXT, "The module's file"),
    Column("package_name", "Package Name", _TEXT, "The distribution that the module belongs to"),
    Column("function_id", "Function ID", _ID, "Tells apart functions with one name, as `#N`"),
    Column("function_name", "Function Name", _TEXT, "Fully qualified, and demangled"),
    Column("function_kind", "Function Kind", _TEXT, "python, native, marker or other"),
    Column("function_role", "Function Role", _TEXT, "user, library, interpreter or entry"),
    Column("function_address", "Function Address", Unit.ADDRESS, "Its start, in the binary"),
    Column("function_line_number", "Function Line Number", _ID, "The line where it starts"),
    Column("source_file", "Source File", _TEXT, "The path of the source"),
    Column("source_file_name", "Source File Name", _TEXT, "The source's name without its folder"),
    Column("line_number", "Line Number", _ID, "The line being executed"),
    Column("source_text", "Source Text", _TEXT, "The line as it ran, or an instruction"),
    Column(
        "instruction_address",
        "Instruction Address",
        Unit.ADDRESS,
        "In the binary, or a bytecode offset",
    ),
    Column("location", "Location", _TEXT, "File and line, or else the module"),
    Column("level", "Level", _ID, "Depth in a tree, 0 at the root"),
    Column("kind", "Kind", _TEXT, "What the row stands for"),
    Column("name", "Name", _TEXT, "The name of what the row stands for"),
    Column("folded_frames", "Folded Frames", Unit.COUNT, "Callers folded away just above it"),
    Column("type", "Type", _ID, "0 the current function, 1 a caller, 2 a callee"),
    Column("root_function_name", "Root Function Name", _TEXT, "The current function"),
    Column("native_modules", "Native Modules", _TEXT, "The binaries that the line's calls ran in"),
]
_LAST = [
    *THREAD_COLUMNS,
    DURATION,
    Column("cpi", "CPI", Unit.RATIO, "Exclusive cycles for each exclusive instruction"),
    Column("inclusive_cpi", "Inclusive CPI", Unit.RATIO, "The same with its callees"),
    Column("cpu", "CPU", _ID, "A logical processor"),
    Column("busy_time", "Busy Time", _TIME, "With any program, or the kernel"),
    Column("idle_time", "Idle Time", _TIME, "With nothing to run"),
    Column("busy_pct", "Busy %", _PERCENT, "As a share of the run"),
    Column("idle_pct", "Idle %", _PERCENT, "As a share of the run"),
    Column("recorded_time", "Recorded Time", _TIME, "The CPU time of the samples taken on it"),
    Column("section", "Section", _TEXT, "The part of the summary"),
    Column("heaviest_callee", "Heaviest Callee", _TEXT, "The library call that cost the line most"),
]


def _title(scope: str, measure: Measure) -> str:
    """As other profilers have it: Inclusive Samples, but Elapsed Inclusive Time."""
    if measure.name in ("elapsed_time", "application_time"):
        return measure.title.replace(" ", f" {scope.title()} ")
    return f"{scope.title()} {measure.title}"


def _with_share(column: Column) -> list[Column]:
    meaning = f"{column.title}, as a share of the total"
    return [column, Column(f"{column.name}_pct", f"{column.title} %", _PERCENT, meaning)]


def of_measure(measure: Measure) -> list[Column]:
    if measure.is_state:
        state = measure.title.removesuffix(" Time")
        return [
            Column(
                name,
                f"{scope} {state}",
                measure.unit,
                f"{measure.meaning}, while {where} the stack",
            )
            for name, scope, where in (
                (measure.name, "Inclusive", "anywhere on"),
                (f"exclusive_{measure.name}", "Exclusive", "on top of"),
            )
        ]
    if measure.scope != "both":
        column = Column(measure.name, measure.title, measure.unit, measure.meaning)
        return _with_share(column) if measure in _COUNTS else [column]
    columns = []
    for scope, where in (("inclusive", "anywhere on"), ("exclusive", "on top of")):
        name, title = f"{scope}_{measure.name}", _title(scope, measure)
        columns += _with_share(
            Column(name, title, measure.unit, f"{measure.meaning}, while {where} the stack")
        )
        for form, which in (("min", "shortest"), ("avg", "average"), ("max", "longest")):
            if name in _EXTREMES:
                meaning = f"The {which} {'outermost call' if scope == 'inclusive' else 'call'}"
                columns.append(
                    Column(f"{form}_{name}", f"{form.title()} {title}", measure.unit, meaning)
                )
    return columns


_MEASURES = [measure for method in METHODS.values() for measure in method.measures]
_COUNTS = [method.count for method in METHODS.values()]
_EXTREMES = [name for method in METHODS.values() for name in method.extremes]
_OF_METHODS = [column for method in METHODS.values() for column in method.columns]
CATALOGUE = {
    column.name: column for column in chain(_FIRST, _OF_METHODS, _LAST, *map(of_measure, _MEASURES))
}
"""In the order in which CSV and JSON have them."""


def column_named(name: str) -> Column:
    """Those of events are made on demand, since an event can have any name."""
    if name not in CATALOGUE and (
        found := re.fullmatch(r"(?:in|ex)clusive_(.+)_(samples|events)(?:_pct)?", name)
    ):
        return next(
            each for each in of_measure(event_measure(found[1], found[2])) if each.name == name
        )
    return CATALOGUE[name]
