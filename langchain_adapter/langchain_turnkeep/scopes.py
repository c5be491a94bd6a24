"""Refuses a checkpointer's thread to a user other than the one it was run for.

A checkpointer knows only the `thread_id`. So the thread holds its scope, with each value hashed,
since whoever names the thread can read its state.
"""

import logging
from collections.abc import Mapping, Sequence
from hashlib import sha256

from langchain_core.messages import BaseMessage

from langchain_turnkeep.placement import Thread
from turnkeep import InputError, Memory


def checked_marks(known: Mapping[str, str], memory: Memory) -> dict[str, str]:
    """The thread's `known` marks, with those of the memory's scope.

    Raises:
        InputError: If one has changed, which means that two users share the thread.
    """
    marks = {name: _hashed(value) for name, value in memory.scope.items()}
    if changed := [name for name, mark in marks.items() if known.get(name, mark) != mark]:
        raise InputError(
            f"this thread belongs to another {changed[0]!r}, whose messages the checkpointer would"
            " give to this one. Make the scope a part of the thread_id"
        )
    return {**known, **marks}


def admit(thread: Thread, messages: Sequence[BaseMessage], memory: Memory) -> set[str]:
    """The same check for a node. Returns the names of the messages that came with refused runs.

    A node has no state of its own, and can't both raise and change its graph's. So the marks, and
    the refused input that stays in that state, are noted beside the thread.

    Raises:
        InputError: If the thread was run for another scope.
    """
    if not (messages and memory.scope):
        return set()
    try:
        notes = thread.notes()
    except NotImplementedError:
        logging.getLogger("turnkeep").warning(
            "The checkpointer has no sync methods, so a node can't tell whose thread this is."
        )
        return set()
    names, refused = _names_of(messages), notes.get("refused", [])
    try:
        marks = checked_marks(notes.get("scope", {}), memory)
    except InputError:
        unseen = names[_start_of_input(messages, names, notes["request"]) :]
        thread.save_notes(notes | {"refused": sorted({*refused, *unseen})})
        raise
    given = (name for name, each in zip(names, messages, strict=True) if _is_input(each))
    latest = next((name for name in reversed(list(given)) if name not in refused), None)
    if (updated := notes | {"scope": marks, "request": latest}) != notes:
        thread.save_notes(updated)
    return set(refused)


def without(refused: set[str], messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    if not refused:
        return messages
    pairs = zip(_names_of(messages), messages, strict=True)
    return [message for name, message in pairs if name not in refused]


def _start_of_input(messages: Sequence[BaseMessage], names: list[str], admitted: str | None) -> int:
    """Where the first input after the `admitted` one is. If that has gone, where the last is."""
    if admitted in names:
        later = range(names.index(admitted) + 1, len(messages))
        return next((at for at in later if _is_input(messages[at])), len(messages))
    start = max((at for at, each in enumerate(messages) if _is_input(each)), default=0)
    while start and _is_input(messages[start - 1]):
        start -= 1
    return start


def _is_input(message: BaseMessage) -> bool:
    return message.type not in ("ai", "tool")


def _names_of(messages: Sequence[BaseMessage]) -> list[str]:
    """A state that gives no ids only grows, so there a message is known by its place."""
    return [each.id or _hashed((at, each.content)) for at, each in enumerate(messages)]


def _hashed(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:16]
