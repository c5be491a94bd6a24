"""turnkeep's four memories as subjects to time."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chat import Chat
from benchmarks.timing import SESSION, VIEW_TOKENS, Subject, Turn
from turnkeep import BufferMemory, CompactMemory, Memory, Message, TurnMemory, WindowMemory

_BULK = 500
_LAST_TURN_BY_TURN = 200


@dataclass(frozen=True)
class Kind:
    name: str
    recall: bool = False

    @property
    def is_compact(self) -> bool:
        return self.name == CompactMemory.__name__

    @property
    def title(self) -> str:
        if self.is_compact:
            return f"`{self.name}` {'with' if self.recall else 'without'} recall"
        return f"`{self.name}`"

    def memory(self, store: Path | str, session: str = SESSION) -> Memory:
        if self.is_compact:
            return CompactMemory(session, store=store, max_tokens=VIEW_TOKENS, recall=self.recall)
        return _WITH_DEFAULTS[self.name](session, store=store)

    def load(self, store: Path | str, history: Chat) -> None:
        """In bulk, but for the end, which leaves the state that a real session would be in."""
        memory, older = self.memory(store), history[:-_LAST_TURN_BY_TURN]
        for at in range(0, len(older), _BULK):
            memory.add(*older[at : at + _BULK])
        add_turn_by_turn(memory, history[len(older) :])

    def kept(self, store: Path | str) -> Turn:
        memory = self.memory(store)
        return lambda pair: take_turn(memory, pair)

    def fresh(self, store: Path | str) -> Turn:
        return lambda pair: take_turn(self.memory(store), pair)

    def subject(self, name: str, open: Callable[[Path], Turn]) -> Subject:
        return Subject(name, self.load, open, folds=self.is_compact)


_WITH_DEFAULTS: dict[str, Callable[..., Memory]] = {
    memory.__name__: memory for memory in (BufferMemory, WindowMemory, TurnMemory)
}
NO_RECALL = Kind(CompactMemory.__name__)
COMPACT = Kind(CompactMemory.__name__, recall=True)
KINDS = [*map(Kind, _WITH_DEFAULTS), NO_RECALL]


def take_turn(memory: Memory, messages: Chat) -> list[Message]:
    memory.add(*messages)
    return memory.view()


def answer(memory: Memory, pair: Chat) -> list[Message]:
    """A turn in which recall has work: the view comes between the request and the reply."""
    request, reply = pair
    view = take_turn(memory, [request])
    memory.add(reply)
    return view


def add_turn_by_turn(memory: Memory, chat: Chat, *, apart: bool = False) -> None:
    """`apart` adds each request before its reply, as recall needs."""
    size = 1 if apart else 2
    for at in range(0, len(chat), size):
        memory.add(*chat[at : at + size])
