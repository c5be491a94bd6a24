"""Finds the settings of the run that is calling, which the SDK gives to no session or filter.

This is all that relies on more than the SDK's public interface. It goes by types and not by names,
and tests/with_openai_agents fails if it finds nothing.
"""

import inspect
from typing import TypeVar

T = TypeVar("T")


def held_by_runner(kind: type[T]) -> T | None:
    """The nearest object of this `kind` in the SDK's functions that led here, if any."""
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith("agents."):
            for value in frame.f_locals.values():
                if isinstance(value, kind):
                    return value
        frame = frame.f_back
    return None
