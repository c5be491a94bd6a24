"""Why a view leaves messages out, and which of its limits binds."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from turnkeep._log.entry import UNSTORED, Entry
from turnkeep._log.records import Record, Rewind
from turnkeep._log.tail import Tail
from turnkeep._views.exchanges import LastExchanges
from turnkeep._views.groups import group_entries
from turnkeep._views.lines import as_text, utterances
from turnkeep._views.policy import Policy
from turnkeep._views.turns import LastTurns


class Gauge(NamedTuple):
    """How much of one limit a view uses."""

    used: int
    limit: int
    unit: str
    binds: bool = False
    """Of several limits, whether this is the one that keeps the view from holding more."""


Cut = tuple[int, str]
"""A place, and the fate of the messages before it that are not shown and that no cut has met."""


def limits_of(policy: Policy, tail: Tail, view: list[Entry]) -> tuple[list[Gauge], list[Cut]]:
    """A gauge for each limit, and the cuts by position, in order and up to the end of the log."""
    gauge = Gauge(policy.budget_used(view), policy.budget.limit, policy.budget.unit)
    if not view:
        return [gauge], [(tail.head.length, "no room")]
    if isinstance(policy, LastTurns):
        return _of_turns(policy, tail, view, gauge)
    if isinstance(policy, LastExchanges):
        is_full = bool(tail.ledger.pins) or sum(entry.is_answer for entry in view) >= policy.pairs
        too_old = policy.needs(tail), "pairs" if is_full else "unanswered"
        return [gauge], [too_old, (tail.head.length, "no call")]
    return [gauge], [(_folded_to(view), "folded"), (tail.head.length, "no room")]


def branch_changes(records: Sequence[Record]) -> Iterator[tuple[int, int, int]]:
    """Each rewind's position, with a range of positions that it took off the branch or put back."""
    before: set[int] = set()
    for position, record in enumerate(records):
        if isinstance(record, Rewind):
            spans = record.branch_at(position, records).abandoned
            after = {end for span in spans for end in (span.start, span.stop)}
            ends = sorted(before ^ after)
            for start, stop in zip(ends[::2], ends[1::2], strict=True):
                yield position, start, stop
            before = after


def exceptions(transcript: Sequence[Entry]) -> dict[int, str]:
    """By index, the fates of the messages that no limit leaves out, but the rules of a view."""
    fates, called = {}, set[str]()
    for index, entry in enumerate(transcript):
        called.update(call.id for call in entry.calls)
        if entry.role == "system":
            fates[index] = "system"
        elif entry.role == "tool" and entry.message.tool_call_id not in called:
            fates[index] = "no call"
    return fates


def _of_turns(
    policy: LastTurns, tail: Tail, view: list[Entry], turns: Gauge
) -> tuple[list[Gauge], list[Cut]]:
    """What the same view would hold with no limit on characters tells the two limits apart."""
    start, roomy = policy.needs(tail), replace(policy, chars_per_turn=sys.maxsize).view(tail)
    kept = _positions(roomy)
    leads = (group[0] for group in group_entries(tail.since(start)))
    lost = [lead for lead in leads if lead.position not in kept]
    lacks_request = not tail.ledger.pins and all(lead.role != "user" for lead in lost)
    lost_to = min((at for at in kept if lost and at > lost[-1].position), default=start)
    by_characters = kept != _positions(view) or any("shortened" in it.changes for it in view)
    by_turns = not by_characters and (bool(lost) or start > (tail.ledger.opening or start))
    characters = len(as_text(utterances(each for each in view if each.position != UNSTORED)))
    gauges = [
        turns._replace(binds=by_turns),
        Gauge(characters, policy.most_chars, "characters", by_characters),
    ]
    return gauges, [
        (start, "turns"),
        (lost_to, "opening" if lacks_request else "turns"),
        (tail.head.length, "characters" if by_characters else "no call"),
    ]


def _folded_to(view: list[Entry]) -> int:
    """Where the view's last digest ends."""
    pieces = (piece for entry in view for piece in entry.joined or [entry])
    return max((piece.covers.stop for piece in pieces), default=0)


def _positions(view: list[Entry]) -> set[int]:
    return {entry.position for entry in view} - {UNSTORED}
