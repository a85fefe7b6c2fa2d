"""Runs a function of any kind inside a context manager."""

import functools
import inspect
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def within(context: AbstractContextManager[object], function: F) -> F:
    def recorded(*arguments: Any, **keywords: Any) -> Any:
        with context:
            return function(*arguments, **keywords)

    async def recorded_coroutine(*arguments: Any, **keywords: Any) -> Any:
        with context:
            return await function(*arguments, **keywords)

    def recorded_generator(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        with context:
            return (yield from function(*arguments, **keywords))

    wrapper: Callable[..., Any] = recorded
    if inspect.iscoroutinefunction(function):
        wrapper = recorded_coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = recorded_generator
    return cast(F, functools.wraps(function)(wrapper))
