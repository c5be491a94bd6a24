"""Finds the stored copy of each message of a list: by its id, its content or its place."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from turnkeep._log.entry import UNSTORED, is_request
from turnkeep._log.refs import ref_to
from turnkeep._messages.incoming import MessageLike, prepare
from turnkeep._messages.message import Message, Role
from turnkeep.errors import InputError
from turnkeep.integration._stubs import (
    Stub,
    StubReader,
    calls_of,
    content_hash,
    content_hash_of,
    details_hash,
)

# Among more messages than this, those that are often repeated would make the search quadratic.
_MOST_COMPARED_IN_FULL = 1000

_position = attrgetter("position")


class Preview(NamedTuple):
    """Stands for a message in `sync`, which then converts it only if it is new or has changed.

    Attributes:
        convert: Returns the `Message`.
        role: Its role.
        text: Its `text`.
        id: The id that the framework gave it.
        calls: The ids of the calls that it makes, or of the one that it answers.
        arguments: The parsed arguments of the calls that it makes.
    """

    convert: Callable[[], Message]
    role: Role
    text: str
    id: str | None = None
    calls: tuple[str, ...] = ()
    arguments: Sequence[Any] = ()


class ListItem:
    """A message of the list, and its stored copy once that is found."""

    copy: Stub | None = None
    edited = False
    """Whether the copy has this message's id, and other content."""
    abridged: Stub | None = None
    """The stored message of which this may be what a view showed."""
    position = UNSTORED
    """Where it is on the branch, once the list is stored."""

    def __init__(self, index: int, given: MessageLike | Preview) -> None:
        self.index, self.is_preview = index, isinstance(given, Preview)
        if isinstance(given, Preview):
            self._given: Message | Preview = given
            self.role, self.id, self.calls = given.role, given.id, given.calls
            self.content = content_hash(given.text, given.arguments)
        else:
            self.become(given if isinstance(given, Message) else Message.from_openai(given))

    def become(self, message: Message) -> None:
        self._given, self.role, self.id = message, message.role, message.id
        self.calls, self.content = calls_of(message), content_hash_of(message)

    @property
    def message(self) -> Message:
        given = self._given
        if isinstance(given, Preview):
            given = self._given = given.convert()
        return given

    @property
    def ref(self) -> str | None:
        return None if self.position == UNSTORED else ref_to(self.position)

    @property
    def is_request(self) -> bool:
        return self.role == "user" and is_request(self.message)

    def as_said(self) -> Message:
        """The message with its own words, whatever is stored in their place."""
        return self.message.model_copy(update={"stored_as": None})


def open_turn(items: Sequence[ListItem]) -> Sequence[ListItem]:
    """From the requests and system messages that began the latest turn on."""

    def is_work(item: ListItem) -> bool:
        return item.role != "system" and not item.is_request

    start = len(items)
    while start and is_work(items[start - 1]):
        start -= 1
    while start and not is_work(items[start - 1]):
        start -= 1
    return items[start:]


T = TypeVar("T", ListItem, Stub)
Copies = list[Stub | None]
Key = tuple[Role, tuple[str, ...], int | None]


def by_id(reader: StubReader, items: Sequence[ListItem], stubs: Sequence[Stub]) -> None:
    """Give each item the copy with its id: if possible equal, in order, on the branch and late."""
    with_id: dict[str | None, list[Stub]] = {item.id: [] for item in items if item.id}
    for stub in stubs:
        if stub.id in with_id:
            with_id[stub.id].append(stub)
    after = -1
    for item in items:
        if ranked := [
            (
                _may_hold(reader, stub, item),
                stub.position > after,
                reader.is_on_branch(stub),
                stub,
            )
            for stub in with_id.get(item.id, ())
        ]:
            is_equal, _, _, item.copy = max(ranked)
            item.edited, after = not is_equal, max(after, item.copy.position)


def between_copies(
    reader: StubReader, items: Sequence[ListItem], stubs: Sequence[Stub], *, ids_are_new: bool
) -> None:
    """Find among `stubs` the items that still lack a copy, each between those of its neighbours.

    A framework may add an id afterwards, but only a copy that follows can show that. With
    `ids_are_new`, the list was rebuilt, and its ids tell nothing.
    """
    ends: list[tuple[int, Stub | None]] = [(-1, None)]
    for at, item in enumerate(items):
        last = ends[-1][1]
        if item.copy and (last is None or last.position < item.copy.position):
            ends.append((at, item.copy))
    for (first, before), (stop, after) in pairwise([*ends, (len(items), None)]):
        if first + 1 == stop:
            continue
        low = bisect_right(stubs, before.position, key=_position) if before else 0
        high = bisect_left(stubs, after.position, key=_position) if after else len(stubs)
        stretch = items[first + 1 : stop]
        lacking = {i for i in stretch if not i.copy and (after or ids_are_new or not i.id)}
        if lacking and low < high:
            copies = by_content(reader, stretch, stubs[low:high], (before, after))
            for item, copy in zip(stretch, copies, strict=True):
                if item in lacking:
                    item.copy = copy


def by_content(
    reader: StubReader,
    items: Sequence[ListItem],
    stubs: Sequence[Stub],
    between: tuple[Stub | None, Stub | None] = (None, None),
    *,
    may_hold_erased: bool = True,
) -> Copies:
    """For each item its copy among `stubs`, or None. The copies are in the log's order.

    An erased message has no content left, so only its neighbours tell where the list holds it.
    `between` are the copies of the messages before and after the items, if the list has any.

    Raises:
        InputError: If turns were inserted beside an erased one, and any of them could be that one.
    """
    keys = keys_of(reader, items, stubs)
    current = list(filter(reader.is_on_branch, stubs))
    copies = _longest_stretches(keys, current)
    if None in copies and len(current) < len(stubs):
        anywhere = _longest_stretches(keys, stubs)
        if anywhere.count(None) < copies.count(None):
            copies = _latest(anywhere, stubs)
    if not any(stub.erased or stub.redacted for stub in stubs):
        return copies

    found = dict(zip(items, copies, strict=True))
    anchors = [(at, stub) for at, stub in enumerate(copies) if stub]
    for (start, before), (stop, after) in pairwise(
        [(-1, between[0]), *anchors, (len(copies), between[1])]
    ):
        if not (unplaced := list(items[start + 1 : stop])):
            continue
        # What was abandoned stands in the list only beside a neighbour that was abandoned too.
        is_a_fork = any(stub and not reader.is_on_branch(stub) for stub in (before, after))
        missing = [
            stub
            for stub in (stubs if is_a_fork else current)
            if (not before or before.position < stub.position)
            and (not after or stub.position < after.position)
        ]
        for item, stub in _by_place(unplaced, missing, after, is_a_fork or not may_hold_erased):
            if may_hold_erased if stub.erased else _is_unreadable(reader, stub, item):
                found[item] = stub
    return list(found.values())


def key_of(stub: Stub) -> Key:
    return stub.role, stub.calls, stub.content


def keys_of(reader: StubReader, items: Sequence[ListItem], stubs: Sequence[Stub]) -> list[Key]:
    """For each item, the `key_of` any of the stubs that has its content."""
    contents = {stub.portable_content: stub.content for stub in stubs}
    contents |= {stub.content: stub.content for stub in stubs}
    redacted = any(stub.redacted for stub in stubs)
    return [
        key_of(item.abridged)
        if item.abridged
        else (item.role, item.calls, _content_among(reader, item, contents, redacted))
        for item in items
    ]


def has_content(reader: StubReader, stub: Stub, item: ListItem) -> bool:
    """Whether the item, after any redaction, has the text and the calls that are stored."""
    contents = dict.fromkeys((stub.content, stub.portable_content), stub.content)
    return _content_among(reader, item, contents, stub.redacted) is not None


def has_other_details(stub: Stub, item: ListItem) -> bool:
    """Whether the item's speaker, attachments or keywords are known to differ from those stored."""
    if item.is_preview or item.abridged or not stub.details:
        return False
    origin, details = stub.details
    return origin == item.message.origin and details != details_hash(item.message)


def as_stored(reader: StubReader, message: Message) -> Message:
    """The message after `stored_as` and `redact`."""
    settings = reader.session.settings
    return prepare([message], None, settings.redact, settings.redact_roles)[0].stored


def _content_among(
    reader: StubReader, item: ListItem, contents: Mapping[int, int], redacted: bool
) -> int | None:
    """Try each form in which the item may be stored, the cheapest first."""
    if item.content in contents:
        return contents[item.content]
    message = item.message
    forms = [own := content_hash_of(message)]
    if message.role == "tool":
        forms.append(len(message.text))
    if redacted and not any(form in contents for form in forms):
        redactions, name = reader.cache.redactions, hash((own, message.stored_as))
        if redactions.get(name) not in contents:
            stored = as_stored(reader, message)
            is_archived = stored.role == "tool" and len(stored.text) in contents
            redactions[name] = len(stored.text) if is_archived else content_hash_of(stored)
        forms.append(redactions[name])
    return next((contents[form] for form in forms if form in contents), None)


def _may_hold(reader: StubReader, stub: Stub, item: ListItem) -> bool:
    if stub.erased:
        return True
    if stub.content == item.content or has_content(reader, stub, item):
        return not has_other_details(stub, item)
    # A memory that has lost its `redact` must not take the private text for an edit, and store it.
    is_exposed = reader.session.settings.redact is None and item.message.stored_as is None
    return (stub.redacted and is_exposed) or _is_unreadable(reader, stub, item)


def _is_unreadable(reader: StubReader, stub: Stub, item: ListItem) -> bool:
    """Whether the stub's redaction can't be made again: it is random, or it removed an echo."""
    if not stub.redacted:
        return False
    stored = as_stored(reader, item.message)
    is_an_echo = stub.role != "user" and stored.parts == item.message.parts
    return is_an_echo or stored != as_stored(reader, item.message)


def _longest_stretches(keys: Sequence[Key], stubs: Sequence[Stub]) -> Copies:
    """The common start, and then the longest stretches that both have."""
    stored = list(map(key_of, stubs))
    pairs = enumerate(zip(keys, stored, strict=False))
    start = next((at for at, (one, other) in pairs if one != other), min(len(keys), len(stored)))
    copies: Copies = [*stubs[:start], *[None] * (len(keys) - start)]
    is_long = len(stored) - start > _MOST_COMPARED_IN_FULL
    matcher = SequenceMatcher(None, keys[start:], stored[start:], autojunk=is_long)
    for at, found, size in matcher.get_matching_blocks():
        copies[start + at : start + at + size] = stubs[start + found : start + found + size]
    return copies


def _latest(copies: Copies, stubs: Sequence[Stub]) -> Copies:
    """A request that was asked again has copies. The one to keep is the last before its answer."""
    last = max(stub.position for stub in copies if stub)
    earlier = (stub for stub in reversed(stubs) if stub.position <= last)
    latest = [
        stub and next(each for each in earlier if key_of(each) == key_of(stub))
        for stub in reversed(copies)
    ]
    return latest[::-1]


def _by_place(
    unplaced: list[ListItem], missing: list[Stub], after: Stub | None, is_sure: bool
) -> Iterator[tuple[ListItem, Stub]]:
    """Pair the messages between two neighbours with those that are stored there, turn by turn.

    `after` is the later neighbour, and None at the end of the list. Without `is_sure`, a wrong
    guess could store an erased message again, so more turns than are stored there are refused.
    """
    if after is None and unplaced[-1].role == "user":
        unplaced = unplaced[:-1]  # a request is never dropped
    (ending, *turns), (stored_ending, *stored) = _turns(unplaced), _turns(missing)
    yield from _in_order(ending, stored_ending)
    if after and after.role != "user" and turns and stored:
        yield from _in_order(turns.pop(), stored.pop())
    erased = [turn for turn in stored if all(stub.erased for stub in turn)]
    if after and erased and len(turns) > len(stored) and not is_sure:
        raise InputError(
            f"messages were inserted beside the erased message {ref_to(erased[0][0].position)}, and"
            " it can't be told which of them it is. Take the erased messages out of the list"
        )
    if len(turns) < len(stored):  # some were removed
        shapes = list(map(_shapes, turns))
        stored = [turn for turn in erased if _shapes(turn) in shapes] or stored
    for turn, stored_turn in zip(turns, stored, strict=False):
        # With another answer, and nothing known after it, it is another request.
        is_answered_anew = len(turn) > 1 and not all(stub.erased for stub in stored_turn[1:])
        if after or not is_answered_anew:
            yield from _in_order(turn, stored_turn)


def _turns(messages: list[T]) -> list[list[T]]:
    """Cut before each request. The first is the end of an earlier turn, and may be empty."""
    turns: list[list[T]] = [[]]
    for each in messages:
        if each.role == "user":
            turns.append([])
        turns[-1].append(each)
    return turns


def _in_order(turn: list[ListItem], stored: list[Stub]) -> Iterator[tuple[ListItem, Stub]]:
    """Pair each message with the next stored one that has its role and its calls."""
    shapes, start = _shapes(stored), 0
    for item, shape in zip(turn, _shapes(turn), strict=True):
        if shape in shapes[start:]:
            start = shapes.index(shape, start) + 1
            yield item, stored[start - 1]


def _shapes(turn: list[T]) -> list[tuple[Role, tuple[str, ...]]]:
    """All that a marker keeps of each message."""
    return [(each.role, each.calls) for each in turn]
