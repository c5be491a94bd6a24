"""How much of a view a provider could have cached, and what broke the rest."""

from collections.abc import Sequence

from turnkeep._log.entry import Entry
from turnkeep._log.records import Erasure, Fold, Forgotten, Record, Remembered, Rewind, Shared
from turnkeep._utils.text import largest
from turnkeep.inspector.cards import Card, Deck
from turnkeep.inspector.moment import Moment


def shared_start(one: list[int], other: list[int]) -> int:
    return largest(0, min(len(one), len(other)), lambda count: one[:count] == other[:count]) or 0


def cached_cards(before: Moment, now: Moment, deck: Deck, records: Sequence[Record]) -> int:
    """How many cards at the start say the same in both views. `records` came between them."""
    count = shared_start(before.view, now.view)
    for one, other in zip(before.view[count:], now.view[count:], strict=False):
        was, card = deck.cards[one], deck.cards[other]
        if (was.role, was.blocks) != (card.role, card.blocks):
            break
        count += 1
    # Text that is gone from the log is missing from both views, though the model got it before.
    for record in records if before.situation.remade else ():
        cards = (deck.cards[number] for number in before.view[:count])
        count = next((at for at, card in enumerate(cards) if _lost_text(card, record, deck)), count)
    return count


def causes_of_break(
    before: Moment, now: Moment, cards: Sequence[Card], records: Sequence[Record]
) -> tuple[str, ...]:
    """What happened between the moments that changes views, or else how the view has changed."""
    at, was, has = now.cached_cards, before.situation, now.situation
    first_changed = [cards[number] for number in before.view[at : at + 1] + now.view[at : at + 1]]
    roles, kinds = {card.role for card in first_changed}, set(map(type, records))
    has_new_system = any(isinstance(each, Entry) and each.role == "system" for each in records)
    if has.start > was.start:
        return ("restart",)
    if Rewind in kinds:
        return ("rewind",)
    events = {
        "settings": has.settings != was.settings,
        "erasure": Erasure in kinds,
        "system": has_new_system and "system" in roles,
        "remembered": Remembered in kinds and "profile" in roles,
        "forgotten": Forgotten in kinds and Erasure not in kinds,
        "shared": Shared in kinds and "profile" in roles,
        "fold": Fold in kinds,
        "pin": any(index < before.at for index in {*has.pinned} - {*was.pinned}),
        "unpin": bool({*was.pinned} - {*has.pinned}),
        "expand": bool({*has.expanded} - {*was.expanded}),
        "expired": bool({*was.expanded} - {*has.expanded}),
    }
    return tuple(name for name, happened in events.items() if happened) or (_change(first_changed),)


def _lost_text(card: Card, record: Record, deck: Deck) -> bool:
    """Whether the record may have taken text from this card, or from just before it."""
    if isinstance(record, Erasure):
        covers_it = card.covers is not None and deck.index_of(record.start) < card.covers[1]
        return covers_it or "erased" in card.marks
    return isinstance(record, Forgotten) and not record.stop and card.role != "system"


def _change(cards: list[Card]) -> str:
    """How the first card that differs does so, given what stood there and what stands there now."""
    was, now = cards[0], cards[-1]
    marks = {*was.marks, *now.marks}
    for role in ("profile", "digest", "recalled"):
        if role in (was.role, now.role):
            return role
    if len(cards) == 2 and was.ref and was.ref == now.ref:
        return "cut" if marks & {"shortened", "summarised"} else "provider"
    return "placeholder" if "placeholder" in marks and now.role != "user" else "limit"
