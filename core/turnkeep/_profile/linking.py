"""Tells which earlier items a new one repeats or changes.

An old rule alone is worse than none, and a needless link costs only a line. So `amends` is
generous.
`replaces` and `repeats` hide an item, and are given only where nothing can be lost by it.
"""

import re
from collections.abc import Sequence

from turnkeep._profile.items import WEAK, Item
from turnkeep._profile.wording import terms
from turnkeep._sentences.splitting import QUOTATION

_NARROW = ("language", "name", "contact", "diet", "home")  # two remarks on one of these may clash
_BY_TOPIC = 3  # how many of a topic's latest items a change is taken to touch
_RELATED = 0.5
_ALIKE = 0.75
_RARE = 3  # items that may share a word which still ties two of them together
_NEAR = 2  # messages between a statement and "No, the other one"
_LETTERS = re.compile(r"\w+")


def linked(item: Item, earlier: Sequence[Item]) -> Item:
    """`item` with `repeats`, `replaces` and `amends` filled in. `earlier` is oldest first.

    A correction becomes as strong, and lasts as long, as what it corrects.
    """
    gone = {id_ for old in earlier for id_ in (*old.replaces, *old.repeats)}
    earlier = [
        old
        for old in earlier
        if old.strength
        and old.id not in gone
        and (old.speaker, old.source) == (item.speaker, "user")
    ]
    own = terms(item.text)
    sharing = _sharing(own, earlier)
    repeated = [old for old in sharing if _says_again(item, old)]
    changed = [old for old in _touched(item, own, sharing, earlier) if old not in repeated]
    replaced = [old for old in changed if _replaces(item, own, old)]
    amends = [old.id for old in changed if old not in replaced]
    amends += [id_ for old in (*repeated, *replaced) for id_ in old.amends]
    if not item.lasting:  # "In English this time" leaves the rule as it is
        repeated, replaced = [old for old in repeated if not old.lasting], []
    return item._replace(
        repeats=tuple(old.id for old in repeated),
        replaces=tuple(old.id for old in replaced),
        amends=tuple(dict.fromkeys(amends)),
        strength=max(
            [item.strength, *(old.strength for old in (*repeated, *replaced))]
            + [WEAK for _ in changed if item.lasting]
        ),
    )


def outdates(item: Item, old: Item) -> bool:
    """Whether `item`, which amends `old`, shows by its words that `old` no longer holds."""
    if old.topic == "health" or not item.lasting or item.strength <= WEAK:
        return False
    new_terms, old_terms = _subject(item), _subject(old)
    return _likeness(new_terms, old_terms) >= (_RELATED / 2 if item.is_change else _ALIKE)


def _subject(item: Item) -> set[str]:
    """What it is about, without the quoted values, which are what a change changes."""
    return terms(QUOTATION.sub(" ", item.text))


def _likeness(one: set[str], other: set[str]) -> float:
    return 2 * len(one & other) / max(1, len(one) + len(other))


def _sharing(own: set[str], earlier: Sequence[Item]) -> list[Item]:
    """Those that may have a term in common with it. This is quicker than finding their terms."""
    lowered = [(old, old.text.lower()) for old in earlier]
    return [old for old, text in lowered if not own or any(term in text for term in own)]


def _says_again(item: Item, old: Item) -> bool:
    words, old_words = (_LETTERS.findall(each.text.lower()) for each in (item, old))
    return words == old_words and item.about_text == old.about_text


def _touched(item: Item, own: set[str], sharing: list[Item], earlier: list[Item]) -> list[Item]:
    """The earlier items that it may change."""
    if not item.lasting:
        return []
    shared = [(old, own & terms(old.text)) for old in sharing]
    rare = {term for term in own if sum(term in each for _, each in shared) <= _RARE}
    subject = _subject(item)
    touched = [
        old
        for old, common in shared
        if common
        and (old.position, old.session) != (item.position, item.session)
        and (
            _likeness(subject, _subject(old)) >= _RELATED
            or (common & rare and (item.is_change or (item.strength and item.topic == old.topic)))
        )
    ]
    if item.strength and (item.is_change or item.topic in _NARROW):
        alike = [old for old in earlier if old.topic == item.topic and old.lasting]
        if not touched or item.topic in _NARROW:
            touched += [old for old in alike[-_BY_TOPIC:] if old not in touched]
    if item.about and not touched:
        touched = [
            old
            for old in earlier[-1:]
            if (item.strength and item.is_change)
            or (old.session == item.session and item.position - old.position <= _NEAR)
        ]
    return touched


def _replaces(item: Item, own: set[str], old: Item) -> bool:
    """Whether it is a change that names all that `old` was about."""
    old_terms = terms(old.text)
    is_sure = item.is_change and item.strength > WEAK and old.topic != "health"
    return is_sure and bool(old_terms) and old_terms <= own
