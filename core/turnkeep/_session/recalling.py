"""Picks the passages that bear on a request, and records them."""

from collections.abc import Sequence
from contextlib import suppress

from turnkeep._log.entry import Entry
from turnkeep._log.log import LogEnded, retrying
from turnkeep._log.records import Passage, Recall
from turnkeep._log.tail import Tail
from turnkeep._search import Hit, sources
from turnkeep._search.side_logs import has_much_new
from turnkeep._session.reports import span
from turnkeep._session.session import Session, after_storing
from turnkeep._utils.quoting import escaped
from turnkeep._views.compact import compaction_of
from turnkeep._views.compact_settings import CompactSettings
from turnkeep._views.draft import RECALL_SHARE, Draft
from turnkeep._views.groups import flatten
from turnkeep._views.policy import Policy
from turnkeep._views.recalled import count_that_fits, frame_size, line_size, recalled_entry

# Past a point more passages only distract, so the room grows slowly in a large window.
_USUAL_ROOM = 1100
_FURTHER_SHARE = 0.025

_END = 1 << 62
_ABRIDGED = frozenset({"summarised", "shortened"})


def recall_after_add(session: Session, policy: Policy, tail: Tail) -> None:
    """Record the passages for a request that was just added, and index and embed what is new."""
    with suppress(LogEnded):
        if not _record_recall(session, policy, tail):
            _keep_index_up(session, tail)


def _record_recall(session: Session, policy: Policy, tail: Tail) -> bool:
    """Return False if there was no reason to look for passages."""
    request = _open_request(tail) if tail.ledger.recall is None else None
    if not request or not (compaction := _recalling(session, policy, tail)):
        return False
    draft = Draft.of(compaction, session.live_text.shown_in(session.prepared(tail, policy)))
    view = [*filter(None, [draft.digest]), *draft.recalled.values(), *flatten(draft.body)]
    spare, text = compaction.limit - draft.size, request.message.text
    passages = _passages_for(session, compaction, tail, view, text, spare, may_write=True)
    if passages and spare < RECALL_SHARE * compaction.limit:
        # A block past the limit would make the view fold what stands before the request.
        [fetched] = sources.as_they_stand(session.log, tail, [passages])
        passages = passages[: count_that_fits(fetched, compaction.meter, spare)]
    if passages:
        session.log.append_derived(tail, Recall(request.position, tuple(passages)), policy.needs)
    return passages is not None


def _keep_index_up(session: Session, tail: Tail) -> None:
    """Leave no more to index and embed than whoever searches next can do in a moment."""
    log, embedder = session.log, session.settings.embedder
    if not embedder and not (session.settings.recall and has_much_new(tail)):
        return
    from turnkeep._search import log_index, retrieval

    if embedder or log_index.LogIndex.of(log, tail).lags_behind(tail):
        own = retrieval.IndexedLog.of(log, tail)
        own.store_index()
        if embedder and not _is_in_tool_loop(tail):
            own.embed(embedder, may_write=True)


def recalled_for_query(
    session: Session, policy: Policy, tail: Tail, view: Sequence[Entry], query: str
) -> Entry | None:
    """A message to end the view with, which leaves room for the request that is to follow."""
    compaction, stored = _recalling(session, policy, tail), tail.entry(tail.ledger.request)
    is_open = _open_request(tail) or _is_in_tool_loop(tail)
    if not compaction or (stored and is_open and stored.message.text == query):
        return None
    meter, settings = compaction.meter, session.settings
    spare = (
        compaction.limit - policy.budget_used(list(view)) - meter.text(query) - meter.per_message
    )
    # As for a stored request, so that the embedder gets nothing that the store would not.
    text = settings.redact(query) if settings.redact and "user" in settings.redact_roles else query
    with suppress(LogEnded):
        passages = _passages_for(session, compaction, tail, view, text, spare, may_write=False)
        [fetched] = sources.as_they_stand(session.log, tail, [passages or []])
        return recalled_entry(fetched, meter, spare)
    return None


def search(session: Session, query: str, limit: int) -> list[Hit]:
    from turnkeep._search import retrieval

    return retrying(lambda: retrieval.search(session.log, query, limit, session.settings.embedder))


def flush(session: Session) -> None:
    """Wait for the vectors that are being made behind the turn."""
    from turnkeep._search.log_index import wait_for_vectors

    wait_for_vectors(session.log)


def _passages_for(
    session: Session,
    compaction: CompactSettings,
    tail: Tail,
    view: Sequence[Entry],
    text: str,
    spare: int,
    *,
    may_write: bool,
) -> list[Passage] | None:
    """Return the passages for a request's text, or None if there was no reason to look.

    With `may_write`, the request is the stored one, and the indexes that were used are stored.
    """
    meter, log, embedder = compaction.meter, session.log, session.settings.embedder
    most = min(RECALL_SHARE * compaction.limit, _USUAL_ROOM + _FURTHER_SHARE * compaction.limit)
    room = min(int(most), spare) - frame_size(meter)
    in_view, is_scoped = _in_view(tail, view), session.settings.recall == "scope"
    is_all_in_view = in_view == [range(tail.ledger.start, _END)]
    if room <= 0 or (is_all_in_view and not is_scoped):
        return None
    from turnkeep._search import retrieval, terms, wrapping

    stored = _open_request(tail) if may_write else None
    earlier = [
        each for each in tail.since(tail.folded_to) if each.is_request and each is not stored
    ]
    sentences = wrapping.request_sentences(text, [each.message.text for each in earlier[-2:]])
    if all(map(terms.is_small_talk, sentences)):
        return None
    siblings = sources.siblings(log, session.address) if is_scoped else []
    if is_all_in_view and not siblings:
        return None
    shown = "\n".join([entry.message.text for entry in view])
    request = retrieval.Request(
        text,
        range(stored.position, stored.position + 1) if stored else range(0),
        sentences,
        room,
        size_of=lambda passage: line_size(passage, meter),
        hidden=in_view,
        is_shown=lambda passage: passage in shown or escaped(passage) in shown,
    )
    with span("recall") as attributes:
        own, others = retrieval.IndexedLog.of(log, tail), list(retrieval.indexed_logs(siblings))
        passages = retrieval.recall(own, others, request, embedder, may_write=may_write)
        attributes["passages"] = len(passages)
    for each in (own, *others) if may_write else ():
        with after_storing("store an index"), suppress(LogEnded):
            each.store_index()
    return passages


def _in_view(tail: Tail, view: Sequence[Entry]) -> list[range]:
    """The positions from the digest's end on, but for those of abridged messages."""
    entries = [part for entry in view for part in entry.joined or [entry]]
    start = max([tail.folded_to, *(entry.covers.stop for entry in entries)])
    spans = []
    for entry in entries:
        if entry.changes and entry.position >= start and not _ABRIDGED.isdisjoint(entry.changes):
            spans.append(range(start, entry.position))
            start = entry.position + 1
    spans.append(range(start, _END))
    request = tail.ledger.request
    if request is not None and _open_request(tail) and request not in spans[-1]:
        spans.append(range(request, request + 1))
    return spans


def _recalling(session: Session, policy: Policy, tail: Tail) -> CompactSettings | None:
    """The settings of a memory that recalls."""
    return compaction_of(policy.calibrated(tail)) if session.settings.recall else None


def _open_request(tail: Tail) -> Entry | None:
    """The latest request, if nothing has been said or done since."""
    request = tail.ledger.request
    return tail.entry(request) if request == tail.ledger.lead else None


def _is_in_tool_loop(tail: Tail) -> bool:
    return bool(tail.entries) and (tail.entries[-1].role == "tool" or bool(tail.entries[-1].calls))
