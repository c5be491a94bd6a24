"""What is stored with a reply about the request that it answered.

That is a fingerprint of the request's messages, the model, and what its usage says of tokens.
"""

from collections.abc import Sequence

from turnkeep._log.entry import Entry
from turnkeep._log.tail import Tail
from turnkeep._messages.message import Message
from turnkeep._messages.metadata import input_tokens, model_of
from turnkeep._messages.parts import Opaque
from turnkeep._session.last_view import as_sent
from turnkeep._session.session import Session
from turnkeep._tokens.ratio import learn
from turnkeep._views.policy import Policy
from turnkeep._views.providers.prefix import EMPTY_PREFIX, UNKNOWN_PREFIX, extended
from turnkeep._views.providers.reasoning import is_bound
from turnkeep._views.providers.rules import writer_of
from turnkeep.errors import BudgetError


def note_replies(
    session: Session,
    policy: Policy,
    tail: Tail,
    entries: Sequence[Entry],
    live: Sequence[Message | None],
    restart: bool,
) -> None:
    """Fill in the replies among `entries`, which are about to be stored after `tail`."""
    bound = _bound_replies(None if restart else _open_reply(tail), entries, policy)
    reporting = _replies_with_usage(entries, policy)
    if not bound and not reporting:
        return
    if bound:  # learn of any erasure first, since a hash of erased text could confirm a guess
        session.stored_tail()
    before = [] if restart else _sent_so_far(session, policy, tail)
    sent = as_sent(entries, live)
    if bound:
        prefix = UNKNOWN_PREFIX if before is None else extended(EMPTY_PREFIX, before)
        for entry, shown in zip(entries, sent, strict=True):
            if entry in bound:
                entry.prefix, entry.model = prefix, bound[entry]
            prefix = extended(prefix, [shown])
    if reporting and before is not None:
        meter, last = policy.calibrated(tail).token_meter, tail.ledger.token_ratio
        counted = sum([entry.size(meter) for entry in before])
        for entry, shown in zip(entries, sent, strict=True):
            if entry in reporting:
                model = model_of(entry.message) or policy.known_model
                entry.token_ratio = learn(last, counted, reporting[entry], model)
                last = entry.token_ratio or last
            counted += shown.size(meter)


def _bound_replies(
    last: Entry | None, entries: Sequence[Entry], policy: Policy
) -> dict[Entry, str | None]:
    """The replies that need a fingerprint, each with its model. After one, all in its turn do."""
    bound: dict[Entry, str | None] = {}
    turn_is_bound, model = bool(last and last.prefix), last.model if last else None
    for entry in entries:
        if entry.role == "assistant" and (turn_is_bound or is_bound(entry)):
            bound[entry] = model = writer_of(entry.message, policy.known_model, model)
            turn_is_bound = bool(entry.calls)
        elif entry.role == "user":
            turn_is_bound = False
        if not turn_is_bound:
            model = None
    return bound


def _open_reply(tail: Tail) -> Entry | None:
    """The last reply, if it called tools and no user has spoken since."""
    last = next((entry for entry in reversed(tail.entries) if entry.role != "tool"), None)
    return last if last and last.calls else None


def _replies_with_usage(entries: Sequence[Entry], policy: Policy) -> dict[Entry, int]:
    """A reply that ran the provider's own tools is passed over: it reports several requests."""
    replies = [entry for entry in entries if entry.has_extra and entry.role == "assistant"]
    if not replies or policy.budget.unit != "tokens":
        return {}
    return {
        reply: tokens
        for reply in replies
        if (tokens := input_tokens(reply.message))
        and not any(isinstance(part, Opaque) for part in reply.message.parts)
    }


def _sent_so_far(session: Session, policy: Policy, tail: Tail) -> list[Entry] | None:
    """What the model had been sent before these messages. None if that can't be told."""
    if session.last_view.is_of(tail):
        return session.last_view.sent
    try:
        return policy.view_for_provider(session.tail())
    except BudgetError:
        return None
