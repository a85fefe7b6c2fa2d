"""Finds the suspended tasks of asyncio and trio, and greenlets."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cutaway.dump.library import Visitor, library
from cutaway.dump.objects import WORD, Objects

MOST_TASKS = 1 << 17
_MOST_TASK_WORDS, _WORDS_BEFORE_LINK = 40, 10


class Task(NamedTuple):
    coroutine: int
    name: str | None


def asyncio_tasks(objects: Objects) -> Iterator[Task]:
    if not (module := objects.module("asyncio.tasks")):
        return
    weak_set = objects.attribute(
        module, "_scheduled_tasks" if objects.minor >= 12 else "_all_tasks"
    )
    for reference in objects.set_items(objects.attribute(weak_set, "data")):
        task = objects.body(reference, 0)
        size = objects.member(objects.member(task, "object_type"), "type_size")
        yield from _among(objects, task, min(size // WORD, _MOST_TASK_WORDS)) or [
            Task(objects.attribute(task, "_coro"), objects.text(objects.attribute(task, "_name")))
        ]
    for link in _links_of_threads(objects) if objects.layout("thread_tasks") else ():
        yield from _among(objects, link - _WORDS_BEFORE_LINK * WORD, _WORDS_BEFORE_LINK)


def _among(objects: Objects, start: int, count: int) -> list[Task]:
    """No header has a task's layout. Its name follows its coroutine, and may be just a number."""
    words = objects.references(start, count)
    for index in reversed(range(len(words) - 1)):
        if objects.member(words[index], "object_type") == objects.layout("coroutine_type"):
            number = objects.integer(words[index + 1])
            name = f"Task-{number}" if number else objects.text(words[index + 1])
            return [Task(words[index], name)]
    return []


def _links_of_threads(objects: Objects) -> Iterator[int]:
    """From 3.14, each thread's state heads a ring of its tasks."""
    seen: set[int] = set()
    state = objects.member(objects.layout("main_interpreter"), "interpreter_threads")
    while state and state not in seen:
        link = state + objects.layout("thread_tasks")
        seen |= {state, link}
        while (link := objects.number(link)) and link not in seen and len(seen) < MOST_TASKS:
            seen.add(link)
            yield link
        state = objects.member(state, "thread_next")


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
