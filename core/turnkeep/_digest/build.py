"""Makes a digest of a given size from the one before it and the groups being folded."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from turnkeep._digest.extract import notes_of
from turnkeep._digest.in_use import most_used, with_uses_in
from turnkeep._digest.notes import Digest, Note
from turnkeep._digest.outdated import with_repeats_counted, without_outdated
from turnkeep._digest.render import (
    PARTIAL,
    PARTIAL_IN_BRIEF,
    PARTIAL_TOO,
    framed,
    joined,
    note_lines,
)
from turnkeep._digest.selection import Selection
from turnkeep._digest.signs import only_reads
from turnkeep._log.entry import UNSTORED, Entry
from turnkeep._log.refs import ref_to
from turnkeep._tokens.meter import CHARACTERS, Meter, most_that_fits
from turnkeep._utils.quoting import quoted
from turnkeep._utils.text import shorten

PROSE_SHARE = 0.5

# The notes are costed roughly, so a few more are kept than the text can hold.
_SPARE_NOTES = 1.15
# However small its text, a digest keeps notes of this size to choose from at later folds.
_LEAST_NOTES_TOKENS = 1600
_LEAST_BATCH_PIECES = 20_000
_TOKENS_PER_USE = 5
_NOTABLE_GAP = 20  # messages
_BRIEF_FRAME_BELOW = 700  # tokens

Groups = Sequence[list[Entry]]


class Sizes(NamedTuple):
    """The limits on a digest's text."""

    meter: Meter
    most: int
    share: float
    """Of all that it stands for, its frames aside."""
    talk: int
    """The most for what was said, beside the task. Recall brings back the rest."""

    def tokens(self, size: int) -> int:
        return size // 3 if self.meter is CHARACTERS else size


class Builder:
    """A digest that is being made.

    Args:
        digest: With all the notes that there are to choose from.
        in_view: The notes of the messages that stay in the view.
        request: The position of a user message that stays, though some work after it is folded.
        usual: The sizes for which notes are kept for later folds.
    """

    def __init__(
        self, digest: Digest, in_view: Sequence[Note], request: int | None, usual: Sizes
    ) -> None:
        self.digest, self._in_view, self._request = digest, in_view, request
        self._kept_tokens = max(_LEAST_NOTES_TOKENS, int(_SPARE_NOTES * usual.tokens(usual.most)))
        self._talk_tokens = usual.tokens(usual.talk)
        self._selection: Selection | None = None

    @classmethod
    def after(
        cls, previous: Digest, groups: Groups, staying: Groups, request: int | None, sizes: Sizes
    ) -> "Builder":
        """Begin the digest that stands for `groups` too, but for the request among them."""
        notes, turns = notes_of(groups, previous.turns)
        in_view, later_turns = notes_of(staying, turns)
        in_view += [note for note in notes if note.first == request]
        new = [note for note in notes if note.first != request]
        builder = cls(previous, in_view, request, sizes)
        folded = (entry for group in groups if group[0].position != request for entry in group)
        if entries := [entry for entry in folded if entry.position != UNSTORED]:
            first, *_ = positions = sorted(entry.position for entry in entries)
            size = sum(entry.whole_size(sizes.meter) for entry in entries)
            builder.digest = previous._replace(
                first=min(previous.first, first) if previous.source_size else first,
                last=max(previous.last, positions[-1]),
                source_size=previous.source_size + size,
                turns=turns,
                open_request=max(later_turns.requests, default=-1),
                calls=previous.calls if turns.requests == previous.turns.requests else {},
            )
            for batch in _batches(new, max(_LEAST_BATCH_PIECES, sizes.most)):
                builder._add(batch, is_first=batch[0] is new[0])
        return builder

    @classmethod
    def again(cls, digest: Digest, staying: Groups, request: int | None, sizes: Sizes) -> "Builder":
        """Begin a shorter text of a digest that was made."""
        return cls(digest, notes_of(staying, digest.turns)[0], request, sizes)

    def room(self, sizes: Sizes) -> int:
        """Return the size that is left inside the frame."""
        # The line breaks around a body may each count alone.
        frame = sizes.meter.text(self._records(sizes, "", [])) + 2 * sizes.meter.text("\n")
        return min(sizes.most - frame, int(sizes.share * self.digest.source_size))

    def text(self, sizes: Sizes) -> str:
        """Return the best text within the sizes. It is empty if not even its frame fits."""
        digest, room, measure = self.digest, self.room(sizes), sizes.meter.text
        if room < 0 or not digest.source_size:
            return ""
        prose_room = int(room * PROSE_SHARE)
        chars = most_that_fits(lambda n: measure(self._prose(n)), len(digest.prose), prose_room)
        prose, tokens = self._prose(chars), sizes.tokens(room)
        selection = self._filled(tokens - sizes.tokens(measure(prose)))
        self._filled(self._kept_tokens)

        @cache
        def text(cost: int) -> str:
            count = bisect_right(selection.costs, cost) - 1
            return self._records(sizes, prose, selection.notes(count))

        limit = min(sizes.most, room + measure(self._records(sizes, "", [])))
        most = min(selection.costs[-1], tokens * 5 // 4)
        return text(most_that_fits(lambda cost: measure(text(cost)), most, limit, nearly=0.95))

    def worth_keeping(self) -> Digest:
        """Return the digest with only what later folds may need."""
        selection = self._selection or self._filled(self._kept_tokens)
        selection.keep_lists()
        uses = most_used(self.digest.uses, self._kept_tokens // _TOKENS_PER_USE)
        return self.digest._replace(notes=tuple(selection.notes(len(selection.steps))), uses=uses)

    def _add(self, new: list[Note], *, is_first: bool) -> None:
        digest = self.digest if is_first else self.worth_keeping()
        done = (each for each in new if each.is_call and each.first > digest.request)
        counted = with_repeats_counted(digest.notes, new)
        self._selection = None
        self.digest = digest._replace(
            notes=tuple(without_outdated(digest.notes, counted, self._in_view)),
            uses=with_uses_in(new, digest.uses),
            calls=Counter(digest.calls) + Counter(each.name for each in done if not each.failed),
        )

    def _filled(self, tokens: int) -> Selection:
        if self._selection is None:
            self._selection = Selection(self.digest, self._in_view, self._kept_tokens)
        self._selection.fill(tokens, self._talk_tokens)
        return self._selection

    def _prose(self, chars: int) -> str:
        digest = self.digest
        ref = ref_to(digest.first, max(digest.first, digest.prose_until))
        return f"{ref} summary: {quoted(shorten(digest.prose, chars))}" if chars else ""

    def _records(self, sizes: Sizes, prose: str, notes: list[Note]) -> str:
        """One record of what came before the request that stays, and one of the work after it."""
        digest, is_brief = self.digest, sizes.tokens(sizes.most) < _BRIEF_FRAME_BELOW
        request = digest.last if self._request is None else self._request
        work = [note for note in notes if note.first > request]
        lines = partial(note_lines, since=digest.request, is_brief=is_brief)
        caution = PARTIAL_IN_BRIEF if is_brief else PARTIAL
        calls = digest.calls if notes else {}
        if is_brief or sizes.tokens(int(sizes.share * digest.source_size)) < _BRIEF_FRAME_BELOW:
            # A read that is done again does no harm, so its count gives way.
            calls = {name: count for name, count in calls.items() if not only_reads(name)}
        if notes and not (prose or is_brief) and notes[0].first - digest.first > _NOTABLE_GAP:
            prose = f"{ref_to(digest.first, notes[0].first - 1)}: not shown"
        has_work = work or (calls and request == digest.request < digest.last)
        if not has_work and digest.first <= request:
            body = joined(prose, lines(notes, calls))
            return framed(body, digest.first, digest.last, caution)
        if earlier := notes[: len(notes) - len(work)]:
            before = framed(joined(prose, lines(earlier, {})), digest.first, request - 1, caution)
            after = framed(lines(work, calls), request + 1, digest.last, PARTIAL_TOO, is_work=True)
            return joined(before, after)
        body = joined(prose, lines(work, calls))
        return framed(body, digest.first, digest.last, caution, is_work=True)


def _batches(notes: list[Note], most_pieces: int) -> Iterator[list[Note]]:
    """A history that was added all at once is taken in parts, which bounds the memory needed."""
    batch, pieces = list[Note](), 0
    for note in notes:
        batch.append(note)
        if (pieces := pieces + 1 + len(note.pieces)) >= most_pieces:
            yield batch
            batch, pieces = [], 0
    if batch:
        yield batch
