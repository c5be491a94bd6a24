"""Adding and viewing within the limits of one model call."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from turnkeep._log.entry import Change, Entry
from turnkeep._log.log import SessionLog, retrying
from turnkeep._messages.incoming import MessageLike
from turnkeep._messages.message import Message
from turnkeep._session import reading, writing
from turnkeep._session.session import Session, Settings
from turnkeep._views.compact import DigestThenRecent
from turnkeep._views.policy import NO_LIMITS, Limits
from turnkeep.integration._system import make_room_for_system, view_with_system
from turnkeep.memories.base import M, Memory, session_of, with_session
from turnkeep.stores.in_memory import InMemoryStore


class ViewItem(NamedTuple):
    """One message of a view, and where it came from.

    Attributes:
        message: What to send. Views share it, so don't edit its `extra`.
        ref: The ref of the stored message that it shows. None if it is not stored.
        changes: What the view did to it, such as `("digest", "shortened")`. Empty if nothing.
    """

    message: Message
    ref: str | None
    changes: tuple[Change, ...]


def add(
    memory: Memory,
    messages: Sequence[MessageLike],
    limits: Limits = NO_LIMITS,
    *,
    every_system: bool = False,
    times: Sequence[datetime] | None = None,
    idempotency_key: str | None = None,
) -> list[str]:
    """Add `messages` to `memory`, fold as `limits` demand, and return their refs.

    Args:
        memory: Any memory.
        messages: OpenAI dicts or `Message`s.
        limits: Those of the next model call.
        every_system: Leaves room for a `view` with `every_system`.
        times: For messages that are moved in: when each was said.
        idempotency_key: As for `Memory.add`.
    """
    session = session_of(memory)
    seconds = None if times is None else [each.timestamp() for each in times]
    options = writing.Options(idempotency_key=idempotency_key, times=seconds, limits=limits)
    refs = writing.add(session, messages, options)
    if every_system:
        make_room_for_system(session, session.log.known_tail(), limits, {})
    return refs


def view(
    memory: Memory,
    limits: Limits = NO_LIMITS,
    *,
    query: str | None = None,
    every_system: bool = False,
    of: Sequence[MessageLike] | None = None,
) -> list[ViewItem]:
    """The view of `memory` within `limits`.

    Args:
        memory: Any memory.
        limits: Those of the model call.
        query: A request that is not stored yet, to recall passages for.
        every_system: System messages stand where they were said, as in a framework's own list,
            also those that a later one has replaced. A model that is known not to take that gets
            those in force, at the head.
        of: Gives the view that a memory like this would have of these messages alone, such as a
            subagent's. Nothing is stored, and the session is not read.
    """
    session = session_of(memory)
    if of is not None:
        return _view_apart(session, of, limits)
    if not every_system:
        return as_items(reading.view(session, limits, query))
    return as_items(
        retrying(lambda: view_with_system(session, session.stored_tail(), limits, query))
    )


def with_limits(memory: M, limits: Limits) -> M:
    """A second object like `memory`, for which `limits` hold unless a call has others."""
    session = session_of(memory)
    return with_session(memory, session.with_settings(policy=session.policy.within(limits)))


def count_tokens(memory: Memory, content: str | Message) -> int:
    """The size of `content` as `memory` counts it. 0 for a memory with no limit in tokens."""
    return _size(session_of(memory), content)


def token_limit(memory: Memory, limits: Limits = NO_LIMITS, *, stated: bool = False) -> int | None:
    """The most tokens that a view of `memory` has within `limits`. None if it has no such limit.

    With `stated` it is not corrected by any usage, and nothing is read from the store.
    """
    session = session_of(memory)
    policy = session.policy.within(limits)
    budget = (policy if stated else policy.calibrated(session.log.known_tail())).budget
    return max(1, budget.limit) if budget.unit == "tokens" else None


def _view_apart(
    session: Session, messages: Sequence[MessageLike], limits: Limits
) -> list[ViewItem]:
    policy = session.settings.policy
    if isinstance(policy, DigestThenRecent) and policy.compaction.profile == "scope":
        policy = replace(policy, compaction=replace(policy.compaction, profile=True))
    log = SessionLog(InMemoryStore(), session.log.key)
    apart = Session(session.address, log, Settings(session.settings.kind, policy))
    try:
        writing.add(apart, messages, writing.Options(limits=limits))
        entries = view_with_system(apart, apart.stored_tail(), limits)
    finally:
        log.delete()
    return [ViewItem(entry.message, None, entry.changes) for entry in entries]


def as_items(entries: Sequence[Entry]) -> list[ViewItem]:
    return [ViewItem(e.message, e.ref if e.position >= 0 else None, e.changes) for e in entries]


def with_room_for(session: Session, limits: Limits, messages: Sequence[Message]) -> Limits:
    taken = sum(_size(session, message) for message in messages)
    return replace(limits, reserve=limits.reserve + taken) if taken else limits


def _size(session: Session, content: str | Message) -> int:
    if not session.policy.counts_tokens:
        return 0
    meter = session.policy.token_meter
    return meter.text(content) if isinstance(content, str) else meter.message(content)
