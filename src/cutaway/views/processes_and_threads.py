"""The processes and threads views."""

import numpy as np

from cutaway.model.columnar import NONE, Array, sum_by
from cutaway.model.errors import CutawayError
from cutaway.model.profile import Processes, Threads
from cutaway.query.matching import Matching
from cutaway.query.owners import thread_columns
from cutaway.query.selection import Selection
from cutaway.tables.call_graph import call_graph
from cutaway.tables.cells import Cells, measured
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import detail_columns, ranking


def processes(selection: Selection) -> Draft:
    profile, query = selection.profile, selection.query
    if query.split == "thread":
        raise CutawayError("--view threads has a row for each thread; use that")
    table = profile.processes
    chosen = Matching(profile, query).processes()
    if query.filters.thread or query.top_threads:
        chosen &= np.isin(np.arange(len(table)), profile.threads.process[selection.is_kept_thread])
    identity = {
        "process_id": table.pid,
        "unique_process_id": np.arange(len(table)) + 1,
        "parent_unique_process_id": np.where(table.parent == NONE, NONE, table.parent + 1),
        "process_name": table.name,
        "command": table.command,
        "host": table.host,
    }
    on_screen = ["host"] if len(set(table.host)) > 1 else []
    on_screen += ["process_id", "begin_time", "life_time"]
    if _has_titles(table) or not any(table.command):
        on_screen.append("process_name")
    if any(table.command):
        on_screen.append("command")
    return _draft(selection, table, identity, chosen, on_screen)


def _has_titles(table: Processes) -> bool:
    """Then the commands alone do not tell a server's master from its workers."""
    return any(
        command and name not in command
        for name, command in zip(table.name, table.command, strict=True)
    )


def threads(selection: Selection) -> Draft:
    profile = selection.profile
    on_screen = ["process_id", "thread_id", "begin_time", "life_time", "thread_name"]
    on_screen = ["host"] * (len(set(profile.processes.host)) > 1) + on_screen
    return _draft(
        selection,
        profile.threads,
        thread_columns(profile)
        | {
            "host": profile.processes.host[profile.threads.process],
            "kernel_cpu_time": profile.threads.kernel_cpu_time,
            "unique_thread_id": np.arange(len(profile.threads)) + 1,
        },
        selection.is_kept_thread,
        on_screen,
    )


def _draft(
    selection: Selection,
    table: Processes | Threads,
    identity: Cells,
    chosen: Array,
    on_screen: list[str],
) -> Draft:
    threads = selection.profile.threads
    group = threads.process if isinstance(table, Processes) else np.arange(len(threads))
    of_threads = selection.of_threads
    evidence = selection.owners.evidence(np.arange(len(threads)))
    evidence[call_graph(selection).is_idle(of_threads)] = 0
    sums = sum_by(group, np.column_stack([of_threads, evidence]), len(table))
    cells = measured(selection, sums, sums) | identity
    cells |= {
        "begin_time": table.begin_time,
        "end_time": table.end_time,
        "life_time": np.where(table.end_time == NONE, NONE, table.end_time - table.begin_time),
    }
    amount, details = ranking(selection, "inclusive"), detail_columns(selection, "inclusive")
    if share := selection.method.share_of_life:
        lives = sum_by(group, threads.end_time - threads.begin_time, len(table))
        # Many tasks can wait at once on one thread, and their sum is no part of its life.
        cells[share] = np.where(
            cells[amount] > lives, NONE, cells[amount] * 100.0 / np.maximum(lives, 1)
        )
        details = [share, *details]
    return Draft(
        {name: values[chosen] for name, values in cells.items()},
        [f"{amount}_pct", amount, *details, *on_screen],
        amount,
    )
