"""Follows a list that is the whole conversation, or a view of it that came back."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from turnkeep._log.entry import Entry
from turnkeep._log.records import Fold
from turnkeep._log.refs import SINGLE_REF, ref_to
from turnkeep._log.tail import Tail
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Part, Text
from turnkeep._session.erasing import MARKER_TEXT
from turnkeep._session.session import Session, logger
from turnkeep._utils.quoting import FRAME_ENDS, FRAME_MARKER
from turnkeep._views.policy import Limits
from turnkeep.errors import BudgetError
from turnkeep.integration._branch import common_start, replace_messages
from turnkeep.integration._copies import (
    Copies,
    ListItem,
    as_stored,
    by_content,
    has_content,
    has_other_details,
    keys_of,
    open_turn,
)
from turnkeep.integration._stubs import Stub, StubReader, content_hash, content_hash_of, stub_of
from turnkeep.integration._synced import Synced, ViewInputs
from turnkeep.integration._system import (
    is_of_a_prompt,
    make_room_for_system,
    prompt_of,
    takes_system_in_place,
    view_with_system,
)

# A profile, a digest or recalled passages. Views put them around a user message's text.
_BLOCK = re.compile(
    rf"(?i:{FRAME_MARKER.pattern}).*?(?:{'|'.join(map(re.escape, FRAME_ENDS))})\n*", re.DOTALL
)
_CUT = re.compile(rf"\bref {SINGLE_REF}\b")


class WholeList:
    """A list's prompt and its conversation, each beside what is stored.

    Attributes:
        prompt: The system messages that open the list.
        stored_prompt: Those that open the stored conversation, or that have replaced them.
        items: The list's other messages, without those that a view made up.
        removable: The messages of the branch that leave it unless they are among the items.
        is_a_view: Whether the list leaves out earlier messages that are to stay.
    """

    def __init__(
        self, session: Session, items: list[ListItem], limits: Limits, *, may_hold_erased: bool
    ) -> None:
        self._session, self._given, self._limits = session, items, limits
        reader = self._reader = StubReader(session)
        self._may_hold_erased = may_hold_erased
        self._has_head = False  # whether the list opens with a block that a view made up
        self._view: list[Entry] = []
        with suppress(BudgetError):
            self._view = view_with_system(session, reader.tail, limits)
        leading = list(takewhile(lambda item: item.role == "system", items))
        self.prompt = [part for item in leading for part in self._unjoined(item)]
        self.stored_prompt = list(map(stub_of, prompt_of(session.log, reader.tail)))
        made_up = {_content(each) for each in self._view if _is_a_placeholder(each)}
        self.items = [i for i in items[len(leading) :] if (i.role, i.content) not in made_up]

        shown = [entry for entry in self._view if entry.position >= 0 and entry.role != "system"]
        stubs = self._stubs(shown)
        fold_stop = self._fold_in(self.items[0].message) if self.items else None
        self._undo_abridging(stubs, has_digest=fold_stop is not None)
        start = self._find_copies(stubs, shown, fold_stop)
        self.is_a_view = start > 0
        current = list(filter(reader.is_on_branch, stubs))
        copies = {item.copy for item in self.items}
        self.removable = [stub for stub in current if stub.position >= start or stub in copies]
        if self.is_a_view or not takes_system_in_place(session.policy.within(limits)):
            self._leave_later_system_messages(current, copies)
        self._assign(self.prompt, self._copies(self.prompt, self.stored_prompt))

    def store(self) -> Synced:
        """Make the list the branch. A changed prompt is stored after the rest, as a version."""
        session, reader, limits = self._session, self._reader, self._limits
        for item in (*self.prompt, *self.items):
            if item.copy:
                item.position = item.copy.position
            else:
                as_stored(reader, item.message)  # a refused list must change nothing
        kept = common_start(reader, self.items)
        old, new, version = self.removable, self.items[len(kept) :], []
        if [item.copy for item in self.prompt] != self.stored_prompt:
            goes_on = self.is_a_view or any(item.copy for item in self.items)
            if self.prompt and goes_on:
                version = self.prompt
            else:  # every prompt leaves, or an earlier one would be in force again
                old = old + [s for s in reader.newest_first() if is_of_a_prompt(s, reader.tail)]
                new = self.prompt + new
        replace_messages(session, old, kept, new, limits)
        replace_messages(session, [], [], version, limits, prompt=os.urandom(8).hex())
        self._warn_of_erased()
        tail = make_room_for_system(session, session.stored_tail(), limits, {})
        self._show_own_words(tail)
        refs = [item.ref for item in self._given]
        return Synced({}, refs, len(new) + len(version), ViewInputs(session, tail, limits))

    def _warn_of_erased(self) -> None:
        marker = content_hash(MARKER_TEXT)
        if refs := [
            ref_to(item.copy.position)
            for item in self._given
            if item.copy and item.copy.erased and item.content not in (marker, item.copy.content)
        ]:
            logger.warning(
                "The list has text where session %r has erased %s. It is taken for the erased text,"
                " and is neither stored nor sent. Take erased messages out of your own copies.",
                self._session.address.session_id,
                ", ".join(refs),
            )

    def _show_own_words(self, tail: Tail) -> None:
        """Later views show an open request as the list has it, also if it was stored before."""
        if not self.items or Entry(self.items[-1].message).is_answer:
            return
        if pairs := [
            (entry, item.as_said())
            for item in open_turn(self.items)
            if item.copy and (entry := tail.entry(item.position)) and entry.redacted
        ]:
            self._session.live_text.note(tail.head.generation, *zip(*pairs, strict=True))

    # Finding the copies

    def _unjoined(self, item: ListItem) -> list[ListItem]:
        """A view may have joined its system messages into one."""
        joined = (
            each.joined for each in self._view[:1] if _content(each) == (item.role, item.content)
        )
        return [ListItem(item.index, part.message) for part in next(joined, ())] or [item]

    def _stubs(self, shown: list[Entry]) -> list[Stub]:
        """The conversation, oldest first. A list that begins as the view does needs its end."""
        reader, opening = self._reader, self._reader.tail.ledger.opening
        if opening is None:
            opening = reader.tail.head.length
        since = 0
        first = self.items[0] if self.items else None
        heads = (entry for entry in self._view if entry.role != "system")
        head = next((entry for entry in heads if not _is_a_placeholder(entry)), None)
        if first and head and shown and _content(head) == (first.role, first.content):
            (entry,) = self._session.log.read(reader.tail.head, opening, opening + 1)
            if isinstance(entry, Entry) and not has_content(reader, stub_of(entry), first):
                since = min(each.position for each in shown)
        return [
            stub
            for stub in reversed(list(reader.newest_first(since)))
            if not stub.is_changed_prompt
            and not (stub.role == "system" and stub.position < opening)
        ]

    def _fold_in(self, head: Message) -> int | None:
        """If `head` carries a digest of this session, the position up to which that reaches."""
        if _without_blocks(head) is head:
            return None
        parts = (part for entry in self._view for part in entry.joined or [entry])
        if stops := [p.covers.stop for p in parts if p.covers and p.message.text in head.text]:
            return max(stops)
        tail, position = self._reader.tail, self._reader.tail.ledger.fold
        while position is not None:
            (fold,) = self._session.log.read(tail.head, position, position + 1)
            assert isinstance(fold, Fold)
            if fold.entry and fold.entry.message.text in head.text:
                return fold.stop
            position = fold.previous
        return None

    def _undo_abridging(self, stubs: list[Stub], *, has_digest: bool) -> None:
        """Link each item that a view changed to the stored message, and strip what it put in."""
        by_position = {stub.position: stub for stub in stubs}
        changed = {_content(each): each.position for each in self._view if each.changes}
        recalled = [
            part.message.text
            for entry in self._view
            for part in entry.joined
            if "recalled" in part.changes
        ]
        contents = {stub.content for stub in stubs}
        for item in list(self.items):
            if item.content in contents:
                continue
            message, is_first = item.message, item is self.items[0]
            texts = [message.text, *(call.arguments for call in message.tool_calls)]
            named = [changed.get((item.role, item.content), -1), *_CUT.findall("\n".join(texts))]
            likely = (by_position.get(int(position)) for position in named)
            item.abridged = next(
                (s for s in likely if s and (s.role, s.calls) == (item.role, item.calls)), None
            )
            if (own := _without_blocks(message)) is message:
                continue
            is_stored = own is not None and content_hash_of(own) in contents
            is_head = is_first and (has_digest or is_stored or self._has_stored(contents))
            if is_head and own is None:
                self.items.remove(item)
            elif own and (is_head or any(map(message.text.startswith, recalled))):
                item.become(own)
            elif own and is_stored:
                item.abridged = next(s for s in stubs if s.content == content_hash_of(own))
            self._has_head = self._has_head or is_head

    def _has_stored(self, contents: set[int]) -> bool:
        """Whether most of the list is stored, so that it can't be a view of another session."""
        return 2 * sum(item.content in contents for item in self.items) >= len(self.items)

    def _find_copies(self, stubs: list[Stub], shown: list[Entry], fold_stop: int | None) -> int:
        """Return the position before which the list leaves messages out as a view does, or 0."""
        copies = self._copies(self.items, stubs)
        opening = self._reader.tail.ledger.opening
        start = fold_stop or 0
        is_a_window = shown and shown[0].position != opening and not self._reader.tail.fold
        if not start and (is_a_window or self._has_head):
            start = self._start_of_window(copies, stubs, shown)
            if is_a_window and not start:  # it may also be a window on a chat that repeats itself
                current = filter(self._reader.is_on_branch, stubs)
                later = [stub for stub in current if stub.position >= shown[0].position]
                window = self._copies(self.items, later)
                if window[: len(later)] == later and window.count(None) <= copies.count(None):
                    copies, start = window, shown[0].position
        self._assign(self.items, copies)
        return start

    def _start_of_window(self, copies: Copies, stubs: list[Stub], shown: list[Entry]) -> int:
        """Where a list begins that lacks the branch's start, as this or an earlier view does."""
        pinned = self._reader.tail.ledger.kept_spans()
        found = (
            (at, stub)
            for at, stub in enumerate(copies)
            if stub and not any(stub.position in span for span in pinned)
        )
        edited, first = next(found, (0, None))
        if first is None or not self._reader.is_on_branch(first):
            return 0
        current = filter(self._reader.is_on_branch, stubs)
        before = [stub.position for stub in current if stub.position < first.position]
        start = [*before, first.position][max(0, len(before) - copies[:edited].count(None))]
        is_in_view = bool(shown) and start > shown[0].position and not self._has_head
        return 0 if is_in_view or start == self._reader.tail.ledger.opening else start

    def _leave_later_system_messages(self, current: list[Stub], copies: set[Stub | None]) -> None:
        """A view may have them at its head. They are no new prompt, and they stay."""
        in_force = map(stub_of, self._reader.tail.systems)
        later = [
            stub
            for stub in dict.fromkeys([*in_force, *current])
            if stub.role == "system" and stub not in copies and stub not in self.stored_prompt
        ]
        prompt = {stub.content for stub in self.stored_prompt}
        keys = keys_of(self._reader, self.prompt, later)
        found = {item: key[2] for item, key in zip(self.prompt, keys, strict=True) if key[2]}
        staying = set(found.values())
        self.prompt = [i for i in self.prompt if i not in found or i.content in prompt]
        self.removable = [s for s in self.removable if s not in later or s.content not in staying]

    def _copies(self, items: Sequence[ListItem], stubs: Sequence[Stub]) -> Copies:
        return by_content(self._reader, items, stubs, may_hold_erased=self._may_hold_erased)

    def _assign(self, items: Sequence[ListItem], copies: Copies) -> None:
        for item, copy in zip(items, copies, strict=True):
            item.copy = None if copy is None or has_other_details(copy, item) else copy


def _without_blocks(message: Message) -> Message | None:
    """The message without the blocks at its ends. None if they are all that it has."""
    parts: list[Part] = list(message.parts)
    while message.role == "user" and parts and isinstance(first := parts[0], Text):
        if not (found := _BLOCK.match(first.text)):
            break
        rest = first.text[found.end() :]
        parts[:1] = [first.model_copy(update={"text": rest})] if rest else []
    if message.role == "user" and parts and isinstance(last := parts[-1], Text):
        start = last.text.rfind("\n[", 0, max(map(last.text.rfind, FRAME_ENDS))) + 1
        if _BLOCK.fullmatch(last.text, start):
            parts[-1:] = [last.model_copy(update={"text": last.text[: start - 1]})] if start else []
    if tuple(parts) == message.parts:
        return message
    return message.with_parts(parts) if parts else None


def _content(entry: Entry) -> tuple[str, int]:
    return entry.role, content_hash_of(entry.message)


def _is_a_placeholder(entry: Entry) -> bool:
    return entry.position < 0 and entry.changes == ("placeholder",)
