"""turnkeep's memories for LlamaIndex's agents and chat engines."""

from typing import TYPE_CHECKING

from turnkeep.errors import needs_extra

with needs_extra("llamaindex"):
    from llama_index_turnkeep.agent import TurnkeepFunctionAgent
    from llama_index_turnkeep.importing import aimport_memory_table, import_memory_table
    from llama_index_turnkeep.memory import TurnkeepMemory
    from llama_index_turnkeep.models import embedder, summarizer
    from llama_index_turnkeep.tools import memory_tools

__all__ = [
    "TurnkeepChatMemoryBuffer",
    "TurnkeepFunctionAgent",
    "TurnkeepMemory",
    "aimport_memory_table",
    "embedder",
    "import_memory_table",
    "memory_tools",
    "summarizer",
]

if TYPE_CHECKING:
    from llama_index_turnkeep.buffer import TurnkeepChatMemoryBuffer
else:

    def __getattr__(name):
        # LlamaIndex has deprecated its base class, and the rest must outlive that.
        if name == "TurnkeepChatMemoryBuffer":
            from llama_index_turnkeep.buffer import TurnkeepChatMemoryBuffer

            return TurnkeepChatMemoryBuffer
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
