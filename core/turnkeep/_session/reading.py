"""Views, the transcript and its sizes. Nothing here writes."""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from turnkeep._log.archiving import restored
from turnkeep._log.entry import Entry
from turnkeep._log.log import retrying
from turnkeep._log.replay import head_after, moments
from turnkeep._log.tail import EMPTY_TAIL, Tail
from turnkeep._messages.message import Message
from turnkeep._session.recalling import recalled_for_query
from turnkeep._session.reports import span
from turnkeep._session.session import Session
from turnkeep._utils.checks import show
from turnkeep._utils.times import in_utc
from turnkeep._views.kinds import policy_from
from turnkeep._views.lines import as_text, utterances
from turnkeep._views.policy import NO_LIMITS, Limits, Policy
from turnkeep.errors import BudgetError, InputError
from turnkeep.stores.urls import check_not_overwritten


@dataclass(frozen=True)
class Stats:
    """The sizes of a session.

    Attributes:
        messages: How many messages are stored.
        tokens: Their size together.
        view_messages: How many messages the view has. 0 if no view fits the limit.
        view_tokens: Their size together.
        folds: How many folds were stored.
        expires_at: When the session expires, in UTC. None if it does not.
    """

    messages: int
    tokens: int
    view_messages: int
    view_tokens: int
    folds: int
    expires_at: datetime | None


def view(
    session: Session,
    limits: Limits = NO_LIMITS,
    query: str | None = None,
    stored: Tail | None = None,
) -> list[Entry]:
    """The view for a model call, with the object's live text.

    `stored` is the session's stored tail, if the caller has just read it.
    """
    if query is not None and not isinstance(query, str):
        raise InputError(f"query must be text, not {show(query)}")
    with span("view") as attributes:
        policy = session.policy.within(limits)
        tail = session.prepared(stored or session.stored_tail(), policy, recheck=True)
        entries = policy.view_for_provider(tail := session.live_text.shown_in(tail))
        if query and (block := recalled_for_query(session, policy, tail, entries, query)):
            entries = [*entries, block]
        session.last_view.note(entries, tail)
        attributes["messages"] = len(entries)
    check_not_overwritten(session.log.store, session.log.key)
    return entries


def text(session: Session) -> str:
    entries = session.policy.view(session.tail())
    check_not_overwritten(session.log.store, session.log.key)
    return as_text(utterances(entries))


def past_view(session: Session, count: int, limits: Limits) -> list[Entry]:
    """The view when the transcript had `count` messages."""
    head = (now := session.log.tail()).head
    steps = list(islice(moments(session.log.scan(head)), count + 2))
    if len(steps) <= count:
        raise InputError(f"at is {count}, but the transcript has {len(steps) - 1} messages")
    records = [record for step in steps[: count + 1] for record in step]
    tail = EMPTY_TAIL.extended(records, head_after(head._replace(length=0), records))
    policy = policy_at(session, tail, is_latest=(is_latest := len(steps) == count + 1))
    # What has been forgotten since is out of past views too.
    forgotten = [
        each
        for each in now.ledger.forgotten
        if each.position < tail.head.length and (each.correction or 0) < tail.head.length
    ]
    tail = tail._replace(ledger=replace(tail.ledger, forgotten=tuple(forgotten)))
    tail, start = tail.completed(policy.needs, lambda first, stop: records[first:stop])
    policy = policy.within(limits)
    return policy.view_for_provider(
        session.prepared(tail.trimmed(start), policy, is_latest=is_latest)
    )


def policy_at(session: Session, tail: Tail, *, is_latest: bool) -> Policy:
    """The past has the settings of its time. The present has this memory's, as `view()` does."""
    own, stored = session.policy, tail.ledger.settings
    return own if is_latest or stored is None else policy_from(stored, own.tokenizer)


def transcript(session: Session) -> list[Message]:
    log = session.log
    messages = retrying(lambda: [restored(each).message for each in log.entries(log.tail().head)])
    check_not_overwritten(log.store, log.key)
    return messages


def stats(session: Session) -> Stats:
    tail, policy = session.tail(), session.policy
    meter = policy.token_meter
    try:
        shown = policy.view_for_provider(tail)
    except BudgetError:
        shown = []
    return Stats(
        messages=tail.ledger.messages,
        tokens=session.token_total.of(session.log, tail, meter),
        view_messages=len(shown),
        view_tokens=sum(entry.size(meter) for entry in shown),
        folds=tail.ledger.folds,
        expires_at=in_utc(tail.head.expires_at),
    )
