"""What a digest is made of. It is stored with each fold, and the next fold builds on it."""

from typing import Any, Literal, NamedTuple

Kind = Literal["text", "field", "argument", "error", "attachment"]


class Piece(NamedTuple):
    """A sentence, a line or a JSON field: the least that is kept or dropped."""

    order: int
    """Its place among all the pieces that its note had at first."""
    kind: Kind
    text: str
    name: str = ""
    """The JSON key that it stood under."""
    path: tuple[str | int, ...] = ()
    """The keys and indexes of the JSON object that it stood in."""
    parent: int | None = None
    """The order of the piece that says what this one belongs to, without which it is not kept."""
    rank: int = 0
    """Its place among the pieces of all notes, best first."""


class Note(NamedTuple):
    """One line of a digest: a message, or a call with its result."""

    first: int
    last: int
    speaker: Literal["user", "assistant", "tool"]
    tool: str
    piece_count: int
    pieces: tuple[Piece, ...]


class Digest(NamedTuple):
    first: int
    last: int
    """The positions of the first and last message that it stands for."""
    source_size: int
    """The size of those messages together."""
    notes: tuple[Note, ...]
    """More than `text` may show: what does not fit now can matter again later."""
    prose: str
    """From the summarizer."""
    text: str

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Digest":
        notes = (Note._make([*note[:-1], tuple(map(_piece, note[-1]))]) for note in data["notes"])
        return cls(**data | {"notes": tuple(notes)})


def _piece(fields: list[Any]) -> Piece:
    return Piece._make([tuple(field) if isinstance(field, list) else field for field in fields])
