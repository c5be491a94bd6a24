"""Async twins of blocking methods, so that their logic is written once."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


async def off_loop(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    import asyncio  # a slow import, which sync programs need not pay for

    return await asyncio.to_thread(function, *args, **kwargs)


def twin(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """An async method that runs `method`, or a subclass's override of it, in a worker thread."""

    @wraps(method)
    async def run(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound: Callable[P, T] = getattr(self, method.__name__)
        return await off_loop(bound, *args, **kwargs)

    run.__name__ = f"a{method.__name__}"
    return run
