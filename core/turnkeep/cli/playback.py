"""Feeds a conversation through a memory, and notes the sizes on the way."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from turnkeep import Stats
from turnkeep._log.records import Forgotten, Record, Remembered
from turnkeep._log.refs import positions_of
from turnkeep._messages.message import Message
from turnkeep._session import branching, writing
from turnkeep.cli.importers.conversations import Conversation, MessageNotes
from turnkeep.memories.base import Memory, session_of

# A step costs as much as the view is long. So past this length, short messages are added several at
# a time, which keeps a replay linear.
_LONG_VIEW_MESSAGES = 400
_STRIDE_SHARE = 0.05
_SHORT_MESSAGE_CHARS = 80


@dataclass
class Turn:
    """A user message and all up to the next. The sizes are those at its end."""

    request: str
    stats: Stats


@dataclass
class Playback:
    memory: Memory
    skipped: int
    """How many lines or entries of the file were no message of the conversation."""
    turns: list[Turn] = field(default_factory=list)
    view: list[Message] = field(default_factory=list)
    largest_view: int = 0
    calls: int = 0
    """Each assistant message is one call to a model, which was sent what came before it."""
    sent_whole: int = 0
    sent_as_views: int = 0

    @property
    def stats(self) -> Stats:
        return self.turns[-1].stats


def play(conversation: Conversation, memory: Memory, advance: Callable[[], object]) -> Playback:
    playback, restoring = Playback(memory, conversation.skipped), _Restoring(conversation, memory)
    turns, asked = playback.turns, False
    for message, stats in _added(conversation, memory, restoring):
        advance()
        if message.role == "assistant" and turns:
            playback.calls += 1
            playback.sent_whole += playback.stats.tokens
            playback.sent_as_views += playback.stats.view_tokens
        if stats is None:
            continue
        playback.largest_view = max(playback.largest_view, stats.view_tokens)
        if not turns or (message.role == "user" and asked):
            turns.append(Turn("", stats))
        turns[-1].stats = stats
        if message.role == "user":
            turns[-1].request, asked = message.text, True
    restoring.finish()
    turns[-1].stats = memory.stats()
    playback.view = memory.view()
    return playback


def _added(
    conversation: Conversation, memory: Memory, restoring: "_Restoring"
) -> Iterator[tuple[Message, Stats | None]]:
    """Add each message, and yield it with the sizes after it. None while a result is to come."""
    messages, meter = conversation.messages, session_of(memory).policy.token_meter
    count, stats = 0, memory.stats()
    while count < len(messages):
        restoring.follow_branch()
        *passed, last = messages[count : count + _stride(conversation, count, stats.view_messages)]
        restoring.add_next(len(passed) + 1)
        count += len(passed) + 1
        awaits_result = count < len(messages) and messages[count].role == "tool"
        if awaits_result and last.role != "user" and count > 1 and not passed:
            yield last, None
            continue
        between, stats = stats, memory.stats()  # counts only what is new
        for message in passed:
            between = _grown(between, meter.message(message), stats)
            yield message, between
        yield last, stats


def _stride(conversation: Conversation, start: int, view_messages: int) -> int:
    """Return how many messages to add at once."""
    setup, stop = conversation.setup, start
    most = int(_STRIDE_SHARE * view_messages) if view_messages > _LONG_VIEW_MESSAGES else 0
    for message in conversation.messages[start : start + most]:
        is_marked = stop in setup.notes or stop in setup.rewinds or stop in setup.restarts
        is_text = all(part.type == "text" for part in message.parts)
        if is_marked or not is_text or len(message.text) > _SHORT_MESSAGE_CHARS:
            break
        stop += 1
    return max(1, stop - start)


def _grown(before: Stats, tokens: int, measured_next: Stats) -> Stats:
    """Return the sizes after one more message, which are never over those measured around it."""
    view_tokens = min(
        before.view_tokens + tokens, max(before.view_tokens, measured_next.view_tokens)
    )
    return replace(
        before,
        messages=before.messages + 1,
        tokens=before.tokens + tokens,
        view_messages=before.view_messages + (view_tokens > before.view_tokens),
        view_tokens=view_tokens,
    )


class _Restoring:
    """Stores a conversation's messages with all else that its file says of them."""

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
        options = writing.Options(
            pin=notes.pinned, times=times, follows_system=self._follows_system(count)
        )
        messages = self._conversation.messages[count : count + many]
        self._refs += writing.add(session_of(memory), messages, options)
        ref = self._refs[-1]
        if notes.metadata:
            memory.annotate(ref, **notes.metadata)
        if notes.erased:
            memory.erase(ref)

    def _follows_system(self, number: int) -> bool:
        """Whether this message was given together with a system message directly before it."""
        conversation = self._conversation
        if not number or conversation.messages[number - 1].role != "system":
            return False
        return len(set(conversation.times[number - 1 : number + 1])) <= 1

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
