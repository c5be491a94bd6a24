"""The memory's own tools, as LlamaIndex tools."""

from typing import cast

from llama_index.core.tools import FunctionTool

from llama_index_turnkeep.chat import ChatHolder, holder
from turnkeep import Memory
from turnkeep.integration import Limits, MemoryTools


def memory_tools(memory: Memory | ChatHolder, *, remember: bool = False) -> list[FunctionTool]:
    """`inspect_memory`, `search_memory` and `expand_memory`, which reach `memory` alone.

    With `remember`, also `remember` and `forget`, for the agent's own notes in the profile.
    """
    own = holder(memory)
    target, limits = (own.memory, own.limits) if own else (cast(Memory, memory), Limits())
    tools = MemoryTools(target, limits, remember=remember)
    return [
        FunctionTool.from_defaults(tool, description=tools.descriptions[tool.__name__])
        for tool in tools.all()
    ]
