"""Pinned messages, which stay in every view."""

from turnkeep._log.tail import Tail
from turnkeep._views.expansions import with_brought_back
from turnkeep._views.groups import Group, gap, groups_of
from turnkeep._views.providers.reasoning import once_stale


def pinned_groups(tail: Tail) -> list[Group]:
    """Each pinned message with its call or its results, in the order of the log."""
    groups = {
        group[0].position: group
        for pin in tail.ledger.pins
        for group in groups_of(tail, tail.between(pin.start, pin.stop))
        if any(entry.position == pin.position for entry in group)
    }
    return [groups[position] for position in sorted(groups)]


def pins_after_break(pinned: list[Group], tail: Tail) -> list[Group]:
    """Like `after_break`, for groups that stand apart from the rest of their turns."""
    last, request = tail.entry(tail.ledger.lead), tail.ledger.request or 0
    is_over = bool(last and last.is_answer)
    return [
        [once_stale(lead, is_answered=is_over or lead.position < request), *results]
        for lead, *results in pinned
    ]


def with_pins(pinned: list[Group], groups: list[Group]) -> list[Group]:
    """The last groups of a view, after the pinned ones that are not among them."""
    ordered = with_brought_back(groups, [], pinned)
    opens_with_pin = len(ordered) > len(groups) and ordered[0][0].role != "user"
    return [[gap("user")], *ordered] if opens_with_pin else ordered
