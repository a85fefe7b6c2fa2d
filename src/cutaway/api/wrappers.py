"""Runs a function of any kind inside a context manager."""

import inspect
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any


def within(
    context: AbstractContextManager[object], function: Callable[..., Any]
) -> Callable[..., Any]:
    def recorded(*arguments: Any, **keywords: Any) -> Any:
        with context:
            return function(*arguments, **keywords)

    async def recorded_coroutine(*arguments: Any, **keywords: Any) -> Any:
        with context:
            return await function(*arguments, **keywords)

    def recorded_generator(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        with context:
            return (yield from function(*arguments, **keywords))

    if inspect.iscoroutinefunction(function):
        return recorded_coroutine
    return recorded_generator if inspect.isgeneratorfunction(function) else recorded
