"""All that a view needs to know about the records before a log's tail."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turnkeep._log.entry import Entry
from turnkeep._log.records import (
    Annotation,
    Checkpoint,
    Erasure,
    Expansion,
    Fold,
    Forgotten,
    Pin,
    Recall,
    Record,
    Remembered,
    Restart,
    Rewind,
    Shared,
    Summary,
    Unpin,
    ViewSettings,
)
from turnkeep._messages.async_calls import opened_by
from turnkeep._tokens.ratio import TokenRatio

NEAR_ANNOTATION = 64
"""An annotation within this many records of its message is found by reading on from it."""

ANNOTATION_BLOCK = 512
"""Later ones are listed for each block of this many positions."""

_MOST_EXPANSIONS = 16
_MOST_SYSTEM_MESSAGES = 16
_MOST_ASYNC_CALLS = 32
_MOST_NOTES = 200
# Idempotency keys leave the ledger a page at a time, and stay in the checkpoint that had them.
_KEYS_ON_A_PAGE = 128
_KEY_PAGES = 4

# What a rewind takes back to how it was. All else belongs to the whole session.
_OF_THE_BRANCH = (
    *("start", "opening", "systems", "prompt", "request", "lead", "recall"),
    *("fold", "folded_to", "summary", "revised", "expansions", "shared", "agent_notes"),
    "async_calls",
)


class LateSpan(NamedTuple):
    """A range of positions with annotations that came long after their messages in one block."""

    block: int
    start: int
    stop: int


class KeyedAdd(NamedTuple):
    """The hash of an idempotency key, and the range of its messages."""

    key: str
    start: int
    stop: int


class AsyncCall(NamedTuple):
    """A call that may stay open while the conversation goes on, and the range of its group."""

    id: str
    start: int
    stop: int
    ended: int | None = None
    """The position of its final result."""


class Note(NamedTuple):
    """The position of a `Remembered` record, and its key."""

    position: int
    key: str | None


@dataclass
class Ledger:
    """Running totals, and the positions of the records in force. No field is changed in place."""

    messages: int = 0
    abandoned: int = 0
    """How many of the messages are not on the current branch."""
    folds: int = 0
    settings: dict[str, Any] | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    start: int = 0
    """Where views begin: after the last restart."""
    opening: int | None = None
    """The first message since then that is no system message."""
    systems: tuple[int, ...] = ()
    """The system messages in force. One that replaces another takes its place."""
    prompt: int | None = None
    """The last message of the latest changed prompt."""
    request: int | None = None
    lead: int | None = None
    """The latest user or assistant message, which any later results belong to."""
    recall: int | None = None
    """What was recalled for the request."""
    fold: int | None = None
    folded_to: int = 0
    summary: int | None = None
    revised: bool = False
    """Whether a message is not as the model saw it: redacted, erased, or a new system message."""
    expansions: tuple[Expansion, ...] = ()
    """Oldest first, each with the user turns that it has left."""
    pins: tuple[Pin, ...] = ()
    async_calls: tuple[AsyncCall, ...] = ()
    rewinds: tuple[int, ...] = ()
    """The latest rewind, after those that it builds on."""
    erasure: int = -1
    """The latest erasure."""
    annotated: bool = False
    """Whether any message has metadata."""
    late_annotations: tuple[LateSpan, ...] = ()
    keys: tuple[KeyedAdd, ...] = ()
    key_pages: tuple[int, ...] = ()
    """The checkpoints that hold the idempotency keys before those."""
    ttl: float | None = None
    remembered: tuple[Note, ...] = ()
    agent_notes: tuple[Note, ...] = ()
    """The profile's items by the application, and by an agent. A rewind undoes only the latter."""
    forgotten: tuple[Forgotten, ...] = ()
    shared: int | None = None
    token_ratio: TokenRatio | None = None
    """The provider's count of tokens over ours, by the latest reply that told."""

    @property
    def rewind(self) -> int:
        """The position of the latest rewind, or -1."""
        return self.rewinds[-1] if self.rewinds else -1

    def copy(self) -> "Ledger":
        return Ledger(**vars(self))

    def of_the_branch(self) -> "Ledger":
        """Only what a rewind to this point needs."""
        ledger = Ledger(self.messages, self.abandoned)
        ledger._take_branch(self)
        return ledger

    def is_outdated_by(self, basis: int) -> bool:
        """Whether anything was rewound, erased or forgotten after the first `basis` records."""
        return max(self.rewind, self.erasure) >= basis or self.forgot_since(basis, basis)

    def forgot_since(self, basis: int, stop: int) -> bool:
        """Whether text before position `stop` was forgotten after the first `basis` records."""
        return any(
            each.stop and each.position < stop and (each.since or 0) >= basis
            for each in self.forgotten
        )

    def kept_spans(self) -> list[range]:
        """The positions that expansions, pins and async calls keep in views."""
        kept: list[Expansion | Pin | AsyncCall] = [*self.expansions, *self.pins, *self.async_calls]
        return [range(each.start, each.stop) for each in kept]

    def late_spans(self, block: int) -> list[range]:
        return [
            range(each.start, each.stop) for each in self.late_annotations if each.block == block
        ]

    def apply(self, position: int, record: Record) -> None:
        match record:
            case Entry():
                self._add_message(position, record)
            case Fold():
                self._add_fold(position, record)
            case Summary() if self.start < record.basis and not self.is_outdated_by(record.basis):
                self.summary = position
            case Recall() if record.request == self.request:
                self.recall = position
            case Expansion(start, stop):
                others = [each for each in self.expansions if each[:2] != (start, stop)]
                self.expansions = (*others, record)[-_MOST_EXPANSIONS:]
            case Pin():
                self._unpin(record.position, record.position + 1)
                self.pins = (*self.pins, record)
            case Unpin():
                self._unpin(record.position, record.position + 1)
            case Annotation():
                self._add_annotation(position, record)
            case Restart():
                self._take_branch(Ledger(start=position + 1, folded_to=position + 1))
            case Rewind():
                self._rewind(position, record)
            case Remembered():
                self._add_note(position, record)
            case Forgotten():
                self.forgotten = (*self.forgotten, record._replace(since=position))
            case Shared():
                self.shared = position
            case Checkpoint(_, then) if len(then.keys) >= _KEYS_ON_A_PAGE:
                if then.keys[-1] in self.keys:  # else another writer's checkpoint has them already
                    self.keys = self.keys[self.keys.index(then.keys[-1]) + 1 :]
                    self.key_pages = (*self.key_pages, position)[-_KEY_PAGES:]
            case Erasure(start, stop):
                self._unpin(start, stop)
                self.erasure, self.revised = position, True
            case ViewSettings():
                self.settings = record.values
                self.ttl = self.ttl if record.ttl is None else record.ttl or None

    def _rewind(self, position: int, rewind: Rewind) -> None:
        self._take_branch(rewind.ledger)
        self.abandoned = self.messages - rewind.ledger.messages + rewind.ledger.abandoned
        self.rewinds, gone = (*rewind.bases, position), rewind.ranges(position)

        def stays(at: int | None) -> bool:
            return at is None or not any(at in span for span in gone)

        self.forgotten = tuple(each for each in self.forgotten if stays(each.correction))
        self.pins = tuple(
            pin._replace(stop=min(pin.stop, rewind.to)) for pin in self.pins if stays(pin.position)
        )

    def _unpin(self, start: int, stop: int) -> None:
        self.pins = tuple(pin for pin in self.pins if not start <= pin.position < stop)

    def _take_branch(self, other: "Ledger") -> None:
        for name in _OF_THE_BRANCH:
            setattr(self, name, getattr(other, name))

    def _add_message(self, position: int, entry: Entry) -> None:
        self.messages += 1
        role = entry.role
        if entry.redacted or (role == "system" and self.opening is not None):
            self.revised = True
        if role == "system":
            self._add_system_message(position, entry)
            if entry.is_changed_prompt:
                self.prompt = position
        elif self.opening is None:
            self.opening = position
        if entry.is_request:
            self.request, self.recall = position, None
            self.expansions = tuple(
                each._replace(turns=each.turns - 1) for each in self.expansions if each.turns
            )
        if role in ("user", "assistant"):
            self.lead = position
        elif role == "tool" and self.pins:  # a pinned call takes its results along
            self.pins = tuple(
                pin._replace(stop=position + 1) if pin.start == self.lead else pin
                for pin in self.pins
            )
        if entry.has_extra or self.async_calls:
            self._follow_async_calls(position, entry)
        if entry.pinned:
            start = self.lead if role == "tool" and self.lead is not None else position
            self.pins = (*self.pins, Pin(position, start, position + 1))
        if entry.batch_key:
            key, count = entry.batch_key
            self.keys = (*self.keys, KeyedAdd(key, position, position + count))
        self.token_ratio = entry.token_ratio or self.token_ratio

    def _add_system_message(self, position: int, entry: Entry) -> None:
        named = self.systems if entry.supersedes is None else entry.supersedes
        replaced = {position + at if at < 0 else at for at in named}
        systems = (position if at in replaced else at for at in self.systems)
        prompt, *additions = dict.fromkeys([*systems, position])
        self.systems = prompt, *additions[1 - _MOST_SYSTEM_MESSAGES :]

    def _follow_async_calls(self, position: int, entry: Entry) -> None:
        opened, calls = opened_by(entry.message), []
        for call in self.async_calls:
            if entry.role == "tool" and call.start == self.lead:
                call = call._replace(stop=position + 1)
            if (
                call.ended is None
                and call.id == entry.message.tool_call_id
                and call.id not in opened
            ):
                call = call._replace(ended=position)
            calls.append(call)
        already = {call.id for call in calls if call.ended is None}
        start = position if self.lead is None else self.lead
        calls += [AsyncCall(each, start, position + 1) for each in opened if each not in already]
        while len(calls) > _MOST_ASYNC_CALLS:
            calls.remove(next((call for call in calls if call.ended is not None), calls[0]))
        self.async_calls = tuple(calls)

    def _add_note(self, position: int, record: Remembered) -> None:
        name = "agent_notes" if record.source == "agent" else "remembered"
        key = record.key
        others = [note for note in getattr(self, name) if not key or note.key != key]
        setattr(self, name, (*others, Note(position, key))[-_MOST_NOTES:])

    def _add_fold(self, position: int, fold: Fold) -> None:
        """A fold that lost a race, to a deeper fold or to a break in the branch, is ignored."""
        if fold.start != self.start or self.is_outdated_by(fold.basis):
            return
        replaces = fold.replaces is not None and fold.replaces == self.fold
        if replaces or fold.stop > self.folded_to:
            self.folds += fold.stop > self.folded_to
            self.fold, self.folded_to = position, fold.stop
            self.async_calls = tuple(
                call for call in self.async_calls if call.ended is None or call.ended >= fold.stop
            )

    def _add_annotation(self, position: int, annotation: Annotation) -> None:
        if annotation.position is None:
            self.metadata = self.metadata | annotation.values
            return
        self.annotated = True
        if position - annotation.position <= NEAR_ANNOTATION:
            return
        block, start = annotation.position // ANNOTATION_BLOCK, position
        others = [span for span in self.late_annotations if span.block != block]
        # An index stands for the spans before it.
        own = [s for s in self.late_annotations if s.block == block and s.stop > annotation.basis]
        if own and position - own[-1].stop < NEAR_ANNOTATION:
            start = own.pop().start
        self.late_annotations = (*others, *own, LateSpan(block, start, position + 1))
