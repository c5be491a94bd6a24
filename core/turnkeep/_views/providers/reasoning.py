"""Keeps or leaves out each reply's reasoning, and its response id, by its provider's rules.

A reply is stored with a fingerprint of the view that it answered. While the messages before it
still have that fingerprint, it is *current*, and is shown as it came. After a break of any kind it
is *stale*. Later replies answered the view without what was left out, so they are current in turn,
and a view changes what it has shown only at a break.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from turnkeep._log.entry import Entry
from turnkeep._log.tail import Tail
from turnkeep._messages.message import Message
from turnkeep._messages.metadata import has_response_id, without_response_id
from turnkeep._messages.parts import Reasoning, Text
from turnkeep._views.providers.prefix import EMPTY_PREFIX, extended
from turnkeep._views.providers.rules import rules_of

_SIGNATURES = "thought_signatures"
_FORMAT_1_LONGEST_OUTPUT = 2000  # its views showed a summary of any longer one


@cache
def turn_break() -> tuple[Entry, Entry]:
    """Ends a turn that has lost the thinking that it must open with, and begins another."""
    pause = Message(role="assistant", parts=(Text(text="[Paused]"),))
    go_on = Message(role="user", parts=(Text(text="[Carry on with the request above]"),))
    return Entry.made_up(pause), Entry.made_up(go_on)


def is_bound(reply: Entry) -> bool:
    """Whether anything in a reply depends on what stands before it."""
    return reply.has_reasoning or (reply.has_extra and _is_chained(reply))


def with_valid_replies(view: list[Entry], tail: Tail) -> list[Entry]:
    view = [_with_signatures_in_place(entry) if entry.source else entry for entry in view]
    replies = [entry.source or entry for entry in view if entry.role == "assistant"]
    if not any(reply.prefix or is_bound(reply) for reply in replies):
        return view
    unrecorded = _current_without_fingerprint(view, tail)
    shown: list[Entry] = []
    prefix, needs_ending = EMPTY_PREFIX, False
    for entries in _turns(view):
        if needs_ending:  # or the user's words would join the results, and go on with that turn
            shown.append(turn_break()[0])
            prefix = extended(prefix, shown[-1:])
        turn = _Turn(entries, prefix, unrecorded)
        if turn.ends_in_stale_answer:
            turn = _Turn(without_stale_reasoning(entries), prefix, unrecorded)
        shown += turn.shown
        last = next((entry.role for entry in reversed(shown) if entry.role != "system"), None)
        prefix, needs_ending = turn.prefix, turn.lost_its_opening and last == "tool"
    return [*shown, *turn_break()] if needs_ending else shown


def without_stale_reasoning(entries: Sequence[Entry]) -> list[Entry]:
    """The entries without the reasoning that is refused, or of no more use, once they are stale."""
    return [
        once_stale(entry, is_answered=turn[-1].is_answer)
        for turn in _turns(entries)
        for entry in turn
    ]


def once_stale(entry: Entry, *, is_answered: bool) -> Entry:
    """The same for one entry, of a turn that `is_answered` or not."""
    if not entry.has_reasoning:
        return entry
    rules = rules_of(entry)
    can_go = rules.bound_to_prefix or (is_answered and not rules.always_needed)
    return _without_reasoning(entry) if can_go else entry


class _Turn:
    """The entries of one turn as they are shown, following those with the fingerprint `prefix`."""

    def __init__(self, entries: list[Entry], prefix: str, unrecorded: set[int]) -> None:
        self.shown: list[Entry] = []
        self.prefix = prefix
        self.lost_its_opening = False
        self.ends_in_stale_answer = False
        self._unrecorded = unrecorded
        self._first_reply: Entry | None = None
        for entry in entries:
            self._append(self._reply(entry) if entry.role == "assistant" else entry)

    def _append(self, *entries: Entry) -> None:
        self.shown += entries
        self.prefix = extended(self.prefix, entries)

    def _reply(self, reply: Entry) -> Entry:
        stored = reply.source or reply
        if self.lost_its_opening and stored.prefix == extended(self.prefix, turn_break()):
            self._append(*turn_break())
            self.lost_its_opening, self._first_reply = False, None
        follows = stored.prefix == self.prefix or reply.position in self._unrecorded
        is_current = follows and not _is_altered(reply)
        if not is_current and (stored.prefix or is_bound(stored)):
            reply = self._stale(reply)
            self.ends_in_stale_answer = not reply.calls
        self._first_reply = self._first_reply or reply
        return reply

    def _stale(self, reply: Entry) -> Entry:
        rules, stored = rules_of(reply), reply.source or reply
        had_reasoning = stored.has_reasoning or stored.erased
        if reply.has_reasoning and rules.bound_to_prefix:
            reply = _without_reasoning(reply)
        # This reply or an earlier one in its turn had reasoning, or it would have no fingerprint.
        # So the turn may have opened with some, before a fold took its start or a pin changed it.
        opens_bare = not (self._first_reply or reply).has_reasoning
        if rules.opens_turn and (opens_bare or (had_reasoning and not reply.has_reasoning)):
            self.lost_its_opening = True
        return _unchained(reply) if _is_chained(reply) else reply


def _turns(entries: Sequence[Entry]) -> Iterator[list[Entry]]:
    """A turn begins at each user message, and after each answer."""
    turn: list[Entry] = []
    for entry in entries:
        if turn and (entry.role == "user" or turn[-1].is_answer):
            yield turn
            turn = []
        turn.append(entry)
    if turn:
        yield turn


def _is_altered(reply: Entry) -> bool:
    """Thinking can follow a provider's own tool call within a reply, and is bound to that too."""
    return any(change != "placeholder" for change in reply.changes)


def _is_chained(reply: Entry) -> bool:
    return reply.cached("chained", None, lambda: has_response_id(reply.message))


def _unchained(reply: Entry) -> Entry:
    return reply.cached(
        "unchained", None, lambda: reply.shown_as(without_response_id(reply.message), "unchained")
    )


def _without_reasoning(reply: Entry) -> Entry:
    kept = (part for part in reply.message.parts if not isinstance(part, Reasoning))
    return reply.cached(
        "unreasoned",
        None,
        lambda: reply.shown_as(reply.message.with_parts(kept), "without reasoning"),
    )


def _with_signatures_in_place(reply: Entry) -> Entry:
    """LlamaIndex lists Gemini's signatures by block, so they move up if a view took a block out."""
    message, stored = reply.message, (reply.source or reply).message
    signatures = message.extra.get("kwargs", {}).get(_SIGNATURES)
    if not isinstance(signatures, list) or len(message.parts) == len(stored.parts):
        return reply

    def moved() -> Entry:
        by_type: dict[str, deque[Any]] = defaultdict(deque)
        for part, signature in zip(stored.parts, signatures, strict=False):
            by_type[part.type].append(signature)
        placed = [
            left.popleft() if (left := by_type[part.type]) else None for part in message.parts
        ]
        extra = message.extra | {"kwargs": message.extra["kwargs"] | {_SIGNATURES: placed}}
        return reply.shown_as(message.model_copy(update={"extra": extra}), "shortened")

    return reply.cached("signatures", None, moved)


def _current_without_fingerprint(view: list[Entry], tail: Tail) -> set[int]:
    """Format 1 stored none. Its replies are current while the view is the conversation so far."""
    stored, positions = tail.since(tail.ledger.start), set[int]()
    if tail.ledger.revised or not stored or stored[0].position != tail.ledger.opening:
        return positions
    shown = (entry for entry in view if entry.role != "system")
    for entry, original in zip(shown, stored, strict=False):
        if entry is not original or entry.created_at is not None:
            break
        if entry.role == "tool" and len(entry.message.text) > _FORMAT_1_LONGEST_OUTPUT:
            break
        positions.add(entry.position)
    return positions
