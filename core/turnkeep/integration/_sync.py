"""The reconciler: makes a memory's branch follow a list of messages that a framework holds.

It takes three steps, each with its own files:

1. Find each message's stored copy (`_copies`), among the list's own messages (`_own_messages`).
2. Keep the common start, take off what the list has dropped, and append the rest (`_branch`).
3. Make the view, with what only the list knows (`_synced`).

`_shared_list` takes them for a list that shares its session, and `_whole_list` for one that is all.
"""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal
from weakref import WeakValueDictionary

from turnkeep._log.log import retrying
from turnkeep._messages.incoming import MessageLike
from turnkeep._utils.checks import show
from turnkeep._utils.forking import PerProcess
from turnkeep._views.policy import NO_LIMITS, Limits
from turnkeep.errors import InputError
from turnkeep.integration._copies import ListItem, Preview
from turnkeep.integration._own_messages import Checkpoints, Cursor
from turnkeep.integration._shared_list import SharedList
from turnkeep.integration._synced import Synced
from turnkeep.integration._whole_list import WholeList
from turnkeep.memories.base import Memory, session_of

_locks = PerProcess(lambda: (threading.Lock(), WeakValueDictionary[Hashable, threading.Lock]()))


def sync(
    memory: Memory,
    messages: Sequence[MessageLike | Preview],
    limits: Limits = NO_LIMITS,
    *,
    holds: Literal["new", "own", "all"] = "new",
    cursor: Cursor | None = None,
    after: str | None = None,
    checkpoints: Checkpoints | None = None,
    every_system: bool = False,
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
        every_system: The system messages of earlier runs stay where they were said, as in `view`.
            Otherwise this list's own may replace them. A list of `"all"` always has them so.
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
        items = [ListItem(index, each) for index, each in enumerate(messages)]
        if holds == "all":
            return WholeList(session, items, limits, may_hold_erased=may_hold_erased).store()
        shared = SharedList(
            session, items, cursor, is_kept=holds == "own", after=after, checkpoints=checkpoints
        )
        if shared.return_to_its_branch():
            return reconcile(cursor)
        synced = shared.store(limits, every_system=every_system)
        if shared.has_folded_edits(synced._inputs.tail):
            again = reconcile(synced.cursor)
            return replace(again, added=synced.added + again.added)
        return synced

    guard, locks = _locks.get()
    with guard:
        lock = locks.setdefault(session.log.cache_key, threading.Lock())
    with lock:  # parallel nodes and tools would store a message twice
        return retrying(partial(reconcile, cursor or {}))
