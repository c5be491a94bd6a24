"""The view of turn memory: the last things said, within a number of characters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from turnkeep._log.entry import UNSTORED, Entry
from turnkeep._log.tail import Tail
from turnkeep._messages.parts import Attachment
from turnkeep._utils.checks import whole_number
from turnkeep._utils.text import clip, largest
from turnkeep._views.groups import Group, assemble, async_groups, gap, group_entries, groups_of
from turnkeep._views.lines import Utterance, as_text, is_utterance, speaker_of, spoken, utterances
from turnkeep._views.pins import pinned_groups, with_pins
from turnkeep._views.policy import Budget, Policy
from turnkeep.errors import BudgetError


@dataclass(frozen=True)
class LastTurns(Policy):
    turns: int
    chars_per_turn: int

    def __post_init__(self) -> None:
        whole_number("turns", self.turns)
        whole_number("chars_per_turn", self.chars_per_turn)

    @property
    def settings(self) -> dict[str, Any]:
        return {"turns": self.turns, "chars_per_turn": self.chars_per_turn}

    @property
    def most_chars(self) -> int:
        return self.turns * self.chars_per_turn

    @property
    def budget(self) -> Budget:
        return Budget(self.turns, "turns")

    def budget_used(self, view: list[Entry]) -> int:
        return sum(is_utterance(entry) for entry in view if entry.position != UNSTORED)

    def needs(self, tail: Tail) -> int:
        wanted = self.turns
        for entry in reversed(tail.entries):
            if entry.position < tail.ledger.start:
                break
            wanted -= bool(_line_chars(entry))
            if not wanted:
                return entry.position
        return tail.further_back()

    def said(self, tail: Tail) -> list[Utterance]:
        """The pinned turns and exactly the last ones that fit, whoever speaks first."""
        pinned = _leads(self._pinned(tail))
        leads = _leads(self._groups(tail))
        kept = {
            lead.position: lead for lead in (*pinned, *leads[self._first_kept(leads, pinned) :])
        }
        turns = [kept[at] for at in sorted(kept) if _line_chars(kept[at])]
        if len(turns) == 1:
            turns = [_clip(turns[0], max(0, self.most_chars - len(f"{speaker_of(turns[0])}: ")))]
        elif pinned:
            turns = _leads(self._clipped(tail, [[turn] for turn in turns]))
        return utterances(turns)

    def view(self, tail: Tail) -> list[Entry]:
        groups, pinned = self._groups(tail), self._pinned(tail)
        kept = groups[self._first_kept(_leads(groups), _leads(pinned)) :]
        if groups and (not kept or kept[0][0].position != tail.ledger.opening):
            opening = next((at for at, group in enumerate(kept) if group[0].is_request), None)
            kept = (
                self._after_request(tail, groups, _leads(pinned))
                if opening is None
                else kept[opening:]
            )
        pinned += map(_silent, async_groups(tail, [*pinned, *kept]))
        return assemble(tail, self._clipped(tail, with_pins(pinned, kept)))

    def _groups(self, tail: Tail) -> list[Group]:
        return groups_of(tail, tail.since(self.needs(tail)))

    def _pinned(self, tail: Tail) -> list[Group]:
        """One turn is always left for the request, so with too many pins the oldest give way."""
        groups = pinned_groups(tail)
        turns = [g for g in groups if _line_chars(g[0]) and g[0].position != tail.ledger.request]
        excess = turns[: max(0, len(turns) + 1 - self.turns)]
        return [group for group in groups if group not in excess]

    def _first_kept(self, leads: Sequence[Entry], beside: Sequence[Entry]) -> int:
        """Where the turns that fit beside some others begin. The last is kept even if too long."""
        sizes = {entry.position: _line_chars(entry) for entry in beside}
        turns, chars = self.turns - sum(map(bool, sizes.values())), sum(sizes.values())
        first = len(leads)
        for at in reversed(range(len(leads))):
            if leads[at].position in sizes:
                first = at
            elif size := _line_chars(leads[at]):
                chars += size
                # Each size includes a line break, which the last line does not have.
                if turns <= 0 or (chars - 1 > self.most_chars and first < len(leads)):
                    return first if first < len(leads) else at + 1
                turns, first = turns - 1, at
        return 0

    def _after_request(self, tail: Tail, groups: list[Group], pinned: list[Entry]) -> list[Group]:
        """The request is older than the turns that fit, so it takes the place of the oldest."""
        request = group_entries([tail.entry(tail.ledger.request) or gap("user")])[0]
        later = [group for group in groups if group[0].position > request[0].position]
        kept = later[self._first_kept(_leads(later), [*pinned, request[0]]) :]
        if later and not kept and later[-1][0].calls:
            # No turn is left for its words, but without the round the agent would repeat the call.
            kept = [_silent(later[-1])]
        return [request, *kept]

    def _clipped(self, tail: Tail, groups: list[Group]) -> list[Group]:
        """Where there are pins, the other turns are cut first, then the pins, then the request."""
        pinned = {group[0].position for group in pinned_groups(tail)}
        request = {tail.ledger.request}
        for spared in (pinned | request, request, set()) if pinned else (set(),):
            if clipped := self._clipped_but(groups, spared):
                return clipped
        if len(turns := [group for group in groups if _line_chars(group[0])]) > 1:
            # No room for even the start of each: only the request stays.
            return self._clipped(tail, [g for g in turns if g[0].position in request] or turns[:1])
        if not groups:
            return groups
        raise BudgetError(f"turns × chars_per_turn is {self.most_chars}: too few for a request")

    def _clipped_but(self, groups: list[Group], spared: set[int | None]) -> list[Group] | None:
        def clipped(chars: int) -> list[Group]:
            return [
                group if group[0].position in spared else [_clip(group[0], chars), *group[1:]]
                for group in groups
            ]

        def fits(groups: list[Group]) -> bool:
            return sum(_line_chars(group[0]) for group in groups) - 1 <= self.most_chars

        if fits(groups):
            return groups
        chars = largest(1, self.most_chars, lambda chars: fits(clipped(chars)))
        return clipped(chars) if chars else None


def _leads(groups: list[Group]) -> list[Entry]:
    return [group[0] for group in groups]


def _silent(group: Group) -> Group:
    """Return a round of calls without the words beside them, so that it takes no turn."""
    lead, *results = group
    if not _line_chars(lead):
        return group
    parts = (part for part in lead.message.parts if part.type in ("tool_call", "reasoning"))
    return [lead.shown_as(lead.message.with_parts(parts), "shortened"), *results]


def _clip(entry: Entry, chars: int) -> Entry:
    """Attachments stay, unless their labels would crowd out the text."""
    message, said = entry.message, spoken(entry)
    if len(said) <= chars or not _line_chars(entry):
        return entry
    labels = len(said) - len(message.text)
    if labels < chars // 2:
        return entry.shown_as(
            message.with_text(clip(message.text, chars - labels, entry.ref)), "shortened"
        )
    parts = (part for part in message.parts if not isinstance(part, Attachment))
    return entry.shown_as(
        message.with_parts(parts).with_text(clip(said, chars, entry.ref)), "shortened"
    )


def _line_chars(entry: Entry) -> int:
    """The length of its line in `text()`, with a line break. Zero if it is no turn."""
    return entry.cached(
        "line", None, lambda: len(as_text(utterances([entry]))) + 1 if is_utterance(entry) else 0
    )
