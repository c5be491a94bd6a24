"""Tells whether a tool is running. What a tool asks another agent, no user has said.

An agent does not tell its memory who began the run, but LlamaIndex reports each call of a tool.
"""

from contextvars import ContextVar
from typing import Any

from llama_index.core.instrumentation import get_dispatcher  # type: ignore[attr-defined]
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.tools import BaseTool

_depth = ContextVar("tool_depth", default=0)


def is_within_a_tool() -> bool:
    return _depth.get() > 0


class _ToolCalls(NullSpanHandler):
    def span_enter(self, *_: Any, instance: Any = None, **__: Any) -> None:
        if isinstance(instance, BaseTool):
            _depth.set(_depth.get() + 1)

    def span_exit(self, *_: Any, instance: Any = None, **__: Any) -> None:
        if isinstance(instance, BaseTool):
            _depth.set(_depth.get() - 1)

    span_drop = span_exit


get_dispatcher().add_span_handler(_ToolCalls())
