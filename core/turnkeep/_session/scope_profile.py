"""The profile that a scope's sessions share: reading its items' text, and adding to it."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from turnkeep._log.address import Address
from turnkeep._log.log import LogEnded, SessionLog, tails
from turnkeep._log.profile_items import (
    corrected_by,
    folded_items,
    hidden_by,
    is_forgotten,
    notes_in,
    place_of,
    said_in,
    tag_of,
    unlinked,
    with_links,
    with_links_of,
    with_statements,
)
from turnkeep._log.scope_log import PREFIX, ScopeLog, ScopeState, scope_key
from turnkeep._log.tail import ProfileSources, Tail
from turnkeep._profile import Item
from turnkeep._sentences import classify
from turnkeep._utils.cache import Cache
from turnkeep._views.draft import unfolded
from turnkeep._views.profile import ProfileBudget
from turnkeep.stores.listing import recent_logs
from turnkeep.stores.protocol import NO_LOG, DamagedLogError, Head, Store, identity_of
from turnkeep.stores.session_keys import SESSIONS_PREFIX

logger = logging.getLogger("turnkeep")

# A session announces its removals, but its process may die first. So views also look at the
# sessions that were looked at longest ago, a fixed number each.
_RECHECKED = 4
# Of corrections that have gone, and of what those in force have replaced.
_MOST_KEPT_FOR_LINKS = 100
_BYTES_PER_ITEM = 1000


class _SessionTexts(NamedTuple):
    """What was found of one session's items. An item that a rewind has abandoned is None."""

    head: Head
    texts: Mapping[str, tuple[str, str, str] | None]
    """By id: the text, that of what it refers to, and the speaker. All are empty if it has gone."""


class _Known(NamedTuple):
    state: ScopeState
    sources: Mapping[str, _SessionTexts]
    """By session, the one looked at longest ago first."""


scopes: Cache[_Known] = Cache(32 << 20, least_size=16 << 10)


class ScopeProfile:
    """The scope's profile as it is now, seen from one of its sessions."""

    def __init__(self, log: SessionLog, budget: ProfileBudget, *, recheck: bool = False) -> None:
        self._log, self._budget = log, budget
        self._scope_log = ScopeLog(log.store, log.key)
        self._cache_key = identity_of(log.store), self._scope_log.key
        self._is_damaged = False
        self._state, self._sources = self._read()
        for key in list(self._sources)[: _RECHECKED if recheck else 0]:
            source = self._sources.pop(key)
            if self._head_of(key) == source.head:
                self._sources[key] = source
        self.pointers = self._state.items if self._state.head.length else self._gathered()

    def resolved(self, pointers: Sequence[Item]) -> list[Item]:
        """The items with their text, which is empty if it has gone. Abandoned ones are left out."""
        by_session, now = defaultdict[str, list[Item]](list), time.time()
        for pointer in pointers:
            by_session[pointer.session].append(pointer)
        for key, wanted in by_session.items():
            source = self._sources.get(key)
            if (
                source is None
                or (source.head.expires_at or now) < now
                or any(each.id not in source.texts for each in wanted)
            ):
                others = (each for each in self.pointers if each.session == key)
                self._sources[key] = self._fetched(key, [*wanted, *others])
        size = _BYTES_PER_ITEM * sum(len(source.texts) for source in self._sources.values())
        scopes.put(self._cache_key, _Known(self._state, dict(self._sources)), size)
        return [
            pointer._replace(text=found[0], about_text=found[1], speaker=found[2])
            for pointer in pointers
            if (found := self._sources[pointer.session].texts[pointer.id])
        ]

    def publish(self, new: Sequence[Item]) -> None:
        """Add items of this session, and store the profile if it was only worked out so far.

        One of no strength is added only if it corrects something.
        """
        if self._is_damaged:
            self._log.store.delete(self._scope_log.key)
        if not self._state.head.length:
            self._scope_log.add_snapshot(NO_LOG, self.pointers)
            self._refresh()
        known = {id_ for each in self.pointers for id_ in (each.id, *each.replaces, *each.repeats)}
        unknown = {item.id: item for item in reversed(new) if item.id not in known}
        new = [
            item._replace(session=self._log.key, size=self._budget.measured(item).size)
            for item in reversed(unknown.values())
        ]
        if (linked := new and self._linked(new)) and self._scope_log.add(self._state.head, linked):
            self._refresh()
        if self._state.is_snapshot_due:
            self._scope_log.add_snapshot(
                self._state.head, self._pruned(self.resolved(self.pointers))
            )
            self._refresh()

    def _refresh(self) -> None:
        scopes.put(self._cache_key, _Known(self._state, dict(self._sources)))
        self._state, self._sources = self._read()
        self.pointers = self._state.items

    def _read(self) -> tuple[ScopeState, dict[str, _SessionTexts]]:
        known = scopes.get(self._cache_key)
        try:
            if known and (latest := self._scope_log.caught_up(known.state)):
                state, changed = latest
                return state, {
                    key: each for key, each in known.sources.items() if key not in changed
                }
            return self._scope_log.read(), {}
        except DamagedLogError as error:
            logger.warning("A profile is made again from its sessions: %s", error)
            self._is_damaged = True
            return ScopeState(), {}

    def _linked(self, new: Sequence[Item]) -> list[Item]:
        """The new items with their links, and any later ones that turn out to change them."""
        items = [_with_topic(each) for each in self.resolved(self.pointers) if each.text]
        changed: dict[str, Item] = {}
        for item in new:
            said = item.created_at or 0
            earlier = [each for each in items if (each.created_at or 0) <= said]
            item = with_links_of(with_links(unlinked(item), earlier), item)
            if not item.is_worth_sharing:
                continue
            changed[item.id] = item
            for later in (each for each in items if (each.created_at or 0) > said):
                later = changed.get(later.id, later)
                if (more := with_links_of(later, with_links(unlinked(later), [item]))) != later:
                    changed[later.id] = more
            items = [*earlier, item, *(each for each in items if (each.created_at or 0) > said)]
        return list(changed.values())

    def _pruned(self, items: Sequence[Item]) -> list[Item]:
        """Those worth keeping, and those that a rewind would bring back or that still hide some."""
        gone = [each for each in items if not each.text]
        hidden = hidden_by(gone)
        live = [each for each in items if each.text and each.id not in hidden]
        kept = self._budget.kept(sorted(live, key=_time))
        replaced = hidden_by(kept)
        for_links = [
            each
            for each in items
            if each not in kept and (each.id in replaced or _corrects_another_session(each))
        ]
        for_links += [each for each in gone if hidden_by([each]) and each not in for_links]
        return [*for_links[-_MOST_KEPT_FOR_LINKS:], *kept]

    def _gathered(self) -> tuple[Item, ...]:
        """The profile of a scope that has none stored, from all of its sessions."""
        said: list[Item] = []
        for log in sessions_beside(self._log):
            try:
                said += _lasting_items(log, self._budget)
            except (DamagedLogError, LogEnded) as error:
                logger.warning("A session is left out of the profile: %s", error)
        links = {item.id: item for item in said}
        items = with_statements([], map(unlinked, sorted(said, key=_time)), self._budget.kept)
        items = [with_links_of(each, links[each.id]) for each in items]
        return tuple(self._pruned([each for each in items if each.is_worth_sharing]))

    def _head_of(self, key: str) -> Head | None:
        try:
            return SessionLog(self._log.store, key).head()
        except DamagedLogError:
            return None

    def _fetched(self, key: str, pointers: Sequence[Item]) -> _SessionTexts:
        log = SessionLog(self._log.store, key)
        try:
            # A copied log may name another tenant's session.
            if scope_key(key) == self._scope_log.key:
                return _read_texts(log, pointers)
        except (DamagedLogError, LogEnded) as error:
            logger.warning("A session is left out of the profile: %s", error)
        return _SessionTexts(NO_LOG, {each.id: ("", "", "") for each in pointers})


def with_folded_items(log: SessionLog, tail: Tail, budget: ProfileBudget) -> Tail:
    """With the items under a fold that was stored without any, read from the messages again."""
    fold = tail.fold
    if fold is None or fold.profile is not None:
        return tail

    def read() -> tuple[Item, ...]:
        entries = log.entries(tail.head._replace(length=fold.stop), tail.ledger.start)
        under = (e for e in entries if e.position in tail.branch and e.position != fold.request)
        return tuple(budget.kept(with_statements([], said_in(under, tail), budget.kept)))

    items = fold.entry.cached("items", budget, read) if fold.entry else read()
    return tail._replace(profile=ProfileSources(items))


def own_items(tail: Tail, budget: ProfileBudget) -> list[Item]:
    """All the items of one session, whether or not their messages have left the view."""
    said = said_in(unfolded(tail), tail, tail.fold)
    return [*with_statements(folded_items(tail, tail.fold), said, budget.kept), *notes_in(tail)]


def sessions_beside(log: SessionLog) -> list[SessionLog]:
    """The logs with this one's key and whole scope, itself included, the latest active last."""
    listed = recent_logs(log.store, dict(Address.from_store_key(log.key).scope), None, None)
    own = scope_key(log.key)
    return [SessionLog(log.store, key) for key, _ in reversed(listed) if scope_key(key) == own]


def announce_change(log: SessionLog) -> None:
    """Call this after something that may have taken items out of a session."""
    if Address.from_store_key(log.key).scope:
        scope_log = ScopeLog(log.store, log.key)
        scopes.discard((identity_of(log.store), scope_log.key))
        scope_log.note_change(log.key)


def delete_profiles(store: Store, session_keys: Iterable[str]) -> None:
    """Delete the profiles that these sessions shared. For when their whole scopes are deleted."""
    for key in set(map(scope_key, session_keys)):
        scopes.discard((identity_of(store), key))
        store.delete(key)


def prune_profiles(store: Store) -> None:
    """Delete the profiles of scopes that have no session left."""
    unused = set(store.keys(PREFIX))
    for key in unused and unused - set(map(scope_key, store.keys(SESSIONS_PREFIX))):
        store.delete(key)


def _lasting_items(log: SessionLog, budget: ProfileBudget) -> list[Item]:
    was_cached = tails.get(log.cache_key)
    tail = log.tail(lambda tail: tail.folded_to)
    if not was_cached:
        log.forget()  # or a large scope would push the active sessions out of the cache
    if (tail.ledger.settings or {}).get("profile") is False:
        return []
    items = own_items(with_folded_items(log, tail, budget), budget)
    return [item._replace(session=log.key) for item in items if item.lasting]


def _read_texts(log: SessionLog, pointers: Sequence[Item]) -> _SessionTexts:
    tail = log.bare_tail()
    ledger, tag = tail.ledger, tag_of(tail.head.generation)
    own = [each for each in pointers if place_of(each.id)[0] == tag and each.source == "user"]
    positions = {at for each in own for at in (each.position, *(each.about or ())[:1])}
    entries = {at: e for at, e in log.entries_at(tail.head, positions).items() if not e.erased}
    notes = {note.id: note.text for note in notes_in(tail)}

    def text_at(position: int, start: int, stop: int) -> str:
        entry, span = entries.get(position), Item("", "", position, start, stop)
        return entry.message.text[start:stop] if entry and not is_forgotten(span, ledger) else ""

    def found(item: Item) -> tuple[str, str, str] | None:
        is_own = place_of(item.id)[0] == tag
        if is_own and item.source != "application" and item.position not in tail.branch:
            return None
        if item.source != "user":
            return notes.get(item.id, ""), "", ""
        text = is_own and item.position >= ledger.start and text_at(*item[2:5])
        if not text:
            return "", "", ""
        speaker = entries[item.position].message.name or ""
        return text, text_at(*item.about) if item.about else "", speaker

    return _SessionTexts(tail.head, {item.id: found(item) for item in pointers})


def _corrects_another_session(item: Item) -> bool:
    own = place_of(item.id)[0]
    return any(place_of(id_)[0] != own for id_ in corrected_by(item))


def _with_topic(item: Item) -> Item:
    return item._replace(topic=classify(item.text).topic)


def _time(item: Item) -> float:
    return item.created_at or 0
