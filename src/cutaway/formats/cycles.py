"""The cycles of a call graph."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

Function = TypeVar("Function", bound=Hashable)


def cycles_of(
    functions: Iterable[Function], calls: Iterable[tuple[Function, Function]]
) -> dict[Function, Function]:
    """For each function, one that stands for all those that it both calls and is called by.

    Kosaraju's two walks, without recursion."""
    callees, callers = defaultdict(list), defaultdict(list)
    for caller, callee in calls:
        callees[caller].append(callee)
        callers[callee].append(caller)
    finished, seen = [], set()
    pending = [(function, False) for function in functions]
    while pending:
        function, is_finished = pending.pop()
        if is_finished:
            finished.append(function)
        elif function not in seen:
            seen.add(function)
            pending += [(function, True), *((each, False) for each in callees[function])]
    cycle: dict[Function, Function] = {}
    for leader in reversed(finished):
        members = [leader]
        while members:
            if (function := members.pop()) not in cycle:
                cycle[function] = leader
                members += callers[function]
    return cycle
