"""Ranks and groups in polars' thread pool, and keeps columns that its own allocator holds."""

import time

import polars as pl

from soak.programs.plants import (
    MEGABYTE,
    blocked,
    busy_lock,
    called,
    computing_in_a_pool,
    keeping,
    say,
    waiting,
)

ROUNDS = 6
history: list[object] = []


def by_customer(visits: "pl.LazyFrame") -> "pl.LazyFrame":
    return visits.group_by("customer").agg(pl.col("page").cast(pl.String).n_unique())


def main() -> None:
    number = pl.int_range(500_000)
    visits = pl.LazyFrame().select(customer=number * 7919 % 5003, page=number * 31 % 10_007)
    for _ in range(ROUNDS):
        query = by_customer(visits)
        with computing_in_a_pool():
            pages = query.collect()
    called(by_customer, ROUNDS)
    with waiting():
        time.sleep(0.3)
    ledger = busy_lock()
    with blocked():
        ledger.acquire()
    for day in range(30):
        with keeping(2 * MEGABYTE):
            history.append(pl.int_range(day, day + 2 * MEGABYTE // 8, eager=True))
    say(pages["page"].sum(), len(history))


main()
