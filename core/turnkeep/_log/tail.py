"""The end of a log, with the few older records that still matter. A view is a function of it."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from turnkeep._log.bookkeeping import apply
from turnkeep._log.branch import WHOLE_LOG, Branch
from turnkeep._log.entry import Entry
from turnkeep._log.ledger import Ledger
from turnkeep._log.records import Arrival, Checkpoint, Fold, Recall, Record, Rewind, Shared, Summary
from turnkeep._log.system_messages import without_replaced
from turnkeep._profile.items import Item
from turnkeep.stores.protocol import NO_LOG, Head

T = TypeVar("T")

Needs = Callable[["Tail"], int]
"""Gives the position from which a view needs every message."""

RecordHashes = tuple[tuple[int, int], ...]
"""Positions, each with a hash of its record. They tell if a store has gone back to a backup."""

_position = attrgetter("position")


class ProfileSources(NamedTuple):
    """What was fetched for the profile beside the log's tail."""

    folded: tuple[Item, ...] = ()
    """The items of the messages under a fold that has no profile of its own."""
    arrivals: tuple[Arrival, ...] = ()
    """The items that the scope shares. One whose text has gone still hides what it replaced."""


class Tail(NamedTuple):
    """Never changed once made, so threads share it without locks."""

    head: Head
    ledger: Ledger
    start: int
    entries: tuple[Entry, ...]
    """Every message of the branch from position `start` on, but for system messages."""
    older: Mapping[int, Record | None]
    """Records in force that are not among the entries, by position."""
    checkpointed: int = 0
    """How many records the latest checkpoint covers."""
    hashes: RecordHashes = ()
    """Of the last record that was read, and of the last of each batch appended since."""
    recalls: Mapping[int, Recall] = {}
    """What was recalled for the requests that it holds, by their positions."""
    branch: Branch = WHOLE_LOG
    bytes_since_checkpoint: int = 0
    """The size of the messages that the latest checkpoint does not cover."""
    origin: object = None
    """The same for all tails that have grown from one reading of the store."""
    profile: ProfileSources = ProfileSources()
    derived: dict[str, tuple[object, Any]] | None = None
    """What `cached` has made of it. With None, nothing is kept."""

    @property
    def systems(self) -> list[Entry]:
        """The system messages in force: the prompt, and then what was added to it."""
        entries = [entry for at in self.ledger.systems if (entry := self.entry(at))]
        if len(entries) < 2:
            return entries
        # Two writers may each have stored the same one, unaware of the other.
        return entries[-1].cached("in force", entries, lambda: without_replaced(entries))

    @property
    def fold_position(self) -> int | None:
        """The latest fold in force that drew on no erased or forgotten text."""
        return self._folds()[-1]

    @property
    def fold(self) -> Fold | None:
        record = None if (position := self.fold_position) is None else self.older.get(position)
        return record if isinstance(record, Fold) else None

    @property
    def summary(self) -> Summary | None:
        record = None if self.ledger.summary is None else self.older.get(self.ledger.summary)
        if not isinstance(record, Summary):
            return None
        return None if self.ledger.forgot_since(record.basis, record.until + 1) else record

    @property
    def shared(self) -> Shared | None:
        record = None if self.ledger.shared is None else self.older.get(self.ledger.shared)
        return record if isinstance(record, Shared) else None

    @property
    def abandoned_by(self) -> dict[int, list[range]]:
        """The ranges that are off the branch, by the position of the rewind that holds them."""
        rewinds = ((at, self.older.get(at)) for at in self.ledger.rewinds)
        return {at: each.ranges(at) for at, each in rewinds if isinstance(each, Rewind)}

    @property
    def folded_to(self) -> int:
        """The position of the first message that `fold` does not cover."""
        if self.fold_position == self.ledger.fold:
            return self.ledger.folded_to
        return fold.stop if (fold := self.fold) else self.ledger.start

    def entry(self, position: int | None) -> Entry | None:
        if position is None:
            return None
        found = self.older.get(position) or next(iter(self.between(position, position + 1)), None)
        return found if isinstance(found, Entry) else None

    def since(self, position: int) -> tuple[Entry, ...]:
        return self.entries[bisect_left(self.entries, position, key=_position) :]

    def between(self, start: int, stop: int) -> list[Entry]:
        """The entries in a range that is within the tail or in force."""
        spans = self.branch.spans(start, min(stop, self.start)) if start < self.start else []
        held = (self.older.get(at) for span in spans for at in span if at in self.branch)
        older = [each for each in held if isinstance(each, Entry) and each.role != "system"]
        first, last = (bisect_left(self.entries, at, key=_position) for at in (start, stop))
        return [*older, *self.entries[first:last]]

    def cached(self, name: str, inputs: object, make: Callable[["Tail"], T]) -> T:
        """What `make` returns for this tail, remembered while it and the inputs stay equal."""
        if self.derived is None:
            return make(self)
        bare = self._replace(hashes=(), derived=None)  # so that what is made holds no cycle
        known = self.derived.get(name)
        if known is None or known[0] != (inputs, bare):
            known = self.derived[name] = (inputs, bare), make(bare)
        made: T = known[1]
        return made

    def further_back(self) -> int:
        """Where to read from next, for a view that has not yet found all that it needs."""
        end = self.branch.last_before(self.start) + 1
        return max(self.ledger.start, end - max(16, len(self.entries)))

    def extended(self, records: Sequence[Record], head: Head, hashes: RecordHashes = ()) -> "Tail":
        """With the records that follow it in the log."""
        ledger, older, checkpointed = self.ledger.copy(), dict(self.older), self.checkpointed
        start, kept, recalls = self.start, self.entries, self.recalls
        entries: list[Entry] = []
        size = self.bytes_since_checkpoint
        for position, record in enumerate(records, self.head.length):
            apply(ledger, position, record)
            if isinstance(record, Entry) and record.role != "system":
                entries.append(record)
                size += record.stored_bytes
            elif isinstance(record, Checkpoint):
                checkpointed, size = max(checkpointed, record.length), 0
            elif isinstance(record, Rewind):  # what the new branch needs is read again
                start, kept, entries, recalls = position + 1, (), [], {}
                older = {at: older[at] for at in record.bases if at in older} | {position: record}
            elif isinstance(record, Recall):
                if not _raced_with_erasure(record, position, ledger):
                    older[position] = record = record._replace(position=position)
                    recalls = {**recalls, record.request: record}
            else:  # if it is not in force, it goes when the tail is trimmed
                older[position] = record
        tail = Tail(
            head=head,
            ledger=ledger,
            start=start,
            entries=kept + tuple(entries),
            older=older,
            checkpointed=checkpointed,
            hashes=hashes,
            recalls=recalls,
            branch=self.branch,
            bytes_since_checkpoint=size,
            origin=self.origin,
            derived={},
        )
        return tail._with_branch() if ledger.rewind >= self.head.length else tail

    def preceded_by(self, records: Sequence[Record], start: int) -> "Tail":
        """With the records from `start` on, which are all that the branch has before the tail."""
        tail, entries = self._with_older(dict(enumerate(records, start))), []
        for position, record in enumerate(records, start):
            if isinstance(record, Entry) and record.role != "system" and position in tail.branch:
                entries.append(record)
        return tail._replace(start=start, entries=(*entries, *self.entries))

    def completed(
        self, needs: Needs, read: Callable[[int, int], Sequence[Record]]
    ) -> tuple["Tail", int]:
        """With all that a view needs, and the position from which it needs every message."""
        tail = self
        while True:
            start, span = needs(tail), tail.missing()
            if start < tail.start and not (span and span.start in tail.ledger.rewinds):
                for span in reversed(tail.branch.spans(start, tail.start)):
                    tail = tail.preceded_by(read(span.start, span.stop), span.start)
                tail = tail._replace(start=start)
            elif span:
                tail = tail._with_older(dict(zip(span, read(span.start, span.stop), strict=True)))
            else:
                return tail, start

    def missing(self) -> range | None:
        """Records in force that are yet to be read, if there are any."""
        # The rewinds come first, since they tell what else counts. All of these may lie
        # in an abandoned range, which is never read.
        notes = (note.position for note in self.ledger.remembered)
        for position in (*self.ledger.rewinds, *self._folds(), *notes, *self._profile_base()):
            if position is not None and position not in self.older:
                return range(position, position + 1)
        for span in self._in_force():
            for position in range(span.start, min(span.stop, self.start)):
                if position not in self.older:
                    return range(position, min(span.stop, self.start))
        return None

    def trimmed(self, start: int) -> "Tail":
        """Without what is before `start` and no longer in force."""
        start = max(start, self.start)
        older = {
            position: self.older.get(position) or self.entry(position)
            for span in self._in_force()
            for position in span
            if position in self.older or self.start <= position < start
        }
        # By its own position, not its request's: reading further back would not find it again.
        recalls = {at: each for at, each in self.recalls.items() if each.position >= start}
        return self._replace(start=start, entries=self.since(start), older=older, recalls=recalls)

    def showing(self, replacements: Mapping[int, Entry | None]) -> "Tail":
        """With other entries, or with none, standing at some positions."""
        if not replacements:
            return self
        shown = [replacements.get(entry.position, entry) for entry in self.entries]
        older = {at: replacements.get(at, record) for at, record in self.older.items()}
        # They may be live text, which must not get into the cache that all objects share.
        return self._replace(entries=tuple(filter(None, shown)), older=older, derived=None)

    def _with_older(self, records: Mapping[int, Record]) -> "Tail":
        """With earlier records among `older`. Those not in force go when it is trimmed."""
        tail = self._replace(older={**records, **self.older})
        if not records.keys().isdisjoint(self.ledger.rewinds):
            tail = tail._with_branch()
        recalls = {
            record.request: record
            for position, record in records.items()
            if isinstance(record, Recall) and position in tail.branch
            if not _raced_with_erasure(record, position, self.ledger)
        }
        return tail._replace(recalls={**recalls, **self.recalls})

    def _with_branch(self) -> "Tail":
        return self._replace(branch=Branch(chain.from_iterable(self.abandoned_by.values())))

    def _folds(self) -> list[int | None]:
        """The fold in force, and those that it builds on, back to one that can be shown."""
        ledger, positions = self.ledger, [position := self.ledger.fold]
        while position is not None and isinstance(fold := self.older.get(position), Fold):
            if not (
                fold.erased or (ledger.forgotten and ledger.forgot_since(fold.basis, fold.stop))
            ):
                break
            positions.append(position := fold.previous)
        return positions

    def _profile_base(self) -> list[int]:
        fold = self.fold
        return [fold.profile_base] if fold and fold.profile_base else []

    def _in_force(self) -> list[range]:
        ledger, fold = self.ledger, self.fold
        single = [*ledger.rewinds, *ledger.systems, ledger.request, ledger.recall, *self._folds()]
        single += [ledger.summary, fold and fold.request, ledger.shared, *self._profile_base()]
        single += [note.position for note in (*ledger.remembered, *ledger.agent_notes)]
        spans = [range(at, at + 1) for at in single if at is not None]
        kept = (self.branch.spans(span.start, span.stop) for span in ledger.kept_spans())
        return spans + [span for parts in kept for span in parts]


def _raced_with_erasure(recall: Recall, position: int, ledger: Ledger) -> bool:
    return recall.basis <= ledger.erasure < position


EMPTY_TAIL = Tail(NO_LOG, Ledger(), 0, (), {})
