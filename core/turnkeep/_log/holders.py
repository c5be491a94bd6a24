"""Tells the objects that keep a log's text between calls when some of it was removed."""

import math
from collections.abc import Callable, Hashable
from typing import Protocol
from weakref import WeakSet, WeakValueDictionary

from turnkeep._utils.forking import ForkSafeLock

_lock = ForkSafeLock()
_by_log: "WeakValueDictionary[Hashable, TextHolders]" = WeakValueDictionary()
_after_any_removal: list[Callable[[], None]] = []


class TextHolder(Protocol):
    def forget(self, generation: str, before: float) -> None:
        """Let go of the text that this generation had before a position."""


class TextHolders:
    """All those of one log in this process. Being among them keeps no object alive."""

    def __init__(self) -> None:
        self.generation = ""
        """The log's, as last seen. Whoever finds another knows that it was cleared."""
        self._holders: WeakSet[TextHolder] = WeakSet()

    def add(self, *holders: TextHolder) -> None:
        with _lock:
            self._holders.update(holders)

    def forget(self, generation: str, before: float = math.inf) -> None:
        if not generation:
            return
        with _lock:
            holders = list(self._holders)
        for holder in holders:
            holder.forget(generation, before)
        for clear in _after_any_removal:
            clear()


def holders_of(log: Hashable) -> TextHolders:
    with _lock:
        return _by_log.get(log) or _by_log.setdefault(log, TextHolders())


def call_after_any_removal(clear: Callable[[], None]) -> None:
    """For a cache that can't tell which log its text is from."""
    _after_any_removal.append(clear)
