"""The summary view's table: the top rows of each section, the findings and the self-check."""

from dataclasses import asdict, replace

import numpy as np

from cutaway.methods.analysis import analysis_of
from cutaway.methods.starvation import starvation_by_clocks
from cutaway.model.columnar import NONE, Array
from cutaway.model.profile import ProfileData
from cutaway.query.inlining import without_inlined_helpers
from cutaway.query.query import Query
from cutaway.query.selection import Selection
from cutaway.tables.call_graph import call_graph
from cutaway.tables.cells import Cells, constant, stacked, take
from cutaway.tables.result import Draft
from cutaway.tables.screen_columns import detail_columns, measure_columns, ranking
from cutaway.tables.section import SectionKind
from cutaway.views.sections import section_kinds
from cutaway.views.self_check import check

_RUN_FACTS = (
    "command",
    "host",
    "architectures",
    "started_at",
    "period",
    "longest_period",
    "sample_bytes",
    "wall_time",
    "paused_time",
    "slice_time",
    "exit_status",
)


def _lives(ids: Array, short_ones: int) -> int:
    return int(np.count_nonzero(ids != NONE)) + short_ones if short_ones else len(ids)


def _process_and_thread_counts(profile: ProfileData) -> dict[str, int]:
    """An exec begins new rows for a process and its thread, whose ids go on."""
    processes, threads, run = profile.processes, profile.threads, profile.run
    pid, parent = processes.pid, processes.parent
    is_exec = (parent != NONE) & (pid != NONE) & (pid[parent] == pid)
    with_main_thread = threads.process[threads.tid == pid[threads.process]]
    has_main_thread = np.isin(np.arange(len(processes)), with_main_thread)
    is_thread_twice = is_exec & has_main_thread & has_main_thread[parent]
    return {
        "processes": _lives(pid, run.short_processes) - int(is_exec.sum()),
        "threads": _lives(threads.tid, run.short_threads) - int(is_thread_twice.sum()),
    }


def summary_table(selection: Selection) -> Draft:
    profile, query, method = selection.profile, selection.query, selection.method
    plain = replace(selection, query=Query(by=query.by, filters=query.filters))
    names = call_graph(selection).summary_sections(method)
    kinds = [section_kinds(method)[name] for name in names]
    sections = [_top_rows(kind, plain, query.limit) for kind in kinds]
    run = {name: value for name, value in asdict(profile.run).items() if name in _RUN_FACTS}
    return Draft(
        stacked(sections),
        ["section", *measure_columns(selection, "exclusive", "inclusive"), "name"],
        sort=None,
        block=np.repeat(np.arange(len(sections)), [len(cells["name"]) for cells in sections]),
        facts={
            "run": run
            | {"hosts": len(set(profile.processes.host))}
            | _process_and_thread_counts(profile),
            "self_check": asdict(check(selection)),
            "folds_inlined_helpers": without_inlined_helpers(plain) is not plain,
        },
        findings=[
            replace(finding, method=finding.method or method.name)
            for finding in analysis_of(method).findings(selection) + starvation_by_clocks(selection)
        ],
        details={
            kind.name: detail_columns(selection, kind.scope) for kind in kinds if kind.has_details
        },
    )


def _top_rows(kind: SectionKind, selection: Selection, limit: int | None) -> Cells:
    cells = kind.cells(selection)
    if not kind.is_path:
        weight = cells[ranking(selection, kind.scope)]
        count = min(limit or kind.usual_rows, int(np.count_nonzero(weight)))
        cells = take(cells, np.argsort(-weight, kind="stable")[:count])
    return cells | {"section": constant(kind.name, len(cells["name"]))}
