"""Bridges between sync and async. All logic is sync, and async methods run it in a thread.

asyncio is slow to import, so a sync program that needs no bridge does without it.
"""

import contextvars
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from turnkeep._utils.forking import PerProcess

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")

# Not the loop's default executor, which a stalled store would fill. Threads start as needed.
_workers = PerProcess(lambda: ThreadPoolExecutor(512, thread_name_prefix="turnkeep"))
_starter = PerProcess(lambda: ThreadPoolExecutor(1, thread_name_prefix="turnkeep-starter"))
_calls_in_flight = PerProcess(set[object])
_MOST_STARTED_BY_THE_LOOP = 8
_callers_loop = contextvars.ContextVar["AbstractEventLoop | None"]("loop", default=None)
_BLOCKED_AFTER_SECONDS = 0.1


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call `function` with `args` and `kwargs` in one of turnkeep's worker threads.

    An async summarizer that the call reaches runs on this event loop.
    """
    import asyncio

    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    context.run(_callers_loop.set, loop)
    call = partial(function, *args, **kwargs)

    def submit() -> Future[T]:
        return _workers.get().submit(lambda: context.run(call))

    calls = _calls_in_flight.get()
    calls.add(call)
    try:
        # Starting a thread waits for it to run, which among many busy ones would stall the loop.
        is_crowded = len(calls) > _MOST_STARTED_BY_THE_LOOP
        future = await loop.run_in_executor(_starter.get(), submit) if is_crowded else submit()
        return await asyncio.wrap_future(future)
    finally:
        calls.discard(call)


def async_twin(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """An async method that runs the sync method of this name in a worker thread."""

    @wraps(method)
    async def run(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        bound: Callable[P, T] = getattr(self, method.__name__)
        return await in_thread(bound, *args, **kwargs)

    run.__name__ = f"a{method.__name__}"
    return run


def start_thread(work: Callable[[], object], name: str) -> None:
    """Run `work` in the caller's context, in a thread that the process does not wait for."""
    run = contextvars.copy_context().run
    threading.Thread(target=run, args=(work,), name=f"turnkeep-{name}", daemon=True).start()


def call_with_timeout(function: Callable[[], T | Awaitable[T]], timeout: float) -> T:
    """Call a user's sync or async function. Raises `TimeoutError` even if it blocks its thread."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            result = function()
            outcome.set_result(_await(result, timeout) if isinstance(result, Awaitable) else result)
        except Exception as error:
            outcome.set_exception(error)

    # Not a pool's thread: a call that hangs must hold up neither the pool nor the exit.
    start_thread(run, "call")
    return outcome.result(timeout)


def _await(awaitable: Awaitable[T], timeout: float) -> T:
    import asyncio

    loop = _callers_loop.get()
    if loop is None or not loop.is_running():
        loop = _responsive_loop()
    _callers_loop.set(None)  # a sync call made by this coroutine would block that very loop
    return asyncio.run_coroutine_threadsafe(asyncio.wait_for(awaitable, timeout), loop).result()


def _responsive_loop() -> "AbstractEventLoop":
    """One lasting loop serves sync callers, as async clients keep their connections on it.

    Another is started only while user code blocks all that there are.
    """
    import asyncio

    loops = _background_loops.get()
    for loop in loops:
        answered = threading.Event()
        loop.call_soon_threadsafe(answered.set)
        if answered.wait(_BLOCKED_AFTER_SECONDS):
            return loop
    loops.append(loop := asyncio.new_event_loop())
    start_thread(loop.run_forever, "loop")
    return loop


_background_loops = PerProcess(list["AbstractEventLoop"])
