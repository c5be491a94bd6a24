"""Chooses the items that stay when not all of them fit."""

from collections.abc import Callable, Sequence

from turnkeep._profile.items import WEAK, Item
from turnkeep._profile.writing import day_of

_DATE_TOKENS = 8
_WEAK_TOKENS = 80  # for all weak items together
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

    def rank(at: int) -> tuple[int, int, int]:
        item = items[at]
        strength = item.strength * (_OUTDATED_SHARE if item.id in outdated else 1)
        # In coarse steps, so that of two about as strong the later stays.
        return _SOURCES.index(item.source), int(strength * 10 - 0.01), at

    kept, days, weak_room = set[int](), {""}, _WEAK_TOKENS
    for at in sorted(range(len(items)), key=rank, reverse=True):
        group = _with_corrections(at, items, corrections, kept)
        new_days = {day_of(items[each]) for each in group} - days
        size = sum(size_of(items[each]) for each in group) + _DATE_TOKENS * len(new_days)
        if items[at].source == "user" and items[at].strength < WEAK:
            weak_room -= size
            if weak_room < 0:
                continue
        if size <= room:
            kept, days, room = kept | group, days | new_days, room - size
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
