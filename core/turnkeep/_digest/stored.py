"""A digest's notes as the JSON data in a fold's record. docs/format.md lists the fields."""

import json
from typing import Any, NamedTuple

from turnkeep._digest.notes import Digest, Form, Kind, Note, Piece, Turns, Use
from turnkeep._digest.render import WORK, fields_text
from turnkeep._log.entry import Entry, digest_entry
from turnkeep._log.records import Fold
from turnkeep._utils.quoting import END_OF_RECORD


class Extent(NamedTuple):
    """What a view needs of a digest besides its text. `Digest` explains the fields."""

    source_size: int = 0
    whole_from: int = 0
    made_at: int = -1
    has_calls: bool = False


def notes_data(digest: Digest) -> dict[str, Any]:
    """Return the data to store. Its bulk is one string, which only the next fold has to parse."""
    notes = [note._replace(pieces=tuple(map(_trimmed, note.pieces))) for note in digest.notes]
    packed = [notes, digest.uses, digest.turns, digest.open_request, digest.calls]
    return {
        "first": digest.first,
        "last": digest.last,
        "source_size": digest.source_size,
        "prose": digest.prose,
        "prose_until": digest.prose_until,
        "whole_from": digest.whole_from,
        "made_at": digest.made_at,
        "has_calls": any(note.is_call for note in digest.notes),
        "packed": json.dumps(packed, ensure_ascii=False, separators=(",", ":")),
    }


def _trimmed(piece: Piece) -> Any:
    """Without the fields at its end that have their default values."""
    if piece.line or piece.path or piece.key:
        return piece
    return piece[: 5 if piece.stands_out else 3 if piece.parent is None else 4]


def digest_of(fold: Fold | None) -> Digest:
    if fold is None:
        return Digest()
    data, extent = fold.notes, extent_of(fold)
    prose, prose_until = prose_of(fold)
    digest = Digest(
        first=data["first"],
        last=data["last"],
        source_size=extent.source_size,
        prose=prose,
        prose_until=prose_until,
        whole_from=extent.whole_from,
        made_at=extent.made_at,
    )
    if "packed" not in data:
        return _with_older_notes(digest, fold)
    notes, uses, turns, open_request, calls = json.loads(data["packed"])
    seen, requests, opening, openings, *rest = turns
    return digest._replace(
        notes=tuple(map(_note, notes)),
        uses={value: Use(*use) for value, use in uses.items()},
        turns=Turns(seen, tuple(requests), opening, tuple(openings), *rest),
        open_request=open_request,
        calls=calls,
    )


def _note(fields: list[Any]) -> Note:
    note = Note(*fields)
    pieces = (Piece(*each) for each in fields[5])
    pieces = (each._replace(path=tuple(each.path)) if each.path != () else each for each in pieces)
    arguments = tuple((key, value) for key, value in note.arguments)
    return note._replace(pieces=tuple(pieces), arguments=arguments)


def prose_of(fold: Fold | None) -> tuple[str, int]:
    """Return the summarizer's prose, and the position of the last message that it covers."""
    if fold is None:
        return "", -1
    data = fold.notes
    return data["prose"], data.get("prose_until", data["last"] if data["prose"] else -1)


def extent_of(fold: Fold | None) -> Extent:
    if fold is None:
        return Extent()
    data = fold.notes
    has_calls = data.get("has_calls") or any(note[2] == "tool" for note in data.get("notes", ()))
    made_at = data.get("made_at", fold.stop)
    return Extent(data["source_size"], data.get("whole_from", 0), made_at, has_calls)


def records_of(digest: Entry, request: int | None) -> tuple[Entry | None, Entry | None]:
    """Split a digest into the record that leads a view, and the one that follows the request."""

    def split() -> tuple[Entry | None, Entry | None]:
        text, covers = digest.message.text, digest.covers
        before, closing, work = text.removesuffix(END_OF_RECORD).rpartition(f"\n{END_OF_RECORD}\n")
        if request is None or WORK not in work.partition("\n")[0]:
            return digest, None
        earlier = digest_entry(before + closing.rstrip(), covers[0], request - 1)
        return earlier, digest_entry(
            work + END_OF_RECORD, request + 1 if earlier else covers[0], covers[-1]
        )

    return digest.cached("records", request, split)


def _with_older_notes(digest: Digest, fold: Fold) -> Digest:
    """Formats 1 and 2 did not tell actions from reads, and kept no days."""
    notes = [_older_note(*note) for note in fold.notes["notes"]]
    for key, value, at in fold.notes.get("traces", ()):  # values that were kept without their call
        notes.append(_older_note(at, at, "tool", "", 0, 1, [[0, "field", value, key, [], None]]))
    requests = [note.first for note in notes if note.kind == "user"][-1:]
    requests = requests if fold.request is None else [fold.request]
    return digest._replace(
        notes=tuple(sorted(notes, key=lambda note: note.first)),
        turns=Turns(digest.last, tuple(requests)),
    )


def _older_note(
    first: int, last: int, speaker: str, name: str, sent: int, returned: int, stored: list[Any]
) -> Note:
    pieces, arguments = [], []
    for order, kind, text, key, path, parent, *_ in stored:
        form: Form = kind if kind in ("line", "attachment") else "sentence"
        if kind == "argument" and not path:
            arguments.append((key, text))
        elif kind != "name":
            form = "field" if kind == "field" or (key and form == "sentence") else form
            pieces.append(Piece(order, form, text, parent, False, key, tuple(path)))
    if speaker != "tool":
        role: Kind = "user" if speaker == "user" else "answer"
        return Note(first, last, "", role, name, tuple(pieces), sent)
    note = Note(first, last, "", "read", name, tuple(pieces), sent, returned, tuple(arguments))
    if returned <= 5 and (result := note.result):
        rest = tuple(each for each in pieces if each not in result)
        note = note._replace(kind="action", outcome=fields_text(result), pieces=rest)
    return note._replace(is_call=True)
