"""Tells which earlier items a new one repeats or changes."""

from collections.abc import Sequence

from turnkeep._profile.items import Item


def linked(item: Item, earlier: Sequence[Item]) -> Item:
    """`item` with `replaces` and `amends` filled in. `earlier` is oldest first."""
    same = [old for old in earlier if (old.speaker, old.text) == (item.speaker, item.text)]
    inherited = tuple(id_ for old in same for id_ in old.amends)
    return item._replace(repeats=tuple(old.id for old in same), amends=inherited)
