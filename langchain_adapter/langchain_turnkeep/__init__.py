"""turnkeep's memories in LangChain chains and agents. docs/langchain.md is the manual."""

from typing import TYPE_CHECKING

from turnkeep.errors import needs_extra

with needs_extra("langchain"):
    from langchain_turnkeep.graphs import aview_of, view_of
    from langchain_turnkeep.middleware import TurnkeepMiddleware
    from langchain_turnkeep.models import embedder, summarizer
    from langchain_turnkeep.moving_in import import_sql_history, import_threads
    from langchain_turnkeep.runs import Run
    from langchain_turnkeep.tools import memory_tools

__all__ = [
    "Run",
    "TurnkeepChatMessageHistory",
    "TurnkeepMiddleware",
    "aview_of",
    "embedder",
    "import_sql_history",
    "import_threads",
    "memory_tools",
    "summarizer",
    "view_of",
]

if TYPE_CHECKING:
    from langchain_turnkeep.history import TurnkeepChatMessageHistory
else:

    def __getattr__(name):
        # Its base class is marked for removal from LangChain, and the rest must outlive it.
        if name == "TurnkeepChatMessageHistory":
            from langchain_turnkeep.history import TurnkeepChatMessageHistory

            return TurnkeepChatMessageHistory
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
