"""A fingerprint of the messages so far, which tells if a reply still follows what it answered."""

import json
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from turnkeep._log.entry import Entry
from turnkeep._messages.parts import Attachment, Part, Text, ToolCall
from turnkeep._views.providers.cache_marks import without_marks

EMPTY_PREFIX = "start"
UNKNOWN_PREFIX = "unknown"

_LENGTH = 24
_PRIVATE = frozenset({"live", "revised"})


def extended(prefix: str, entries: Iterable[Entry]) -> str:
    """The fingerprint of these entries, following those that have the fingerprint `prefix`."""
    for entry in entries:
        prefix = _with_entry(prefix, entry)
    return prefix


def _with_entry(prefix: str, entry: Entry) -> str:
    return entry.cached(
        "prefix", prefix, lambda: _hash(prefix + entry.cached("hash", None, lambda: _own(entry)))
    )


def _own(entry: Entry) -> str:
    """Stored fingerprints are compared with this, so what it covers must not change."""
    if entry.joined:
        return _hash("".join(map(_own, entry.joined)))
    # Text that must not be stored could be found from its hash by trying, so it is never hashed.
    stored = entry.source if entry.source and entry.source.redacted else entry
    is_private = stored is not entry and not _PRIVATE.isdisjoint(entry.changes)
    message = without_marks((stored if is_private else entry).message)  # marks may come and go
    form = [len(getattr(part, "text", "")) for part in entry.message.parts] if is_private else None
    sent = message.role, message.name, message.tool_call_id, message.is_error, form
    return _hash(json.dumps([*sent, *map(_content, message.parts)], sort_keys=True))


def _content(part: Part) -> list[Any]:
    if isinstance(part, Text):
        return [part.type, part.text]
    if isinstance(part, ToolCall):
        return [part.type, part.id, part.name, part.arguments]
    if isinstance(part, Attachment):
        return [part.type, part.url, part.data, part.file_id]
    return [part.type, getattr(part, "text", None), part.extra]


def _hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:_LENGTH]
