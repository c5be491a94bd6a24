"""Follows a list in a session that others may write to too: it changes only its own messages."""

import os
from collections.abc import Sequence
from hashlib import sha256
from weakref import WeakKeyDictionary

from turnkeep._log.log import SessionLog
from turnkeep._log.refs import ref_to
from turnkeep._log.tail import Tail
from turnkeep._messages.message import Message
from turnkeep._messages.notes import with_notes
from turnkeep._session import branching
from turnkeep._session.session import Session, logger
from turnkeep._views.policy import Limits
from turnkeep.integration._branch import common_start, is_folded, replace_messages
from turnkeep.integration._calls import with_room_for
from turnkeep.integration._copies import ListItem, has_content, open_turn
from turnkeep.integration._own_messages import Checkpoints, Cursor, OwnMessages
from turnkeep.integration._stubs import Stub, StubReader, source_of
from turnkeep.integration._synced import Synced, ViewInputs
from turnkeep.integration._system import make_room_for_system, system_messages_in_reach
from turnkeep.stores import InMemoryStore
from turnkeep.stores.urls import back_end_of

# More messages than this in front of the stored ones are a history, and must be compacted too.
_LONGEST_PREAMBLE = 16

_store_names: "WeakKeyDictionary[InMemoryStore, str]" = WeakKeyDictionary()


class SharedList:
    """A list beside the log. It has a preamble that is only sent, stored messages, and new ones.

    Making one only reads. The arguments are those of `sync`.
    """

    def __init__(
        self,
        session: Session,
        items: list[ListItem],
        cursor: Cursor,
        *,
        is_kept: bool,
        after: str | None,
        checkpoints: Checkpoints | None,
    ) -> None:
        self._session, self._given = session, items
        self._is_kept, self._checkpoints = is_kept, checkpoints
        self._reader = StubReader(session)
        self._own = OwnMessages(
            self._reader, items, cursor, is_kept=is_kept, after=after, checkpoints=checkpoints
        )
        self._cleared = self._count_cleared(cursor)
        self._unstored, to_store = self._split_off_unstored()
        self._rewound = self._find_rewound(to_store)
        self._items = _without_rewound(to_store, self._rewound)
        self._check_last_request()
        self._kept = common_start(self._reader, self._items)

    def return_to_its_branch(self) -> bool:
        """If the messages trimmed from the list were abandoned since, go back, and return True."""
        trimmed, is_on_branch = self._own.trimmed, self._reader.is_on_branch
        if trimmed is None or is_on_branch(trimmed) or trimmed in self._rewound:
            return False
        if is_on_branch(end := self._kept[-1] if self._kept else trimmed):
            return False
        branching.resume_after(self._session, ref_to(end.position))
        return True

    def store(self, limits: Limits, *, every_system: bool) -> Synced:
        """Keep the common start, take the list's other messages off the branch, append the rest."""
        session, kept, held = self._session, self._kept, self._own.removable()
        limits = with_room_for(session, limits, [item.message for item in self._unstored])
        new = self._items[len(kept) :]
        if not self._is_kept and not any(item.copy for item in self._items):
            for item in new:  # a reply that comes with them may be a greeting or an example
                item.become(with_notes(item.message, given=item.role == "assistant"))
        replace_messages(session, held, kept, new, limits, source=self._own.source)
        tail = session.stored_tail() if new or held != kept else self._reader.tail
        inputs = self._view_inputs(tail, limits, every_system=every_system, has_added=bool(new))
        refs = [item.ref for item in self._given]
        return Synced(self._cursor(inputs.tail, new), refs, len(new), inputs)

    def has_folded_edits(self, tail: Tail) -> bool:
        """Whether a digest quotes the old text of a message that was edited in place."""
        pairs = zip(self._items, self._kept, strict=False)
        return any(item.edited and is_folded(stub, tail) for item, stub in pairs)

    # What is to be stored

    def _count_cleared(self, cursor: Cursor) -> int:
        """Count the messages at the list's start that were cleared, and must not be stored again.

        Those are the ones that the list stored in this log, and that the log no longer has.
        Another log, such as that of a new store, takes the whole list.
        """
        first = next((item.index for item in self._given if item.copy), None)
        if first == 0 or cursor.get("log") != _name_of(self._session.log):
            return 0
        last = cursor.get("message")
        recorded = next((item.index + 1 for item in self._given if last and item.id == last), 0)
        if first is None:
            return recorded
        return first if cursor.get("cleared", True) or 0 < recorded <= first else 0

    def _split_off_unstored(self) -> tuple[list[ListItem], list[ListItem]]:
        """The messages that are only sent, and those to store. Cleared ones are in neither."""
        items, repeats = self._given, self._own.repeats
        stored = [item.index for item in items if item.copy]
        first, last = (stored[0], stored[-1]) if stored else (0, 0)
        if self._cleared or first > _LONGEST_PREAMBLE:
            first = self._cleared
        elif repeats and not repeats.start and any(i.role != "system" for i in items[:first]):
            first = 0  # it is the whole history, with an edited start
        # LangChain answers a garbled call only later, with an error among the stored messages.
        repairs = [
            item
            for item in items[first:last]
            if not item.copy and item.role == "tool" and item.message.is_error
        ]
        preamble = items[self._cleared : first]
        return preamble + repairs, [item for item in items[first:] if item not in repairs]

    def _find_rewound(self, items: list[ListItem]) -> set[Stub]:
        """The stored messages that `memory.rewind` took away, and that the list merely still has.

        They come back only for a state of the time before that rewind, once the list has gone on.
        """
        if not self._checkpoints or self._reader.tail.ledger.rewind < 0:
            return set()
        stubs = [item.copy for item in items if item.copy and not item.edited]
        stubs[:0] = filter(None, [self._own.trimmed])
        if all(map(self._reader.is_on_branch, stubs)):
            return set()
        last, own = stubs[-1], self._own.stubs
        is_latest = not own or last.position >= own[-1].position
        return self._reader.rewound(stubs, before=None if is_latest else last)

    def _check_last_request(self) -> None:
        """Tell if the last request was edited, where redaction or erasure hides its old text."""
        item = self._items[-1] if self._items else None
        if not item or not (stub := item.copy) or item.edited or stub.role != "user":
            return
        if not stub.erased:
            item.edited = stub.redacted and not has_content(self._reader, stub, item)
        elif item.content != stub.content:
            past, when = self._checkpoints, stub.created_at or 0
            item.edited = bool(past and past.was_rewritten(item.message, when))
            if not item.edited:
                logger.warning(
                    "The request has the id of the erased message %s of session %r, so the model"
                    " gets only its marker. To ask something else in its place, use a new id.",
                    ref_to(stub.position),
                    self._session.address.session_id,
                )

    def _cursor(self, tail: Tail, new: list[ListItem]) -> Cursor:
        own = self._own
        cursor = Cursor(
            source=own.source,
            log=_name_of(self._session.log),
            message=self._given[-1].id if self._given else None,
            cleared=self._cleared > 0,
            generation=tail.head.generation,
        )
        starts = [own.start, *(s.position for s in own.stubs[:1]), *(i.position for i in new[:1])]
        if known := [start for start in starts if start is not None]:
            cursor["start"] = min(known)
        if own.repeats:
            cursor["repeats"] = [own.repeats.start, own.repeats.stop]
        return cursor

    # What is to be shown

    def _view_inputs(
        self, tail: Tail, limits: Limits, *, every_system: bool, has_added: bool
    ) -> ViewInputs:
        session, given, turn = self._session, self._given, open_turn(self._items)
        asked = max((at for at, item in enumerate(turn) if item.is_request), default=len(turn))
        changes: dict[int, Message | None] = {}
        changes |= self._own_text(tail, turn)
        changes |= dict.fromkeys(self._work_of_other_runs(tail, turn[asked:]))

        system = [item for item in given if item.role == "system"]
        has_several = any(item.index > 0 for item in system)
        if (has_several and not every_system) or any(i in self._unstored for i in system):
            changes |= dict.fromkeys(self._prompts_of_other_runs(tail, limits))
        # Where earlier runs' stay, those that open a run's messages are no prompt.
        opening = system if self._is_kept or not every_system else []
        every_system = every_system or has_several
        if every_system and has_added:
            tail = make_room_for_system(session, tail, limits, changes)

        unstored = [
            (item.message, next((later.ref for later in given[item.index :] if later.ref), None))
            for item in self._unstored
        ]
        prompt = [item.ref for at, item in enumerate(opening) if item.index == at and item.ref]
        return ViewInputs(
            session, tail, limits, every_system, changes, unstored, prompt, turn[asked:]
        )

    def _own_text(self, tail: Tail, turn: Sequence[ListItem]) -> dict[int, Message]:
        """What only the list has: edits in place, and the open turn's unredacted words."""
        edited = (item for item in self._items[: len(self._kept)] if item.edited)
        private = (item for item in turn if (entry := tail.entry(item.position)) and entry.redacted)
        return {item.position: item.as_said() for item in (*edited, *private)}

    def _work_of_other_runs(self, tail: Tail, from_request: Sequence[ListItem]) -> list[int]:
        """The positions of what came after this list's request, or from a worker beside it."""
        asked = from_request[0].position if from_request else tail.head.length
        step, dot, _ = self._own.source.partition(".")
        listed = {item.position for item in self._items}
        return [
            entry.position
            for entry in tail.since(0 if dot else asked)
            if (source := source_of(entry.message)) and source != self._own.source
            if entry.position not in listed
            if (entry.position > asked and entry.role != "tool")
            or (dot and source.startswith(step + dot))
        ]

    def _prompts_of_other_runs(self, tail: Tail, limits: Limits) -> set[int]:
        """A caller that sends only its new messages may send its prompt again with each."""
        policy = self._session.policy.within(limits)
        stored = system_messages_in_reach(self._session.log, tail, policy)
        from_lists = {entry.position for entry in stored if source_of(entry.message)}
        return from_lists - {item.position for item in self._items}


def _without_rewound(items: list[ListItem], rewound: set[Stub]) -> list[ListItem]:
    """The answer to a rewound request goes too: it may not have been stored by then."""
    if not rewound:
        return items
    remaining, awaits_answer = [], False
    for item in items:
        is_gone = item.copy in rewound and not item.edited
        if item.role == "user":
            awaits_answer = is_gone
        elif awaits_answer and item.role == "assistant" and not item.calls:
            is_gone, awaits_answer = True, False
        if not is_gone:
            remaining.append(item)
    return remaining


def _name_of(log: SessionLog) -> str:
    """A name for the log, the same wherever it is opened. It gives nothing away."""
    if isinstance(store := back_end_of(log.store), InMemoryStore):
        place = _store_names.setdefault(store, os.urandom(8).hex()) + str(os.getpid())
    else:
        place = getattr(store, "url", None) or type(store).__name__
    return sha256(ascii((place, log.key)).encode()).hexdigest()[:16]
