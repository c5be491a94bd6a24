"""Where recalled passages come from: the sessions in reach, and the text at a recorded place."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from turnkeep._log.address import Address
from turnkeep._log.archiving import restored
from turnkeep._log.log import LogEnded, SessionLog
from turnkeep._log.records import OtherSession, Passage, Recall
from turnkeep._log.scope_log import scope_key
from turnkeep._log.tail import Tail
from turnkeep._search.passages import searchable_text, speaker_of
from turnkeep._utils.text import cut_out
from turnkeep.errors import StoreError
from turnkeep.stores.listing import recent_logs

logger = logging.getLogger("turnkeep")

_MOST_SESSIONS = 100
_MOST_LISTED = 400  # a listing also has the scope's other keys, and narrower scopes


def siblings(log: SessionLog, address: Address) -> list[SessionLog]:
    """The other sessions with this key and this whole scope, the most recently active first."""
    found = recent_logs(log.store, dict(address.scope), _MOST_LISTED, None)
    keys = (each.key for each in found if _are_siblings(log.key, each.key))
    return [SessionLog(log.store, key) for key in islice(keys, _MOST_SESSIONS)]


def with_recalled_text(log: SessionLog, tail: Tail) -> Tail:
    """The tail with the passages of its unfolded requests as they stand now."""
    folded_to = tail.folded_to
    recalls = [each for request, each in tail.recalls.items() if request >= folded_to]
    have_text = all(passage.text for recall in recalls for passage in recall.passages)
    if have_text and not (tail.ledger.forgotten or tail.branch.abandoned):
        return tail
    current = as_they_stand(log, tail, [_with_own_text(log, tail, each) for each in recalls])
    return tail._replace(
        recalls={
            recall.request: recall._replace(passages=tuple(p for p in passages if p.text))
            for recall, passages in zip(recalls, current, strict=True)
        }
    )


def as_they_stand(
    log: SessionLog, tail: Tail, lists: Sequence[Sequence[Passage]]
) -> list[tuple[Passage, ...]]:
    """Fetch the text of other sessions' passages, and blank what was forgotten or rewound."""
    fetched = _from_other_sessions(log, [each for some in lists for each in some if each.source])

    def current(passage: Passage) -> Passage:
        if passage.source:
            return fetched.get(passage, passage)
        if passage.position not in tail.branch:
            return passage._replace(text="")
        return without_forgotten(passage, tail)

    return [tuple(map(current, passages)) for passages in lists]


def without_forgotten(passage: Passage, tail: Tail) -> Passage:
    """The passage without the characters that its session, whose tail this is, has forgotten."""
    if not tail.ledger.forgotten:
        return passage
    holes = [
        (each.start - passage.start, each.stop - passage.start)
        for each in tail.ledger.forgotten
        if each.position == passage.position
        if each.start < passage.stop and passage.start < each.stop
    ]
    if not holes or len(passage.text) != passage.stop - passage.start:  # or cut already
        return passage
    return passage._replace(text=cut_out(passage.text, holes))


def _with_own_text(log: SessionLog, tail: Tail, recall: Recall) -> list[Passage]:
    """The text is read once, and kept with the request until an erasure drops the tail."""
    unread = [each for each in recall.passages if not (each.text or each.source)]
    if not unread or not (request := tail.entry(recall.request)):
        return list(recall.passages)
    holder = request.source or request
    texts = holder.cached("passages", recall, dict[Passage, Passage])
    with suppress(LogEnded):
        texts.update(_read(log, tail, [each for each in unread if each not in texts]))
    return [texts.get(each, each) for each in recall.passages]


def _from_other_sessions(log: SessionLog, passages: Sequence[Passage]) -> dict[Passage, Passage]:
    by_key, texts = defaultdict(list), dict[Passage, Passage]()
    for passage in passages:
        # A log that was copied may name another tenant's.
        if passage.source and _are_siblings(log.key, passage.source.key):
            by_key[passage.source.key].append(passage)
    for key, wanted in by_key.items():
        try:
            tail = (other := SessionLog(log.store, key)).tail()
            on_branch = [
                each
                for each in wanted
                if each.source == OtherSession(key, tail.head.generation)
                if each.position in tail.branch and each.position >= tail.ledger.start
            ]
            for passage, whole in _read(other, tail, on_branch):
                texts[passage] = without_forgotten(whole, tail)
        except StoreError as error:
            logger.warning("Passages of another session are left out: %s", error)
    return texts


def _are_siblings(own: str, key: str) -> bool:
    return key != own and scope_key(key) == scope_key(own)


def _read(
    log: SessionLog, tail: Tail, passages: Sequence[Passage]
) -> Iterator[tuple[Passage, Passage]]:
    """Each passage, and the same with its text. One that has gone or can't be read is left out."""
    for position, entry in log.entries_at(tail.head, [each.position for each in passages]).items():
        try:
            text = "" if entry.erased else searchable_text(restored(entry).message)
        except StoreError as error:
            logger.warning("An archived output is passed over: %s", error)
            continue
        speaker = speaker_of(entry.role, entry.message.name)
        for passage in (each for each in passages if each.position == position):
            whole = passage._replace(
                speaker=passage.speaker or speaker,
                created_at=entry.created_at,
                text=text[passage.start : passage.stop],
            )
            yield passage, whole
