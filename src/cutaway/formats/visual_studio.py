"""The Visual Studio profiler's CSV exports: call tree, caller/callee and functions."""

import re
from pathlib import Path

from cutaway.formats.importer import Importer, MalformedError, amount
from cutaway.formats.sheet import (
    Line,
    Row,
    has_header,
    no_caller_above,
    number_in,
    rows_of,
    without_totals,
)
from cutaway.methods.calls.declaration import CALLS
from cutaway.model.columnar import NONE
from cutaway.model.profile import ProfileData

_TIMES = {
    f"{form} {kind} {scope} time".strip(): f"{form}_{scope}_{kind}_time".lstrip("_")
    for form in ("", "min", "avg", "max")
    for kind in ("elapsed", "application")
    for scope in ("inclusive", "exclusive")
} | {
    f"time {scope} probe overhead": f"{scope}_probe_overhead"
    for scope in ("inclusive", "exclusive")
}
_COLUMNS = _TIMES | {
    "number of calls": "calls",
    "inclusive samples": "inclusive_samples",
    "exclusive samples": "exclusive_samples",
}
_OWN_SHARE, _WHOLE_SHARE = "elapsed exclusive time %", "elapsed inclusive time %"
_OWN_AMOUNTS = ("exclusive samples", "elapsed exclusive time", _OWN_SHARE)

Values = dict[str, int]


def _is_header(names: set[str]) -> bool:
    return "function name" in names and not names.isdisjoint(_OWN_AMOUNTS)


def recognises(start: bytes) -> bool:
    return has_header(start, _is_header)


def read(path: Path, importer: Importer) -> ProfileData:
    lines = list(rows_of(path, _is_header))
    mark = _decimal_mark(lines)

    def own_amount(line: Line) -> float:
        text = next(line.row[title] for title in _OWN_AMOUNTS if title in line.row)
        return number_in(text or "0", line.number, mark)

    marks = ("level", "type", "module name", "function address")
    rows = [
        (line.number, line.row)
        for line in without_totals(lines, "function name", marks, own_amount, importer.warn)
    ]
    values = _amounts(rows, mark, importer)
    importer.run.has_stacks = bool(rows) and "level" in rows[0][1]
    (_add_tree if importer.run.has_stacks else _add_pairs)(importer, rows, values)
    return importer.finish()


def _decimal_mark(lines: list[Line]) -> str:
    """Percentages and milliseconds have two decimals."""
    texts = (
        text
        for line in lines
        for title, text in line.row.items()
        if title in _TIMES or title.endswith("%")
    )
    return "," if any(re.search(r",\d\d?\s?%?$", text) for text in texts) else "."


def _amounts(rows: list[tuple[int, Row]], mark: str, importer: Importer) -> list[Values]:
    numbers = [
        {
            title: number_in(text, line, mark)
            for title, text in row.items()
            if title in _COLUMNS or title in (_OWN_SHARE, _WHOLE_SHARE)
        }
        for line, row in rows
    ]
    if numbers and not numbers[0].keys() & {"exclusive samples", "elapsed exclusive time"}:
        _derive_times(numbers, importer)
    times = [each[title] for each in numbers for title in each if title in _TIMES]
    # The command-line tool writes the clock's ticks, and does not say how long one is.
    importer.run.times_are_ticks = bool(times) and all(time.is_integer() for time in times)
    scale = 1 if importer.run.times_are_ticks else 10**6
    return [
        {
            _COLUMNS[title]: amount(value * (scale if title in _TIMES else 1))
            for title, value in each.items()
            if title in _COLUMNS and (value or not title.startswith("min"))  # 0 is not measured.
        }
        for each in numbers
    ]


def _derive_times(numbers: list[dict[str, float]], importer: Importer) -> None:
    """The default columns have no sums, but a share and an average give the run's total."""
    average = "avg elapsed inclusive time"
    usable = [
        each
        for each in numbers
        if each.get(average) and each.get(_WHOLE_SHARE) and each.get("number of calls")
    ]
    if not usable:
        raise MalformedError("it has no times; export it with the Elapsed Exclusive Time column")
    best = min(usable, key=lambda each: 1 / each[average] + 1 / each[_WHOLE_SHARE])
    percent = best[average] * best["number of calls"] / best[_WHOLE_SHARE]
    shares = sum(each[_OWN_SHARE] for each in numbers)
    for each in numbers:
        each["elapsed exclusive time"] = each[_OWN_SHARE] * percent * 100 / max(shares, 0.01)
    importer.run.warnings.append(
        "The file has only percentages and averages, so each row's time is good to about 0.01% "
        "of the total."
    )


def _place(importer: Importer, row: Row) -> tuple[int, int]:
    """The row's frame and thread."""
    module, file = (
        (text or "").replace("\\", "/") if text not in ("UNKNOWN", "<Unknown>") else None
        for text in (row.get("module path") or row.get("module name"), row.get("source file"))
    )
    line, pid = (
        int(text) if re.fullmatch(r"\d{1,9}", text := row.get(title, ""), re.ASCII) else NONE
        for title in ("function line number", "process id")
    )
    address = re.fullmatch(r"0[xX][0-9a-fA-F]{1,15}", row.get("function address", ""))
    frame = importer.frame(
        row["function name"],
        module,
        file,
        first_line=line,
        start=int(address[0], 16) if address else NONE,
    )
    return frame, importer.thread(pid, process_name=row.get("process name", ""))


def _add_own(importer: Importer, stack: int, thread: int, values: Values) -> None:
    if "exclusive_samples" in values:
        importer.add(stack, thread, values["exclusive_samples"])
        return
    own = {
        each.name: values.get(each.name, values.get(f"exclusive_{each.name}", NONE))
        for each in CALLS.measures
    }
    extremes = {name: value for name, value in values.items() if name[:4] in ("min_", "max_")}
    importer.add_calls(stack, thread, **own, **extremes)


def _add_tree(importer: Importer, rows: list[tuple[int, Row]], amounts: list[Values]) -> None:
    callers: list[int] = []
    for (line, row), values in zip(rows, amounts, strict=True):
        level = amount(number_in(row["level"], line, "."))
        if level > len(callers):
            raise no_caller_above(line)
        frame, thread = _place(importer, row)
        is_process = not level and not any(
            value for name, value in values.items() if name.startswith(("exclusive", "calls"))
        )
        stack = NONE if is_process else importer.node(callers[level - 1] if level else NONE, frame)
        callers[level:] = [stack]
        if not is_process:
            _add_own(importer, stack, thread, values)


def _add_pairs(importer: Importer, rows: list[tuple[int, Row]], amounts: list[Values]) -> None:
    """A pair stands twice, under its caller and under its callee."""
    current, name, pairs = NONE, None, {}
    for (line, row), values in zip(rows, amounts, strict=True):
        frame, thread = _place(importer, row)
        function, kind = importer.function_of(frame), row.get("type", "root").lower()
        if kind in ("root", "0"):
            current, name = function, row["function name"]
            _add_own(importer, importer.node(NONE, frame), thread, values)
            importer.state(thread, NONE, function, **values)
        elif name is None or row.get("root function name", name) != name:
            raise MalformedError(f"line {line} is not under its Root; keep the rows in their order")
        elif kind in ("caller", "1"):
            pairs[thread, function, current] = values
        elif kind in ("callee", "2"):
            pairs.setdefault((thread, current, function), values)
        else:
            raise MalformedError(f"line {line} has the type {row['type'][:40]!r}")
    for pair, values in pairs.items():
        importer.state(*pair, **values)
