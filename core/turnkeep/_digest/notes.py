"""What a digest is made of. It is stored with each fold, and the next fold builds on it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from turnkeep._digest.terms import without_digits

Kind = Literal["user", "answer", "remark", "read", "action", "plan", "rules"]
"""What the user said, a reply that ends a turn, or one that comes with a call. Then the calls: one
that looks, one that changes something, one that holds a plan, and one whose result the agent is to
follow, such as a skill or the user's answer to a question."""

Form = Literal["sentence", "line", "code", "field", "attachment"]
"""Code is a few whole lines in a row."""

Path = tuple[str | int, ...]
Arguments = tuple[tuple[str, str], ...]

_HALF_LIFE = 40  # messages


class Piece(NamedTuple):
    """The least that is kept or dropped."""

    order: int
    """Its place among all the pieces that its note had at first."""
    form: Form
    text: str
    parent: int | None = None
    """The order of the piece that says what this one belongs to, without which it is not kept."""
    stands_out: bool = False
    """A definition, an error, a rule, an open item of a plan, or the odd record among many."""
    key: str = ""
    """The JSON key that it stood under."""
    path: Path = ()
    """The keys and indexes of the JSON object that it stood in."""
    line: int = 0
    """The number of its first line, if the lines had numbers."""


class Note(NamedTuple):
    """One entry of a digest: a message, or a call with its result."""

    first: int
    last: int
    day: str
    """When it was said. Empty if that is not known."""
    kind: Kind
    name: str
    """Of the tool, or of the speaker if the message gave one."""
    pieces: tuple[Piece, ...]
    sent: int
    """How many pieces its text, or its long arguments, had at first."""
    returned: int = 0
    """The same for its result."""
    arguments: Arguments = ()
    """The short ones, which are always shown with a call."""
    outcome: str = ""
    """A short result whole, or the lines of a long one that say how the call went."""
    failed: bool = False
    target: str = ""
    """What the call is about: a path, an id, or how a command begins."""
    times: int = 1
    """For an action: how often it has been made with these arguments and this outcome."""
    is_call: bool = False

    @property
    def result(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.order >= self.sent]

    @property
    def signature(self) -> tuple[str, Arguments, str]:
        """The same for an action that was made again and went the same way, as edits of a file."""
        is_edit = self.sent and self.target
        return self.name, self.arguments, without_digits(self.outcome) if is_edit else self.outcome


class Use(NamedTuple):
    """How often a value was passed to a tool, and where it last was."""

    times: int
    position: int


class Turns(NamedTuple):
    """What tells a request from a message that a harness sends as the user."""

    seen: int = -1
    """The position of the latest message that these fields account for."""
    requests: tuple[int, ...] = ()
    """The positions of the latest few requests."""
    opening: str = ""
    """How the latest request began."""
    openings: tuple[str, ...] = ()
    """How the latest user messages that came in the middle of the work began."""
    after_call: bool = False
    command: str = ""
    """What the latest reply ended with, if that was a command written as text."""


class Digest(NamedTuple):
    first: int = 0
    last: int = 0
    """The positions of the first and last message that it stands for."""
    source_size: int = 0
    """The size of those messages together."""
    notes: tuple[Note, ...] = ()
    """More than its text may show: what does not fit now can matter again later."""
    uses: Mapping[str, Use] = {}
    """The values that tools were given most and most lately."""
    turns: Turns = Turns()
    open_request: int = -1
    """The position of the latest request when the fold was made, folded or not."""
    calls: Mapping[str, int] = {}
    """For each tool, how many of its calls for the latest request went through."""
    prose: str = ""
    """From the summarizer."""
    prose_until: int = -1
    """The position of the last message that the prose covers."""
    whole_from: int = 0
    """Large outputs before this position that are still in the view are shown as summaries."""
    made_at: int = -1
    """The position of the latest group in the view when the fold was made."""

    @property
    def request(self) -> int:
        """The position of the latest request that is not after the digest. -1 if there is none."""
        return self.turns.requests[-1] if self.turns.requests else -1


def freshness(age: int) -> float:
    """Return 1 for what is new, a half after one half-life, and a third after two."""
    return 1 / (1 + max(0, age) / _HALF_LIFE)
