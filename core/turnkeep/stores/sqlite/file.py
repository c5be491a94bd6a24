"""The database file: its connection, its tables and their version."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

TIMEOUT_SECONDS = 15.0

# The format's version is the number of these that were applied. Only ever add to the end.
_MIGRATIONS = [
    [
        """CREATE TABLE turnkeep_logs (
            id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE,
            generation TEXT NOT NULL, length INTEGER NOT NULL, expires_at REAL)""",
        "CREATE INDEX turnkeep_expiry ON turnkeep_logs (expires_at) WHERE expires_at IS NOT NULL",
        "CREATE TABLE turnkeep_records (id INTEGER PRIMARY KEY, token TEXT, data BLOB NOT NULL)",
    ],
]


class File:
    """One connection, opened on demand, and again if the file was replaced or its mode changed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None  # of the file in which the tables were last seen
        self._mode = 0

    def connection(self, create: bool) -> sqlite3.Connection | None:
        """None while there are no tables, unless told to create them."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            self.close()
            self._inode = None
            # Where no file could be written either, the path is wrong: let that fail loudly.
            if not create and os.access(self._path.parent, os.W_OK):
                return None
        else:
            if status.st_ino == self._inode and status.st_size == 0:
                raise sqlite3.DatabaseError("the file has been emptied; restore or delete it")
            if (status.st_ino, status.st_mode) == (self._inode, self._mode) and self._connection:
                return self._connection
            self._unlock_companions()
        self.close()
        self._connection = db = sqlite3.connect(
            self._path, timeout=TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        version = _version(db)
        if version == 0 and not create:
            self.close()
            return None
        if version < len(_MIGRATIONS):
            # Each commit writes whole pages, and most records are short. Only a new file heeds it.
            db.execute("PRAGMA page_size = 1024")
            _switch_to_wal(db)
            in_transaction(db, _migrate)
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA secure_delete = ON")
        status = self._path.stat()
        self._inode, self._mode = status.st_ino, status.st_mode
        return db

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _unlock_companions(self) -> None:
        """Reading a read-only file leaves these read-only, which would block writes for good."""
        for companion in f"{self._path}-wal", f"{self._path}-shm":
            if os.access(self._path, os.W_OK) and not os.access(companion, os.W_OK):
                with suppress(OSError):
                    Path(companion).chmod(self._path.stat().st_mode)


def _version(db: sqlite3.Connection) -> int:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'turnkeep_format'").fetchall():
        return 0
    version: int = db.execute("SELECT max(version) FROM turnkeep_format").fetchall()[0][0] or 0
    if version > len(_MIGRATIONS):
        raise sqlite3.DatabaseError(f"its format {version} is from a newer turnkeep; upgrade")
    return version


def _switch_to_wal(db: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock that this needs, so the waiting is done here."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _migrate(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE IF NOT EXISTS turnkeep_format (version INTEGER NOT NULL)")
    for version in range(_version(db), len(_MIGRATIONS)):
        for statement in _MIGRATIONS[version]:
            db.execute(statement)
        db.execute("INSERT INTO turnkeep_format VALUES (?)", (version + 1,))


def in_transaction(db: sqlite3.Connection, operation: Callable[..., T], *arguments: Any) -> T:
    db.execute("BEGIN IMMEDIATE")  # a deferred one fails at once when another process writes
    result = operation(db, *arguments)
    db.execute("COMMIT")
    return result
