"""Views with the system messages as a framework's own list has them: each in its place.

A plain view has only those in force, at its head, and that is all that some models take. Those
that open the conversation are its prompt. A changed prompt is stored at the end of the log, and
then stands for the earlier one.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import NamedTuple

from turnkeep._log.entry import Entry
from turnkeep._log.log import SessionLog
from turnkeep._log.tail import Tail
from turnkeep._messages.message import Message
from turnkeep._session import reading
from turnkeep._session.folding import fold_if_due
from turnkeep._session.live_text import LiveText
from turnkeep._session.session import Session, after_storing
from turnkeep._tokens.models import is_served_by_openai
from turnkeep._views.policy import Limits, Policy
from turnkeep.integration._stubs import Stub

Changes = Mapping[int, Message | None]
"""By position, what a view shows in place of stored messages. None leaves one out."""

_LARGEST_SHARE = 0.5  # of the limit, for the system messages that a plain view leaves out


class _LeftOut(NamedTuple):
    """The system messages that a plain view leaves out, as far as they fit."""

    entries: list[Entry]
    size: int
    prompt: list[int]
    """The positions of the whole prompt, whether it is among the entries or not."""


def takes_system_in_place(policy: Policy) -> bool:
    """Whether the model takes system messages anywhere. One that is not known is assumed to."""
    return policy.known_model is None or is_served_by_openai(policy.known_model)


def is_of_a_prompt(message: Entry | Stub, tail: Tail) -> bool:
    """Whether it is part of the prompt in force, or of an earlier one."""
    opening = tail.ledger.opening
    opens = message.role == "system" and (opening is None or message.position < opening)
    return opens or message.is_changed_prompt


def prompt_of(log: SessionLog, tail: Tail) -> list[Entry]:
    """The prompt in force, oldest first."""
    latest, ledger = _latest(tail), tail.ledger
    if latest is None:
        return []
    stop = latest.position + 1 if ledger.opening is None else ledger.opening

    def read() -> list[Entry]:
        if (last := ledger.prompt) is None:
            return _system_between(log, tail, ledger.start, stop)
        backwards = log.branch_before(tail, last + 1)
        end = next(backwards)
        rest = takewhile(lambda entry: entry.prompt_version == end.prompt_version, backwards)
        return [*reversed(list(rest)), end, *_system_between(log, tail, last + 1, stop)]

    return latest.cached("prompt", (ledger.rewind, ledger.erasure), read)


def system_messages_in_reach(log: SessionLog, tail: Tail, policy: Policy) -> list[Entry]:
    """The prompt, those in force, and those among the messages of a view, oldest first."""
    latest, ledger, start = _latest(tail), tail.ledger, policy.needs(tail)
    if latest is None:
        return []
    first = latest.position if ledger.opening is None else max(start, ledger.opening)
    later = latest.cached(
        "later system messages",
        (ledger.rewind, ledger.erasure, first),
        lambda: _system_between(log, tail, first, latest.position),
    )
    others = [entry for entry in (*later, *tail.systems) if not is_of_a_prompt(entry, tail)]
    by_position = {entry.position: entry for entry in others}
    return [*prompt_of(log, tail), *(by_position[at] for at in sorted(by_position))]


def changed_view(
    session: Session, tail: Tail, limits: Limits, query: str | None, changes: Changes
) -> list[Entry]:
    """The plain view, with `changes` made before it is fitted to its limit."""
    if not changes:
        return reading.view(session, limits, query, stored=tail)
    shown = {at: _changed(entry, changes) for at in changes if (entry := tail.entry(at))}
    session = replace(session, live_text=LiveText())  # the list has its own, among the changes
    return reading.view(session, limits, query, stored=tail.showing(shown))


def view_with_system(
    session: Session,
    tail: Tail,
    limits: Limits,
    query: str | None = None,
    changes: Changes | None = None,
) -> list[Entry]:
    """The view, with the prompt and the system messages among its own messages, if they fit."""
    policy, changes = session.policy.within(limits), changes or {}
    if not takes_system_in_place(policy):
        return changed_view(session, tail, limits, query, changes)
    left_out = _left_out(session, policy, tail, changes)
    view = changed_view(session, tail, _with_room_for(left_out, limits), query, changes)
    return _with_each_in_place(view, left_out, policy.needs(tail))


def make_room_for_system(session: Session, tail: Tail, limits: Limits, changes: Changes) -> Tail:
    """Store any fold that `view_with_system` needs, and return the tail after it.

    Adding counts only the system messages in force. Without this, each view would make a digest of
    its own, with no summary and no use of the provider's prompt cache.
    """
    policy = session.policy.within(limits)
    if policy.counts_tokens and tail.ledger.systems and takes_system_in_place(policy):
        with after_storing("fold them"):
            tail = session.log.completed(tail, policy.needs)
            if (left_out := _left_out(session, policy, tail, changes)).size:
                narrower = session.policy.within(_with_room_for(left_out, limits))
                return fold_if_due(session, narrower, tail)
    return tail


def _latest(tail: Tail) -> Entry | None:
    return tail.entry(max(tail.ledger.systems, default=None))


def _system_between(log: SessionLog, tail: Tail, start: int, stop: int) -> list[Entry]:
    spans = tail.branch.spans(start, stop)
    entries = (e for s in spans for e in log.entries(tail.head._replace(length=s.stop), s.start))
    return [each for each in entries if each.role == "system" and each.position in tail.branch]


def _changed(entry: Entry, changes: Changes) -> Entry | None:
    message = changes.get(entry.position, entry.message)
    if message is None:
        return None
    is_same = message is entry.message or entry.erased or entry.archived
    return entry if is_same else entry.shown_as(message, "revised")


def _left_out(session: Session, policy: Policy, tail: Tail, changes: Changes) -> _LeftOut:
    """The prompt gets its room first, and then the latest of the others."""
    prompt = [entry.position for entry in prompt_of(session.log, tail)]
    in_force = {entry.position for entry in tail.systems}
    stored = system_messages_in_reach(session.log, tail, policy)
    changed = (_changed(each, changes) for each in stored)
    distinct = _without_repeats([entry for entry in changed if entry and not entry.blank])
    shown = [entry for entry in distinct if entry.position not in in_force]
    if not policy.counts_tokens:
        return _LeftOut(shown, 0, prompt)
    meter, room = policy.token_meter, _LARGEST_SHARE * policy.calibrated(tail).budget.limit
    # Those that a plain view joins into one become messages of their own again.
    pinned = (pin.position for pin in tail.ledger.pins)
    joined = in_force | {at for at in pinned if (e := tail.entry(at)) and e.role == "system"}
    fitting, taken = [], meter.per_message * max(0, len(joined) - 1)
    for entry in sorted(shown, key=lambda each: (each.position not in prompt, -each.position)):
        if entry.position not in joined and taken + (size := entry.size(meter)) <= room:
            fitting.append(entry)
            taken += size
    return _LeftOut(fitting, taken, prompt)


def _with_room_for(left_out: _LeftOut, limits: Limits) -> Limits:
    return replace(limits, reserve=limits.reserve + left_out.size) if left_out.size else limits


def _with_each_in_place(view: list[Entry], left_out: _LeftOut, start: int) -> list[Entry]:
    """Put each system message where it was said. `start` is where the view's own messages begin."""
    own = (part for entry in view if entry.role == "system" for part in entry.joined or [entry])
    system = {entry.position: entry for entry in (*left_out.entries, *own)}
    if not system:
        return view
    order = sorted(system, key=lambda at: (at not in left_out.prompt, at))
    waiting = _without_repeats([system[at] for at in order])
    said = [entry for entry in view if entry.role != "system"]

    def is_before(at: int, entry: Entry) -> bool:
        if at in left_out.prompt or at < start:
            return True
        return at < entry.position and entry.role != "tool"  # not between a call and its results

    placed = []
    waiting.reverse()
    for entry in said:
        while waiting and is_before(waiting[-1].position, entry):
            placed.append(waiting.pop())
        placed.append(entry)
    return placed + waiting[::-1]


def _without_repeats(entries: list[Entry]) -> list[Entry]:
    """Applications add the same one with every request."""
    return entries[:1] + [
        entry
        for before, entry in pairwise(entries)
        if entry.erased or entry.message.parts != before.message.parts
    ]
