"""Tells which earlier items a new one repeats or changes.

An old rule alone is worse than none, and a needless link costs only a line, so `amends` is given
freely. `outdates`, `replaces` and `repeats` cost an item its place, and need far better grounds.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum

from turnkeep._profile import wording
from turnkeep._profile.items import MANNERS, WEAK, Item
from turnkeep._profile.wording import terms
from turnkeep._sentences.splitting import QUOTATION

_BROAD = ("taste", "code", "other")  # two items on one of these most often have nothing in common
_BY_TOPIC = 2  # how many of a topic's latest items a change that names none may touch
_RELATED = 0.3
_SIMILAR = 0.6
_ALIKE = 0.7
_RARE = 3  # items that may share a word which still ties two of them together
_FIRM = 0.6
_MERE_CORRECTION = 0.3  # the strength of what is shown only for the sake of another item
_NEAR = 4  # messages from a statement to "No, the other one"


class _Link(IntEnum):
    AMENDS = 1
    OUTDATES = 2
    REPLACES = 3


def linked(item: Item, earlier: Sequence[Item]) -> Item:
    """`item` with its links to `earlier`, which is oldest first.

    It becomes as strong as what it puts out of force. One of strength 0 counts once it has a link.
    """
    gone = {id_ for old in earlier for id_ in (*old.replaces, *old.repeats)}
    earlier = [
        old
        for old in earlier
        if old.strength and old.id not in gone
        if (old.speaker, old.source) == (item.speaker, "user")
    ]
    if not item.lasting and 0 < item.strength < _FIRM:
        earlier = _in_reach_of_a_one_off(item, earlier)
    own = terms(item.text)
    # Looking for its terms in their text is quicker than finding theirs.
    sharing = [old for old in earlier if not own or any(map(old.text.lower().__contains__, own))]
    gist = wording.gist(item.text), item.about_text
    repeated = [old for old in sharing if (wording.gist(old.text), old.about_text) == gist]
    links = {} if repeated else _links(item, own, sharing, earlier)

    def ids(*kinds: _Link) -> list[str]:
        return [old.id for old in earlier if links.get(old.id) in kinds]

    hidden = repeated + [old for old in earlier if links.get(old.id) == _Link.REPLACES]
    outdated = [old for old in earlier if links.get(old.id) == _Link.OUTDATES]
    touched = repeated + [old for old in earlier if old.id in links]
    least = min(_MERE_CORRECTION, max((old.strength for old in touched), default=0))
    return item._replace(
        repeats=tuple(old.id for old in repeated),
        replaces=tuple(ids(_Link.REPLACES)),
        amends=_joined(ids(_Link.AMENDS, _Link.OUTDATES), *(old.amends for old in hidden)),
        outdates=_joined(ids(_Link.OUTDATES), *(old.outdates for old in hidden)),
        lasting=_lasts(item, touched),
        strength=max(least, item.strength, *(old.strength for old in hidden + outdated)),
    )


def _in_reach_of_a_one_off(item: Item, earlier: list[Item]) -> list[Item]:
    """It may change a lasting rule only if it resembles it, and does not say "this time"."""
    is_confined = wording.FOR_NOW.search(item.text) or wording.IN_THIS_ONE.search(item.text)
    subject = set() if is_confined else _subject(item.text)

    def resembles(text: str) -> bool:
        shared = sum(map(text.lower().__contains__, subject))  # at most, and quick to count
        return 2 * shared >= len(subject) > 0 and _likeness(subject, _subject(text)) >= _SIMILAR

    return [old for old in earlier if not old.lasting or resembles(old.text)]


def _lasts(item: Item, touched: list[Item]) -> bool:
    """A correction goes wherever the original goes, unless it seems to be of a one-off."""
    if not item.strength:
        return item.lasting and any(old.lasting for old in touched)
    return item.lasting or any(old.lasting and old.topic == item.topic for old in touched)


def _joined(*ids: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(id_ for some in ids for id_ in some))


def _links(item: Item, own: set[str], sharing: list[Item], earlier: list[Item]) -> dict[str, _Link]:
    """By id, what it does to earlier items, judged by its words, its topic and its place."""
    here = item.position, item.session

    def elsewhere(items: list[Item]) -> list[Item]:
        return [old for old in items if (old.position, old.session) != here]

    by_words = list(_by_words(item, own, elsewhere(sharing)))
    is_named = any(link > _Link.AMENDS for _, link in by_words)
    found = [*by_words, *_by_topic(item, elsewhere(earlier), is_named=is_named)]
    links: dict[str, _Link] = {}
    for old, link in found or _by_place(item, own, elsewhere(earlier)):
        link = min(link, _at_most(item, old))
        links[old.id] = max(link, links.get(old.id, link))
    return links


def _at_most(item: Item, old: Item) -> _Link:
    """News of one person changes nothing of another's, and only its own denial ends an allergy."""
    if wording.people(item.text) != wording.people(old.text):
        return _Link.AMENDS
    if not wording.VITAL.search(old.text):
        return _Link.REPLACES
    is_denied = wording.TAKING_BACK.search(item.text) and terms(old.text) <= terms(item.text)
    return _Link.OUTDATES if is_denied else _Link.AMENDS


def _by_words(item: Item, own: set[str], sharing: list[Item]) -> Iterator[tuple[Item, _Link]]:
    others = [(old, terms(old.text)) for old in sharing]
    uses = Counter(term for _, its_terms in others for term in own & its_terms)
    subject, is_firm = _subject(item.text), item.strength >= _FIRM
    for old, its_terms in others:
        rare = sum(uses[term] <= _RARE for term in own & its_terms)
        likeness = _likeness(subject, _subject(old.text))
        covered = len(own & its_terms) / max(1, len(its_terms))
        is_revalued = likeness == 1 and _differ_in_value(item, old)
        if not item.strength:
            if rare and old.strength >= WEAK and (item.is_change or likeness >= _ALIKE):
                yield old, _Link.AMENDS
        elif is_firm and item.is_change and own == its_terms:
            yield old, _Link.REPLACES
        elif is_firm and (is_revalued or (item.is_change and rare and covered > 0.5)):
            yield old, _Link.OUTDATES
        elif likeness >= _ALIKE or (rare and (item.is_change or likeness >= _RELATED)):
            yield old, _Link.AMENDS


def _subject(text: str) -> set[str]:
    """Its terms without the values, which are what a change changes."""
    return {term for term in terms(QUOTATION.sub(" ", text)) if not term.isdigit()}


def _likeness(one: set[str], other: set[str]) -> float:
    return 2 * len(one & other) / max(1, len(one) + len(other))


def _differ_in_value(item: Item, old: Item) -> bool:
    """Whether each has a number or a quoted value, and they have none in common."""
    values, old_values = (terms(each.text) - _subject(each.text) for each in (item, old))
    return bool(values and old_values) and values.isdisjoint(old_values)


def _by_topic(item: Item, earlier: list[Item], *, is_named: bool) -> Iterator[tuple[Item, _Link]]:
    """For changes that share no word with the original: "I'm vegan", then "I eat fish now"."""
    if not item.strength and not item.is_change:
        return
    if matters := wording.sole_matters(item.text):
        for old in earlier:
            if matters & wording.sole_matters(old.text):
                yield old, _Link.OUTDATES if item.strength > _MERE_CORRECTION else _Link.AMENDS
    may_change = item.is_change or (item.topic in MANNERS and item.strength >= _FIRM)
    if may_change and item.topic not in _BROAD and not is_named:
        alike = [old for old in earlier if old.topic == item.topic and old.lasting]
        yield from ((old, _Link.AMENDS) for old in alike[-_BY_TOPIC:])


def _by_place(item: Item, own: set[str], earlier: list[Item]) -> list[tuple[Item, _Link]]:
    """For "No, the other one" just after a statement, and for "Forget that" at any time."""
    firm = [old for old in earlier if old.strength >= _FIRM and old.session == item.session]
    if not firm:
        return []
    is_bare = item.about or item.is_change or not item.strength
    is_near = is_bare and item.position - firm[-1].position <= _NEAR
    takes_back = item.is_change and item.strength >= _FIRM and len(own) <= 2
    return [(firm[-1], _Link.AMENDS)] if is_near or takes_back else []
