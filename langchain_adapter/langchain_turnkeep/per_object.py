"""A cache for objects that can't be hashed, which holds on to none of them."""

import weakref
from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def once_per_object(function: Callable[[K], V]) -> Callable[[K], V]:
    """Remember what `function` returns for each object, until that object goes."""
    known: dict[int, tuple[V, object]] = {}

    def remembering(argument: K) -> V:
        key = id(argument)
        if (found := known.get(key)) is None:
            watcher = weakref.ref(argument, lambda _: known.pop(key, None))
            found = known[key] = function(argument), watcher
        return found[0]

    return remembering
