"""Finds the suspended tasks of asyncio and trio, and greenlets."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cutaway.dump.library import TaskVisitor, Visitor, library
from cutaway.dump.objects import Objects


class Task(NamedTuple):
    coroutine: int
    name: str | None


def asyncio_tasks(objects: Objects) -> Iterator[Task]:
    names: dict[int, int] = {}

    def visit(_context: None, coroutine: int, name: int, _thread_state: int) -> None:
        names[coroutine] = name

    library().cutaway_dump_list_tasks(objects.process, TaskVisitor(visit))
    for coroutine, name in names.items():
        number = objects.integer(name)
        yield Task(coroutine, f"Task-{number}" if number else objects.text(name))


def greenlets(objects: Objects) -> tuple[list[int], bool]:
    """Also tells whether those are all."""
    found = dict[int, None]()
    kind = objects.attribute(objects.module("greenlet._greenlet"), "greenlet")
    visit = Visitor(found.setdefault)
    is_whole = not kind or library().cutaway_dump_find_greenlets(objects.process, kind, visit)
    return list(found), is_whole


def trio_tasks(objects: Objects, runners: Iterable[int]) -> Iterator[Task]:
    for runner in runners:
        for task in objects.set_items(objects.slot(runner, "tasks")):
            yield Task(objects.slot(task, "coro"), objects.text(objects.slot(task, "name")))
