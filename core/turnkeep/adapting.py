"""What the framework adapters need of a memory beyond its public methods. Not public."""

from collections.abc import Iterator, Sequence

from turnkeep.archive.links import restored
from turnkeep.log.records import Entry
from turnkeep.memories.base import Memory
from turnkeep.memories.compact import CompactMemory
from turnkeep.message import Message

_PAGE = 64


def use_window(memory: Memory, window: int | None, reserve: int = 0) -> None:
    """From now on this object's views and folds allow for the model's window and the prompt."""
    memory._policy = memory._within(memory._policy, window, reserve)


def count_text(memory: Memory, text: str) -> int:
    """Tokens as this memory counts them. Zero for a memory that has no limit in tokens."""
    return memory._token_meter.text(text) if isinstance(memory, CompactMemory) else 0


def newest_first(memory: Memory) -> Iterator[Message]:
    """The stored messages since the last restart, read only as far as they are asked for."""
    tail = memory._log.tail(memory._policy.needs)
    for stop in range(tail.head.length, tail.ledger.start, -_PAGE):
        records = memory._log.read(tail.head, max(tail.ledger.start, stop - _PAGE), stop)
        yield from (restored(each).message for each in reversed(records) if isinstance(each, Entry))


def view_with(memory: Memory, unstored: Sequence[Message]) -> list[Message]:
    """The view as it would be with these messages added. Nothing is stored."""
    tail = memory._tail()
    entries = [Entry(message, at) for at, message in enumerate(unstored, tail.head.length)]
    tail = tail.extended(entries, tail.head._replace(length=tail.head.length + len(entries)))
    return [entry.message for entry in memory._policy.view(tail)]
