"""Chooses the items that stay when not all of them fit."""

from collections.abc import Callable, Sequence

from turnkeep._profile.items import SURE, WEAK, Item

_DATE_TOKENS = 8
_CRAMPED = 280  # in less room, the digest can use it better than a doubtful item can
_STEPS = 20
_DAY = 24 * 60 * 60
_WEAK_SHARE = 0.125  # of the room, for all weak items together
_OUTDATED_SHARE = 0.5  # of its strength that an item keeps once it was changed
_SOURCES = ("user", "agent", "application")  # in the order in which they give way


def room(limit: int) -> int:
    """The most tokens that the profile may take in a view of `limit` tokens."""
    return min(limit * 3 // 10, 700 + limit // 8)


def chosen(items: Sequence[Item], room: int, size_of: Callable[[Item], int]) -> list[Item]:
    """Those of `items` that stay, oldest first as they were given, and each with its corrections.

    `room` is in tokens, for the items' lines and their dates. The frame comes on top.
    """
    items = in_force(items)
    corrections: dict[str, list[int]] = {}
    for at, item in enumerate(items):
        for id_ in item.amends:
            corrections.setdefault(id_, []).append(at)
    outdated = {id_ for item in items for id_ in item.outdates}

    # Strength counts in coarse steps, so that of two items about as strong the later stays.
    ranks = [
        (_SOURCES.index(item.source), int(strength * _STEPS - 0.01), at, strength)
        for at, item in enumerate(items)
        for strength in [item.strength * (_OUTDATED_SHARE if item.id in outdated else 1)]
    ]
    sizes = [size_of(item) for item in items]
    days = [None if item.created_at is None else item.created_at // _DAY for item in items]
    kept, dated, weak_room = set[int](), set[float | None]([None]), room * _WEAK_SHARE
    is_cramped = room < _CRAMPED
    for source, _, at, strength in sorted(ranks, reverse=True):
        if is_cramped and not source and (strength < SURE or not items[at].lasting):
            continue
        is_weak = not source and strength < WEAK
        free = min(room, weak_room) if is_weak else room
        if at in kept or sizes[at] > free:
            continue
        group = _with_corrections(at, items, corrections, kept)
        new_days = {days[each] for each in group} - dated
        size = sum(sizes[each] for each in group) + _DATE_TOKENS * len(new_days)
        if size <= free:
            kept |= group
            dated |= new_days
            room -= size
            weak_room -= size if is_weak else 0
    return [items[at] for at in sorted(kept)]


def in_force(items: Sequence[Item]) -> list[Item]:
    """Those that lay something down, and that no later one replaces or says again."""
    gone = {id_ for item in items for id_ in (*item.replaces, *item.repeats)}
    return [
        item for item in items if item.id not in gone and (item.strength or item.source != "user")
    ]


def _with_corrections(
    first: int, items: Sequence[Item], corrections: dict[str, list[int]], kept: set[int]
) -> set[int]:
    """The indexes of an item, its corrections and theirs, less those already kept."""
    group, waiting = set[int](), [first]
    while waiting:
        if (at := waiting.pop()) not in kept and at not in group:
            group.add(at)
            waiting += corrections.get(items[at].id, ())
    return group
