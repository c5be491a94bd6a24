"""A later read or write of a thing replaces the earlier one."""

from collections.abc import Hashable, Sequence

from turnkeep._digest.notes import Note, Piece
from turnkeep._digest.signs import is_replaced_text
from turnkeep._digest.terms import identifiers_in

_LEAST_LINE_CHARS = 12


def with_repeats_counted(old: Sequence[Note], new: Sequence[Note]) -> list[Note]:
    """Return the new notes, in which each action knows how often it has been made."""
    times = {note.signature: note.times for note in old if note.kind == "action"}
    counted = []
    for note in new:
        if note.kind == "action":
            times[note.signature] = times.get(note.signature, 0) + 1
            note = note._replace(times=times[note.signature])
        counted.append(note)
    return counted


def without_outdated(
    old: Sequence[Note], new: Sequence[Note], in_view: Sequence[Note]
) -> list[Note]:
    """Return the old and new notes, less what later calls replace, those in view included."""
    things: dict[Hashable, _LaterCalls] = {}
    # An old note has lost pieces, and with them its shape. It did its replacing when it was new.
    old_ids, in_view_ids, kept = set(map(id, old)), set(map(id, in_view)), []
    for note in sorted([*old, *new, *in_view], key=lambda note: (note.first, note.last))[::-1]:
        pruned: Note | None = note
        if note.is_call or note.kind == "plan":
            thing = note.target or (note.name, () if note.kind == "plan" else note.arguments)
            later = things.get(thing) or things.setdefault(thing, _LaterCalls())
            pruned = None if later.repeats(note) else later.pruned(note)
            if id(note) not in old_ids:
                later.add(note)
        if pruned and id(note) not in in_view_ids:
            kept.append(pruned)
    return kept[::-1]


class _LaterCalls:
    """What the later calls on one thing have shown of it."""

    def __init__(self) -> None:
        self._calls: set[Hashable] = set()
        self._has_plan = self._has_whole_text = False
        self._keys: set[str | int] = set()
        self._lines: set[str] = set()

    def add(self, note: Note) -> None:
        self._calls.add((_call_key(note), True))
        if note.failed:
            return
        self._calls.add((_call_key(note), False))
        self._has_plan |= note.kind == "plan"
        is_file = len(note.arguments) == 1 and note.arguments[0][1] == note.target
        texts = {piece.key for piece in note.pieces if piece.form == "code"}
        self._has_whole_text |= is_file and len(texts) == 1 and note.kind != "plan"
        if note.target:
            self._keys |= {_top_key(each) for each in note.result if each.form == "field"} - {""}
        for piece in note.pieces:
            if piece.form in ("code", "line"):
                lines = map(str.strip, piece.text.split("\n"))
                self._lines.update([line for line in lines if len(line) >= _LEAST_LINE_CHARS])

    def repeats(self, note: Note) -> bool:
        """Tell whether a later call takes this one's place. An action that went through stays."""
        if note.kind == "plan":
            return self._has_plan
        may_go = note.failed or note.kind != "action"
        return may_go and bool(self._calls) and (_call_key(note), note.failed) in self._calls

    def pruned(self, note: Note) -> Note:
        if not (self._calls or note.sent):
            return note
        replaced = {key for key in {each.key for each in note.pieces} if is_replaced_text(key)}
        pieces = []
        for piece in note.pieces:
            if piece.form == "field":
                if piece.order < note.sent or _top_key(piece) not in self._keys:
                    pieces.append(piece)
            elif piece.order < note.sent and piece.key in replaced:
                continue
            elif not self._has_whole_text and not self._has_later(piece):
                pieces.append(piece)
        return note._replace(pieces=tuple(pieces))

    def _has_later(self, piece: Piece) -> bool:
        """A line that a later call has too is either shown there or was replaced."""
        return not self._lines.isdisjoint(map(str.strip, piece.text.split("\n")))


def _call_key(note: Note) -> Hashable:
    """The same for a call made twice, unless it returns another thing, as "next" does."""
    returned = () if note.failed or note.target else identifiers_in(note.outcome)[:1]
    first = next((each.text for each in note.pieces[:1] if each.form == "field"), "")
    return note.name, note.arguments, *returned, "" if note.arguments else first


def _top_key(piece: Piece) -> str | int:
    return "" if piece.path and isinstance(piece.path[0], int) else (*piece.path, piece.key)[0]
