"""Messages as the inspector shows them: plain text, with what the view did to each."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from turnkeep._log.archiving import restored
from turnkeep._log.entry import UNSTORED, Entry
from turnkeep._log.records import Recall
from turnkeep._log.refs import ref_to
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Opaque, Text, ToolCall
from turnkeep._tokens.meter import Meter
from turnkeep._utils.quoting import quoted

Joined = Literal["", "next", "previous"]


class Block(NamedTuple):
    kind: str
    text: str
    name: str = ""


class Card(NamedTuple):
    role: str
    """A message's role, or "profile", "digest" or "recalled"."""
    blocks: tuple[Block, ...]
    tokens: int
    ref: str = ""
    name: str = ""
    """The speaker's, or that of the tool that answered."""
    time: int | None = None
    """When it was added, as Unix time."""
    marks: tuple[str, ...] = ()
    """What is unusual about the stored message, and then what the view did to it."""
    original: int | None = None
    """The index in the transcript of the message that this is a changed or joined copy of."""
    covers: tuple[int, int] | None = None
    """The range of the transcript that a digest stands for."""
    quotes: tuple[int, ...] = ()
    """The messages of the transcript that recalled passages are from."""
    joined: Joined = ""
    """Which neighbour it is sent as a part of, if it is no message of its own."""


class Deck:
    """Every card once. The transcript's come first, so that a card's number is its index there."""

    def __init__(self, transcript: Sequence[Entry], meter: Meter) -> None:
        self.cards: list[Card] = []
        self.sizes: list[int] = []
        """What each card adds to a view."""
        self._meter = meter
        self._positions = [entry.position for entry in transcript]
        self._unchanged = {entry: at for at, entry in enumerate(transcript) if not entry.archived}
        self._changed: dict[Card, int] = {}
        self._last_view: dict[Entry, list[int]] = {}
        tools: dict[str | None, str] = {}
        for entry in transcript:
            tools.update((call.id, call.name) for call in entry.calls)
            self._keep(_stored_card(entry, tools, meter))

    def index_of(self, position: int) -> int:
        """The place in the transcript of the first message at or after this place in the log."""
        return bisect_left(self._positions, position)

    def numbers(self, view: list[Entry], recalls: Mapping[int, Recall]) -> list[int]:
        """The cards of a view. What was joined to a message has a card of its own."""
        # Policies remember the entries that they change, so most were in the last view too.
        known, self._last_view, numbers = self._last_view, {}, []
        for entry in view:
            if (number := self._unchanged.get(entry)) is not None:
                numbers.append(number)
                continue
            self._last_view[entry] = known.get(entry) or [
                self._number(piece, joined, recalls.get(entry.position))
                for piece, joined in _pieces(entry)
            ]
            numbers += self._last_view[entry]
        return numbers

    def size_of(self, numbers: Sequence[int]) -> int:
        return sum(map(self.sizes.__getitem__, numbers))

    def _number(self, entry: Entry, joined: Joined, recall: Recall | None) -> int:
        if entry.position == UNSTORED:
            card = self._made_up_card(entry, recall)
        elif entry.changes or joined:
            index = self.index_of(entry.position)
            stored = self.cards[index]
            marks = stored.marks + entry.changes
            card = stored._replace(blocks=_blocks(entry.message), marks=marks, original=index)
        else:
            return self.index_of(entry.position)
        if (card := card._replace(joined=joined)) not in self._changed:
            tokens = self._size(entry.message, joined)
            self._changed[card] = self._keep(card._replace(tokens=tokens))
        return self._changed[card]

    def _size(self, message: Message, joined: Joined) -> int:
        """A piece that is joined to a message counts for what it adds to one."""
        if not joined:
            return self._meter.message(message)
        host = message.with_parts((Text(text=""),))
        both = host.with_parts(host.parts + message.parts)
        return self._meter.message(both) - self._meter.message(host)

    def _made_up_card(self, entry: Entry, recall: Recall | None) -> Card:
        card = Card(entry.role, _blocks(entry.message), 0, marks=entry.changes)
        if covers := entry.covers:
            indexes = self.index_of(covers.start), self.index_of(covers.stop)
            ref = ref_to(covers[0], covers[-1])
            return card._replace(role="digest", marks=(), ref=ref, covers=indexes)
        if "recalled" in entry.changes:
            quotes = sorted(map(self.index_of, _quoted_positions(entry, recall)))
            return card._replace(role="recalled", marks=(), quotes=tuple(quotes))
        if "profile" in entry.changes:
            return card._replace(role="profile", marks=())
        return card

    def _keep(self, card: Card) -> int:
        self.cards.append(card)
        self.sizes.append(card.tokens)
        return len(self.cards) - 1


def _stored_card(entry: Entry, tools: Mapping[str | None, str], meter: Meter) -> Card:
    message = restored(entry).message
    marks = {"error": message.is_error, "erased": entry.erased, "redacted": entry.redacted}
    return Card(
        entry.role,
        _blocks(message),
        entry.whole_size(meter),
        entry.ref,
        name=message.name or tools.get(message.tool_call_id, ""),
        time=None if entry.created_at is None else int(entry.created_at),
        marks=tuple(mark for mark, applies in marks.items() if applies),
    )


def _pieces(entry: Entry) -> Iterator[tuple[Entry, Joined]]:
    """The entries in one message. All others are joined to the stored one, or else to the last."""
    pieces = entry.joined or (entry,)
    stored = (at for at, piece in enumerate(pieces) if piece.position != UNSTORED)
    host = next(stored, len(pieces) - 1)
    for at, piece in enumerate(pieces):
        yield piece, "next" if at < host else "previous" if at > host else ""


def _quoted_positions(block: Entry, recall: Recall | None) -> set[int]:
    """Of this session's passages that were picked, those that the view had room for."""
    own = (each for each in (recall.passages if recall else ()) if not each.source)
    return {each.position for each in own if quoted(each.text)[1:-1] in block.message.text}


def _blocks(message: Message) -> tuple[Block, ...]:
    blocks = []
    for part in message.parts:
        if isinstance(part, ToolCall):
            blocks.append(Block("call", part.arguments, part.name))
        elif isinstance(part, Attachment):  # never embedded or fetched, but a text file is read
            blocks.append(Block("attachment", part.label))
            blocks += [Block("file", text)] if (text := part.file_text) else []
        elif isinstance(part, Opaque):
            blocks.append(Block("opaque", json.dumps(part.extra, ensure_ascii=False)))
        else:
            blocks.append(Block("text" if isinstance(part, Text) else "reasoning", part.text))
    return tuple(blocks)
