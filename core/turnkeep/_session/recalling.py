"""Picks the passages that bear on a request, and records them.

Most of the search package is imported on first use, so that `import turnkeep` stays light.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from turnkeep._log.entry import Entry
from turnkeep._log.log import LogEnded, SessionLog, retrying
from turnkeep._log.records import Passage, Recall
from turnkeep._log.tail import Tail
from turnkeep._search import Hit, cache, other_sessions, side_logs
from turnkeep._search.other_sessions import without_forgotten
from turnkeep._session.reports import span
from turnkeep._session.session import Session, after_storing, with_archived
from turnkeep._utils.quoting import escaped
from turnkeep._views.compact import DigestThenRecent
from turnkeep._views.compact_settings import CompactSettings
from turnkeep._views.draft import RECALL_SHARE, Draft
from turnkeep._views.groups import flatten
from turnkeep._views.policy import Policy
from turnkeep._views.recalled import count_that_fits, frame_size, line_size, recalled_entry
from turnkeep.stores.protocol import Head, Store

if TYPE_CHECKING:
    from turnkeep._search.log_index import LogIndex

# Past a point more passages only distract, so the room grows slowly in a large window.
_USUAL_ROOM = 1100
_FURTHER_SHARE = 0.025

_MANY_MESSAGES, _MANY_CHARS = 16, 6000
_END = 1 << 62
_ABRIDGED = frozenset({"summarised", "shortened"})


def recall_after_add(session: Session, policy: Policy, tail: Tail) -> None:
    """Record the passages for a request that was just added, and index and embed what is new."""
    embedder = session.settings.embedder
    known = cache.index_of(session.log, tail)  # which drops it after an erasure
    with suppress(LogEnded):
        has_looked = _record_recall(session, policy, tail)
        if not (embedder or has_looked or (session.settings.recall and _has_much_new(tail, known))):
            return
        from turnkeep._search.retrieval import Opened

        own = Opened.of(session.log, tail)
        own.store_index()
        if embedder and not has_looked and not _is_in_tool_loop(tail):
            own.embed(embedder, may_write=True)


def _has_much_new(tail: Tail, known: "LogIndex | None") -> bool:
    """Whether there is more to index than whoever searches next can do in a moment."""
    if known and known.is_due():  # a read made it, and could not store it
        return True
    length, messages = (known.index.length, known.index.messages) if known else (0, 0)
    new = tail.since(length)
    if tail.ledger.messages - messages >= _MANY_MESSAGES or length < tail.folded_to:
        return True
    chars = (each.archived.chars if each.archived else each.stored_bytes for each in new)
    return sum(chars) >= _MANY_CHARS


def _record_recall(session: Session, policy: Policy, tail: Tail) -> bool:
    """False if there was no reason to look for passages."""
    request = _open_request(tail) if tail.ledger.recall is None else None
    if not request or not (compaction := _recalling(session, policy, tail)):
        return False
    whole = session.live_text.shown_in(with_recall(session, with_archived(tail)))
    draft = Draft.of(compaction, whole)
    view = [*filter(None, [draft.digest]), *draft.recalled.values(), *flatten(draft.body)]
    spare, text = compaction.limit - draft.size, request.message.text
    passages = _recalled(session, compaction, tail, view, text, spare, may_write=True)
    if passages and spare < RECALL_SHARE * compaction.limit:
        # A block past the limit would make the view fold what stands before the request.
        [fetched] = _with_texts(session, tail, [passages])
        passages = passages[: count_that_fits(fetched, compaction.meter, spare)]
    if passages:
        session.log.append_derived(tail, Recall(request.position, tuple(passages)), policy.needs)
    return passages is not None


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
        passages = _recalled(session, compaction, tail, view, text, spare, may_write=False) or []
        return recalled_entry(_with_texts(session, tail, [passages])[0], meter, spare)
    return None


def with_recall(session: Session, tail: Tail) -> Tail:
    """With the recalled passages as they stand now, since a view does no I/O of its own."""
    if tail.branch.abandoned or tail.ledger.forgotten:
        tail = tail._replace(
            recalls={at: _still_showable(each, tail) for at, each in tail.recalls.items()}
        )
    recalls = tail.recalls
    if not session.address.scope or not any(
        passage.source for recall in recalls.values() for passage in recall.passages
    ):
        return tail
    fetched = _with_texts(session, tail, [recall.passages for recall in recalls.values()])
    return tail._replace(
        recalls={
            position: recall._replace(passages=passages)
            for (position, recall), passages in zip(recalls.items(), fetched, strict=True)
        }
    )


def search(session: Session, query: str, limit: int) -> list[Hit]:
    from turnkeep._search import retrieval

    return retrying(lambda: retrieval.search(session.log, query, limit, session.settings.embedder))


def flush(session: Session) -> None:
    """Wait for the vectors that are being made behind the turn."""
    if known := cache.indexes.get().get(session.log.cache_key):
        known.embeddings.wait_for_all()


def forget(log: SessionLog) -> None:
    """Remove the index and the vectors, after a log was cleared or a message erased."""
    cache.forget(log)
    side_logs.delete(log)


def follow_expiry(log: SessionLog, before: Head | None, after: Head) -> None:
    """Let the index and the vectors expire with the session, whose head an append has changed."""
    side_logs.follow_expiry(log, before, after)


def prune(store: Store) -> None:
    """Remove any index and vectors that have outlived their session."""
    side_logs.prune(store)


def resize_cache(capacity: int) -> None:
    cache.resize(capacity)


def _recalled(
    session: Session,
    compaction: CompactSettings,
    tail: Tail,
    view: Sequence[Entry],
    text: str,
    spare: int,
    *,
    may_write: bool,
) -> list[Passage] | None:
    """None if there was no reason to look."""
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
        each for each in tail.since(tail.folded_to) if each.role == "user" and each is not stored
    ]
    sentences = wrapping.request_sentences(text, [each.message.text for each in earlier[-2:]])
    if all(map(terms.is_small_talk, sentences)):
        return None
    siblings = other_sessions.siblings(log, session.address) if is_scoped else []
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
        own, others = retrieval.Opened.of(log, tail), list(retrieval.opened_logs(siblings))
        passages = retrieval.recall(own, others, request, embedder, may_write=may_write)
        attributes["passages"] = len(passages)
    for other in others if may_write else ():  # one that no add has indexed is indexed once
        with after_storing("store another session's index"):
            other.store_index()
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


def _still_showable(recall: Recall, tail: Tail) -> Recall:
    """Without what has since been forgotten, or removed from the middle of the branch."""
    kept = tuple(
        each if each.source else without_forgotten(each, tail)
        for each in recall.passages
        if each.source or each.position in tail.branch
    )
    return recall._replace(passages=kept)


def _with_texts(
    session: Session, tail: Tail, groups: Sequence[Sequence[Passage]]
) -> list[tuple[Passage, ...]]:
    whole = other_sessions.fetched(session.log, (each for group in groups for each in group))
    return [
        tuple(
            whole.get(each, each) if each.source else without_forgotten(each, tail)
            for each in group
        )
        for group in groups
    ]


def _recalling(session: Session, policy: Policy, tail: Tail) -> CompactSettings | None:
    """The settings of a memory that recalls."""
    calibrated = policy.calibrated(tail) if session.settings.recall else None
    return calibrated.compaction if isinstance(calibrated, DigestThenRecent) else None


def _open_request(tail: Tail) -> Entry | None:
    """The latest request, if nothing has been said or done since."""
    request = tail.ledger.request
    return tail.entry(request) if request == tail.ledger.lead else None


def _is_in_tool_loop(tail: Tail) -> bool:
    return bool(tail.entries) and (tail.entries[-1].role == "tool" or bool(tail.entries[-1].calls))
