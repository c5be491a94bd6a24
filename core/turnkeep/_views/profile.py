"""The profile in a compact view: its block at the head, and what a fold adds to it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from turnkeep._digest.stored import extent_of
from turnkeep._log.entry import Entry
from turnkeep._log.profile_items import (
    corrected_by,
    folded_items,
    hidden_by,
    is_under,
    notes_in,
    place_of,
    said_in,
    tag_of,
    with_links_of,
    with_statements,
    without_spans,
)
from turnkeep._log.records import Arrival, Fold
from turnkeep._log.tail import Tail
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Text
from turnkeep._profile import Item, chosen, line, room, written
from turnkeep._tokens.meter import CHARACTERS, Meter
from turnkeep._utils.quoting import END_OF_PROFILE, quoted
from turnkeep._views.groups import Group, flatten

# In tokens. However small the view, this much is kept to choose from when it has more room.
_LEAST_KEPT = 1500
_MOST_KEPT = 8000
_FRAME_TOKENS = 30  # at least
_CHARS_PER_TOKEN = 4
_ABOVE_ALL_OTHERS = 100.0


class Block(NamedTuple):
    """Some items, and the user message that shows them."""

    items: Sequence[Item] = ()
    entry: Entry | None = None


@dataclass(frozen=True)
class ProfileBudget:
    """Chooses items for a view of some limit."""

    meter: Meter
    limit: int

    @property
    def room(self) -> int:
        return min(room(max(0, self.limit) // self._unit), _MOST_KEPT) * self._unit

    def kept(self, items: Sequence[Item]) -> list[Item]:
        """Those that are worth storing."""
        measured = list(map(self.measured, items))
        return self._chosen(measured, max(self.room, _LEAST_KEPT * self._unit))

    def measured(self, item: Item) -> Item:
        """The item with its size in tokens, which is stored so that no reader counts it again."""
        is_done = item.size or self.meter is CHARACTERS
        return item if is_done else item._replace(size=self.size_of(item))

    def block(self, items: Sequence[Item], size: int, *, arriving: bool = False) -> Block:
        """The best of the items, in a message of at most `size`."""
        for_lines = size - _FRAME_TOKENS * self._unit
        while shown := self._chosen(items, for_lines):
            text = Text(text=written(shown, arriving=arriving))
            entry = Entry.made_up(Message(role="user", parts=(text,)), "profile")
            if (excess := entry.size(self.meter) - size) <= 0:
                return Block(shown, entry)
            for_lines -= max(excess, size // 50)
        return Block()

    def size_of(self, item: Item) -> int:
        return (self.meter is not CHARACTERS and item.size) or self.meter.text(line(item)) + 1

    def _chosen(self, items: Sequence[Item], size: int) -> list[Item]:
        return chosen(items, size, self.size_of) if items and size > 0 else []

    @property
    def _unit(self) -> int:
        return _CHARS_PER_TOKEN if self.meter is CHARACTERS else 1


class Profile:
    """The profile in a view with this fold."""

    def __init__(self, budget: ProfileBudget | None, tail: Tail, fold: Fold | None) -> None:
        """With no `budget`, it is empty."""
        self.head, self.beside = Block(), dict[int, Entry]()
        if budget is None:
            return
        self._budget, self._tail, self._fold = budget, tail, fold
        arrivals, made_at = tail.profile.arrivals, extent_of(fold).made_at
        later = [each for each in arrivals if each.request > made_at and each.item.text]
        self.head = self._head(
            [each for each in arrivals if each.request <= made_at or not each.item.text],
            budget.room,
        )
        self.beside = self._beside(later)
        """For a request, by its position, the items that other sessions had just added."""

    @property
    def entries(self) -> list[Entry]:
        return [*filter(None, [self.head.entry]), *self.beside.values()]

    def within(self, size: int) -> Entry | None:
        """All in one block of at most `size`, for a view that is short of room."""
        if not self.beside and (not self.head.entry or self._size(self.head.entry) <= size):
            return self.head.entry
        return self._head(self._tail.profile.arrivals, min(size, self._budget.room)).entry

    def with_corrections(self, pinned: Entry) -> Entry:
        """A pinned message stands after the profile, so what has changed it is said again there."""
        later = [each for each in self.head.items if pinned.position in self._corrected(each)]
        if not later:
            return pinned
        words = " ".join(quoted(each.text) for each in later)
        note = Text(text=f"[Profile: the user has since said {words}]\n{END_OF_PROFILE}")
        rest = Entry.made_up(Message(role="user", parts=(note,)), "profile")
        return pinned.cached("corrected", note, lambda: pinned.followed_by(rest))

    def _head(self, arrivals: Sequence[Arrival], size: int) -> Block:
        tail, fold = self._tail, self._fold
        folded, notes = folded_items(tail, fold), notes_in(tail)
        if not (folded or notes or arrivals):
            return Block()
        shared = [
            item
            for _, item in arrivals
            # One of this session's own counts once its message has left the view.
            if item.session or not item.text or item.source != "user" or is_under(fold, item)
        ]
        pinned = {pin.position for pin in tail.ledger.pins}

        def block() -> Block:
            items = [
                each._replace(strength=_ABOVE_ALL_OTHERS)
                if pinned & self._corrected(each)
                else each
                for each in in_force([*folded, *notes], shared)
            ]
            return self._budget.block(items, size)

        holder = (fold and fold.entry) or next(iter(tail.entries), None)
        inputs = folded, notes, shared, pinned, self._budget
        name = "profile" if size == self._budget.room else "smaller profile"
        return holder.cached(name, (inputs, size), block) if holder else block()

    def _beside(self, arrivals: Iterable[Arrival]) -> dict[int, Entry]:
        blocks = {}
        for request, group in groupby(arrivals, key=lambda each: each.request):
            items = [item for _, item in group if item.session]
            if entry := self._budget.block(items, self._budget.room, arriving=True).entry:
                blocks[request] = entry
        return blocks

    def _corrected(self, item: Item) -> set[int]:
        """The positions of this session's messages that the item changes."""
        if not self._tail.ledger.pins:
            return set()
        own = tag_of(self._tail.head.generation)
        places = map(place_of, corrected_by(item))
        return {place.position for tag, place in places if tag == own}

    def _size(self, entry: Entry) -> int:
        return entry.size(self._budget.meter)


def in_force(own: Sequence[Item], shared: Sequence[Item]) -> list[Item]:
    """A session's items with those that its scope shares, oldest first.

    Its own may be among the shared ones, where they also have links to other sessions' items.
    """
    items = {item.id: item for item in own}
    for item in shared:
        items[item.id] = with_links_of(items[item.id], item) if item.id in items else item
    hidden = hidden_by(items.values())
    present = (item for item in items.values() if item.text and item.id not in hidden)
    turn = {item.session: at for at, item in enumerate(shared)}  # for ties between sessions
    return sorted(present, key=lambda i: (i.created_at or 0, turn.get(i.session, 0), *i[2:4]))


def after_fold(
    budget: ProfileBudget, tail: Tail, previous: Fold | None, groups: list[Group], folding: set[int]
) -> tuple[tuple[Item, ...], set[str]]:
    """The items for a fold of the groups at these positions, and the ids that a digest can spare.

    Those are the ones that the profile shows, and all that these have replaced.
    """
    said = list(said_in((group[0] for group in groups), tail, previous))
    new = (item for item in said if item.position in folding)
    items = budget.kept(with_statements(folded_items(tail, previous), new, budget.kept))
    read_ahead = {item.position for item in said if item.position not in folding and item.about}
    shown = budget.block(items, budget.room).items
    spared = hidden_by(shown) | {item.id for item in shown}
    return (*items, *(item for item in said if item.position in read_ahead)), spared


def for_digest(groups: list[Group], spared: Iterable[str], tail: Tail) -> list[Group]:
    """The groups without the sentences that stand in the profile, or that were forgotten."""
    spans = defaultdict[int, list[tuple[int, int]]](list)
    for place in (*(place_of(id_)[1] for id_ in spared), *tail.ledger.forgotten):
        spans[place.position].append((place.start, place.stop))
    if spans.keys().isdisjoint(entry.position for entry in flatten(groups)):
        return groups
    return [
        [without_spans(e, spans[e.position]) if e.position in spans else e for e in group]
        for group in groups
    ]
