"""The kinds of record in a log. A record's position is its place in the log, from 0."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from turnkeep._log.branch import Branch
from turnkeep._log.entry import Entry
from turnkeep._log.ledger import Expansion as Expansion
from turnkeep._log.ledger import Forgotten as Forgotten
from turnkeep._log.ledger import Ledger
from turnkeep._log.ledger import Pin as Pin
from turnkeep._profile.items import Item


class Fold(NamedTuple):
    """A digest stands for the messages at positions `start` up to `stop`."""

    start: int
    stop: int
    request: int | None
    """A user message in that range that was still the latest, and so stays in the view."""
    entry: Entry | None
    """The digest's text as a user message. None if there was no room for any."""
    notes: dict[str, Any]
    """What the next fold builds on, as JSON data. Most readers need only the text."""
    notes_version: int = 2
    basis: int = 0
    """The length of the log that it was made from."""
    previous: int | None = None
    """The position of the fold that it builds on."""
    replaces: int | None = None
    """The position of a fold whose place it takes, even if it covers no more."""
    erased: bool = False
    """It may have quoted an erased message, so it has no text. Views go back to `previous`."""
    profile: tuple[Item | int, ...] | None = None
    """What the user laid down in the messages that it covers. None if that was not looked for."""
    profile_base: int | None = None
    """An earlier fold. A number in `profile` stands for that one's item in this place."""

    def emptied(self) -> "Fold":
        return self._replace(entry=None, notes={}, erased=True, profile=None, profile_base=None)


class Summary(NamedTuple):
    """A summarizer's prose for the messages up to a position, which waits for the next fold."""

    prose: str
    until: int
    basis: int = 0
    """The length of the log that it was written from."""

    def emptied(self) -> "Summary":
        return self._replace(prose="", until=-1)


class OtherSession(NamedTuple):
    """The log of another session."""

    key: str
    generation: str


class Passage(NamedTuple):
    """A stretch of an earlier message. Its time and text are not stored, but read from there."""

    position: int
    start: int
    stop: int
    """The range of characters in the message's text."""
    speaker: str = ""
    created_at: float | None = None
    text: str = ""
    source: OtherSession | None = None
    """With one, not even its speaker is stored, so that nothing outlives that session."""


class Recall(NamedTuple):
    """The passages that came back with the request at a position."""

    request: int
    passages: tuple[Passage, ...]
    basis: int = 0
    """The length of the log that they were picked from."""
    position: int = -1
    """Its own, once it is in a log."""

    def emptied(self) -> "Recall":
        return self._replace(passages=())

    def without(self, erased: range) -> "Recall":
        """The choice of passages tells of the request too, so they all go if that is erased."""
        kept = (each for each in self.passages if each.source or each.position not in erased)
        return self._replace(passages=() if self.request in erased else tuple(kept))


class Remembered(NamedTuple):
    """An item of the profile that the application or an agent wrote."""

    text: str
    source: str
    created_at: float
    key: str | None = None
    """A hash of the key that it was given."""
    request: int | None = None
    """For an agent's note: the request that it was working on."""


class Arrival(NamedTuple):
    """An item of the scope's profile, without its text."""

    request: int
    """The request beside which it first stood, or -1 if it went straight to the head."""
    item: Item


class Shared(NamedTuple):
    """What views show of the scope's profile, from here on."""

    arrivals: tuple[Arrival, ...]
    published: int
    """The scope has this session's own items up to this position."""


class Restart(NamedTuple):
    """Later views leave out all that came before."""


class Unpin(NamedTuple):
    position: int


class Annotation(NamedTuple):
    """Values to merge into the metadata of a message, or for None of the session."""

    position: int | None
    values: dict[str, Any]
    earlier: tuple[tuple[int, int], ...] = ()
    basis: int = 0
    """Now and then, all late annotations of this block among the first `basis` records.

    Each is the position of a message and of its annotation.
    """
    hidden: bool = False
    """The values are an adapter's state for the session, and no part of its metadata."""


class Rewind(NamedTuple):
    """The branch goes on from the log as it was when it had `to` records."""

    to: int
    ledger: Ledger
    steps: list[int]
    """The ledger then, and ranges that were off the branch, as the steps between their ends."""
    asked: bool = False
    """Whether the application called `rewind`. Otherwise an adapter followed its framework."""
    bases: tuple[int, ...] = ()
    """The positions of the earlier rewinds that hold the other ranges."""

    @classmethod
    def of(
        cls, to: int, ledger: Ledger, earlier: Mapping[int, Sequence[range]], asked: bool = False
    ) -> "Rewind":
        """A rewind to a branch that lacks the ranges which the `earlier` rewinds hold.

        It takes over those of the latest ones while they have no more than it does. So, as with the
        digits of a binary counter, records stay small on average and a reader needs few of them.
        """
        bases, taken = sorted(earlier), list[range]()
        while bases and len(earlier[bases[-1]]) <= len(taken) + 1:
            taken += earlier[bases.pop()]
        return cls.standing_alone(to, ledger, Branch(taken))._replace(asked=asked, bases=(*bases,))

    @classmethod
    def standing_alone(cls, to: int, ledger: Ledger, branch: Branch) -> "Rewind":
        """A rewind that holds all the ranges that are off the branch."""
        ends = [0, *(end for span in branch.abandoned for end in (span.start, span.stop))]
        return cls(to, ledger, [after - before for before, after in pairwise(ends)])

    def ranges(self, position: int) -> list[range]:
        """The abandoned ranges that this record holds, given its own position."""
        ends = list(accumulate(self.steps))
        return [*map(range, ends[::2], ends[1::2]), range(self.to, position + 1)]

    def branch_at(self, position: int, log: Sequence["Record"]) -> Branch:
        """The branch that begins with this record, given its position among all the records."""
        rewinds = [(at, each) for at in self.bases if isinstance(each := log[at], Rewind)]
        return Branch(span for at, each in (*rewinds, (position, self)) for span in each.ranges(at))


class Erasure(NamedTuple):
    """The messages from `start` up to `stop` were overwritten, so every cache must go."""

    start: int
    stop: int


class ViewSettings(NamedTuple):
    """The kind of memory and the settings of its view, from here on."""

    values: dict[str, Any]
    late: bool = False
    """Written after the messages that it applies to, as another writer got in before them."""
    ttl: float | None = None
    """The session's `ttl` from here on, with 0 for none. None leaves it as it is."""


class Checkpoint(NamedTuple):
    """The ledger of the first `length` records, so that a reader need not go through them."""

    length: int
    ledger: Ledger


class Damaged(NamedTuple):
    """Stands for bytes that can't be read. Only an erasure goes on past one."""

    role: str | None = None
    """If they still begin like a message's record."""


Record = (
    Entry
    | Fold
    | Summary
    | Recall
    | Remembered
    | Forgotten
    | Shared
    | Expansion
    | Pin
    | Unpin
    | Annotation
    | Restart
    | Rewind
    | Erasure
    | ViewSettings
    | Checkpoint
)
