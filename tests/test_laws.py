"""Every law can fail, and the suite notices a recording that breaks one."""

import copy
import json
import sys
import zipfile

import audit
import duckdb
import pytest
from support import ROOT, Recording

from soak import laws

CPU, CALLS, OTHERS = (
    ROOT / f"tests/recordings/v1-{name}.cutaway"
    for name in ("cpu", "calls", "wall-contention-memory")
)
LONG = 10**12

# For each law of the tables: a lawful recording, and a change to one table that breaks it.
TABLE_BREACHES = {
    "nothing ends before it begins": (CPU, "threads", "begin_time = end_time + 1"),
    "a thread lives within its process": (CPU, "threads", f"end_time = {LONG}"),
    "CPU time <= the thread's life": (CPU, "samples", f"time = {LONG}"),
    "wall time <= the thread's life": (OTHERS, "states", "time = time * 2"),
    "time in calls <= the thread's life": (CALLS, "calls", f"probe_overhead = {LONG}"),
    "blocked time <= the thread's life": (OTHERS, "waits", f"blocked_time = {LONG}"),
    "blocked time <= the wait's length": (OTHERS, "waits", "end_time = timestamp"),
    "blame <= waiting": (OTHERS, "holds", f"blocked_time = {LONG}"),
    "a stack's balances are possible": (OTHERS, "allocations", "live_bytes_at_end = -2"),
    "peak >= end": (OTHERS, "allocations", "live_bytes_at_peak = 0"),
    "peak >= every footprint": (OTHERS, "footprints", f"live_bytes = {LONG}"),
}

# For each law of the views: a method and a view, and a wrong value for one part of it.
VIEW_BREACHES = {
    "nothing is negative": ("memory", "lifetime", "rows", "live_bytes_at_end", -57),
    "a share is at most 100%": ("cpu", "functions", "rows", "inclusive_time_pct", 100.1),
    "exclusive <= inclusive": ("cpu", "functions", "rows", "exclusive_time", LONG),
    "children <= parent": ("cpu", "call-tree", "rows", "inclusive_time", 0),
    "threads add up to the total": ("wall", "threads", "totals", "time", LONG),
    "states add up to the time": ("wall", "functions", "rows", "sleep_time", LONG),
    "application <= CPU <= elapsed time": (
        "calls",
        "functions",
        "rows",
        "inclusive_cpu_time",
        LONG,
    ),
    "shortest <= longest": ("calls", "functions", "rows", "min_inclusive_elapsed_time", LONG),
    "live <= allocated": ("memory", "types", "rows", "live_bytes_at_peak", LONG),
    "untouched <= live": ("memory", "lifetime", "rows", "untouched_bytes_at_end", LONG),
    "CPU time <= the kernel's": ("wall", "summary", "totals", "running_time", LONG),
    "the observed share is at most 100%": (
        "cpu",
        "summary",
        "self_check",
        "recorded_cpu_time",
        LONG,
    ),
    "overhead <= CPU time": ("calls", "summary", "totals", "probe_overhead", LONG),
}


def changed(recording, table, assignment, folder):
    path, part = folder / "changed", folder / f"{table}.parquet"
    with zipfile.ZipFile(recording) as old, zipfile.ZipFile(path, "w") as new:
        old.extract(part.name, folder)
        with duckdb.connect() as database:
            database.execute("CREATE TABLE rows AS FROM read_parquet(?)", [str(part)])
            database.execute(f"UPDATE rows SET {assignment}")
            database.execute("COPY rows TO ? (FORMAT parquet)", [str(part)])
        for name in old.namelist():
            new.writestr(name, part.read_bytes() if name == part.name else old.read(name))
    return path


@pytest.fixture(scope="module")
def reports():
    return {
        (report["method"], report["view"]): report
        for path in (CPU, CALLS, OTHERS)
        for report in laws.reports(Recording(path).profile)
    }


@pytest.mark.parametrize("law", laws.TABLE_LAWS)
def test_a_law_of_the_tables_can_fail(law, tmp_path):
    recording, table, assignment = TABLE_BREACHES[law]
    assert law not in laws.broken_in_tables(Recording(recording).profile)
    path = changed(recording, table, assignment, tmp_path)
    assert law in laws.broken_in_tables(Recording(path).profile)


@pytest.mark.parametrize("law", laws.VIEW_LAWS)
def test_a_law_of_the_views_can_fail(law, reports):
    method, view, part, column, value = VIEW_BREACHES[law]
    report = copy.deepcopy(reports[method, view])
    assert law not in laws.broken_in_view(report)
    values = report["rows"][0] if part == "rows" else report[part]
    assert column in values
    values[column] = value
    assert law in laws.broken_in_view(report)


def test_the_laws_see_a_view_as_users_do(shop, reports):
    printed = json.loads(shop.cutaway("report", CPU, "--format=json").stdout)
    ours = reports["cpu", "summary"]
    assert (ours["totals"], ours["self_check"]) == (printed["totals"], printed["self_check"])


def test_a_workshop_checks_whatever_is_recorded_in_it(shop, tmp_path_factory):
    """Under any name, and though a lawful recording takes its place."""
    unlawful = changed(*TABLE_BREACHES["peak >= end"], tmp_path_factory.mktemp("other"))
    shop.run("install", "-D", unlawful, "deep/inside")
    shop.run(sys.executable, "-c", "import cutaway\nwith cutaway.record('deep/inside'): pass")
    breaches = audit.breaches()
    assert any('deep/inside breaks the law "peak >= end"' in each for each in breaches), breaches
