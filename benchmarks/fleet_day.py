"""A made-up store: a day of hosts that each keep a core busy, as compaction leaves it.

They run one program, of whose 200,000 stacks the Nth is sampled 1/N as often as the first.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.synthetic import LINES, made_up_code, skewed
from cutaway.fleet.layout import HOUR, FileName
from cutaway.fleet.schema import CODE_KINDS, LAST_SECTION, RowKind, Rows, write_rows
from cutaway.fleet.slice_file import rows_of
from cutaway.fleet.summing import summed
from cutaway.model import profile as tables
from cutaway.model.builder import distinct_stacks
from cutaway.model.columnar import NONE, Array, distinct
from cutaway.model.run import Run
from cutaway.model.time_slice import TimeSlice
from cutaway.store.database import attacher, select_table, small_database
from cutaway.store.memory import MemoryStore

DAY_BEGIN = 1_798_761_600 * 10**9
_MINUTE, _RATE, _WORKERS = 60 * 10**9, 19, 4
_STACKS, _FUNCTIONS, _FRAMEWORK_DEPTH = 200_000, 5000, 25
_DIFFERENT_HOURS = 97
"""Each host's hour is one of these, under its own name and time."""


def _code(random: np.random.Generator) -> dict[str, Any]:
    node = np.arange(_STACKS)
    branch = _FRAMEWORK_DEPTH - 1 + random.random(_STACKS) * (node - _FRAMEWORK_DEPTH)
    parent = np.where(node <= _FRAMEWORK_DEPTH, node - 1, branch.astype(int))
    stacks, _ = distinct_stacks(parent, skewed(random, _FUNCTIONS * LINES, _STACKS))
    return made_up_code(random, 100, _FUNCTIONS) | {"stacks": stacks}


def _hour(random: np.random.Generator, code: dict[str, Any], chances: Array) -> tuple[Rows, Array]:
    """Its rows, and the minute of each. It is written as one slice, and then dealt out."""
    count, period = 3600 * _RATE, 10**9 // _RATE
    stack, worker = np.searchsorted(chances, random.random(count)), np.arange(count) % _WORKERS
    lives = {"begin_time": [0] * _WORKERS, "end_time": [_MINUTE] * _WORKERS}
    samples = tables.Samples.of(
        thread=worker, context=worker, stack=stack, samples=[1] * count, time=[period] * count
    )
    profile = tables.ProfileData(
        Run(["made-up"], host="HOST", period=period, kernel_cpu_time=_MINUTE),
        tables.Processes.of(pid=range(_WORKERS), name=["worker"] * _WORKERS, **lives),
        tables.Threads.of(
            process=range(_WORKERS), tid=range(_WORKERS), name=["main"] * _WORKERS, **lives
        ),
        contexts=tables.Contexts.plain(_WORKERS),
        store=MemoryStore({"samples": samples}),
        **code,
    )
    rows = rows_of(summed(TimeSlice(profile, 0, _MINUTE, 0)), "0" * 12)
    is_event, is_code = rows.kind == "samples", np.isin(rows.kind, CODE_KINDS)

    of_sample = np.repeat(np.flatnonzero(is_event), rows.samples[is_event])
    minute = random.permutation(count) % 60
    first, row = distinct(minute, of_sample)
    events = rows.take(of_sample[first])
    events = replace(events, samples=np.bincount(row), time=np.bincount(row) * period)
    rows.count[(rows.kind == RowKind.TOTAL) & (rows.name == "samples")] = len(events) // 60
    others = np.flatnonzero(~is_event & ~is_code)
    minutes = [minute[first], np.full(is_code.sum(), NONE), np.repeat(np.arange(60), len(others))]
    whole = Rows.concatenate([events, rows.take(is_code), rows.take(np.tile(others, 60))])
    return whole, np.concatenate(minutes)


def write_day(store: Path, hosts: int) -> None:
    random = np.random.default_rng(1)
    code = _code(random)
    chances = np.cumsum(1 / np.arange(1, len(code["stacks"]) + 1))
    places = [(host, hour) for host in range(hosts) for hour in range(24)]
    for number in range(min(_DIFFERENT_HOURS, len(places))):
        rows, minute = _hour(random, code, chances / chances[-1])
        bulky = int(np.count_nonzero(rows.section < LAST_SECTION))
        with small_database() as database:
            select = select_table(rows, attacher(database), minute=minute)
            database.execute(f"CREATE TEMP TABLE hour AS {select}")
            for host, hour in places[number::_DIFFERENT_HOURS]:
                begin = DAY_BEGIN + hour * HOUR
                name = FileName(f"web-{host}", f"{host:012x}", begin, begin + HOUR)
                (store / name.path).parent.mkdir(parents=True, exist_ok=True)
                write_rows(database, _as_of(name, host), store / name.path, bulky)


def _as_of(name: FileName, host: int) -> str:
    begin = f"({name.begin} + nullif(minute, {NONE}) * {_MINUTE})"
    labels = f'{{"host": "{name.host}", "version": "{41 + host % 2}"}}'
    changes = [f"xor({key}, {host}) AS {key}" for key in ("context", "thread", "process")]
    changes += [f"{moment} + {begin} AS {moment}" for moment in ("timestamp", "end_time")]
    changes += [f"if(labels IS NULL, NULL, '{labels}') AS labels"]
    return (
        f"SELECT '{name.host}' AS host, '{name.recorder}' AS recorder, {begin} AS slice_begin, "
        f"{begin} + {_MINUTE} AS slice_end, * EXCLUDE (minute) REPLACE ({', '.join(changes)}) "
        "FROM hour"
    )
