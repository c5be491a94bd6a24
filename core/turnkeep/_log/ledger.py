"""All that a view needs to know about the records before a log's tail.

Three kinds of record are defined here, since the ledger lists them as they are.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turnkeep._tokens.ratio import TokenRatio

NEAR_ANNOTATION = 64
"""An annotation within this many records of its message is found by reading on from it."""

ANNOTATION_BLOCK = 512
"""Later ones are listed for each block of this many positions."""

# What a rewind takes back to how it was. All else belongs to the whole session.
_OF_THE_BRANCH = (
    *("start", "opening", "systems", "prompt", "request", "lead", "recall"),
    *("fold", "folded_to", "summary", "revised", "expansions", "shared", "agent_notes"),
    "async_calls",
)


class Expansion(NamedTuple):
    """The messages from `start` up to `stop` are back in the view for some user turns."""

    start: int
    stop: int
    turns: int


class Pin(NamedTuple):
    """A message stays in every view. Its call and results are from `start` up to `stop`."""

    position: int
    start: int
    stop: int


class Forgotten(NamedTuple):
    """Some characters of a message, or a `Remembered` record, are out of the profile for good."""

    position: int
    start: int
    stop: int
    correction: int | None = None
    """The message that replaced them, if they are out only for as long as it is on the branch."""
    since: int | None = None
    """In the ledger: the position of this record."""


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
    adapter_state: dict[str, Any] = field(default_factory=dict)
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
        ledger.take_branch(self)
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

    def take_branch(self, other: "Ledger") -> None:
        """Take over from the other all that belongs to a branch."""
        for name in _OF_THE_BRANCH:
            setattr(self, name, getattr(other, name))
