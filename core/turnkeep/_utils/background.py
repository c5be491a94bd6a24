"""Work that runs behind a call."""

import contextvars
import threading
from collections.abc import Callable, Hashable
from functools import partial

from turnkeep._utils.threads import start_thread

_MOST_THREADS = 32
_MOST_WAITING = 1024


class Background:
    """Runs one job at a time for each key, in threads that don't keep the process from ending.

    A job replaces the one that is waiting for its key, and is dropped if too many are waiting. So
    each must do all that is outstanding for its key, and must not raise.
    """

    def __init__(self) -> None:
        self._waiting: dict[Hashable, Callable[[], None]] = {}
        self._running: set[Hashable] = set()
        self._threads = 0
        self._changed = threading.Condition()

    def submit(self, key: Hashable, job: Callable[[], None]) -> None:
        with self._changed:
            if key in self._waiting or len(self._waiting) < _MOST_WAITING:
                self._waiting[key] = partial(contextvars.copy_context().run, job)
            if key not in self._running and self._threads < _MOST_THREADS:
                start_thread(self._work, "background")
                self._threads += 1

    def wait(self, key: Hashable) -> None:
        with self._changed:
            self._changed.wait_for(lambda: key not in self._waiting and key not in self._running)

    def _work(self) -> None:
        key = None
        while True:
            with self._changed:
                self._running.discard(key)
                self._changed.notify_all()
                key = next((each for each in self._waiting if each not in self._running), None)
                if key is None:
                    self._threads -= 1
                    return
                self._running.add(key)
                job = self._waiting.pop(key)
            job()
