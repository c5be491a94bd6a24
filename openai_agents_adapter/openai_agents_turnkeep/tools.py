"""The core's memory tools as the SDK's function tools."""

import inspect
from collections.abc import Callable
from typing import Any

from agents import FunctionTool, RunContextWrapper, function_tool

from turnkeep import Memory
from turnkeep.integration import Handle, MemoryTools, in_thread

MemoryFor = Callable[[RunContextWrapper[Any]], Memory]


def memory_tools(memory: Memory | MemoryFor, *, remember: bool = False) -> list[FunctionTool]:
    """`inspect_memory`, `search_memory` and `expand_memory`, for `Agent(tools=…)`.

    Args:
        memory: The session's memory, or a function from the run's context to it.
        remember: Also gives `remember` and `forget`, for the agent's own notes in the profile.
    """
    if not callable(memory):
        Handle.checked(memory)
    memory_for = (lambda context: memory) if isinstance(memory, Memory) else memory
    return [_tool(name, memory_for) for name in MemoryTools.names(remember=remember)]


def _tool(name: str, memory_for: MemoryFor) -> FunctionTool:
    method = getattr(MemoryTools, name)

    async def call(context: RunContextWrapper[Any], *arguments: Any) -> Any:
        return await in_thread(method, MemoryTools(memory_for(context)), *arguments)

    # The SDK reads the tool's parameters from these, with the context in the place of `self`.
    first, *others = inspect.signature(method).parameters.values()
    vars(call)["__signature__"] = inspect.Signature([first.replace(name="context"), *others])
    call.__annotations__ = {"context": RunContextWrapper[Any], **method.__annotations__}
    return function_tool(
        call, name_override=name, description_override=MemoryTools.descriptions[name]
    )
