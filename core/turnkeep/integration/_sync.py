"""The reconciler: makes a memory's branch follow a list of messages that a framework holds."""

import os
import threading
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Literal
from weakref import WeakKeyDictionary, WeakValueDictionary

from turnkeep._log.entry import Entry
from turnkeep._log.log import SessionLog, retrying
from turnkeep._log.refs import ref_to
from turnkeep._log.tail import Tail
from turnkeep._messages.incoming import MessageLike
from turnkeep._messages.message import Message
from turnkeep._session import branching
from turnkeep._session.erasing import MARKER_TEXT
from turnkeep._session.session import Session, logger
from turnkeep._utils.checks import show
from turnkeep._utils.forking import PerProcess
from turnkeep._views.policy import NO_LIMITS, Limits
from turnkeep.errors import InputError
from turnkeep.integration._calls import with_room_for
from turnkeep.integration._changing import Addition, follow
from turnkeep.integration._copies import Item, Preview, as_stored, has_content
from turnkeep.integration._shared_lists import Checkpoints, Cursor, Share
from turnkeep.integration._stubs import Outline, Stub, content_hash, notes_of, source_of, with_notes
from turnkeep.integration._synced import Synced, ViewOfAList
from turnkeep.integration._system import (
    is_of_a_prompt,
    make_room_for_system,
    system_messages_in_reach,
)
from turnkeep.integration._whole_lists import WholeList
from turnkeep.memories.base import Memory, session_of
from turnkeep.stores import InMemoryStore

# More messages than this in front of the stored ones are a history, and must be compacted too.
_LONGEST_PREAMBLE = 16

_locks = PerProcess(lambda: (threading.Lock(), WeakValueDictionary[Hashable, threading.Lock]()))
_store_names: "WeakKeyDictionary[InMemoryStore, str]" = WeakKeyDictionary()


def sync(
    memory: Memory,
    messages: Sequence[MessageLike | Preview],
    limits: Limits = NO_LIMITS,
    *,
    holds: Literal["new", "own", "all"] = "new",
    cursor: Cursor | None = None,
    after: str | None = None,
    checkpoints: Checkpoints | None = None,
    may_hold_erased: bool = True,
) -> Synced:
    """Store what is new in `messages`, and take off the branch what they no longer have.

    Args:
        memory: Any memory.
        messages: The framework's list, with ids or without.
        limits: Those of the next model call.
        holds: What the list is. `"new"`: a run's messages, which may begin with a history that
            the caller sent again. `"own"`: all that this list has ever held, but for removals. In
            both cases, what others add to the session stays. `"all"`: the whole conversation, or a
            view of it, to take the place of the branch.
        cursor: That of the last `sync` of this list. `{"source": name}` names a new list. Lists
            whose names agree up to a dot work side by side, and are not shown to each other.
        after: If the list's start was trimmed and is to stay, the id of the last trimmed message.
        checkpoints: The list's earlier states, if the framework saves them. Messages that
            `memory.rewind` took away then stay away, although the list still has them.
        may_hold_erased: False for a list of `"all"` that was read after the latest erasure.

    Raises:
        InputError: If a message is refused, or can't be told from an erased one.
    """
    session = session_of(memory)
    if holds not in ("new", "own", "all"):
        raise InputError('holds must be "new", "own" or "all"')
    if isinstance(messages, str) or not isinstance(messages, Sequence):
        raise InputError(f"messages must be a list of messages, not {show(messages)}")

    def reconcile(cursor: Cursor) -> Synced:
        items = [Item(index, each) for index, each in enumerate(messages)]
        if holds == "all":
            return _replace_branch(session, items, limits, may_hold_erased)
        following = _Following(session, items, cursor, holds == "own", after, checkpoints)
        if (position := following.abandoned_end()) is not None:
            branching.resume_after(session, ref_to(position))
            return reconcile(cursor)
        synced = following.carry_out(limits)
        if following.has_folded_edits(synced._basis.tail):  # that digest quotes their old text
            again = reconcile(synced.cursor)
            return replace(again, added=synced.added + again.added)
        return synced

    guard, locks = _locks.get()
    with guard:
        lock = locks.setdefault(session.log.cache_key, threading.Lock())
    with lock:  # parallel nodes and tools would store a message twice
        return retrying(partial(reconcile, cursor or {}))


class _Following:
    """A list beside the log. It has a preamble, then stored messages, then new ones."""

    def __init__(
        self,
        session: Session,
        items: list[Item],
        cursor: Cursor,
        is_kept: bool,
        after: str | None,
        checkpoints: Checkpoints | None,
    ) -> None:
        self.session, self.given, self.is_kept = session, items, is_kept
        self.checkpoints, self.outline = checkpoints, Outline(session)
        self.share = Share(
            self.outline, items, cursor, is_kept=is_kept, after=after, checkpoints=checkpoints
        )
        stored = [item.index for item in items if item.copy]
        first, last = (stored[0], stored[-1]) if stored else (0, 0)
        self.cleared = self._count_cleared(cursor, first, bool(stored))
        is_edited_start = self.share.repeats and not self.share.repeats.start
        if self.cleared or first > _LONGEST_PREAMBLE:
            first = self.cleared
        elif is_edited_start and any(item.role != "system" for item in items[:first]):
            first = 0
        # LangChain answers a garbled call only later, with an error among the stored messages.
        repairs = [
            item
            for item in items[first:last]
            if not item.copy and item.role == "tool" and item.message.is_error
        ]
        self.unstored = [*items[self.cleared : first], *repairs]
        self.items = [item for item in items[first:] if item not in repairs]
        self.rewound = self._rewound()
        self._leave_out_rewound()
        self._check_last_request()
        self.kept = _common_start(self.outline, self.items)

    def abandoned_end(self) -> int | None:
        """If the messages trimmed from the list were abandoned since, where to go back to."""
        last = self.share.trimmed
        if last is None or self.outline.is_on_branch(last) or last in self.rewound:
            return None
        end = self.kept[-1] if self.kept else last
        return None if self.outline.is_on_branch(end) else end.position

    def has_folded_edits(self, tail: Tail) -> bool:
        pairs = zip(self.items, self.kept, strict=False)
        return any(item.edited and _is_folded(stub, tail) for item, stub in pairs)

    def carry_out(self, limits: Limits) -> Synced:
        session, share, kept = self.session, self.share, self.kept
        limits = with_room_for(session, limits, [item.message for item in self.unstored])
        held = share.held()
        additions = [_addition(item) for item in self.items[len(kept) :]]
        if not self.is_kept and not any(item.copy for item in self.items):
            additions = [Addition(_as_given(item.message)) for item in self.items]
        added = follow(session, held, kept, additions, limits, source=share.source)
        tail = session.stored_tail() if added or held != kept else self.outline.tail
        positions = dict(zip(self.items, [stub.position for stub in kept] + added, strict=True))
        refs = [ref_to(positions[item]) if item in positions else None for item in self.given]

        basis = self._basis(tail, limits, positions, refs)
        if basis.every_system and added:
            basis = replace(basis, tail=make_room_for_system(session, tail, limits, basis.changes))
        return Synced(self._cursor(tail, added), refs, len(added), basis)

    def _basis(
        self, tail: Tail, limits: Limits, positions: dict[Item, int], refs: list[str | None]
    ) -> ViewOfAList:
        session, turn = self.session, _open_turn(self.items)
        changes = self._changes(tail, positions, turn)
        system = [item for item in self.given if item.role == "system"]
        has_several = any(item.index > 0 for item in system)
        if (has_several and not self.checkpoints) or any(i in self.unstored for i in system):
            # A caller that sends only its new messages may send its prompt again with each.
            stored = system_messages_in_reach(session.log, tail, session.policy.within(limits))
            others = {entry.position for entry in stored if source_of(entry.message)}
            changes |= dict.fromkeys(others.difference(positions.values()))
        every_system = has_several or bool(self.checkpoints)
        unstored = [(i.message, next(filter(None, refs[i.index :]), None)) for i in self.unstored]
        prompt = [ref for at, item in enumerate(system) if item.index == at and (ref := refs[at])]
        asked = max((at for at, item in enumerate(turn) if _is_request(item)), default=len(turn))
        return ViewOfAList(
            session, tail, limits, every_system, changes, unstored, prompt, turn[asked:]
        )

    def _cursor(self, tail: Tail, added: list[int]) -> Cursor:
        share = self.share
        cursor = Cursor(
            source=share.source,
            log=_name_of(self.session.log),
            message=self.given[-1].id if self.given else None,
            cleared=self.cleared > 0,
            generation=tail.head.generation,
        )
        starts = [share.start, *(stub.position for stub in share.own[:1]), *added[:1]]
        if known := [start for start in starts if start is not None]:
            cursor["start"] = min(known)
        if share.repeats:
            cursor["repeats"] = [share.repeats.start, share.repeats.stop]
        return cursor

    def _changes(
        self, tail: Tail, positions: dict[Item, int], turn: Sequence[Item]
    ) -> dict[int, Message | None]:
        """What this list's views show in place of stored messages: edits and live text."""
        edited = (item for item in self.items[: len(self.kept)] if item.edited)
        private = (i for i in turn if (entry := tail.entry(positions[i])) and entry.redacted)
        changes: dict[int, Message | None] = {
            positions[item]: item.message.model_copy(update={"stored_as": None})
            for item in (*edited, *private)
        }
        # Another run may be at work in the same session, and its messages are not for this one.
        asked = max((positions[item] for item in turn if _is_request(item)), default=None)
        step, is_worker, _ = self.share.source.partition(".")
        own = set(positions.values())
        for entry in tail.since(0 if is_worker else asked or tail.head.length):
            source = source_of(entry.message)
            if source in (None, self.share.source) or entry.position in own:
                continue
            is_later = asked is not None and entry.position > asked and entry.role != "tool"
            if is_later or (is_worker and str(source).startswith(step + is_worker)):
                changes[entry.position] = None
        return changes

    def _count_cleared(self, cursor: Cursor, first: int, has_stored: bool) -> int:
        """What the list stored in this log and the log no longer has was cleared, and stays so.

        Another log, such as that of a new store, takes the whole list.
        """
        if (has_stored and not first) or cursor.get("log") != _name_of(self.session.log):
            return 0
        last = cursor.get("message")
        recorded = next((item.index + 1 for item in self.given if last and item.id == last), 0)
        if not has_stored:
            return recorded
        return first if cursor.get("cleared", True) or 0 < recorded <= first else 0

    def _rewound(self) -> set[Stub]:
        """The stored messages that `memory.rewind` took away, and that the list merely still has.

        They come back only for a state of the time before that rewind, once the list has gone on.
        """
        if not self.checkpoints or self.outline.tail.ledger.rewind < 0:
            return set()
        stubs = [item.copy for item in self.items if item.copy and not item.edited]
        stubs[:0] = filter(None, [self.share.trimmed])
        if all(map(self.outline.is_on_branch, stubs)):
            return set()
        last, own = stubs[-1], self.share.own
        is_latest = not own or last.position >= own[-1].position
        return self.outline.rewound(stubs, before=None if is_latest else last)

    def _leave_out_rewound(self) -> None:
        if not self.rewound:
            return
        remaining, awaits_answer = [], False
        for item in self.items:
            is_gone = item.copy in self.rewound and not item.edited
            if item.role == "user":
                awaits_answer = is_gone
            elif awaits_answer and item.role == "assistant" and not item.calls:
                is_gone, awaits_answer = True, False  # it may not have been stored by then
            if not is_gone:
                remaining.append(item)
        self.items = remaining

    def _check_last_request(self) -> None:
        """Tell if the last request was edited, where redaction or erasure hides its old text."""
        item = self.items[-1] if self.items else None
        if not item or not (stub := item.copy) or item.edited or stub.role != "user":
            return
        if not stub.erased:
            item.edited = stub.redacted and not has_content(self.outline, stub, item)
        elif item.content != stub.content:
            past, when = self.checkpoints, stub.created_at or 0
            item.edited = bool(past and past.was_rewritten(item.message, when))
            if not item.edited:
                logger.warning(
                    "The request has the id of the erased message %s of session %r, so the model"
                    " gets only its marker. To ask something else in its place, use a new id.",
                    ref_to(stub.position),
                    self.session.address.session_id,
                )


def _replace_branch(
    session: Session, items: list[Item], limits: Limits, may_hold_erased: bool
) -> Synced:
    """Make the branch a whole conversation. A changed prompt is stored after it, as a version."""
    outline = Outline(session)
    whole = WholeList(outline, items, limits, may_hold_erased=may_hold_erased)
    for item in (*whole.prompt, *whole.items):
        if not item.copy:
            as_stored(outline, item.message)  # a refused list must change nothing
    kept = _common_start(outline, whole.items)
    held, rest = whole.held, whole.items[len(kept) :]
    new_prompt = whole.prompt if [i.copy for i in whole.prompt] != whole.stored_prompt else None
    starts_anew = not (whole.is_a_view or any(item.copy for item in whole.items))
    if new_prompt == [] or (
        new_prompt and starts_anew
    ):  # or an earlier one would be in force again
        held = held + [s for s in outline.newest_first() if is_of_a_prompt(s, outline.tail)]
        rest, new_prompt = [*new_prompt, *rest], None
    added = follow(session, held, kept, list(map(_addition, rest)), limits)
    if new_prompt:
        additions = list(map(_addition, new_prompt))
        added += follow(session, [], [], additions, limits, prompt=os.urandom(8).hex())
        rest += new_prompt
    positions = {item: item.copy.position for item in items if item.copy}
    positions |= zip(rest, added, strict=True)
    _warn_of_erased(session, items)
    tail = make_room_for_system(session, session.stored_tail(), limits, {})
    _show_own_words(session, tail, whole.items, positions)
    refs = [ref_to(positions[item]) if item in positions else None for item in items]
    return Synced({}, refs, len(added), ViewOfAList(session, tail, limits))


def _common_start(outline: Outline, items: Sequence[Item]) -> list[Stub]:
    """The copies that stay where they are. All that follows them is stored again.

    The log can't change in its middle. So a view shows an edit there in place of the stored text,
    until a digest would quote that text. An edit at the end is simply a new message, and so is one
    that views must show in another form than it is given.
    """
    kept: list[Stub] = []
    redacts = outline.session.settings.redact is not None
    for item in items:
        if not (stub := item.copy) or (kept and stub.position <= kept[-1].position):
            break
        has_other_form = redacts or stub.redacted or stub.archived or stub.erased
        if item.edited and (has_other_form or _is_folded(stub, outline.tail)):
            break
        kept.append(stub)
    while kept and items[len(kept) - 1].edited:
        kept.pop()
    return kept


def _is_folded(stub: Stub, tail: Tail) -> bool:
    return stub.role != "system" and stub.position < tail.folded_to


def _addition(item: Item) -> Addition:
    return Addition(None if item.copy and not item.edited else item.message, item.copy)


def _as_given(message: Message) -> Message:
    """A reply that comes with a run's first messages may be a greeting or an example."""
    return with_notes(message, given=message.role == "assistant")


def _is_work(item: Item) -> bool:
    """Some frameworks speak in the user's role in the middle of a turn, to ask for a retry, say."""
    if item.role == "user":
        return bool(notes_of(item.message).get("within_turn"))
    return item.role != "system"


def _is_request(item: Item) -> bool:
    return item.role == "user" and not _is_work(item)


def _open_turn(items: Sequence[Item]) -> Sequence[Item]:
    """From the user messages that began the latest turn on."""
    start = len(items)
    while start and _is_work(items[start - 1]):
        start -= 1
    while start and not _is_work(items[start - 1]):
        start -= 1
    return items[start:]


def _warn_of_erased(session: Session, items: Sequence[Item]) -> None:
    marker = content_hash(MARKER_TEXT)
    if refs := [
        ref_to(item.copy.position)
        for item in items
        if item.copy and item.copy.erased and item.content not in (marker, item.copy.content)
    ]:
        logger.warning(
            "The list has text where session %r has erased %s. It is taken for the erased text, and"
            " is neither stored nor sent. Take erased messages out of your own copies.",
            session.address.session_id,
            ", ".join(refs),
        )


def _show_own_words(
    session: Session, tail: Tail, items: Sequence[Item], positions: dict[Item, int]
) -> None:
    """Later views show an open request as the list has it, also if it was stored before."""
    if not items or Entry(items[-1].message).is_answer:
        return
    pairs = [
        (entry, item.message.model_copy(update={"stored_as": None}))
        for item in _open_turn(items)
        if item.copy and (entry := tail.entry(positions[item])) and entry.redacted
    ]
    if pairs:
        session.live_text.note(tail.head.generation, *zip(*pairs, strict=True))


def _name_of(log: SessionLog) -> str:
    """A name for the log, the same wherever it is opened. It gives nothing away."""
    if isinstance(log.store, InMemoryStore):
        place = _store_names.setdefault(log.store, os.urandom(8).hex()) + str(os.getpid())
    else:
        place = getattr(log.store, "url", None) or type(log.store).__name__
    return sha256(ascii((place, log.key)).encode()).hexdigest()[:16]
