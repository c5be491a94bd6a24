"""Which archives hold files of which log, and the removal of those files when the log ends.

A store may delete an expired log by itself, links and all. So a second log, which never expires,
names the archive and the generation of each folder of files, until they are removed.
"""

import heapq
import json
import logging
import os
import random
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from turnkeep._utils.background import Background
from turnkeep._utils.cache import Cache
from turnkeep._utils.forking import PerProcess
from turnkeep._utils.json_data import parsed_if_json
from turnkeep.errors import StoreError
from turnkeep.stores._archives import absolute_location, open_archive
from turnkeep.stores.protocol import Batch, DamagedLogError, Head, Store, identity_of
from turnkeep.stores.session_keys import ARCHIVE_LISTS_PREFIX, key_entries, scope_entries
from turnkeep.stores.urls import abilities_of

_PREFIX = "archives/"
_FORMAT_1_PREFIX = "archived/"  # then the generation, since each had a register of its own

_LOGS_PER_SWEEP = 4
_RELIST_SECONDS = 600
_RECHECK_SECONDS = 24 * 3600  # another worker may give a log an expiry, or a shorter one
_LONGEST_WAIT_SECONDS = 0.1

logger = logging.getLogger("turnkeep")


class _Register(NamedTuple):
    name: str
    key: str
    """That of the session's log."""
    generation: str = ""
    """In format 1, the only one that it lists."""

    @classmethod
    def of(cls, key: str, generation: str = "") -> "_Register":
        name = f"{_FORMAT_1_PREFIX}{generation}/{key}" if generation else _PREFIX + key
        return cls(name, key, generation)

    def folders(self, store: Store, start: int = 0) -> list[tuple[str, str]]:
        """The archive and the generation of each folder that is listed."""
        return [self._folder(record) for record in store.read(self.name, start).records]

    def _folder(self, record: bytes) -> tuple[str, str]:
        match parsed_if_json(record.decode("latin-1")):
            case [1, str(location)]:
                return location, self.generation
            case [2, str(location), str(generation)]:
                return location, generation
        raise DamagedLogError(
            f"the list of archives for {self.key!r} can't be read, so their files were left"
        )


def register(store: Store, key: str, generation: str, location: str) -> None:
    """Note that an archive has, or is about to have, files of this generation of a log."""
    name = _Register.of(key).name
    record = json.dumps([2, absolute_location(location), generation]).encode()
    while record not in (page := store.read(name)).records:
        if store.append(name, Batch([record], os.urandom(8).hex(), page.head)):
            return


def archives_of(store: Store, key: str, generation: str) -> set[str]:
    """Where a generation of a log may have files."""
    folders = _Register.of(key).folders(store) + _Register.of(key, generation).folders(store)
    return {location for location, listed in folders if listed == generation}


def remove_archived(store: Store, key: str, ended: str = "") -> None:
    """Delete the files of a log's ended generations, and of format 1 only those of `ended`."""
    for each in {_Register.of(key), _Register.of(key, ended)}:
        _remove_ended(store, each)


def remove_orphans(store: Store, scope: Mapping[str, str] | None = None) -> int:
    """Do so for every log, or those in a scope, and return how many ended ones had files."""
    removed, failure = 0, None
    for each in _registers(store, scope):
        try:
            removed += _remove_ended(store, each)
        except StoreError as error:  # one archive that is down must not block the others
            failure = error
    if failure:
        raise failure
    return removed


def _registers(store: Store, scope: Mapping[str, str] | None = None) -> list[_Register]:
    from_index = abilities_of(store).archive_lists
    found = []
    for name in from_index(scope) if scope and from_index else store.keys(ARCHIVE_LISTS_PREFIX):
        if name.startswith(_PREFIX):
            found.append(_Register(name, name.removeprefix(_PREFIX)))
        elif name.startswith(_FORMAT_1_PREFIX):
            generation, _, key = name.removeprefix(_FORMAT_1_PREFIX).partition("/")
            found.append(_Register(name, key, generation))
    entries = scope_entries(scope or {})
    return [each for each in found if entries <= key_entries(each.key)]


def _remove_ended(store: Store, listing: _Register) -> int:
    """Returns how many generations left the register, which goes once none of them is live."""
    folders = listing.folders(store)
    live = store.read(listing.key, 0, 0).head.generation if folders else ""
    for location, generation in folders:
        if generation != live:
            open_archive(location).remove_folder(generation)
    if not folders or (live and listing.generation in ("", live)):
        return 0
    begun = listing.folders(store, len(folders))  # while the files were removed
    store.delete(listing.name)
    for location, generation in begun:
        register(store, listing.key, generation, location)
    return len({generation for _, generation in folders})


# Removal at expiry


def watch(store: Store, key: str, head: Head) -> None:
    """Have `sweep` look at a log that has files, when it is due to expire."""
    _sweeper_of(store).plan(_Register.of(key), head)


def sweep(store: Store, key: str, head: Head, *, uses_archive: bool) -> None:
    """After an add, which left its log at `head`: remove the files of a few expired sessions.

    This makes no call unless a session is due, and waits only briefly for a slow store or archive.
    """
    sweeper = _sweeper_of(store) if uses_archive else _sweepers.get().get(identity_of(store))
    if sweeper:
        sweeper.after_add(store, _Register.of(key), head)


class _Sweeper:
    """When this process should next look at each register of one store."""

    def __init__(self) -> None:
        self._due: dict[_Register, float] = {}
        self._queue: list[tuple[float, _Register]] = []  # a heap, with items that are outdated
        self._doubted: dict[_Register, tuple[Head, list[tuple[str, str]]]] = {}
        self._next_listing = 0.0
        self._lock = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()
        self._background = Background()

    def plan(self, listing: _Register, head: Head) -> None:
        self._look_by(listing, head.expires_at or time.time() + _RECHECK_SECONDS)

    def after_add(self, store: Store, own: _Register, head: Head) -> None:
        if own in self._due:
            self.plan(own, head)
        with self._lock:
            next_due = min([self._next_listing, *(due for due, _ in self._queue[:1])])
            if next_due > time.time() or not self._idle.is_set():
                return
            self._idle = idle = threading.Event()
        self._background.submit("sweep", lambda: self._sweep(store, idle))
        idle.wait(_LONGEST_WAIT_SECONDS)

    def _sweep(self, store: Store, idle: threading.Event) -> None:
        try:
            if self._next_listing <= time.time():
                self._next_listing = time.time() + _RELIST_SECONDS
                for listing in set(_registers(store)) - self._due.keys():
                    self._look_by(listing, random.SystemRandom().random())  # workers share the work
            for _ in range(_LOGS_PER_SWEEP):
                if due := self._pop_due():
                    self._look_at(store, due)
        except Exception as error:  # the next listing finds it again
            cause = error if isinstance(error, StoreError) else type(error).__name__
            logger.warning("The archived files of an expired session stay for now: %s", cause)
        finally:
            idle.set()

    def _look_at(self, store: Store, listing: _Register) -> None:
        folders, head = listing.folders(store), store.read(listing.key, 0, 0).head
        if any(generation != head.generation for _, generation in folders):
            # Where reads can be stale, a live log can seem to have ended, but not for long.
            lag, seen = abilities_of(store).stale_for, (head, folders)
            if lag and self._doubted.pop(listing, None) != seen:
                self._doubted[listing] = seen
                self._look_by(listing, time.time() + lag)
                return
            _remove_ended(store, listing)
        if folders and head.generation:
            self.plan(listing, head)

    def _look_by(self, listing: _Register, when: float) -> None:
        when = min(when, time.time() + _RECHECK_SECONDS)
        with self._lock:
            if when < self._due.get(listing, when + 1):
                self._due[listing] = when
                heapq.heappush(self._queue, (when, listing))

    def _pop_due(self) -> _Register | None:
        with self._lock:
            while self._queue and self._queue[0][0] <= time.time():
                when, listing = heapq.heappop(self._queue)
                if self._due.get(listing) == when:
                    del self._due[listing]
                    return listing
        return None


_sweepers = PerProcess(lambda: Cache[_Sweeper](256))


def _sweeper_of(store: Store) -> _Sweeper:
    if not (sweeper := _sweepers.get().get(identity_of(store))):
        _sweepers.get().put(identity_of(store), sweeper := _Sweeper())
    return sweeper
