"""Finds the part of the branch that a list stands for, in a session that others write to too."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import Protocol, TypedDict

from turnkeep._messages.message import Message
from turnkeep.integration._copies import (
    Key,
    ListItem,
    between_copies,
    by_content,
    by_id,
    has_content,
    key_of,
    keys_of,
)
from turnkeep.integration._stubs import Stub, StubReader

# A list with no reply is nearly always a new request, for which a long search would be in vain.
_SHORT_SEARCH = 16
_MADE_UP_ID = "turnkeep-unnamed-"  # before format 3, a message with no id was given one


class Cursor(TypedDict, total=False):
    """What one `sync` of a list tells the next. It is JSON data, and holds no text."""

    source: str
    """Names the list. Each message that is stored from it is marked with this."""
    log: str
    message: str | None
    """The log that the list was last stored in, and the id of its last message then."""
    cleared: bool
    """Whether the list began with messages that had been cleared from that log."""
    generation: str
    start: int
    repeats: list[int]
    """In that generation: where the list's messages begin, and the positions that it sent again."""


class Checkpoints(Protocol):
    """The earlier states of a list that its framework saves."""

    def earlier(self) -> Iterable[tuple[str | None, set[str]]]:
        """The `source` and the message ids of the latest states, newest first."""

    def was_rewritten(self, message: Message, stored_at: float) -> bool:
        """Whether this text took another's place under its id after `stored_at`, unanswered."""


class OwnMessages:
    """Reads the log back for as long as its messages may be the list's, and finds their copies.

    A stored message is the list's if it has the list's source, or the source of one that the list
    holds by id. A list that was rebuilt, and so has no known ids, may still repeat the branch.

    Attributes:
        source: For the list's new messages.
        repeats: The positions that the list sends again, whoever stored them.
        stubs: The list's stored messages, in it still or not, oldest first.
        trimmed: The message before the list's first, if the list was trimmed on purpose.
    """

    def __init__(
        self,
        reader: StubReader,
        items: Sequence[ListItem],
        cursor: Cursor,
        *,
        is_kept: bool,
        after: str | None,
        checkpoints: Checkpoints | None,
    ) -> None:
        self._reader, self._items, self._after = reader, items, after
        self._ids = {item.id for item in items if item.id}
        self._has_reply = any(item.role == "assistant" for item in items)
        is_current = cursor.get("generation") == reader.tail.head.generation
        self.start = cursor.get("start") if is_current else None
        self.repeats = range(*cursor["repeats"]) if is_current and "repeats" in cursor else range(0)
        self.source = cursor.get("source") or os.urandom(8).hex()
        self.trimmed: Stub | None = None
        self._sources, self._known_ids = {self.source}, set[str]()

        unread = self._newest_first()
        stubs = self._read_to_first_message(unread)
        shared = [stub for stub in stubs if stub.id in self._ids]
        # Callers reuse request objects, so unless the list is kept for them only a reply counts.
        if is_kept or any(stub.role == "assistant" for stub in shared):
            self._adopt_sources(stubs, shared, is_kept=is_kept)
        elif self.start is None:
            self._take_retried(stubs)
        if checkpoints and not (shared and "log" in cursor):
            self._ask_checkpoints(checkpoints, stubs, shared)
        if not cursor.get("source") and (shared or (is_kept and not self._has_reply)):
            self._adopt_unnamed_start(unread, stubs, shared)
        self._read_to_another_writer(unread, stubs)
        stubs.reverse()
        self._find_copies(stubs)
        said = [item for item in items if item.role != "system"]
        reply = next((item for item in said if item.role == "assistant"), None)
        is_rebuilt_again = self.repeats and self._ids and not shared
        if reply and (is_rebuilt_again or not (reply.copy or said[0].copy)):
            self.repeats = _repeated_positions(reader, said, stubs) or self.repeats
            self._find_copies(stubs)

    def removable(self) -> list[Stub]:
        """The messages of the branch that leave it unless the list has them."""
        held = list(filter(self._reader.is_on_branch, self.stubs))
        if not self.repeats:
            return held
        copies = {item.copy for item in self._items if item.copy}
        if any(stub.calls and stub.position in self.repeats for stub in copies):
            return held
        # A client that keeps only requests and answers has not removed the work between them.
        last, is_listed, leaving = max((stub.position for stub in copies), default=-1), False, []
        for stub in held:
            is_listed = stub in copies if stub.role == "user" else is_listed
            if stub in copies or not (stub.calls and is_listed and stub.position < last):
                leaving.append(stub)
        return leaving

    def _newest_first(self) -> Iterator[Stub]:
        for stub in self._reader.newest_first():
            if self._after and stub.id == self._after:
                self.trimmed = stub
                return
            yield stub

    def _read_to_first_message(self, unread: Iterator[Stub]) -> list[Stub]:
        """Read back to the list's first message, past any copy of it with other content."""
        first = next((item for item in self._items if item.id), None)
        stubs, on_branch = [], 0
        for stub in unread:
            stubs.append(stub)
            if self.start is not None and stub.position <= self.start:
                break
            if self._reader.is_on_branch(stub):
                on_branch += 1
                if on_branch == _SHORT_SEARCH and not self._has_reply:
                    break
                if first and stub.id == first.id:
                    by_id(self._reader, [first], [stub])
                    if not first.edited:
                        break
        return stubs

    def _read_to_another_writer(self, unread: Iterator[Stub], stubs: list[Stub]) -> None:
        """Read on to another writer's message, since older ones may have left the list's front."""

        def is_before_the_list(stub: Stub) -> bool:
            if self.start is not None and stub.position > self.start:
                return False
            return self._reader.is_on_branch(stub) and stub.role != "tool" and not self._owns(stub)

        while not (stubs and is_before_the_list(stubs[-1])) and (stub := next(unread, None)):
            stubs.append(stub)

    def _adopt_sources(self, stubs: list[Stub], shared: list[Stub], *, is_kept: bool) -> None:
        """Take the list for the one that the `shared` messages were stored from."""
        self._known_ids = self._ids
        self._sources.update(stub.source for stub in shared if stub.source)
        self.source = next((stub.source for stub in shared if stub.source), self.source)
        # Those that `add` stored have no source, and in format 1 each run had one of its own.
        if self.repeats or all(
            stub.role == "tool" or (stub.source and (is_kept or stub.created_at)) for stub in shared
        ):
            return
        among = range(shared[-1].position, shared[0].position)
        current = (stub for stub in stubs if self._reader.is_on_branch(stub))
        if all(self._owns(s) or s.role == "tool" for s in current if s.position in among):
            self.repeats = range(among.start, self._reader.tail.head.length)

    def _adopt_unnamed_start(
        self, unread: Iterator[Stub], stubs: list[Stub], shared: list[Stub]
    ) -> None:
        """Own the messages with no id that begin the list, if they are stored just before the rest.

        Without a cursor, the calls that stored them each had a source of their own.
        """
        reader, unnamed = self._reader, list(takewhile(lambda item: not item.id, self._items))
        if not unnamed:
            return

        def is_copy(stub: Stub, item: ListItem) -> bool:
            has_same_content = bool(shared) if stub.erased else has_content(reader, stub, item)
            return stub.role == item.role and not _has_own_id(stub) and has_same_content

        remaining = reversed(unnamed)
        for stub in chain(list(stubs), unread):
            if not stubs or stub.position < stubs[-1].position:
                stubs.append(stub)
            if (shared and stub.position >= shared[-1].position) or not reader.is_on_branch(stub):
                continue
            if not stub.source or not any(is_copy(stub, item) for item in remaining):
                return
            self._sources.add(stub.source)

    def _take_retried(self, stubs: list[Stub]) -> None:
        """The list may hold the requests that end the branch unanswered."""
        current = filter(self._reader.is_on_branch, stubs)
        waiting = takewhile(lambda stub: stub.role in ("user", "system"), current)
        ids = {stub.id for stub in waiting if stub.id in self._ids}
        if retried := [stub for stub in stubs if stub.id in ids][: len(ids)]:
            self.repeats = range(retried[-1].position, stubs[0].position + 1)

    def _ask_checkpoints(
        self, checkpoints: Checkpoints, stubs: list[Stub], shared: list[Stub]
    ) -> None:
        """A list that lacks stored messages has dropped them only if it once had them.

        An edit of the first message leaves the same list as a deleted thread does, or an in-memory
        checkpointer after a restart. In those cases the memory must stay.
        """
        newest = shared[0].position if shared else -1
        doubtful = [
            stub
            for stub in stubs
            if stub.position > newest and self._reader.is_on_branch(stub) and not self._owns(stub)
        ]
        for source, ids in checkpoints.earlier() if doubtful else ():
            if found := [s for s in doubtful if s.id in ids or (source and s.source == source)]:
                self._sources.update(stub.source for stub in found if stub.source)
                self._known_ids = self._known_ids | ids
                self.source = found[0].source or self.source
                return

    def _owns(self, stub: Stub) -> bool:
        if stub.source in self._sources or stub.id in self._known_ids:
            return True
        is_the_applications = stub.role == "system" and stub.source is None
        return stub.position in self.repeats and not is_the_applications

    def _find_copies(self, stubs: list[Stub]) -> None:
        reader, items = self._reader, self._items
        self.stubs: list[Stub] = []
        calls: tuple[str, ...] = ()
        for stub in stubs:
            # Format 2 kept an archived output's source in the archive, so it goes with its call.
            if self._owns(stub) or (stub.archived and not stub.source and stub.calls[0] in calls):
                self.stubs.append(stub)
                calls = stub.calls if stub.role == "assistant" else calls
        for item in items:
            item.copy, item.edited = None, False
        by_id(reader, items, self.stubs)
        self._find_older_markers()
        unnamed = [
            stub
            for stub in self.stubs
            if stub.id not in self._ids
            if not _has_own_id(stub) or stub.position in self.repeats
        ]
        if unnamed:
            between_copies(reader, items, unnamed, ids_are_new=bool(self.repeats))
        # A reply that was just written is new, even if an abandoned one has the same words.
        if items and (last := items[-1]).copy and last.role == "assistant":
            has_its_id = last.id and last.id == last.copy.id
            if not has_its_id and not reader.is_on_branch(last.copy):
                last.copy = None

    def _find_older_markers(self) -> None:
        """An erased message that is put back into the list may be older than any that it had."""
        if self._reader.tail.ledger.erasure < 0:
            return
        replies = [at for at, item in enumerate(self._items) if item.role == "assistant"]
        earlier = self._items[: max(replies, default=0)]
        if unknown := [item for item in earlier if item.id and not item.copy]:
            by_id(self._reader, unknown, [s for s in self._reader.newest_first() if s.erased])


def _has_own_id(stub: Stub) -> bool:
    return bool(stub.id and not stub.id.startswith(_MADE_UP_ID))


def _repeated_positions(reader: StubReader, said: list[ListItem], stubs: list[Stub]) -> range:
    """The end of the log that a list with no known id sends again. Empty if it is all new.

    Content alone never makes a repeat, since users say "yes" twice, and applications send the same
    greeting or examples with each request. A request with the answer that it got here does.
    """
    has_calls = any(item.calls for item in said)
    stored = [s for s in stubs if s.role != "system" and (has_calls or not s.calls)]
    if not (branch := list(filter(reader.is_on_branch, stored))):
        return range(0)
    keys, stored_keys = keys_of(reader, said, stored), list(map(key_of, branch))
    counts = range(min(len(keys), len(branch)), 0, -1)
    overlap = next(
        (n for n in counts if stored_keys[-n] == keys[0] and stored_keys[-n:] == keys[:n]), 0
    )
    is_open = branch[-1].role != "assistant" or bool(branch[-1].calls)
    if overlap and is_open:  # the list goes on with a turn that has no answer yet
        return _positions_from(reader, stubs, branch[-overlap], is_whole=overlap == len(branch))

    copies = [stub for stub in by_content(reader, said, stored) if stub]
    is_whole = bool(copies) and _reaches_the_start(keys, copies[0], branch)
    # If it may go on from the end as well as ask an earlier request again, nothing is removed.
    if overlap > 1 and (overlap + 1 >= len(copies) or not is_whole):
        copies, is_whole = branch[-overlap:], overlap == len(branch)
    asked = next((stub.position for stub in copies if stub.role == "user"), None)
    replies = [
        s for s in copies if s.role == "assistant" and asked is not None and s.position > asked
    ]
    answers = [stub for stub in replies if not stub.may_be_an_example and not stub.erased]
    latest = next((stub for stub in reversed(branch) if stub.role == "assistant"), None)
    if latest in replies or len(answers) >= (1 if is_whole else 2):
        return _positions_from(reader, stubs, copies[0], is_whole=is_whole)
    return range(0)


def _reaches_the_start(keys: list[Key], first: Stub, branch: list[Stub]) -> bool:
    """Whether the list has as many messages before its `first` copy as the branch has."""
    listed = keys.index(key_of(first)) if key_of(first) in keys else 0
    return sum(stub.position < first.position for stub in branch) <= listed


def _positions_from(reader: StubReader, stubs: list[Stub], first: Stub, *, is_whole: bool) -> range:
    """The positions from `first` on, with the system messages directly before it."""
    before = (stub for stub in reversed(stubs) if stub.position < first.position)
    prompt = list(takewhile(lambda stub: stub.role == "system", before))
    return range(0 if is_whole else [first, *prompt][-1].position, reader.tail.head.length)
