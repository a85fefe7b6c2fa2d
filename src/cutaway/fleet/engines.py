"""What runs a piece of work on each batch of a store's files."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

A = TypeVar("A")
T = TypeVar("T")

_MOST_FILES = 1200


class Engine(ABC):
    @abstractmethod
    def batch_count(self, files: int) -> int:
        """Into how many batches to cut so many files."""

    @abstractmethod
    def map(self, work: Callable[[A], T], batches: Sequence[A]) -> list[T]:
        """Each result once, in order. The work only reads, so it may be done again. It can be
        pickled, and so can the batches and the results."""


class Embedded(Engine):
    """In this process, on DuckDB's own threads."""

    def batch_count(self, files: int) -> int:
        return -(-files // _MOST_FILES)

    def map(self, work: Callable[[A], T], batches: Sequence[A]) -> list[T]:
        return list(map(work, batches))


def engine_named(address: str | None) -> Engine:
    if address is None:
        return Embedded()
    cluster: Engine = pkgutil.resolve_name("cutaway.fleet.cluster:Cluster")(address)
    return cluster
