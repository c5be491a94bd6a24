"""Makes a digest of a given size from the one before it and the groups being folded."""

from collections.abc import Iterable, Sequence

from turnkeep.digest.extract import notes_of
from turnkeep.digest.notes import Digest, Note
from turnkeep.digest.rank import ranked
from turnkeep.digest.render import body_of, framed
from turnkeep.log.records import Entry
from turnkeep.text import largest, shorten
from turnkeep.tokens.meter import Meter

PROSE_SHARE = 0.5

_GROUPS_AT_ONCE = 1000

Groups = Sequence[list[Entry]]


def gathered(
    previous: Digest | None, groups: Groups, shown: Groups, meter: Meter, tokens: int
) -> Digest:
    """A digest with about `tokens` of ranked notes, yet to be written."""
    entries = [entry for group in groups for entry in group if entry.position >= 0]
    positions = [entry.position for entry in entries]
    size = sum(entry.whole_size(meter) for entry in entries)
    digest = previous or Digest(min(positions), 0, 0, (), "", "")
    notes, staying = digest.notes, _notes(shown)
    for at in range(0, len(groups), _GROUPS_AT_ONCE):
        merged = sorted([*notes, *_notes(groups[at : at + _GROUPS_AT_ONCE])], key=lambda n: n.first)
        notes = ranked(merged, staying, tokens)
    first, last = min(digest.first, *positions), max(digest.last, *positions)
    return Digest(first, last, digest.source_size + size, notes, digest.prose, "")


def written(digest: Digest, meter: Meter, size: int, share: float) -> Digest:
    """With the best text that is within `size`, and within `share` of what it stands for.

    The text is empty if not even its markers fit.
    """
    room = body_room(digest, meter, size, share)
    if room < 0:
        return digest._replace(text="")
    chars = largest(
        0,
        len(digest.prose),
        lambda chars: meter.text(shorten(digest.prose, chars)) <= room * PROSE_SHARE,
    )
    prose = shorten(digest.prose, chars or 0)
    worst = max((piece.rank for note in digest.notes for piece in note.pieces), default=0)
    ranks = largest(0, worst + 1, lambda n: meter.text(body_of(digest.notes, prose, n)) <= room)
    body = "" if ranks is None else body_of(digest.notes, prose, ranks)
    return digest._replace(text=framed(body, digest.first, digest.last))


def body_room(digest: Digest, meter: Meter, size: int, share: float) -> int:
    # The line breaks around the body may each count alone.
    markers = meter.text(framed("", digest.first, digest.last)) + 2 * meter.text("\n")
    return min(size - markers, int(share * digest.source_size))


def _notes(groups: Iterable[list[Entry]]) -> list[Note]:
    return [note for group in groups for note in notes_of(group)]
