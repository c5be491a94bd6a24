"""Refuses a checkpointer's thread to a user other than the one it was run for.

A checkpointer knows only the `thread_id`. So the thread holds its scope, with each value hashed,
since whoever names the thread can read its state.
"""

from collections.abc import Mapping, Sequence
from hashlib import sha256

from langchain_core.messages import BaseMessage

from turnkeep import InputError, Memory

_KEY = "turnkeep_scope"


def checked_marks(known: Mapping[str, str], memory: Memory) -> dict[str, str]:
    """The thread's `known` marks, with those of the memory's scope.

    Raises:
        InputError: If one has changed, which means that two users share the thread.
    """
    marks = {name: sha256(ascii(v).encode()).hexdigest()[:16] for name, v in memory.scope.items()}
    if changed := [name for name, mark in marks.items() if known.get(name, mark) != mark]:
        raise InputError(
            f"this thread belongs to another {changed[0]!r}, whose messages the checkpointer would"
            " give to this one. Make the scope a part of the thread_id"
        )
    return {**known, **marks}


def check_and_mark(messages: Sequence[BaseMessage], memory: Memory) -> None:
    """The same for a node, which has no state of its own. It marks the latest message instead."""
    if not (messages and memory.scope):
        return
    marked = (each.response_metadata.get(_KEY) for each in messages[:-1])
    marks = checked_marks(next(filter(None, marked), {}), memory)
    last = messages[-1]
    if last.type != "human":  # a caller may send one request object for all its users
        checked_marks(last.response_metadata.get(_KEY, {}), memory)
    if not any(each.response_metadata.get(_KEY) == marks for each in messages):
        last.response_metadata = {**last.response_metadata, _KEY: marks}
