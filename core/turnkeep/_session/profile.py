"""Listing the profile's items, adding one, and removing one."""

import math
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Literal, cast

from turnkeep._log.address import Address
from turnkeep._log.entry import Entry
from turnkeep._log.log import LogEnded, SessionLog
from turnkeep._log.profile_items import (
    corrected_by,
    each_linked,
    note_item,
    place_of,
    said_in,
    tag_of,
)
from turnkeep._log.records import Forgotten, Remembered
from turnkeep._log.refs import ref_to
from turnkeep._log.tail import Tail
from turnkeep._messages.incoming import redacted_text
from turnkeep._profile import Item
from turnkeep._sentences import sentence_spans
from turnkeep._session.folding import fold_if_due
from turnkeep._session.scope_profile import (
    ScopeProfile,
    announce_change,
    own_items,
    sessions_beside,
    with_folded_items,
)
from turnkeep._session.session import Session, after_storing
from turnkeep._session.sharing import shared_items
from turnkeep._tokens.meter import ESTIMATE
from turnkeep._utils.checks import MAX_NOTE_CHARS, MAX_NOTE_KEY_CHARS, show
from turnkeep._utils.text import UNSPACED
from turnkeep._utils.times import in_utc
from turnkeep._views.compact import compaction_of
from turnkeep._views.compact_settings import DEFAULT_MAX_TOKENS
from turnkeep._views.profile import ProfileBudget, in_force
from turnkeep.errors import InputError
from turnkeep.stores.protocol import DamagedLogError, ReplacingStore

Author = Literal["user", "application", "agent"]

_TELLING_WORD = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([^\W{UNSPACED}]{{4,}})")


@dataclass(frozen=True)
class ProfileItem:
    """One item of `profile`.

    Attributes:
        id: Names it to `forget`.
        text: The user's own words, or those given to `remember`.
        created_at: When it was said, in UTC. None if a release before 0.2 stored it.
        source: Who wrote it: `"user"`, `"application"` or `"agent"`.
        session_id: The session that it came from.
        ref: Its message in that session. None unless the user said it.
        speaker: That message's `name`, which tells the users of a group chat apart.
    """

    id: str
    text: str
    created_at: datetime | None
    source: Author
    session_id: str
    ref: str | None
    speaker: str | None = None


def list_profile(session: Session) -> list[ProfileItem]:
    compaction = compaction_of(session.policy)
    kept = compaction.profile_budget.kept(_in_force(session)) if compaction else []
    outdated = {id_ for item in kept for id_ in item.outdates}
    return [
        ProfileItem(
            item.id,
            item.text,
            in_utc(item.created_at),
            cast(Author, item.source),
            Address.from_store_key(item.session or session.log.key).session_id,
            ref_to(item.position) if item.source == "user" else None,
            item.speaker or None,
        )
        for item in kept
        if item.id not in outdated
    ]


def remember(session: Session, text: str, key: str | None, source: Author = "application") -> str:
    """Add an item to the profile, and return its id."""
    _check_text("text", text, MAX_NOTE_CHARS)
    if key is not None:
        _check_text("key", key, MAX_NOTE_KEY_CHARS)
        key = sha256(ascii(key).encode()).hexdigest()[:12]
    compaction = compaction_of(session.policy)
    if not compaction or not compaction.profile:
        raise InputError("this memory keeps no profile; use a CompactMemory with profile=True")
    if redact := session.settings.redact:
        text = session.live_text.hide_echoes(redacted_text(redact, text))
    tail = session.stored_tail()
    request = tail.ledger.request if source == "agent" else None
    note = Remembered(text.strip(), source, round(time.time(), 3), key, request)
    head = session.append(tail, note)
    item = note_item(note, head.generation, head.length - 1)
    if compaction.profile == "scope":
        ScopeProfile(session.log, compaction.profile_budget).publish([item])
    _fold_again(session)
    return item.id


def forget(session: Session, id_: str, only_of: Author | None = None) -> None:
    """Remove an item for good, with its repetitions and all that it had replaced.

    Raises `InputError` if there is no such item, or if its source is not `only_of`.
    """
    item = next((each for each in _in_force(session) if each.id == id_), None)
    if item is None:
        raise InputError("no item of the profile has this id; profile() lists those in force")
    if only_of and item.source != only_of:
        raise InputError(f"this item is the {item.source}'s, and not one of your own notes")
    own, compaction = session.log, compaction_of(session.policy)
    home = SessionLog(own.store, item.session) if item.session else own
    is_shared = compaction is not None and compaction.profile == "scope"
    # Its own session comes last, so that after a failure the item is still there to try again.
    for log in sessions_beside(own) if is_shared and session.address.scope else ():
        if log.key != home.key:
            with suppress(DamagedLogError, LogEnded):
                _forget_in(log, item)
    _forget_in(home, item)
    _fold_again(session)


def keep_corrections(log: SessionLog, erased: range) -> None:
    """Before an erasure: see that what the erased messages replaced does not come back."""
    with suppress(DamagedLogError):
        tail = log.tail()
        named = log.entries(tail.head._replace(length=erased.stop), erased.start)
        if not any(entry.role == "user" for entry in named):
            return
        entries = log.entries(tail.head._replace(length=erased.stop), tail.ledger.start)
        said = said_in((entry for entry in entries if entry.position in tail.branch), tail)
        records = [
            span._replace(correction=item.position)
            for item in each_linked(said, ProfileBudget(ESTIMATE, DEFAULT_MAX_TOKENS).kept)
            if item.position in erased
            for _, span in map(place_of, corrected_by(item))
            if span.position not in erased
        ]
        if records:
            log.append(tail, records, lambda tail: tail.start)


def _in_force(session: Session) -> list[Item]:
    compaction = compaction_of(session.policy)
    if not compaction or not compaction.profile:
        return []
    log, budget, tail = session.log, compaction.profile_budget, session.stored_tail()
    own = own_items(with_folded_items(log, tail, budget), budget)
    if compaction.profile != "scope":
        return in_force(own, [])
    return in_force(own, shared_items(ScopeProfile(log, budget, recheck=True), tail))


def _forget_in(log: SessionLog, item: Item) -> None:
    """Store what forgetting the item takes out of this session."""
    tail = log.tail()

    def spans(ids: Iterable[str]) -> list[Forgotten]:
        return [span for tag, span in map(place_of, ids) if tag == tag_of(tail.head.generation)]

    said = spans([item.id, *item.repeats])
    said += _wherever_said(log, tail, item, {each.position for each in said})
    # A rewind of the correction does bring these back.
    correction = item.position if item.source == "user" and spans([item.id]) else None
    replaced = [each._replace(correction=correction) for each in spans(corrected_by(item))]
    if not (records := [*dict.fromkeys(said + replaced)]):
        return
    head, _ = log.append(tail, records, lambda tail: tail.start)
    announce_change(log)
    notes = {
        at: record._replace(text="")
        for at in (each.position for each in records if not each.stop)
        for record in log.read(head, at, at + 1)
        if isinstance(record, Remembered)
    }
    # A note has no message that could be erased.
    if notes and isinstance(log.store, ReplacingStore):
        log.replace(head, notes)


def _wherever_said(log: SessionLog, tail: Tail, item: Item, known: set[int]) -> Iterator[Forgotten]:
    """Each copy of the item, and the sentences of replies that say it back.

    The answer to it may do so loosely. A later reply must have all of its telling words.
    """
    words, follows_it, was_said = _telling_words(item.text), False, False
    for position, record in enumerate(log.scan(tail.head)):
        if isinstance(record, Remembered):  # an edit stores an agent's note again
            if record[:3] == (item.text, item.source, item.created_at):
                yield Forgotten(position, 0, 0)
        elif isinstance(record, Entry) and record.role == "user" and item.source == "user":
            start = record.message.text.find(item.text)
            follows_it = start >= 0 or position in known
            was_said |= follows_it
            if start >= 0:
                yield Forgotten(position, start, start + len(item.text))
        elif isinstance(record, Entry) and record.role == "assistant" and words:
            if follows_it:
                yield from _sentences_with(words, len(words) / 3, record)
            elif was_said or (record.created_at or 0) >= (item.created_at or math.inf):
                yield from _sentences_with(words, len(words), record)


def _sentences_with(words: set[str], least: float, entry: Entry) -> Iterator[Forgotten]:
    """The message's sentences that have at least so many of the words."""
    text = entry.message.text
    if sum(map(text.casefold().__contains__, words)) < least:  # far cheaper than splitting it
        return
    for start, stop in sentence_spans(text):
        if len(words & _telling_words(text[start:stop])) >= least:
            yield Forgotten(entry.position, start, stop)


def _telling_words(text: str) -> set[str]:
    return {pair or word for pair, word in _TELLING_WORD.findall(text.casefold())}


def _fold_again(session: Session) -> None:
    with after_storing("make the digest again", done="unchanged"):
        fold_if_due(session, session.policy, session.stored_tail())


def _check_text(field: str, value: object, most_chars: int) -> None:
    if not isinstance(value, str):
        raise InputError(f"{field} must be text, not {show(value)}")
    if len(value) > most_chars or not value.strip():
        raise InputError(f"{field} must have 1 to {most_chars:,} characters, and not be blank")
