"""What the LlamaIndex adapter asks of a memory beyond its public methods."""

from turnkeep.intake import Redact
from turnkeep.memories.base import Memory
from turnkeep.memories.compact import CompactMemory
from turnkeep.tokens.meter import CHARACTERS


def redactor_of(memory: Memory) -> Redact | None:
    return memory._redact


def message_count(memory: Memory) -> int:
    return memory._log.tail(memory._policy.needs).ledger.messages


def token_limit_of(memory: Memory) -> int | None:
    if not isinstance(memory, CompactMemory) or memory._compaction.meter is CHARACTERS:
        return None
    return max(1, memory._compaction.limit)
