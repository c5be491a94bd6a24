"""Conversation memory for LLM applications: keep every message, give the model a view that fits.

The names below are public, and so are `errors`, `formats`, `inspector`, `integration`, `stores` and
`testing`. Any module whose name begins with an underscore may change.
"""

from turnkeep._log.address import service_scope
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Opaque, Reasoning, Text, ToolCall
from turnkeep._messages.summary_request import SummaryRequest
from turnkeep._search import Hit, SessionHit
from turnkeep._session.caches import set_cache_sizes
from turnkeep._session.history import HistoryItem
from turnkeep._session.profile import ProfileItem
from turnkeep._session.reading import Stats
from turnkeep._session.reports import FoldReport
from turnkeep._utils.checks import MAX_MESSAGE_BYTES
from turnkeep.errors import BudgetError, InputError, StoreError, TurnkeepError
from turnkeep.memories.base import Memory
from turnkeep.memories.buffer import BufferMemory, WindowMemory
from turnkeep.memories.compact import CompactMemory
from turnkeep.memories.searching import asearch_sessions, search_sessions
from turnkeep.memories.sessions import (
    SessionInfo,
    adelete_sessions,
    alist_sessions,
    delete_sessions,
    list_sessions,
)
from turnkeep.memories.turns import TurnMemory

__version__ = "0.3.0"

__all__ = [
    "MAX_MESSAGE_BYTES",
    "Attachment",
    "BudgetError",
    "BufferMemory",
    "CompactMemory",
    "FoldReport",
    "HistoryItem",
    "Hit",
    "InputError",
    "Memory",
    "Message",
    "Opaque",
    "ProfileItem",
    "Reasoning",
    "SessionHit",
    "SessionInfo",
    "Stats",
    "StoreError",
    "SummaryRequest",
    "Text",
    "ToolCall",
    "TurnMemory",
    "TurnkeepError",
    "WindowMemory",
    "adelete_sessions",
    "alist_sessions",
    "asearch_sessions",
    "delete_sessions",
    "list_sessions",
    "search_sessions",
    "service_scope",
    "set_cache_sizes",
]
