"""The view of buffer and window memory: the last exchanges, verbatim."""

from dataclasses import dataclass
from typing import Any

from turnkeep.limits import whole_number
from turnkeep.log.records import Entry
from turnkeep.log.tail import Tail
from turnkeep.views.groups import assemble, group_entries, is_answer


@dataclass(frozen=True)
class LastExchanges:
    """An exchange that the next user message cut short counts too, or the view had no bound."""

    pairs: int

    def __post_init__(self) -> None:
        whole_number("pairs", self.pairs)

    @property
    def settings(self) -> dict[str, Any]:
        return {"pairs": self.pairs}

    def needs(self, tail: Tail) -> int:
        wanted = None
        for entry in reversed(tail.entries):
            if entry.position < tail.ledger.start:
                break
            if wanted is None and entry.role != "tool":
                wanted = self.pairs if is_answer(entry) else self.pairs + 1
            if wanted and entry.role == "user":
                wanted -= 1
                if not wanted:
                    return entry.position
        return tail.further_back()

    def view(self, tail: Tail) -> list[Entry]:
        return assemble(tail, group_entries(tail.since(self.needs(tail))))
