"""The summary on the terminal."""

import shlex
import signal
from typing import Any

from cutaway.cli.screen import BOLD, DIM, Cell, Screen
from cutaway.cli.view_table import Row, cell_for, describe_totals, print_warnings
from cutaway.model.text import counted
from cutaway.model.units import Unit, format_time
from cutaway.views.columns import CATALOGUE
from cutaway.views.table import ViewTable

_HOT_PATH_ROWS = 9
_FAINTEST_PERCENT = 0.5


def print_summary(screen: Screen, table: ViewTable, saved_as: str | None = None) -> None:
    run, check = table.facts["run"], table.facts["self_check"]
    if run["command"]:
        screen.line(shlex.join(run["command"]), BOLD)
    screen.paragraph(" · ".join(_headline(table, run, check)))
    rows = list(table.iter_rows(list(table.cells)))
    measure = next(iter(table.totals))
    inclusive, exclusive = (
        [f"{scope}_{measure}_pct", f"{scope}_{measure}"] for scope in ("inclusive", "exclusive")
    )

    def section(name: str, title: str, columns: list[str]) -> list[Row]:
        chosen = [row for row in rows if row["section"] == name]
        chosen = chosen[:1] + [row for row in chosen[1:] if row[columns[0]] >= _FAINTEST_PERCENT]
        if chosen:
            screen.line()
            screen.line(title, BOLD)
            _print_rows(
                screen,
                _without_middle(chosen, columns[0]) if name == "hot-path" else chosen,
                columns,
            )
        return chosen

    for row in rows:
        row["heaviest_callee"] = row["heaviest_callee"] and f"→ {row['heaviest_callee']}"
    lines = section(
        "lines",
        "Your lines, with the library calls they make",
        [*inclusive, "location", "source_text", "heaviest_callee"],
    )
    section("hot-path", "Hot path", [*inclusive, "name", "location"])
    functions = section(
        "functions", "Functions, by their own cost", [*exclusive, "name", "location"]
    )
    section("modules", "Modules, by their own cost", [*exclusive, "name"])
    screen.line()
    if run["wall_time"] is not None:
        screen.paragraph(f"Self-check: {'; '.join(_self_check(check))}.")
    print_warnings(screen, table)
    if saved_as:
        screen.paragraph(f"Recorded in {saved_as}", DIM)
        screen.unbroken(
            f"Next: cutaway report {shlex.quote(saved_as)} {_next_view(lines, functions)}", DIM
        )


def _headline(table: ViewTable, run: dict[str, Any], check: dict[str, Any]) -> list[str]:
    if run["wall_time"] is None:
        return [describe_totals(table)]
    parts = [
        f"{format_time(run['wall_time'])} wall",
        f"{format_time(check['kernel_cpu_time'] or 0)} CPU",
    ]
    parts += [counted(run["processes"], "process"), counted(run["threads"], "thread")]
    if (status := run["exit_status"]) and status > 0:
        parts.append(f"exit status {status}")
    elif status:
        meaning = signal.strsignal(-status) if -status < signal.NSIG else "unknown"
        parts.append(f"ended by signal {-status} ({meaning})")
    if table.totals.get("samples") != check["samples"]:
        parts.append(f"shown: {describe_totals(table)}")
    return parts


def _print_rows(screen: Screen, rows: list[Row], names: list[str]) -> None:
    columns = [CATALOGUE[name] for name in names if any(row.get(name) is not None for row in rows)]
    grid = [
        [
            cell_for(row, column)._replace(**_STYLES.get(column.name, {}))
            if column.name in row
            else Cell("")
            for column in columns
        ]
        for row in rows
    ]
    screen.grid(grid, [column.unit != Unit.TEXT for column in columns], indent="  ")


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


def _self_check(check: dict[str, Any]) -> list[str]:
    parts = []
    if check["recorded_cpu_time"] is not None and check["kernel_cpu_time"]:
        recorded, kernel = check["recorded_cpu_time"], check["kernel_cpu_time"]
        parts.append(
            f"recorded {format_time(recorded)} of the kernel's {format_time(kernel)} "
            f"({recorded / kernel:.0%})"
        )
    parts.append(
        f"{counted(check['samples'], 'sample')}: {check['lost_samples']:,} lost, "
        f"{check['cut_stacks']:,} with cut stacks, {check['unnamed_frames']:,} in unnamed frames"
    )
    return [*parts, f"{counted(check['unfollowed_processes'], 'process')} not followed"]


def _next_view(lines: list[Row], functions: list[Row]) -> str:
    if lines and lines[0]["source_text"]:
        return f"--view source --function {shlex.quote(lines[0]['location'])}"
    return "--view call-tree" if functions else "--view processes"
