"""Logs in a SQLite file, shared safely by threads and processes."""

import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from turnkeep._utils.forking import ForkSafeLock
from turnkeep._utils.lazy import lazy
from turnkeep.errors import StoreError
from turnkeep.stores.listing import (
    keys_in_scope,
    listed,
    microseconds_now,
    microseconds_of,
    page_of,
    sql_limit,
)
from turnkeep.stores.protocol import (
    NO_LOG,
    Batch,
    Closeable,
    DamagedLogError,
    Head,
    Listed,
    Page,
    can_replace,
    expiry_after,
    whole_page,
)
from turnkeep.stores.session_keys import (
    ARCHIVE_LISTS_PREFIX,
    SESSIONS_PREFIX,
    archive_terms,
    index_terms,
    scope_entries,
)

T = TypeVar("T")
Operation = Callable[[sqlite3.Connection], T]

TIMEOUT_SECONDS = 15.0
_CHECKPOINT_WAIT_MILLISECONDS = 100
_CHECKPOINT_PAUSE_SECONDS = 0.05
_LOGS_PRUNED_PER_APPEND = 16
_RECORDS_PRUNED_PER_APPEND = 256
# A record's id is `log id * _SPAN + position`, so a log is one range of one tree, with no index.
_SPAN = 1 << 32
# Earlier versions can corrupt the file when a checkpoint meets another connection's commit.
_HAS_WAL_RESET_BUG = sqlite3.sqlite_version_info < (3, 51, 3)


def _create_tables(db: sqlite3.Connection) -> None:
    db.execute(
        """CREATE TABLE turnkeep_logs (
            id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE,
            generation TEXT NOT NULL, length INTEGER NOT NULL, expires_at REAL)"""
    )
    db.execute(
        "CREATE INDEX turnkeep_expiry ON turnkeep_logs (expires_at) WHERE expires_at IS NOT NULL"
    )
    db.execute(
        "CREATE TABLE turnkeep_records (id INTEGER PRIMARY KEY, token TEXT, data BLOB NOT NULL)"
    )


def _index_sessions(db: sqlite3.Connection) -> None:
    """Release 0.2 made these tables too, and kept the second with triggers."""
    db.execute("DROP TRIGGER IF EXISTS turnkeep_log_begun")
    db.execute("DROP TRIGGER IF EXISTS turnkeep_log_ended")
    db.execute(
        """CREATE TABLE IF NOT EXISTS turnkeep_activity (
            log_id INTEGER PRIMARY KEY, updated_at INTEGER NOT NULL)"""
    )
    db.execute(
        """CREATE TABLE IF NOT EXISTS turnkeep_scopes (
            entry TEXT, log_id INTEGER, PRIMARY KEY (entry, log_id)) WITHOUT ROWID"""
    )
    for log, key in db.execute("SELECT id, key FROM turnkeep_logs").fetchall():
        _index(db, log, key)


# The layout's version is the number of these that were applied. Only ever add to the end.
_MIGRATIONS = [_create_tables, _index_sessions]


class SQLiteStore(Closeable):
    """Keeps logs in a SQLite file, which the threads and processes of one machine can share.

    Args:
        path: The file, which the first write creates for its owner alone. It may hold the
            application's tables too. A relative path is settled when the store is first used.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._given = Path(path)

    @lazy
    def path(self) -> Path:
        return self._given.expanduser().absolute()

    @property
    def url(self) -> str:
        return f"sqlite:///{self.path}"

    @lazy
    def _database(self) -> "_Database":
        return _Database(self.path)

    def __repr__(self) -> str:
        return f"SQLiteStore({str(self.path)!r})"

    def append(self, key: str, batch: Batch) -> Head | None:
        return self._database.write(
            lambda db: _append(db, key, batch), create=True, durable=batch.durable
        )

    def read(self, key: str, start: int = 0, stop: int | None = None) -> Page:
        return self._database.run(lambda db: _read(db, key, start, stop)) or Page(NO_LOG, [])

    def replace(self, key: str, generation: str, records: Mapping[int, bytes]) -> bool:
        return bool(self._erase(lambda db: _replace(db, key, generation, records)))

    def delete(self, key: str) -> None:
        self._erase(lambda db: _delete(db, key))

    def keys(self, prefix: str = "") -> list[str]:
        return self._database.run(lambda db: _keys(db, prefix)) or []

    def recent(
        self, scope: Mapping[str, str], limit: int | None, before: Listed | None
    ) -> list[Listed]:
        if not self._database.run(lambda db: _has_table(db, "turnkeep_scopes")):
            return page_of(map(Listed, keys_in_scope(self, scope)), limit, before)
        return self._database.run(lambda db: _recent(db, scope_entries(scope), limit, before)) or []

    def archive_lists(self, scope: Mapping[str, str]) -> list[str]:
        if (self._database.run(_version) or 0) < len(_MIGRATIONS):
            return self.keys(ARCHIVE_LISTS_PREFIX)
        terms = archive_terms(scope_entries(scope))
        found = self._database.run(lambda db: _recent(db, terms, None, None))
        return [log.key for log in found or []]

    def prune(self) -> int:
        return self._erase(lambda db: _remove(db, "expires_at <= ?", time.time())) or 0

    def exists(self) -> bool:
        """Whether the file is there, with turnkeep's tables in it."""
        return bool(self._database.run(lambda db: True))

    def vacuum(self) -> None:
        """Rebuild the file, so that it keeps no trace of what was overwritten.

        A file that holds other tables is left alone, since their rowids could change.
        """
        others = "SELECT 1 FROM sqlite_master WHERE name NOT GLOB '*turnkeep_*'"
        if not self._database.run(lambda db: db.execute(others).fetchall()):
            self._database.run_alone(lambda db: db.execute("VACUUM"))
            self._remove_old_pages()

    def close(self) -> None:
        self._database.close()

    def _erase(self, operation: Operation[T]) -> T | None:
        result = self._database.write(operation)
        self._remove_old_pages()
        return result

    def _remove_old_pages(self) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self._database.run_alone(_empty_wal) is False:
            if time.monotonic() > deadline:
                raise StoreError(
                    f"SQLite store {self.path}: the change is stored, but another connection's open"
                    " transaction keeps the old text in the file; run this again once it has ended"
                )
            time.sleep(_CHECKPOINT_PAUSE_SECONDS)


class RelativeStore(SQLiteStore):
    """What `open_store` gives for a relative path, since finding the working folder is I/O.

    From its first use, it shares the connection of the store for its absolute path.
    """

    def __init__(self, path: str, shared_store: Callable[[Path], SQLiteStore]) -> None:
        super().__init__(path)
        self._cache_identity, self._shared_store = self._given, shared_store

    @lazy
    def _database(self) -> "_Database":
        self._shared = self._shared_store(self.path)  # kept, so that `close_stores` finds it
        return self._shared._database


# The operations, one transaction each

_BAD_ROW = "a log is damaged: its row has an impossible value"
_READ = f"""
    SELECT generation, length, expires_at, CAST(data AS BLOB) FROM turnkeep_logs AS log
    LEFT JOIN turnkeep_records AS record
        ON record.id >= log.id * {_SPAN} + CASE WHEN ?2 < 0 THEN max(0, length + ?2) ELSE ?2 END
        AND record.id < log.id * {_SPAN} + min(?3, length)
    WHERE key = ?1 AND (expires_at IS NULL OR expires_at > ?4) ORDER BY record.id"""


def _append(db: sqlite3.Connection, key: str, batch: Batch) -> Head | None:
    now = time.time()
    _prune_some(db, now, _RECORDS_PRUNED_PER_APPEND + len(batch.records))
    row = db.execute(
        "SELECT id, generation, length, expires_at FROM turnkeep_logs WHERE key = ?", (key,)
    ).fetchone()
    log, head = (row[0], _head(*row[1:])) if row else (None, NO_LOG)
    if head.expires_at is not None and head.expires_at <= now:
        _remove(db, "key = ?", key)
        log, head = None, NO_LOG
    if log and head.length > batch.after.length and (end := _end_of_batch(db, log, batch)):
        return head._replace(length=end)
    if head.generation != batch.after.generation:
        return None
    length, expires_at = head.length + len(batch.records), expiry_after(batch, head, now)
    if log:
        update = "UPDATE turnkeep_logs SET length = ?, expires_at = ? WHERE id = ?"
        db.execute(update, (length, expires_at, log))
    else:
        log, insert = _new_id(db, key), "INSERT INTO turnkeep_logs VALUES (?, ?, ?, ?, ?)"
        db.execute(insert, (log, key, batch.token, length, expires_at))
        _index(db, log, key)
    if batch.renews:
        db.execute("REPLACE INTO turnkeep_activity VALUES (?, ?)", (log, microseconds_now()))
    db.executemany(
        "INSERT INTO turnkeep_records VALUES (?, ?, ?)",
        [
            (log * _SPAN + position, batch.token if position == length - 1 else None, record)
            for position, record in enumerate(batch.records, head.length)
        ],
    )
    return Head(head.generation or batch.token, length, expires_at)


def _new_id(db: sqlite3.Connection, key: str) -> int:
    """Sessions count up from 1, and other logs down from -1.

    So the newest session's records end the tree, where SQLite fills pages and does not split them.
    """
    step, end = (1, "max") if key.startswith(SESSIONS_PREFIX) else (-1, "min")
    [(last,)] = db.execute(f"SELECT {end}(0, coalesce({end}(id), 0)) FROM turnkeep_logs").fetchall()
    return int(last) + step


def _index(db: sqlite3.Connection, log: int, key: str) -> None:
    rows = [(term, log) for term in index_terms(_key(key))]
    db.executemany("INSERT OR IGNORE INTO turnkeep_scopes VALUES (?, ?)", rows)


def _end_of_batch(db: sqlite3.Connection, log: int, batch: Batch) -> int | None:
    """The log's length just after this batch, if it is stored. Its last record has its token."""
    base = log * _SPAN
    # A batch that expected no log can only have begun this one.
    stop = _SPAN if batch.after.generation else len(batch.records)
    row = db.execute(
        "SELECT id FROM turnkeep_records WHERE id >= ? AND id < ? AND token = ? LIMIT 1",
        (base + batch.after.length, base + stop, batch.token),
    ).fetchone()
    return row[0] - base + 1 if row else None


def _read(db: sqlite3.Connection, key: str, start: int, stop: int | None) -> Page:
    bounds = min(start, _SPAN), _SPAN if stop is None else min(stop, _SPAN)
    rows = db.execute(_READ, (key, *bounds, time.time())).fetchall()
    if not rows:
        return Page(NO_LOG, [])
    records = [row[3] for row in rows if row[3] is not None]
    return whole_page(_head(*rows[0][:3]), records, start, stop)


def _head(*columns: object) -> Head:
    match columns:
        case str(generation), int(length), (float() | int() | None) as expires_at if length > 0:
            return Head(generation, length, expires_at)
    raise DamagedLogError(_BAD_ROW)


def _key(column: object) -> str:
    if not isinstance(column, str):
        raise DamagedLogError(_BAD_ROW)
    return column


def _replace(
    db: sqlite3.Connection, key: str, generation: str, records: Mapping[int, bytes]
) -> bool:
    if not can_replace(_read(db, key, 0, 0).head, generation, records):
        return False
    [(log,)] = db.execute("SELECT id FROM turnkeep_logs WHERE key = ?", (key,)).fetchall()
    by_id = {log * _SPAN + position: record for position, record in records.items()}
    db.executemany(
        "UPDATE turnkeep_records SET data = ? WHERE id = ?", zip(by_id.values(), by_id, strict=True)
    )
    _rewrite_around(db, by_id)
    return True


def _delete(db: sqlite3.Connection, key: str) -> None:
    for (log,) in db.execute("SELECT id FROM turnkeep_logs WHERE key = ?", (key,)).fetchall():
        _remove(db, "id = ?", log)
        _rewrite_around(db, [log * _SPAN])


def _keys(db: sqlite3.Connection, prefix: str) -> list[str]:
    rows = db.execute(
        "SELECT key FROM turnkeep_logs WHERE key >= ?1 AND key < ?1 || char(127)"
        " AND (expires_at IS NULL OR expires_at > ?2)",
        (prefix, time.time()),
    )
    return [_key(key) for (key,) in rows]


def _prune_some(db: sqlite3.Connection, now: float, most_records: int) -> None:
    """Remove a few expired logs, or the end of a long one."""
    expired = "SELECT id, length FROM turnkeep_logs WHERE expires_at <= ? LIMIT ?"
    for log, length in db.execute(expired, (now, _LOGS_PRUNED_PER_APPEND)).fetchall():
        if length > most_records:
            # With an expiry of 0, not even a clock that is set back revives what is left.
            shorten = "UPDATE turnkeep_logs SET length = ?, expires_at = 0 WHERE id = ?"
            db.execute(shorten, (length - most_records, log))
            _remove_records(db, log, length - most_records)
            return
        _remove(db, "id = ?", log)
        most_records -= length


def _remove(db: sqlite3.Connection, condition: str, value: object) -> int:
    logs = db.execute(f"SELECT id, key FROM turnkeep_logs WHERE {condition}", (value,)).fetchall()
    for log, key in logs:
        db.execute("DELETE FROM turnkeep_logs WHERE id = ?", (log,))
        db.execute("DELETE FROM turnkeep_activity WHERE log_id = ?", (log,))
        rows = [(term, log) for term in index_terms(str(key))]
        db.executemany("DELETE FROM turnkeep_scopes WHERE entry = ? AND log_id = ?", rows)
        _remove_records(db, log, 0)
    return len(logs)


def _remove_records(db: sqlite3.Connection, log: int, start: int) -> None:
    span = log * _SPAN + start, (log + 1) * _SPAN
    db.execute("DELETE FROM turnkeep_records WHERE id >= ? AND id < ?", span)


# Listing

_ALL_SESSIONS = "SELECT id AS log_id FROM turnkeep_logs WHERE key GLOB 'session/*'"
_WITH_ENTRY = "SELECT log_id FROM turnkeep_scopes AS found WHERE entry = ?"
_AND_ENTRY = " AND EXISTS (SELECT 1 FROM turnkeep_scopes WHERE entry = ? AND log_id = found.log_id)"
_COUNT = f"SELECT count(*) FROM ({_WITH_ENTRY} LIMIT ?)"
_PAGE = """
    SELECT key, CAST(coalesce(updated_at, 0) AS INTEGER) AS active FROM ({matching}) AS matching
    CROSS JOIN turnkeep_logs ON id = matching.log_id
    LEFT JOIN turnkeep_activity AS activity ON activity.log_id = id
    WHERE (expires_at IS NULL OR expires_at > ?) AND (? OR (-active, key) > (?, ?))
    ORDER BY active DESC, key LIMIT ?"""


def _recent(
    db: sqlite3.Connection, entries: set[str], limit: int | None, before: Listed | None
) -> list[Listed]:
    matching = _WITH_ENTRY + _AND_ENTRY * (len(entries) - 1) if entries else _ALL_SESSIONS
    place = (-microseconds_of(before), before.key) if before else (0, "")
    values = *_rarest_first(db, entries), time.time(), before is None, *place, sql_limit(limit)
    rows = db.execute(_PAGE.format(matching=matching), values)
    return [listed(_key(key), active) for key, active in rows]


def _rarest_first(db: sqlite3.Connection, entries: set[str]) -> list[str]:
    """Counts only far enough to tell, since one entry, a tenant's, may be in every key."""
    most = 64
    while len(entries) > 1:
        counts = {entry: db.execute(_COUNT, (entry, most)).fetchall()[0][0] for entry in entries}
        if min(counts.values()) < most:
            return sorted(entries, key=counts.__getitem__)
        most *= 4
    return list(entries)


# Copies that `secure_delete` misses

_ROWS_EACH_SIDE = 64
_BYTES_EACH_SIDE = 1024 * 1024

_BEFORE = "SELECT id, length(data) FROM turnkeep_records WHERE id < ? ORDER BY id DESC LIMIT ?"
_AFTER = "SELECT id, length(data) FROM turnkeep_records WHERE id > ? ORDER BY id LIMIT ?"


def _rewrite_around(db: sqlite3.Connection, record_ids: Iterable[int]) -> None:
    """Delete the rows on both sides of these ids, and insert them again.

    When SQLite rebalances a page, it can leave copies of live rows in the page's unused middle,
    where deleting those rows later does not reach. Such a copy is nearly always in a page close to
    its row. Taking the neighbours out frees those pages, which zeroes them.
    """
    done = None
    for record_id in sorted(record_ids):
        if done is None or record_id > done + _ROWS_EACH_SIDE // 2:
            span = _farthest(db, _BEFORE, record_id), _farthest(db, _AFTER, record_id)
            nearby = "FROM turnkeep_records WHERE id BETWEEN ? AND ?"
            rows = db.execute(f"SELECT id, token, data {nearby}", span).fetchall()
            db.execute(f"DELETE {nearby}", span)
            db.executemany("INSERT INTO turnkeep_records VALUES (?, ?, ?)", rows)
            done = record_id


def _farthest(db: sqlite3.Connection, side: str, record_id: int) -> int:
    farthest, total = record_id, 0
    for neighbour, size in db.execute(side, (record_id, _ROWS_EACH_SIDE)).fetchall():
        total += size or 0
        if total > _BYTES_EACH_SIDE:
            break
        farthest = neighbour
    return farthest


def _empty_wal(db: sqlite3.Connection) -> bool:
    """Try to move the WAL into the file and cut it to nothing. Until then, both hold old pages."""
    # Writers wait for as long as this waits for readers, so one try is short.
    db.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MILLISECONDS}")
    [(is_blocked, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    db.execute(f"PRAGMA busy_timeout = {TIMEOUT_SECONDS * 1000:.0f}")
    return not is_blocked


# The file

# Closing a file drops all of the process's locks on it, so no thread connects while one is made.
_creating = threading.Lock()


class _Database:
    """One connection, opened on demand, and again if the file was replaced or its mode changed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open: list[sqlite3.Connection] = []  # at most one
        self._inode: int | None = None  # of the file in which the tables were last seen
        self._mode = 0
        self._is_ready_to_write = False
        # A child must neither use nor close its parent's connection, so none is open at a fork.
        self._disconnect = partial(_close_all, self._open)
        self._lock = ForkSafeLock(before_fork=self._disconnect)
        weakref.finalize(self, self._disconnect)

    def run(self, operation: Operation[T], create: bool = False) -> T | None:
        """Returns None if nothing was ever written, unless told to `create` the file."""
        if not self._lock.acquire(timeout=TIMEOUT_SECONDS):
            raise StoreError(f"SQLite store {self._path}: database is locked")
        try:
            db = self._connection(create)
            return operation(db) if db else None
        except BaseException as error:
            self._disconnect()  # rolls back, and the next call starts afresh
            if isinstance(error, sqlite3.Error | OSError | UnicodeDecodeError | StoreError):
                raise self._explained(error) from error
            raise
        finally:
            self._lock.release()

    def run_alone(self, operation: Operation[T]) -> T | None:
        """Run an operation that may make a checkpoint."""

        def alone(db: sqlite3.Connection) -> T:
            with self._sole_writer():
                return operation(db)

        return self.run(alone)

    def write(
        self, operation: Operation[T], *, create: bool = False, durable: bool = True
    ) -> T | None:
        """Run an operation in a transaction, on tables that are up to date."""

        def transaction(db: sqlite3.Connection) -> T:
            if not self._is_ready_to_write:
                _switch_to_wal(db)
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with self._sole_writer():
                db.execute("BEGIN IMMEDIATE")  # a deferred one fails at once if another writes
                if not self._is_ready_to_write:
                    _migrate(db)
                result = operation(db)
                db.execute("COMMIT")
            if not self._is_ready_to_write:
                self._is_ready_to_write = True
                self._note_file()
            return result

        return self.run(transaction, create)

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _connection(self, create: bool) -> sqlite3.Connection | None:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            self._disconnect()
            self._inode = None
            # Where no file could be written either, the path is wrong: let that fail loudly.
            if not create and os.access(self._path.parent, os.W_OK):
                return None
        else:
            if status.st_ino == self._inode and status.st_size == 0:
                raise sqlite3.DatabaseError("the file has been emptied; restore or delete it")
            if self._open and (status.st_ino, status.st_mode) == (self._inode, self._mode):
                return self._open[0]
            self._unlock_companions()
        self._disconnect()
        with _creating:
            if not self._path.exists():  # SQLite gives its other files the same mode
                os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))
            db = sqlite3.connect(
                self._path, timeout=TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
            )
        self._open.append(db)
        self._is_ready_to_write = False
        if _version(db):
            self._note_file()
        elif not create:
            self._disconnect()
            return None
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA fullfsync = ON")  # or macOS leaves a commit in the disk's own cache
        return db

    def _note_file(self) -> None:
        status = self._path.stat()
        self._inode, self._mode = status.st_ino, status.st_mode

    @contextmanager
    def _sole_writer(self) -> Iterator[None]:
        """Where SQLite does not, keep commits and checkpoints of all processes apart.

        The lock is on the WAL, the one file on which SQLite has no locks that closing would drop.
        """
        wal = Path(f"{self._path}-wal")
        if not _HAS_WAL_RESET_BUG or sys.platform == "win32" or not wal.exists():
            yield
            return
        import fcntl

        with wal.open("rb", buffering=0) as file:
            deadline, pause = time.monotonic() + TIMEOUT_SECONDS, 0.0002
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() > deadline:
                    raise sqlite3.OperationalError("database is locked")
                time.sleep(pause := min(2 * pause, 0.01))
            yield

    def _unlock_companions(self) -> None:
        """Reading a read-only file leaves these read-only, which would block writes for good."""
        for companion in f"{self._path}-wal", f"{self._path}-shm":
            if os.access(self._path, os.W_OK) and not os.access(companion, os.W_OK):
                with suppress(OSError):
                    Path(companion).chmod(self._path.stat().st_mode)

    def _explained(self, error: Exception) -> StoreError:
        cause = str(error)
        if os.path.isdir(self._path):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
            cause = "it is a folder, not a file"
        elif not os.path.isdir(self._path.parent):  # noqa: PTH112
            cause = f"the folder {self._path.parent} does not exist"
        elif isinstance(error, UnicodeDecodeError):  # of SQLite's message, which quotes the damage
            cause = "the database schema is malformed"
        is_damage = isinstance(error, DamagedLogError) or _code(error) == sqlite3.SQLITE_CORRUPT
        return (DamagedLogError if is_damage else StoreError)(f"SQLite store {self._path}: {cause}")


def _close_all(connections: list[sqlite3.Connection]) -> None:
    while connections:
        connections.pop().close()


def _switch_to_wal(db: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock that this needs, so the waiting is done here."""
    # Each commit writes whole pages, and most records are short. Only a new file heeds it.
    if not _has_table(db, "turnkeep_format"):
        db.execute("PRAGMA page_size = 1024")
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            _version(db)  # a read, which opens the WAL
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _migrate(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE IF NOT EXISTS turnkeep_format (version INTEGER NOT NULL)")
    for applied in range(_version(db), len(_MIGRATIONS)):
        _MIGRATIONS[applied](db)
        db.execute("INSERT INTO turnkeep_format VALUES (?)", (applied + 1,))


def _version(db: sqlite3.Connection) -> int:
    """0 if there are no tables."""
    if not _has_table(db, "turnkeep_format"):
        return 0
    [(found,)] = db.execute("SELECT CAST(max(version) AS INTEGER) FROM turnkeep_format").fetchall()
    if found and found > len(_MIGRATIONS):
        raise sqlite3.DatabaseError(f"its format {found} is from a newer turnkeep; upgrade")
    return int(found or 0)


def _has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
