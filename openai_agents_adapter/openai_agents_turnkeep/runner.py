"""What the SDK tells no session or filter: the calling run's settings, and who began it.

This is all that relies on more than the SDK's public interface. It goes by types and not by names,
and tests/with_openai_agents fails if it finds nothing.
"""

import inspect
from contextvars import copy_context
from typing import TypeVar

from agents import AgentSpanData, Span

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


def is_within_an_agent() -> bool:
    """For a run that is starting: whether another run's tool or guardrail began it."""
    spans = (each for each in copy_context().values() if isinstance(each, Span))
    return any(isinstance(span.span_data, AgentSpanData) for span in spans)
