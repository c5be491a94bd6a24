"""The view of buffer and window memory: the last exchanges, verbatim."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from turnkeep._log.entry import UNSTORED, Entry
from turnkeep._log.tail import Tail
from turnkeep._utils.checks import whole_number
from turnkeep._views.groups import assemble, async_groups, groups_of
from turnkeep._views.pins import pinned_groups, with_pins
from turnkeep._views.policy import Budget, Policy

_MOST_UNANSWERED = 50  # or a session in which nobody answers would have no bound


@dataclass(frozen=True)
class LastExchanges(Policy):
    """The last `pairs` answered exchanges, with the unanswered ones among and after them."""

    pairs: int

    def __post_init__(self) -> None:
        whole_number("pairs", self.pairs)

    @property
    def settings(self) -> dict[str, Any]:
        return {"pairs": self.pairs}

    @property
    def budget(self) -> Budget:
        return Budget(self.pairs, "exchanges")

    def budget_used(self, view: list[Entry]) -> int:
        requests = sum(entry.is_request and entry.position != UNSTORED for entry in view)
        return min(self.pairs, requests)  # the open exchange comes on top of the limit

    def needs(self, tail: Tail) -> int:
        wanted, unanswered = self.pairs, _MOST_UNANSWERED
        pinned = _pinned_exchanges(tail) if tail.ledger.pins else []
        answered, following = False, None
        for entry in reversed(tail.entries):
            if entry.position < tail.ledger.start:
                break
            if entry.is_request:
                wanted, unanswered = wanted - answered, unanswered - (not answered)
                taken = bisect_left(pinned, entry.position) if pinned else 0
                if (wanted <= taken and wanted < self.pairs) or not unanswered:
                    return entry.position
                answered = False
            elif not answered:
                answered = ends_turn(entry, following)
            following = entry
        return tail.further_back()

    def view(self, tail: Tail) -> list[Entry]:
        groups = groups_of(tail, tail.since(self.needs(tail)))
        return assemble(tail, with_pins(pinned_groups(tail) + async_groups(tail, groups), groups))


def ends_turn(entry: Entry, following: Entry | None) -> bool:
    """Whether the turn is answered with this message.

    Structured output and `return_direct` end a turn on a tool's result. An adapter marks that
    result, and otherwise the user's next message shows it. One with an attachment does not, since
    that is how agents are shown screenshots in the middle of a turn.
    """
    if following and following.role == "user" and not following.is_request:
        return False
    if entry.role != "tool":
        return entry.is_answer
    if entry.message.extra.get("ends_turn"):
        return True
    if following is None or following.role != "user":
        return False
    return all(part.type == "text" for part in following.message.parts)


def _pinned_exchanges(tail: Tail) -> list[int]:
    """Each takes the place of an exchange. A pinned request and reply in a row are one."""
    leads = [None, *(group[0] for group in pinned_groups(tail))]
    return [
        lead.position
        for before, lead in pairwise(leads)
        if lead and (lead.role == "user" or not before or before.role != "user")
    ]
