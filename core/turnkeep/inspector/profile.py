"""The items of the profile, and what became of each from one moment to the next."""

from collections.abc import Iterable
from typing import NamedTuple

from turnkeep._log.address import Address
from turnkeep._log.profile_items import folded_items, is_forgotten, notes_in, said_in
from turnkeep._log.refs import ref_to
from turnkeep._log.tail import Tail
from turnkeep._profile import Item
from turnkeep._session.scope_profile import own_items
from turnkeep._utils.quoting import quoted
from turnkeep._views.compact import compaction_of
from turnkeep._views.draft import unfolded
from turnkeep._views.policy import Policy
from turnkeep._views.profile import in_force
from turnkeep.inspector.cards import Deck

_IN_FORCE = "said", "shown", "no room"


class Change(NamedTuple):
    length: int
    """Of the log, at the first moment with this state."""
    state: str
    """A key of `glossary.ITEM_STATES`."""
    successor: int | None
    """The number of the item that took its place."""


class TrackedItem(NamedTuple):
    text: str
    origin: str
    """Who wrote it, and in which session if that is another."""
    ref: str
    """Of its message, if the user said it."""
    message: int | None
    """The index of that message in the transcript, if it is this session's."""
    context: tuple[int, str] | None
    """The index of an earlier message of this session, and the words of it that stand beside it."""
    changes: list[Change]

    @property
    def has_left(self) -> bool:
        return self.changes[-1].state not in _IN_FORCE


class ProfileHistory:
    def __init__(self, deck: Deck) -> None:
        self.items: list[TrackedItem] = []
        self.cards: dict[int, list[int]] = {}
        """For each card that shows the profile, the numbers of its items."""
        self._deck = deck
        self._numbers: dict[str, int] = {}
        self._present: dict[str, Item] = {}
        self._inputs: object = None

    def observe(self, tail: Tail, policy: Policy, view: list[int]) -> None:
        """Note what has changed since the moment before. `view` has the numbers of its cards."""
        compaction = compaction_of(policy)
        if not compaction or not compaction.profile:
            return
        blocks = [number for number in view if self._deck.cards[number].role == "profile"]
        older = [*folded_items(tail, tail.fold), *notes_in(tail)]
        shared = [item for _, item in tail.profile.arrivals]
        recent = [item.id for item in said_in(unfolded(tail), tail, tail.fold)]
        if (inputs := (blocks, older, shared, recent)) == self._inputs:
            return  # as at most moments, and linking the items is slow
        self._inputs, budget = inputs, compaction.profile_budget

        holding = {item.id: item for item in budget.kept(in_force(own_items(tail, budget), shared))}
        shown = self._shown_in(blocks, [*in_force(older, []), *shared])
        present = shown | holding
        for id_, item in (self._present | present).items():
            if id_ in holding:
                state = "shown" if id_ in shown else "said" if id_ in recent else "no room"
                self._note(item, Change(tail.head.length, state, None))
            else:
                self._note(item, self._departure(item, tail, holding.values(), id_ in shown))
        self._present = present

    def _shown_in(self, blocks: list[int], candidates: list[Item]) -> dict[str, Item]:
        shown: dict[str, Item] = {}
        for number in blocks:
            text = "\n".join(block.text for block in self._deck.cards[number].blocks)
            items = {
                each.id: each for each in candidates if each.text and quoted(each.text) in text
            }
            self.cards[number] = list(map(self._number, items.values()))
            shown |= items
        return shown

    def _departure(self, item: Item, tail: Tail, holding: Iterable[Item], is_shown: bool) -> Change:
        length = tail.head.length
        for other in holding:
            has_its_key = item.key and (item.key, item.source) == (other.key, other.source)
            if item.id in other.replaces or has_its_key:
                return Change(length, "outdated" if is_shown else "replaced", self._number(other))
            if item.id in other.repeats:
                return Change(length, "repeated", self._number(other))
        if item.session:
            return Change(length, "withdrawn", None)
        if is_forgotten(item, tail.ledger):
            return Change(length, "forgotten", None)
        if item.position not in tail.branch or item.position < tail.ledger.start:
            return Change(length, "abandoned", None)
        return Change(length, "shown" if is_shown else "crowded out", None)

    def _note(self, item: Item, change: Change) -> None:
        changes = self.items[self._number(item)].changes
        if not changes or changes[-1].state != change.state:
            changes.append(change)

    def _number(self, item: Item) -> int:
        if item.id not in self._numbers:
            self._numbers[item.id] = len(self.items)
            self.items.append(self._tracked(item))
        return self._numbers[item.id]

    def _tracked(self, item: Item) -> TrackedItem:
        origin, index_of = item.speaker or item.source, self._deck.index_of
        ref = ref_to(item.position) if item.source == "user" else ""
        if item.session:
            session = Address.from_store_key(item.session).session_id
            return TrackedItem(item.text, f"{origin} in session {session}", ref, None, None, [])
        context = (index_of(item.about[0]), item.about_text) if item.about else None
        message = index_of(item.position) if ref else None
        return TrackedItem(item.text, origin, ref, message, context, [])
