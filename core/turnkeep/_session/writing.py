"""Adds messages."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from turnkeep._log.archive_register import sweep
from turnkeep._log.archiving import NewFiles
from turnkeep._log.entry import Entry
from turnkeep._log.log import LogEnded, retrying
from turnkeep._log.records import Record, Restart, ViewSettings
from turnkeep._log.refs import ref_to
from turnkeep._log.system_messages import mark_replacements
from turnkeep._log.tail import Tail
from turnkeep._messages.incoming import Incoming, MessageLike, prepare
from turnkeep._messages.memory_tools import is_memory_result
from turnkeep._search.side_logs import follow_expiry
from turnkeep._session.folding import fold_if_due
from turnkeep._session.history import check_room_for_pins
from turnkeep._session.recalling import recall_after_add
from turnkeep._session.replies import note_replies
from turnkeep._session.reports import span
from turnkeep._session.retries import hashed_key, stored_under
from turnkeep._session.scope_profile import announce_change
from turnkeep._session.session import Session, after_storing, logger
from turnkeep._session.sharing import share
from turnkeep._utils.checks import show
from turnkeep._views.policy import NO_LIMITS, Limits, Policy
from turnkeep.errors import InputError, StoreError


class Options(NamedTuple):
    stored_as: str | None = None
    pin: bool = False
    idempotency_key: str | None = None
    restart: bool = False
    times: Sequence[float | None] | None = None
    """For imported messages: when each was first said."""
    limits: Limits = NO_LIMITS
    follows_system: bool = False
    """Whether the messages were given directly after a system message, which is stored already."""


def add(session: Session, messages: Sequence[MessageLike], options: Options) -> list[str]:
    """Append first, then fold and recall, so that a failure of either loses nothing."""
    if not isinstance(options.pin, bool):
        raise InputError(f"pin must be True or False, not {show(options.pin)}")
    if not isinstance(options.idempotency_key, str | None):
        raise InputError(f"idempotency_key must be text, not {show(options.idempotency_key)}")
    log, policy, settings = session.log, session.policy.within(options.limits), session.settings
    incoming = prepare(messages, options.stored_as, settings.redact, settings.redact_roles)
    if settings.redact:
        incoming = session.live_text.without_echoes(incoming)
    if not incoming and not options.restart:
        return []
    with span("add") as attributes:
        attributes["messages"] = len(incoming)
        positions, tail = retrying(lambda: _append(session, policy, incoming, options))
        with after_storing("read the session again"):
            tail = tail or log.checkpoint_if_due(_tail_after_race(session, policy), policy.needs)
        if tail:
            by_user = any(each.stored.role == "user" for each in incoming)
            share_fold_and_recall(session, policy, tail, by_user=by_user)
    return [ref_to(position) for position in positions]


def share_fold_and_recall(
    session: Session, policy: Policy, tail: Tail, *, by_user: bool = True
) -> None:
    """Store what is derived from the messages that end `tail`. A failure is only logged.

    The profile is shared only if some of them are `by_user`.
    """
    if not policy.counts_tokens:
        return
    if by_user:
        with after_storing("share their profile"):
            tail = share(session.log, policy, tail)
    with after_storing("fold them"):
        tail = fold_if_due(session, policy, tail)
    with after_storing("recall for them"):
        recall_after_add(session, policy, tail)


def _append(
    session: Session, policy: Policy, incoming: list[Incoming], options: Options
) -> tuple[Sequence[int], Tail | None]:
    """The messages' positions, and the tail after them unless another writer got in before."""
    log, entries, key = session.log, _entries(policy, incoming, options), None
    has_system_message = any(entry.role == "system" for entry in entries)
    if options.idempotency_key is not None:
        tail = _tail_of_begun_log(session, policy)
        key = hashed_key(tail, options.idempotency_key)
        if stored := stored_under(log, tail, key, entries):
            return stored, tail
        entries[0].batch_key = key, len(entries)
    else:
        tail = session.stored_tail() if options.pin or has_system_message else log.known_tail()
    if has_system_message:
        mark_replacements([] if options.restart else tail.systems, tail.ledger.opening, entries)
    if options.pin:
        check_room_for_pins(tail, len(entries))
    live, whole = [each.live for each in incoming], entries
    note_replies(session, policy, tail, entries, live, options.restart)
    files = None
    if archive := session.settings.archive:
        tail, entries, files = _with_large_archived(session, policy, archive, tail, entries)
    records: list[Record] = [Restart(), *entries] if options.restart else [*entries]
    settings, ttl = session.stored_settings(policy), session.settings.ttl
    try:
        # With the key as its token, the store knows a batch that landed after we looked.
        head, after = log.append(tail, records, policy.needs, settings, ttl, token=key)
    except LogEnded:
        if files:
            files.discard()
        raise
    if key:  # and then it has stored that batch, which may hold other messages
        stored_under(log, after := session.stored_tail(), key, whole)
    if files:
        with after_storing("confirm their archived files"):
            files.confirm(head)
    expires_sooner = (head.expires_at or math.inf) < (tail.head.expires_at or math.inf)
    if tail.head.length and (options.restart or expires_sooner):
        with after_storing("tell the scope's other sessions"):
            announce_change(log)
    with after_storing("renew their index"):
        follow_expiry(log, tail.head if after else None, head)
    sweep(log.store, log.key, head, uses_archive=bool(archive))
    session.live_text.note(head.generation, entries, live)
    session.last_view.extend(head.generation, whole, live)
    return [entry.position for entry in entries], after


def _entries(policy: Policy, incoming: list[Incoming], options: Options) -> list[Entry]:
    entries, follows_system = list[Entry](), options.follows_system
    for each, when in zip(incoming, options.times or [time.time()] * len(incoming), strict=True):
        entries.append(entry := Entry(each.stored))
        entry.created_at = when and round(when, 3)
        entry.redacted, entry.pinned = each.live is not None, options.pin
        # Imported ones with different times were added apart.
        is_same_time = len(entries) == 1 or entries[-2].created_at == entry.created_at
        entry.with_previous = follows_system and is_same_time and entry.role == "system"
        follows_system = entry.role == "system"
        if policy.counts_tokens:
            entry.measure_for_storing(policy.token_meter)
    return entries


def _tail_of_begun_log(session: Session, policy: Policy) -> Tail:
    """The tail, of a log that is begun first if need be, so that it has a generation."""
    if not (tail := session.stored_tail()).head.generation:
        settings, ttl = session.stored_settings(policy), session.settings.ttl
        session.log.append(tail, [], policy.needs, settings, ttl)
        if not (tail := session.stored_tail()).head.generation:
            raise LogEnded
    return tail


def _tail_after_race(session: Session, policy: Policy) -> Tail:
    """The other writer may have recorded its own settings or `ttl`, unknown to our append."""
    tail, settings = session.stored_tail(), session.stored_settings(policy)
    ttl = tail.ledger.ttl if session.settings.ttl is None else session.settings.ttl or None
    has_wrong_expiry = ttl != tail.ledger.ttl or (ttl is None) != (tail.head.expires_at is None)
    if tail.ledger.settings not in (None, settings) or (tail.head.length and has_wrong_expiry):
        late = ViewSettings(settings, late=True, ttl=ttl or 0)
        _, after = session.log.append(tail, [late], policy.needs, settings, ttl or False)
        return after or tail
    return tail


def _with_large_archived(
    session: Session, policy: Policy, archive: str, tail: Tail, entries: list[Entry]
) -> tuple[Tail, list[Entry], NewFiles | None]:
    summaries = [policy.archived_summary(each) if each.role == "tool" else None for each in entries]
    if all(summary is None for summary in summaries):
        return tail, entries, None
    tail = _tail_of_begun_log(session, policy)
    files = NewFiles(session.log, archive, tail.head.generation)
    calling = [entry for entry in (*tail.entries, *entries) if entry.calls]
    calls = {call.id: call for call in (calling[-1].calls if calling else ())}

    def is_from_memory(result: Entry) -> bool:
        call = calls.get(result.message.tool_call_id or "")
        return call is not None and is_memory_result(call, result.message.text)

    try:
        entries = [
            entry
            if summary is None or is_from_memory(entry)
            else files.move_out(entry, summary, entry.size(policy.token_meter))
            for entry, summary in zip(entries, summaries, strict=True)
        ]
    except StoreError as error:
        logger.warning("An output stays in the store: %s", error)
        return tail, entries, None
    return tail, entries, files
