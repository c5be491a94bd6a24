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

    def memory(self, store: Path | str, session: str = SESSION) -> Memory:
        if self == COMPACT:
            return CompactMemory(session, store=store, max_tokens=VIEW_TOKENS)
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
        return Subject(name, self.load, open, folds=self == COMPACT)


_WITH_DEFAULTS: dict[str, Callable[..., Memory]] = {
    memory.__name__: memory for memory in (BufferMemory, WindowMemory, TurnMemory)
}
COMPACT = Kind(CompactMemory.__name__)
KINDS = [*map(Kind, _WITH_DEFAULTS), COMPACT]


def take_turn(memory: Memory, pair: Chat) -> list[Message]:
    memory.add(*pair)
    return memory.view()


def add_turn_by_turn(memory: Memory, chat: Chat) -> None:
    for at in range(0, len(chat), 2):
        memory.add(*chat[at : at + 2])
