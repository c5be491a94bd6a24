"""Makes a digest of a given size from the one before it and the groups being folded."""

from collections.abc import Callable, Iterable, Sequence

from turnkeep.digest.extract import notes_of
from turnkeep.digest.notes import Digest, Note
from turnkeep.digest.rank import ranked
from turnkeep.digest.render import framed, joined, note_lines, prose_line, traces_line
from turnkeep.digest.traces import faded, with_traces_of
from turnkeep.log.records import Entry
from turnkeep.text import largest, shorten
from turnkeep.tokens.meter import Meter

PROSE_SHARE = 0.5

_TRACES_SHARE = 0.25
_GROUPS_AT_ONCE = 1000

Groups = Sequence[list[Entry]]


def gathered(
    previous: Digest | None, groups: Groups, shown: Groups, meter: Meter, tokens: int
) -> Digest:
    """A digest with about `tokens` of ranked notes, yet to be written."""
    entries = [entry for group in groups for entry in group if entry.position >= 0]
    positions = [entry.position for entry in entries]
    size = sum(entry.whole_size(meter) for entry in entries)
    digest, staying = previous or Digest(min(positions), 0), _notes(shown)
    for at in range(0, len(groups), _GROUPS_AT_ONCE):
        new = _notes(groups[at : at + _GROUPS_AT_ONCE])
        merged = sorted([*digest.notes, *new], key=lambda note: note.first)
        notes, key_ranks = ranked(merged, staying, tokens)
        traces = with_traces_of(merged, digest.traces)
        digest = digest._replace(notes=notes, key_ranks=key_ranks, traces=traces)
    first, last = min(digest.first, *positions), max(digest.last, *positions)
    return digest._replace(first=first, last=last, source_size=digest.source_size + size, text="")


def written(digest: Digest, meter: Meter, size: int, share: float, usual_size: int) -> Digest:
    """With the best text within `size` and within `share` of what it stands for.

    Only key pieces take it past `usual_size`. The text is empty if not even its markers fit.
    """
    room = body_room(digest, meter, size, share)
    if room < 0:
        return digest._replace(text="")
    usual_room = body_room(digest, meter, usual_size, share)

    def within(most: float, count: int, write: Callable[[int], str]) -> str:
        return write(largest(0, count, lambda n: meter.text(write(n)) <= most) or 0)

    prose = within(
        room * PROSE_SHARE, len(digest.prose), lambda n: prose_line(shorten(digest.prose, n))
    )

    def body(traces: str) -> str:
        def fits(ranks: int) -> bool:
            text = joined(prose, traces, note_lines(digest.notes, ranks))
            return meter.text(text) <= (room if ranks <= digest.key_ranks else usual_room)

        worst = max((piece.rank for note in digest.notes for piece in note.pieces), default=0)
        return joined(prose, traces, note_lines(digest.notes, largest(0, worst + 1, fits) or 0))

    text = body("")
    if lost := faded(digest, text):
        text = body(within(room * _TRACES_SHARE, len(lost), lambda n: traces_line(lost[:n])))
    return digest._replace(text=framed(text, digest.first, digest.last))


def body_room(digest: Digest, meter: Meter, size: int, share: float) -> int:
    # The line breaks around the body may each count alone.
    markers = meter.text(framed("", digest.first, digest.last)) + 2 * meter.text("\n")
    return min(size - markers, int(share * digest.source_size))


def _notes(groups: Iterable[list[Entry]]) -> list[Note]:
    return [note for group in groups for note in notes_of(group)]
