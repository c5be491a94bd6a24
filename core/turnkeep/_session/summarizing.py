"""Runs a user's summarizer: in pieces, with a timeout, and never trusting it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from turnkeep._digest.stored import prose_of
from turnkeep._log.entry import Entry
from turnkeep._log.log import LogEnded
from turnkeep._log.profile_items import without_forgotten
from turnkeep._log.records import Summary
from turnkeep._log.tail import Tail
from turnkeep._messages.message import detached
from turnkeep._messages.summary_request import Summarizer, SummaryRequest, day_of
from turnkeep._session.reports import span
from turnkeep._session.session import Session, after_storing, logger
from turnkeep._tokens.meter import Meter
from turnkeep._utils.background import Background
from turnkeep._utils.forking import PerProcess
from turnkeep._utils.threads import call_with_timeout
from turnkeep._views.compact_settings import CompactSettings
from turnkeep._views.folding import Plan
from turnkeep._views.groups import flatten, group_entries
from turnkeep._views.large_outputs import with_summaries
from turnkeep._views.shrink import shrunk, size_of

_LEAST_PIECE = 2000
# Models overshoot a little, and such a reply is cut. Far more is no summary.
_OVERSHOOT = 3
# How much of what earlier folds left unsummarised one `add` catches up on.
_MOST_PIECES_BEHIND = 4

_background = PerProcess(Background)


class _Unusable(Exception):
    pass


def latest_summary(tail: Tail) -> Summary:
    """That of the fold in force, or one that was written in the background since."""
    folded = Summary(*prose_of(tail.fold))
    return max(folded, tail.summary or folded, key=lambda summary: summary.until)


def summary_for(session: Session, tail: Tail, plan: Plan) -> Summary:
    """The summary of all that this fold covers, or of as much as the summarizer got through."""
    summary, stop = latest_summary(tail), plan.builder.digest.last + 1
    if session.settings.summarizer is None or session.settings.background:
        return summary
    steps = _summaries(session, tail, plan.draft.compaction, stop, plan.prose_size)
    for count, summary in enumerate(steps, 1):
        if count == _MOST_PIECES_BEHIND and summary.until < tail.folded_to - 1:
            break
    return summary


def summarize_later(session: Session, plan: Plan) -> None:
    """Write the summary of all that is folded behind the call. The next fold takes it in."""
    compaction, size = plan.draft.compaction, plan.prose_size
    _background.get().submit(session.log.cache_key, partial(_catch_up, session, compaction, size))


def flush(session: Session) -> None:
    _background.get().wait(session.log.cache_key)


def _catch_up(session: Session, compaction: CompactSettings, size: int) -> None:
    with after_storing("summarise them"), suppress(LogEnded):
        tail, needs = session.stored_tail(), session.policy.needs
        for summary in _summaries(session, tail, compaction, tail.folded_to, size):
            after = session.log.append_derived(tail, summary, needs)
            if after is None or after.ledger.start != tail.ledger.start:
                return  # the session was cleared, rewound, erased or restarted meanwhile


def _summaries(
    session: Session, tail: Tail, compaction: CompactSettings, stop: int, size: int
) -> Iterator[Summary]:
    """The summary after each piece of the messages before `stop`. A failure ends it."""
    summarizer, timeout = session.settings.summarizer, session.settings.summarizer_timeout
    prose, until, _ = latest_summary(tail)
    if summarizer is None or size <= 0:
        return
    start = max(until + 1, tail.ledger.start)
    for piece, until in _pieces(_rounds(session, tail, start, stop), compaction):
        days = [day_of((entry.source or entry).created_at) for entry in piece]
        request = SummaryRequest(prose, [detached(entry.message) for entry in piece], size, days)
        given = compaction.meter.text(prose) + size_of([piece], compaction.meter)
        try:
            prose = _ask(summarizer, request, timeout, compaction.meter, given)
        except Exception as error:
            cause = _cause(error, timeout)
            logger.warning("The summarizer %s. It gets these messages at the next fold.", cause)
            return
        yield Summary(prose, until)


def _rounds(session: Session, tail: Tail, start: int, stop: int) -> Iterator[list[Entry]]:
    """The branch between two positions, as each message with the results that follow it."""
    earlier = session.log.entries(tail.head._replace(length=min(stop, tail.start)), start)
    held: list[Entry] = []
    for entry in chain(earlier, tail.between(max(start, tail.start), stop)):
        if entry.position in tail.branch and entry.role != "system":
            if held and entry.role != "tool":
                yield held
                held = []
            held.append(without_forgotten(entry, tail.ledger))
    if held:
        yield held


def _pieces(
    rounds: Iterator[list[Entry]], compaction: CompactSettings
) -> Iterator[tuple[list[Entry], int]]:
    """As many messages at a time as the limit allows, each time with the last one's position."""
    most, meter = max(compaction.limit, _LEAST_PIECE), compaction.meter
    piece: list[Entry] = []
    size = until = 0
    for entries in rounds:
        groups = [with_summaries(group, compaction) for group in group_entries(entries)]
        groups = shrunk(groups, most, meter) or groups
        if piece and size + size_of(groups, meter) > most:
            yield piece, until
            piece, size = [], 0
        piece += flatten(groups)
        size, until = size + size_of(groups, meter), entries[-1].position
    if piece:
        yield piece, until


def _ask(
    summarizer: Summarizer, request: SummaryRequest, timeout: float, meter: Meter, given: int
) -> str:
    with span("summarize") as attributes:
        attributes.update(messages=len(request.messages), tokens=given)
        reply: object = call_with_timeout(partial(summarizer, request), timeout)
    if not isinstance(reply, str):
        raise _Unusable(f"returned {type(reply).__name__}, not text")
    if not reply.strip():
        raise _Unusable("returned nothing")
    most = min(given, _OVERSHOOT * request.max_tokens)
    if len(reply) > 100 * most or meter.text(reply) > most:
        raise _Unusable("returned more than it was given room for")
    return reply.strip()


def _cause(error: BaseException, timeout: float) -> str:
    if isinstance(error, _Unusable):
        return str(error)
    if isinstance(error, TimeoutError):
        return f"timed out (the limit is {timeout:g} s)"
    return f"raised {type(error).__name__}"  # its message could hold a key or the conversation
