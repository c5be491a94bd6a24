"""The core's memory tools as LangChain tools."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from langchain.tools import InjectedState
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import create_model

from langchain_turnkeep.runs import OpenRun
from turnkeep import Memory
from turnkeep.integration import MemoryTools


def memory_tools(memory: Memory, *, remember: bool = False) -> list[BaseTool]:
    """`inspect_memory`, `search_memory` and `expand_memory`, which reach `memory` alone.

    With `remember`, also `remember` and `forget`, for the agent's own notes in the profile.
    """
    return [_tool(each.__name__, each) for each in MemoryTools(memory, remember=remember).all()]


def agent_memory_tools(run_for: Callable[[Any], OpenRun], *, remember: bool) -> list[BaseTool]:
    """The same tools for an agent that serves many sessions. Its state tells which is meant."""

    def tool(name: str) -> BaseTool:
        def call(state: Any, **arguments: Any) -> Any:
            run = run_for(state)
            return getattr(MemoryTools(run.memory, run.limits), name)(**arguments)

        return _tool(name, call, state=(Annotated[Any, InjectedState], ...))

    return list(map(tool, MemoryTools.names(remember=remember)))


def _tool(name: str, function: Callable[..., str], **hidden_fields: Any) -> BaseTool:
    method = getattr(MemoryTools, name)
    _self, *parameters = inspect.signature(method).parameters.values()
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in parameters
    }
    return StructuredTool(
        name=name,
        description=MemoryTools.descriptions[name],
        args_schema=create_model(name, **fields, **hidden_fields),
        func=function,
    )
