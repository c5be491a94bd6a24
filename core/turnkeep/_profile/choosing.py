"""Chooses the items that stay when not all of them fit."""

from collections.abc import Callable, Sequence

from turnkeep._profile.items import Item
from turnkeep._profile.writing import day_of

_DATE_TOKENS = 8
_SOURCES = ("user", "agent", "application")  # in the order in which they give way


def room(limit: int) -> int:
    """The most tokens that the profile may take in a view of `limit` tokens."""
    return min(limit * 3 // 10, 700 + limit // 8)


def chosen(items: Sequence[Item], room: int, size_of: Callable[[Item], int]) -> list[Item]:
    """Those of `items` that stay, oldest first as they were given, and each with its corrections.

    `room` is in tokens, for the items' lines and their dates. The frame comes on top.
    """
    replaced = {id_ for item in items for id_ in (*item.replaces, *item.repeats)}
    items = [item for item in items if item.id not in replaced]
    corrections: dict[str, list[int]] = {}
    for at, item in enumerate(items):
        for id_ in item.amends:
            corrections.setdefault(id_, []).append(at)

    def rank(at: int) -> tuple[int, float, int]:
        item = items[at]
        return _SOURCES.index(item.source), item.strength / (1 + (item.id in corrections)), at

    kept, days = set[int](), {""}
    for at in sorted(range(len(items)), key=rank, reverse=True):
        group, waiting = set[int](), [at]
        while waiting:
            if (each := waiting.pop()) not in kept and each not in group:
                group.add(each)
                waiting += corrections.get(items[each].id, ())
        new_days = {day_of(items[each]) for each in group} - days
        size = sum(size_of(items[each]) for each in group) + _DATE_TOKENS * len(new_days)
        if size <= room:
            kept, days, room = kept | group, days | new_days, room - size
    return [items[at] for at in sorted(kept)]
