"""LangChain's messages, as `messages_to_dict` spells them, read and written without loss."""

from turnkeep.formats.langchain.messages import ORIGIN, TYPES, read, write

__all__ = ["ORIGIN", "TYPES", "read", "write"]
