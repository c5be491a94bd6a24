"""The layout of a session's key: `session/ID/KEY`, then `/NAME/VALUE` for each scope entry."""

from collections.abc import Mapping
from urllib.parse import quote

SESSIONS_PREFIX = "session/"
ARCHIVE_LISTS_PREFIX = "archive"
"""Begins the key of each log that lists a session's archives, in every format."""


def escape(text: str) -> str:
    """The text as one part of a key."""
    return quote(text, safe="", errors="surrogatepass")


def scope_entries(scope: Mapping[str, str]) -> set[str]:
    """Each entry of a scope as a key has it: `NAME/VALUE`."""
    return {f"{escape(name)}/{escape(value)}" for name, value in scope.items()}


def key_entries(key: str) -> set[str]:
    """The scope entries in a key. A key that is not a session's has none."""
    parts = key.split("/")[3:] if key.startswith(SESSIONS_PREFIX) else []
    return {f"{name}/{value}" for name, value in zip(parts[::2], parts[1::2], strict=False)}


def in_scope(key: str, entries: set[str]) -> bool:
    """Whether the key is a session's, and its scope includes these entries."""
    return key.startswith(SESSIONS_PREFIX) and entries <= key_entries(key)


def index_terms(key: str) -> set[str]:
    """The terms under which a store's index has a log: a session's, or a list of its archives."""
    if not key.startswith(ARCHIVE_LISTS_PREFIX):
        return key_entries(key)
    return archive_terms(key_entries(key[key.find(f"/{SESSIONS_PREFIX}") + 1 :]))


def archive_terms(entries: set[str]) -> set[str]:
    """The terms of the lists of archives whose sessions have these scope entries."""
    return {f"{ARCHIVE_LISTS_PREFIX}/{entry}" for entry in entries}
