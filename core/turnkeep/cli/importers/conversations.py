"""Files of conversations: what `turnkeep replay` reads and `turnkeep export` writes."""

from turnkeep.formats.conversations import Conversation, Fork, MessageNotes, Setup, read, write

__all__ = ["Conversation", "Fork", "MessageNotes", "Setup", "read", "write"]
