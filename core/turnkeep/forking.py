"""Keeps locks and connections usable on both sides of a `fork`."""

import os
import threading
import weakref
from collections.abc import Callable

_locks: "weakref.WeakSet[ForkSafeLock]" = weakref.WeakSet()
_held: list["ForkSafeLock"] = []
_registry_lock = threading.RLock()


class ForkSafeLock:
    """A re-entrant lock that no other thread holds at a fork, so the child can always take it.

    `before_fork` runs under the lock, to let go of what a child must not inherit. Never wait for
    one of these locks while holding another: a fork takes them all, in no fixed order.
    """

    def __init__(self, before_fork: Callable[[], None] | None = None) -> None:
        self._before_fork = before_fork
        lock = threading.RLock()
        self.acquire, self.release = lock.acquire, lock.release
        with _registry_lock:
            _locks.add(self)

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()


def _hold_all() -> None:
    _registry_lock.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held.append(lock)
        if lock._before_fork:
            lock._before_fork()


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_all, after_in_parent=_release_all, after_in_child=_release_all)
