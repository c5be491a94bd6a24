"""A message in a log or in a view."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from turnkeep._log.refs import REF, ref_to
from turnkeep._messages.message import Message
from turnkeep._messages.notes import notes_of
from turnkeep._messages.parts import Text
from turnkeep._tokens.meter import Meter
from turnkeep._tokens.ratio import TokenRatio

T = TypeVar("T")

UNSTORED = -1

Change = Literal[
    "profile",
    "digest",
    "recalled",
    "placeholder",
    "summarised",
    "shortened",
    "without reasoning",
    "live",
    "revised",
    "unchained",
    "unmarked",
    "adapted",
]
"""What a view did: made a message up (the first four), or changed a stored one."""


class ArchiveLink(NamedTuple):
    """Where a message is kept whole, while the log holds its summary."""

    archive: str
    name: str
    chars: int
    tokens: int


class Entry:
    """A message and its position. In a view, also where it came from and what was done to it."""

    # Most entries differ from these in nothing, so they are class attributes.
    created_at: float | None = None
    """Unix time. None in format 1."""
    redacted = False
    """Whether the model was shown other text than this."""
    pinned = False
    """Whether it was pinned as it was added. The ledger knows whether it still is."""
    batch_key: tuple[str, int] | None = None
    """On the first message of an `add` with an idempotency key: its hash, and how many came."""
    supersedes: tuple[int, ...] | None = None
    """For a system message: the positions of those that it replaces, or None for all before it.

    A negative one counts back from its own.
    """
    with_previous = False
    """For a system message: whether it was given together with the one directly before it."""
    prefix: str | None = None
    """For a reply: a fingerprint of the view that it answered."""
    model: str | None = None
    """For a reply with a fingerprint: the model or family whose rules it follows, if any."""
    token_ratio: TokenRatio | None = None
    """For a reply: what its usage told of the provider's count of tokens against ours."""
    erased = False
    archived: ArchiveLink | None = None
    whole: "Entry | None" = None
    """An archived message, once it has been fetched for a view."""
    stored_size: tuple[str, int] | None = None
    """The name of a meter, and what it measured."""
    stored_bytes = 0
    changes: tuple[Change, ...] = ()
    source: "Entry | None" = None
    """The stored entry that a view made this one from."""
    joined: tuple["Entry", ...] = ()
    """The entries that a view put into this one message, such as a digest and a request."""
    covers = range(0)
    """The positions that a digest stands for."""
    _measured: tuple[Meter | None, int] = None, 0

    def __init__(self, message: Message, position: int = UNSTORED) -> None:
        self.message = message
        self.position = position
        # Every view asks these of every entry, so they are worked out once.
        self.role = message.role
        self.calls = message.tool_calls
        self.has_reasoning = False
        self.has_extra = bool(message.extra)
        self.blank = True
        for part in message.parts:
            if part.extra or part.type == "attachment":
                self.has_extra = True
            if part.type == "reasoning":
                self.has_reasoning = self.has_extra = True
            elif part.type != "text" or (part.text and not part.text.isspace()):
                self.blank = False
        self._cached: dict[str, tuple[object, Any]] = {}

    @classmethod
    def made_up(cls, message: Message, change: Change = "placeholder") -> "Entry":
        entry = cls(message)
        entry.changes = (change,)
        return entry

    @property
    def ref(self) -> str:
        return ref_to(self.position)

    @property
    def first_position(self) -> int:
        """Where the message was first stored. An edit gives the later messages new positions."""
        first = REF.fullmatch(str(notes_of(self.message).get("copy_of")))
        return int(first[1]) if first else self.position

    @property
    def is_request(self) -> bool:
        return is_request(self.message) if self.has_extra else self.role == "user"

    @property
    def is_answer(self) -> bool:
        """Whether this message ends a turn."""
        return self.role == "assistant" and not self.calls

    @property
    def prompt_version(self) -> str | None:
        """For a system message of a changed prompt: the name that all of that prompt's share.

        They replace the system messages that open the conversation.
        """
        version = notes_of(self.message).get("prompt") if self.role == "system" else None
        return version and str(version)

    @property
    def is_changed_prompt(self) -> bool:
        return self.prompt_version is not None

    def size(self, meter: Meter) -> int:
        known, size = self._measured
        if known is not meter and known != meter:
            stored = self.stored_size
            if stored and meter.trusts(stored[0], self.message):
                size = stored[1]
            else:
                size = meter.message(self.message)
            self._measured = meter, size
        return size

    def whole_size(self, meter: Meter) -> int:
        """Its size as it was added, also when the log holds only its summary."""
        return self.archived.tokens if self.archived else self.size(meter)

    def measure_for_storing(self, meter: Meter) -> None:
        size = self.size(meter)
        self.stored_size = (meter.name, size) if meter.name else None

    def shown_as(self, message: Message, change: Change) -> "Entry":
        shown = Entry(message, self.position)
        shown.source, shown.changes = (
            self.source or self,
            (*dict.fromkeys((*self.changes, change)),),
        )
        return shown

    def led_by(self, lead: "Entry") -> "Entry":
        """One message with the parts of `lead` first, so that roles still alternate."""
        both = Entry(
            self.message.with_parts(lead.message.parts + self.message.parts), self.position
        )
        both.changes = lead.changes + self.changes
        both.joined = (lead, *(self.joined or [self]))
        return both

    def followed_by(self, rest: "Entry") -> "Entry":
        """One message with the parts of `rest` last."""
        parts = self.message.parts + rest.message.parts
        both = Entry(self.message.with_parts(parts), self.position)
        both.changes = self.changes + rest.changes
        both.joined = (*(self.joined or [self]), rest)
        return both

    def cached(self, name: str, inputs: object, make: Callable[[], T]) -> T:
        """What `make` returns, remembered for as long as it is asked for with equal inputs."""
        known = self._cached.get(name)
        if known is None or known[0] != inputs:
            known = self._cached[name] = inputs, make()
        made: T = known[1]
        return made


def is_request(message: Message) -> bool:
    """Whether it begins a turn. What a framework sends as the user within one does not."""
    return message.role == "user" and not notes_of(message).get("within_turn")


def digest_entry(text: str, first: int, last: int) -> Entry | None:
    """The digest of the messages from position `first` to `last`. None for no text."""
    if not text:
        return None
    entry = Entry.made_up(Message(role="user", parts=(Text(text=text),)), "digest")
    entry.covers = range(first, last + 1)
    return entry
