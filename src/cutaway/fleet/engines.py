"""What runs a piece of work on each batch of a store's files."""

import os
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cutaway.store.database import small_database

A = TypeVar("A")
T = TypeVar("T")

_FEWEST_FILES, _MOST_FILES, _MOST_THREADS = 8, 600, 8


class Engine(ABC):
    @abstractmethod
    def batch_count(self, files: int) -> int:
        """Into how many batches to cut so many files."""

    @abstractmethod
    def map(self, work: Callable[[A], T], batches: Sequence[A]) -> list[T]:
        """Each result once, in order. The work only reads, so it may be done again. It can be
        pickled, and so can the batches and the results."""


class Embedded(Engine):
    """In this process. A thread for each batch takes a third less time than DuckDB's own."""

    def __init__(self) -> None:
        self._threads = min(len(os.sched_getaffinity(0)), _MOST_THREADS)

    def batch_count(self, files: int) -> int:
        rounds = -(-files // (_MOST_FILES * self._threads))
        return min(rounds * self._threads, -(-files // _FEWEST_FILES))

    def map(self, work: Callable[[A], T], batches: Sequence[A]) -> list[T]:
        if len(batches) < 2:
            return list(map(work, batches))
        small_database().close()  # Otherwise each thread would start one.
        with ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(work, batches))


def engine_named(address: str | None) -> Engine:
    if address is None:
        return Embedded()
    cluster: Engine = pkgutil.resolve_name("cutaway.fleet.cluster:Cluster")(address)
    return cluster
