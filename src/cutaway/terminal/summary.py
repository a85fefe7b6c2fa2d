"""The summary on the terminal."""

import shlex
import signal
from itertools import groupby
from typing import Any

from cutaway.model.methods import CALLS, CONTENTION, CPU, MEMORY, METHODS, WALL
from cutaway.model.text import counted
from cutaway.model.units import Unit, format_time
from cutaway.terminal.screen import BOLD, DIM, RED, Cell, Screen
from cutaway.terminal.view_table import Row, cell_for, describe_totals, print_warnings
from cutaway.views.finding import Severity
from cutaway.views.table import ViewTable

_HOT_PATH_ROWS = 9
_FAINTEST_PERCENT = 0.5


_SECTIONS = {
    "lines": (
        "Your lines, with the library calls they make",
        "inclusive",
        "location",
        "source_text",
        "heaviest_callee",
    ),
    "hot-path": ("Hot path", "inclusive", "name", "location"),
    "functions": ("Functions, by their own cost", "exclusive", "name", "location"),
    "modules": ("Modules, by their own cost", "exclusive", "name"),
    "types": ("Types and allocators", "exclusive", "name"),
}


def print_summaries(screen: Screen, tables: list[ViewTable], saved_as: str | None = None) -> None:
    """A table for each method of one run."""
    run = tables[0].facts["run"]
    if run["command"]:
        screen.line(shlex.join(run["command"]), BOLD)
    screen.paragraph(" · ".join(_headline(tables[0], run, tables[0].facts["self_check"])))
    for table in tables:
        if len(tables) > 1 or (table.method != CPU.name and run["wall_time"] is not None):
            screen.line()
            screen.line(f"{table.method.capitalize()}: {describe_totals(table)}", BOLD)
        for finding in table.findings:
            style = RED if finding.severity == Severity.FAILURE else ""
            screen.paragraph(finding.text, style, bullet="• ")
        _print_sections(screen, table)
    screen.line()
    if run["wall_time"] is not None:
        screen.paragraph(f"Self-check: {'; '.join(_self_check(tables))}.")
    print_warnings(screen, list(dict.fromkeys(each for table in tables for each in table.warnings)))
    if saved_as:
        screen.paragraph(f"Recorded in {saved_as}", DIM)
        screen.unbroken(
            f"Next: cutaway report {shlex.quote(saved_as)} {_next_view(tables[0])}", DIM
        )


def _print_sections(screen: Screen, table: ViewTable) -> None:
    measure = next(iter(table.totals))
    extras = table.draft.brief[5:-1]
    for name, group in groupby(table.iter_rows(table.names), lambda row: row["section"]):
        title, scope, *texts = _SECTIONS[name]
        share, (first, *others) = f"{scope}_{measure}_pct", group
        rows = [first, *(row for row in others if row[share] >= _FAINTEST_PERCENT)]
        for row in rows:
            row["heaviest_callee"] = row.get("heaviest_callee") and f"→ {row['heaviest_callee']}"
        screen.line()
        screen.line(title, BOLD)
        rows = _without_middle(rows, share) if name == "hot-path" else rows
        _print_rows(
            screen,
            table,
            rows,
            [
                share,
                f"{scope}_{measure}",
                *(
                    extras
                    if name == "functions" or (name == "lines" and table.method == WALL.name)
                    else ()
                ),
                *texts,
            ],
        )


def _headline(table: ViewTable, run: dict[str, Any], check: dict[str, Any]) -> list[str]:
    if run["wall_time"] is None:
        return [describe_totals(table)]
    parts = [f"{format_time(run['wall_time'])} wall"]
    if check["kernel_cpu_time"] is not None:
        parts.append(f"{format_time(check['kernel_cpu_time'])} CPU")
    parts += [f"{format_time(run['paused_time'])} paused"] * bool(run["paused_time"])
    parts += [counted(run["processes"], "process"), counted(run["threads"], "thread")]
    if (status := run["exit_status"]) and status > 0:
        parts.append(f"exit status {status}")
    elif status:
        meaning = signal.strsignal(-status) if -status < signal.NSIG else "unknown"
        parts.append(f"ended by signal {-status} ({meaning})")
    if table.totals.get("samples", check["samples"]) != check["samples"]:
        parts.append(f"shown: {describe_totals(table)}")
    return parts


def _print_rows(screen: Screen, table: ViewTable, rows: list[Row], names: list[str]) -> None:
    columns = [
        table.described(name) for name in names if any(row.get(name) is not None for row in rows)
    ]
    grid = [
        [
            cell_for(row, column)._replace(**_STYLES.get(column.name, {}))
            if column.name in row
            else Cell("")
            for column in columns
        ]
        for row in rows
    ]
    titles = [column.title for column in columns] if len(names) > 5 else []
    screen.grid(grid, [column.unit != Unit.TEXT for column in columns], titles, indent="  ")


_STYLES: dict[str, dict[str, Any]] = {"heaviest_callee": {"style": DIM, "keeps_end": True}}


def _without_middle(path: list[Row], share: str) -> list[Row]:
    """Keeps the ends of a long path, and the calls where most cost branches off."""
    if len(path) <= _HOT_PATH_ROWS + 2:
        return path

    def interest(index: int) -> float:
        if index in (0, len(path) - 1):
            return 1000
        crosses = path[index]["package_name"] != path[index - 1]["package_name"]
        return float(
            path[index][share]
            - path[index + 1][share]
            + 5 * crosses
            + 20 * (path[index]["function_role"] == "user")
        )

    kept = sorted(sorted(range(len(path)), key=interest, reverse=True)[:_HOT_PATH_ROWS])
    rows = []
    for before, index in zip([-1, *kept], kept, strict=False):
        skipped = f"(+{index - before - 1}) " if index - before > 1 else ""
        rows.append(path[index] | {"name": skipped + path[index]["name"]})
    return rows


def _self_check(tables: list[ViewTable]) -> list[str]:
    parts, checks = [], [table.facts["self_check"] for table in tables]
    if timed := [each for each in checks if each["recorded_cpu_time"] is not None]:
        check = min(timed, key=lambda each: each["recorded_cpu_time"])
        recorded, kernel = check["recorded_cpu_time"], check["kernel_cpu_time"]
        estimated = check["estimated_cpu_time"]
        parts.append(
            f"recorded {format_time(recorded)} of the kernel's {format_time(kernel)} of CPU "
            f"({recorded / kernel:.0%})"
            + f", and estimated {format_time(estimated)} more"
            * (estimated >= kernel / 100)
        )
    for table in tables:
        check, noun = table.facts["self_check"], METHODS[table.method].count.name.removesuffix("s")
        parts.append(
            f"{counted(check['events'], noun)}: {check['lost_samples']:,} lost, "
            f"{check['cut_stacks']:,} with cut stacks, {check['unnamed_frames']:,} in unnamed "
            "frames"
        )
    return [*parts, f"{counted(check['unfollowed_processes'], 'process')} not followed"]


def _next_view(table: ViewTable) -> str:
    if table.method == CONTENTION.name:
        return "--view holders"
    if table.method == MEMORY.name:
        return "--view lifetime"
    top = next(table.iter_rows(table.names), None)
    if table.method == CALLS.name and top:
        return f"--view caller-callee --function {shlex.quote(top['name'])}"
    if top and top["source_text"]:
        return f"--view source --function {shlex.quote(top['location'])}"
    return "--view call-tree" if top else "--view processes"
