"""Stores a conversation's messages with all else that its file says of them."""

from collections.abc import Iterable

from turnkeep._log.records import Forgotten, Record, Remembered
from turnkeep._log.refs import positions_of
from turnkeep._session import branching, writing
from turnkeep.cli.importers.conversations import Conversation, MessageNotes
from turnkeep.memories.base import Memory, session_of


class Restoring:
    def __init__(self, conversation: Conversation, memory: Memory) -> None:
        self._conversation, self._setup, self._memory = conversation, conversation.setup, memory
        self._restarts = set(conversation.setup.restarts)
        self._is_dated = conversation.setup.version > 1 or any(conversation.times)
        self._refs: list[str] = []

    def follow_branch(self) -> None:
        """Make the rewind and the restart that came before the next message, if any."""
        count, memory = len(self._refs), self._memory
        if fork := self._setup.rewinds.get(count):
            branching.resume_after(session_of(memory), self._refs[fork.message])
            # Before the rewind, since removing a branch's last message can undo a restart too.
            self._change(fork.remove, [n for n in fork.restore if n < fork.message])
            if fork.before is not None:
                memory.rewind(self._refs[fork.before])
            self._change((), [n for n in fork.restore if n >= fork.message])
        if count in self._restarts:
            memory.restart()

    def _change(self, remove: Iterable[int], restore: Iterable[int]) -> None:
        removed = {positions_of(self._refs[number]).start for number in remove}
        restored = {positions_of(self._refs[number]).start for number in restore}
        if removed or restored:
            branching.change_branch(session_of(self._memory), removed, restored)

    def add_next(self, many: int = 1) -> None:
        """Add the next messages. Several at once must have no notes, rewind or restart."""
        count, memory = len(self._refs), self._memory
        notes = self._setup.notes.get(count, MessageNotes())
        times = self._conversation.times[count : count + many] if self._is_dated else None
        options = writing.Options(pin=notes.pinned, times=times)
        messages = self._conversation.messages[count : count + many]
        self._refs += writing.add(session_of(memory), messages, options)
        ref = self._refs[-1]
        if notes.metadata:
            memory.annotate(ref, **notes.metadata)
        if notes.erased:
            memory.erase(ref)

    def finish(self) -> None:
        self.follow_branch()
        for number, notes in self._setup.notes.items():
            if notes.pinned:  # a rewind unpins, even if its branch is later taken up again
                self._memory.pin(self._refs[number])
        self._memory.annotate(**self._conversation.metadata)
        self._restore_profile()

    def _restore_profile(self) -> None:
        session = session_of(self._memory)
        records: list[Record] = [
            Forgotten(positions_of(self._refs[number]).start, start, stop)
            for number, start, stop in self._setup.forgotten
        ]
        # An agent's note no longer knows its turn, so any erasure before it removes it.
        records += [
            Remembered(**note.model_dump(), request=0 if note.source == "agent" else None)
            for note in self._setup.remembered
        ]
        if records:
            session.log.append(session.stored_tail(), records, session.policy.needs)
