"""The stored messages without their text, to compare with those that a framework holds."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from turnkeep._log.entry import Entry
from turnkeep._log.records import Rewind
from turnkeep._log.tail import RecordHashes
from turnkeep._messages.message import Message, Role
from turnkeep._messages.notes import notes_of
from turnkeep._messages.parts import Attachment, Opaque
from turnkeep._messages.readable import portable_parts
from turnkeep._session.session import Session
from turnkeep._utils.cache import Cache
from turnkeep._utils.json_data import parsed_if_json
from turnkeep._utils.lazy import lazy
from turnkeep.stores.protocol import Head

_PAGE = 128


class Stub(NamedTuple):
    """What it takes to recognise a stored message. Its hashes hold in this process only."""

    position: int
    id: str | None
    role: Role
    calls: tuple[str, ...]
    """The ids of the calls that it makes, or of the one that it answers."""
    content: int
    """The `content_hash` of what is stored. For an archived output, its length."""
    portable_content: int
    """The same, for the message as another framework gets it."""
    details: tuple[str, int] | None
    """Its origin and its `details_hash`. None where the log does not hold it as it was added."""
    source: str | None
    """The list that it was stored from. Only that list can take it off the branch."""
    may_be_an_example: bool
    """Whether it is a reply that came with a request, and that no model wrote in this session."""
    created_at: float | None
    redacted: bool
    archived: bool
    erased: bool
    is_changed_prompt: bool


def stub_of(entry: Entry) -> Stub:
    message, link = entry.message, entry.archived
    content = portable = link.chars if link else content_hash_of(message)
    if not link and any(isinstance(part, Attachment | Opaque) for part in message.parts):
        portable = content_hash_of(message.with_parts(portable_parts(message)))
    is_as_added = not (link or entry.redacted or entry.erased)
    return Stub(
        position=entry.position,
        id=message.id,
        role=entry.role,
        calls=calls_of(message),
        content=content,
        portable_content=portable,
        details=(message.origin, details_hash(message)) if is_as_added else None,
        source=source_of(message),
        may_be_an_example=bool(notes_of(message).get("given")),
        created_at=entry.created_at,
        redacted=entry.redacted,
        archived=link is not None,
        erased=entry.erased,
        is_changed_prompt=entry.is_changed_prompt,
    )


def source_of(message: Message) -> str | None:
    """The name of the list that `message` was stored from."""
    source = notes_of(message).get("source")
    return source if isinstance(source, str) else None


def calls_of(message: Message) -> tuple[str, ...]:
    if message.tool_call_id is not None:
        return (message.tool_call_id,)
    return tuple([call.id for call in message.tool_calls])


def content_hash(text: str, arguments: Sequence[Any] = ()) -> int:
    """A hash of a message's text and the parsed arguments of its calls."""
    if not arguments:
        return hash(text)
    return hash((text, json.dumps(arguments, sort_keys=True, default=str)))


def content_hash_of(message: Message) -> int:
    return content_hash(message.text, [parsed_if_json(c.arguments) for c in message.tool_calls])


def details_hash(message: Message) -> int:
    """A hash of what else a caller can edit: the speaker, attachments and free keywords."""
    files = [part.as_url or part.file_id for part in message.parts if isinstance(part, Attachment)]
    keywords = message.extra.get("kwargs")
    return hash((message.name, *files, keywords and json.dumps(keywords, sort_keys=True)))


@dataclass
class _LogCache:
    """What this process has worked out about one log, since its latest erasure."""

    head: Head
    hashes: RecordHashes
    erasure: int
    pages: dict[int, tuple[int, list[Stub]]] = field(default_factory=dict)
    """By each page's first position: how far it was read, and its stubs."""
    rewound: dict[int, range] = field(default_factory=dict)
    """What each call of `rewind` in those pages took off the branch, by its position."""
    redactions: dict[int, int] = field(default_factory=dict)
    """From a message's hash to that of its redacted form, since redaction can be slow."""


_caches: Cache[_LogCache] = Cache(1000)  # pages, of about 50 kB each


class StubReader:
    """A session's messages since its last restart, as stubs, abandoned ones included."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.tail = session.stored_tail()

    def newest_first(self, since: int = 0) -> Iterator[Stub]:
        """Yield the stubs from position `since` on, reading no page twice in one process."""
        tail, ledger = self.tail, self.tail.ledger
        since, stop = max(since, ledger.start), tail.head.length
        if max([ledger.rewind, *ledger.systems]) < tail.start:
            stop = tail.start  # the tail has every message from there on
            for entry in reversed(tail.since(since)):
                yield entry.cached("stub", None, partial(stub_of, entry))
        while stop > since:
            start = (stop - 1) // _PAGE * _PAGE
            page = self._page(start, stop)
            yield from (each for each in reversed(page) if since <= each.position < stop)
            stop = start

    def is_on_branch(self, stub: Stub) -> bool:
        branch = self.tail.branch
        return not branch.abandoned or stub.position in branch

    def rewound(self, stubs: Sequence[Stub], before: Stub | None = None) -> set[Stub]:
        """Those of `stubs` that the memory's own `rewind` has taken off the branch.

        With `before`, those that were off the branch for that reason when it was stored.
        """
        head, branch = self.tail.head, self.tail.branch
        length = head.length if before is None else before.position
        spans = [span for at, span in self.cache.rewound.copy().items() if at < length]
        if spans and before and not self.is_on_branch(before):
            branch = self.session.log.tail_at(head, length).branch
        absent = (stub for stub in stubs if stub.position not in branch)
        return {stub for stub in absent if any(stub.position in span for span in spans)}

    @lazy
    def cache(self) -> _LogCache:
        log, tail = self.session.log, self.tail
        cache, erasure = _caches.get(log.cache_key), tail.ledger.erasure
        if (
            cache
            and (cache.head.generation, cache.erasure) == (tail.head.generation, erasure)
            and (cache.hashes == tail.hashes or log.still_holds(cache.head, cache.hashes))
        ):
            cache = replace(cache, head=tail.head, hashes=tail.hashes)
        else:
            cache = _LogCache(tail.head, tail.hashes, erasure)
        _caches.put(log.cache_key, cache, len(cache.pages))
        return cache

    def _page(self, start: int, stop: int) -> list[Stub]:
        log, cache = self.session.log, self.cache
        read_to, stubs = cache.pages.get(start, (start, []))
        if read_to < stop:
            stubs = list(stubs)
            for position, record in enumerate(log.read(self.tail.head, read_to, stop), read_to):
                if isinstance(record, Entry):
                    stubs.append(stub_of(record))
                elif isinstance(record, Rewind) and record.asked:
                    cache.rewound[position] = range(record.to, position)
            cache.pages[start] = stop, stubs
            _caches.put(log.cache_key, cache, len(cache.pages))
        return stubs
