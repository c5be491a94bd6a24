"""Logs in PostgreSQL. Each operation is one statement, and one round trip."""

from __future__ import annotations

import hashlib
import math
import os
import re
import selectors
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from turnkeep._utils.checks import show
from turnkeep._utils.forking import PerProcess
from turnkeep.errors import InputError, StoreError
from turnkeep.stores.drivers import Driver
from turnkeep.stores.listing import keys_in_scope, listed, microseconds_of, page_of, sql_limit
from turnkeep.stores.network import TIMEOUT_SECONDS, NetworkStore, split_secrets
from turnkeep.stores.protocol import NO_LOG, Batch, Head, Listed, Page, whole_page
from turnkeep.stores.session_keys import ARCHIVE_LISTS_PREFIX, scope_entries

if TYPE_CHECKING:
    import psycopg
    from psycopg import adapt, conninfo, errors, pq
    from psycopg.pq.abc import PGconn as Wire
    from psycopg_pool import ConnectionPool
else:
    psycopg, adapt, conninfo, errors, pq = (
        Driver(f"psycopg{name}", "postgres")
        for name in ("", ".adapt", ".conninfo", ".errors", ".pq")
    )

Row = tuple[Any, ...]

_MAX_CONNECTIONS = 8
_SERVER_SHARE_OF_TIMEOUT = 0.8  # the rest is for its refusal to arrive
_MIGRATION_SECONDS = 600

# With sequential scans off, a plan cached while the tables were tiny stays good as they grow.
_CREATE_TABLES = """
CREATE TABLE turnkeep_logs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key_hash bytea NOT NULL UNIQUE,  -- a key can be too long for an index
    key text NOT NULL,
    generation text NOT NULL,
    length bigint NOT NULL,
    expires_at timestamptz
);
CREATE INDEX turnkeep_expiry ON turnkeep_logs (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE turnkeep_records (
    log_id bigint REFERENCES turnkeep_logs ON DELETE CASCADE,
    position bigint,
    token text,  -- on the last record of each batch
    data bytea NOT NULL,
    PRIMARY KEY (log_id, position)
);

-- A row for the head, then one for each record. STABLE gives them all one snapshot.
CREATE OR REPLACE FUNCTION turnkeep_read(hash bytea, start bigint, stop bigint)
RETURNS TABLE (head_generation text, head_length bigint, head_expiry float8, record bytea)
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $function$
DECLARE
    found_id bigint;
BEGIN
    SELECT id, generation, length, extract(epoch FROM expires_at)
        INTO found_id, head_generation, head_length, head_expiry
        FROM turnkeep_logs WHERE key_hash = hash AND coalesce(expires_at > now(), true);
    IF FOUND THEN
        RETURN NEXT;
        start := CASE WHEN start < 0 THEN head_length + start ELSE start END;
        stop := least(stop, head_length);
        RETURN QUERY SELECT NULL::text, NULL::bigint, NULL::float8, data FROM turnkeep_records
            WHERE log_id = found_id AND position >= start AND position < stop ORDER BY position;
    END IF;
END $function$;
"""

# Release 0.2 did this too, without counting it. There is no new table, which would need new grants.
_INDEX_SESSIONS = """
IF to_regclass('turnkeep_scopes') IS NULL THEN
ALTER TABLE turnkeep_logs ADD COLUMN IF NOT EXISTS updated_at timestamptz;
-- Or reads whose clients have hung up would pile up behind a long lock.
ALTER FUNCTION turnkeep_read SET lock_timeout = '10s';

-- Hashed, because an entry can be too long for an index, and a GIN index never forgets one.
CREATE OR REPLACE FUNCTION turnkeep_scope(key text) RETURNS bytea[]
LANGUAGE plpgsql IMMUTABLE STRICT AS $function$
DECLARE
    parts text[] := string_to_array(key, '/');
    entries bytea[] := '{}';
BEGIN
    IF parts[1] = 'session' THEN
        FOR n IN 5..cardinality(parts) BY 2 LOOP
            entries := entries || sha256(convert_to(parts[n - 1] || '/' || parts[n], 'UTF8'));
        END LOOP;
    END IF;
    RETURN entries;
END $function$;
CREATE INDEX turnkeep_scopes ON turnkeep_logs USING gin (turnkeep_scope(key))
    WITH (fastupdate = off);
CREATE INDEX turnkeep_prefixes ON turnkeep_logs (left(key, 200) COLLATE "C");

-- Removes a few expired logs, or the end of a long one. It waits for no lock.
CREATE OR REPLACE FUNCTION turnkeep_prune_some(most_records bigint) RETURNS void
LANGUAGE plpgsql AS $function$
DECLARE
    log record;
BEGIN
    FOR log IN SELECT id, length FROM turnkeep_logs WHERE expires_at <= now()
        ORDER BY expires_at LIMIT 16 FOR UPDATE SKIP LOCKED
    LOOP
        IF log.length > most_records THEN
            -- With this expiry, not even a clock that is set back revives what is left.
            UPDATE turnkeep_logs SET length = log.length - most_records, expires_at = 'epoch'
                WHERE id = log.id;
            DELETE FROM turnkeep_records WHERE log_id = log.id
                AND position >= log.length - most_records AND position < log.length;
            RETURN;
        END IF;
        DELETE FROM turnkeep_logs WHERE id = log.id;
        most_records := most_records - log.length;
    END LOOP;
END $function$;

CREATE OR REPLACE FUNCTION turnkeep_append(
    hash bytea, log_key text, batch_token text, seen_generation text, seen_length bigint,
    ttl float8, renews boolean, records bytea[]
) RETURNS TABLE (head_generation text, head_length bigint, head_expiry float8)
LANGUAGE plpgsql SET enable_seqscan = off SET lock_timeout = '10s' AS $function$
DECLARE
    log turnkeep_logs;
BEGIN
    IF seen_generation = '' THEN
        -- An expired log gives up its key, and is pruned like any other.
        UPDATE turnkeep_logs SET key_hash = int8send(id), key = '', expires_at = 'epoch'
            WHERE key_hash = hash AND expires_at <= now();
        INSERT INTO turnkeep_logs (key_hash, key, generation, length)
            VALUES (hash, log_key, batch_token, 0) ON CONFLICT DO NOTHING;
    END IF;
    SELECT * INTO log FROM turnkeep_logs
        WHERE key_hash = hash AND generation = coalesce(nullif(seen_generation, ''), batch_token)
        AND coalesce(expires_at > now(), true) FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    SELECT position + 1 INTO head_length FROM turnkeep_records
        WHERE log_id = log.id AND position >= seen_length AND token = batch_token;
    IF NOT FOUND THEN
        head_length := log.length + cardinality(records);
        INSERT INTO turnkeep_records
            SELECT log.id, log.length + n - 1,
                CASE WHEN log.length + n = head_length THEN batch_token END, data
            FROM unnest(records) WITH ORDINALITY AS batch (data, n);
        IF renews THEN
            log.updated_at := clock_timestamp();
            log.expires_at := log.updated_at + make_interval(secs => ttl);
        END IF;
        UPDATE turnkeep_logs
            SET length = head_length, expires_at = log.expires_at, updated_at = log.updated_at
            WHERE id = log.id;
    END IF;

    -- Last, so that two appends can't deadlock.
    PERFORM turnkeep_prune_some(256 + cardinality(records));
    head_generation := log.generation;
    head_expiry := extract(epoch FROM log.expires_at);
    RETURN NEXT;
END $function$;
END IF;
"""

# The index only saves time, so a role that can't make it goes on without.
_ARCHIVED_SCOPE = "turnkeep_scope(substr(key, strpos(key, '/session/') + 1))"
_IS_ARCHIVE_LIST = f"starts_with(key, '{ARCHIVE_LISTS_PREFIX}')"
_INDEX_ARCHIVE_LISTS = f"""
BEGIN
    CREATE INDEX IF NOT EXISTS turnkeep_archives ON turnkeep_logs USING gin ({_ARCHIVED_SCOPE})
        WITH (fastupdate = off) WHERE {_IS_ARCHIVE_LIST};
EXCEPTION WHEN insufficient_privilege THEN NULL;
END;
"""

# The layout's version is the number of these that were applied. Only ever add to the end.
_MIGRATIONS = [_CREATE_TABLES, _INDEX_SESSIONS, _INDEX_ARCHIVE_LISTS]

_STEPS = "".join(
    f"""
    IF NOT EXISTS (SELECT FROM turnkeep_format WHERE version = {version}) THEN
        {statements}
        INSERT INTO turnkeep_format VALUES ({version});
    END IF;"""
    for version, statements in enumerate(_MIGRATIONS, 1)
)
# One statement, and a lock that ends with it, so it is safe behind a transaction pooler.
_MIGRATE = f"""
DO $migrate$ BEGIN
    PERFORM pg_advisory_xact_lock({int.from_bytes(b"turnkeep")});
    IF to_regclass('turnkeep_format') IS NULL THEN
        CREATE TABLE IF NOT EXISTS turnkeep_format (version integer PRIMARY KEY);
    END IF;
    {_STEPS}
END $migrate$"""
# Unlike a query on a table that isn't there, this leaves no error in the server's log.
_EXISTS = "SELECT to_regclass($1::text) IS NOT NULL"

_IS_LIVE = "coalesce(expires_at > now(), true)"
_APPEND = "SELECT * FROM turnkeep_append($1, $2, $3, $4, $5, $6, $7, $8)"
_READ = "SELECT * FROM turnkeep_read($1, $2, $3)"
_REPLACE = f"""
    WITH log AS (
        SELECT id FROM turnkeep_logs WHERE key_hash = $1 AND generation = $2 AND {_IS_LIVE}
        AND 0 <= ALL ($3::bigint[]) AND length > ALL ($3::bigint[]) FOR UPDATE
    ), replaced AS (
        UPDATE turnkeep_records SET data = new.data
        FROM log, unnest($3::bigint[], $4::bytea[]) AS new (position, data)
        WHERE log_id = log.id AND turnkeep_records.position = new.position
    ) SELECT id FROM log"""
_KEYS = f"""SELECT key FROM turnkeep_logs
    WHERE left(key, 200) COLLATE "C" BETWEEN left($1, 200) AND left($1, 200) || chr(127)
    AND starts_with(key, $1) AND {_IS_LIVE}"""
_RECENT = f"""
    SELECT key, active FROM turnkeep_logs,
        coalesce((extract(epoch FROM updated_at) * 1000000)::bigint, 0) AS active
    WHERE {{matching}} AND {_IS_LIVE}
        AND ($1::bigint IS NULL OR (-active, key COLLATE "C") > ($1, $2::text))
    ORDER BY active DESC, key COLLATE "C" LIMIT $3::bigint"""
_RECENT_OF_ALL = _RECENT.format(matching="starts_with(key, 'session/')")
_RECENT_IN_SCOPE = _RECENT.format(matching="turnkeep_scope(key) @> $4::bytea[]")
_ARCHIVE_LISTS = f"""SELECT key FROM turnkeep_logs
    WHERE {_IS_ARCHIVE_LIST} AND {_ARCHIVED_SCOPE} @> $1::bytea[]"""
_PRUNE_SOME = """DELETE FROM turnkeep_logs WHERE id = ANY (ARRAY(
    SELECT id FROM turnkeep_logs WHERE expires_at <= now() LIMIT 200 FOR UPDATE SKIP LOCKED
)) RETURNING id"""

# SQLSTATE prefixes: connection lost, transaction conflict, too many connections, restarting.
_TRANSIENT_STATES = "08", "40", "53300", "57P"


class PostgresStore(NetworkStore):
    """Keeps logs in PostgreSQL. The first write creates the tables.

    Args:
        server: A URL, or the application's `psycopg_pool.ConnectionPool`, which is never closed.
            The tables go in the first schema of its `search_path`.
        timeout: How many seconds the server may stay silent.
    """

    def __init__(
        self, server: str | ConnectionPool[Any], *, timeout: float = TIMEOUT_SECONDS
    ) -> None:
        self._pool: _OwnPool | _BorrowedPool
        self._settings: dict[str, str] = {}
        if isinstance(server, str):
            url, secrets = split_secrets(server)
            super().__init__(url, timeout, _MAX_CONNECTIONS, secrets.values())
            libpq_url, self._settings = _translate_url(url)
            self._pool = _OwnPool(lambda: _connect(libpq_url, secrets, timeout))
        elif hasattr(server, "getconn") and hasattr(server, "__enter__"):
            super().__init__(None, timeout, getattr(server, "max_size", _MAX_CONNECTIONS))
            self._pool = _BorrowedPool(server, timeout)
        else:
            raise InputError(f"store must be a URL or a sync psycopg pool, not {show(server)}")
        self._version = 0

    def append(self, key: str, batch: Batch) -> Head | None:
        rows = self._run(self._append, key, batch)
        return Head(*rows[0]) if rows else None

    def read(self, key: str, start: int = 0, stop: int | None = None) -> Page:
        rows = self._run(self._query, _READ, _hash(key), start, stop)
        head = Head(*rows[0][:3]) if rows else NO_LOG
        return whole_page(head, [row[3] for row in rows[1:]], start, stop)

    def replace(self, key: str, generation: str, records: Mapping[int, bytes]) -> bool:
        changes = list(records), list(records.values())
        return bool(self._run(self._query, _REPLACE, _hash(key), generation, *changes))

    def delete(self, key: str) -> None:
        self._run(self._query, "DELETE FROM turnkeep_logs WHERE key_hash = $1", _hash(key))

    def keys(self, prefix: str = "") -> list[str]:
        return [key for (key,) in self._run(self._query, _KEYS, prefix)]

    def recent(
        self, scope: Mapping[str, str], limit: int | None, before: Listed | None
    ) -> list[Listed]:
        if not self._run(self._has_index):
            return page_of(map(Listed, keys_in_scope(self, scope)), limit, before)
        place = (-microseconds_of(before), before.key) if before else (None, None)
        if entries := [_hash(entry) for entry in scope_entries(scope)]:
            rows = self._run(self._query, _RECENT_IN_SCOPE, *place, sql_limit(limit), entries)
        else:
            rows = self._run(self._query, _RECENT_OF_ALL, *place, sql_limit(limit))
        return [listed(*row) for row in rows]

    def archive_lists(self, scope: Mapping[str, str]) -> list[str]:
        if not self._run(self._has_index):
            return self.keys(ARCHIVE_LISTS_PREFIX)
        entries = [_hash(entry) for entry in scope_entries(scope)]
        return [key for (key,) in self._run(self._query, _ARCHIVE_LISTS, entries)]

    def prune(self) -> int:
        removed = 0
        while rows := self._run(self._query, _PRUNE_SOME):
            removed += len(rows)
        return removed

    def close(self) -> None:
        if isinstance(self._pool, _OwnPool):
            self._pool.close()

    def _append(self, key: str, batch: Batch) -> list[Row]:
        generation, length, _ = batch.after
        values = key, batch.token, generation, length, batch.ttl, batch.renews, list(batch.records)
        with self._pool.connection() as wire:
            if self._version < len(_MIGRATIONS) and self._read_version(wire) < len(_MIGRATIONS):
                self._execute(wire, _MIGRATE, patience=_MIGRATION_SECONDS)
                self._version = len(_MIGRATIONS)
            return self._execute(wire, _APPEND, _hash(key), *values, limit="statement_timeout")

    def _query(self, sql: str, *values: object) -> list[Row]:
        """No rows from a database that was never written to."""
        with self._pool.connection() as wire:
            has_tables = self._version or self._read_version(wire)
            return self._execute(wire, sql, *values) if has_tables else []

    def _has_index(self) -> bool:
        return self._version > 1 or self._query(_EXISTS, "turnkeep_scopes") == [(True,)]

    def _read_version(self, wire: Wire) -> int:
        [(has_tables,)] = self._execute(wire, _EXISTS, "turnkeep_format")
        rows = self._execute(wire, "SELECT version FROM turnkeep_format") if has_tables else []
        version: int = max((version for (version,) in rows), default=0)
        if version > len(_MIGRATIONS):
            raise StoreError(f"its format {version} is from a newer turnkeep; upgrade")
        self._version = version
        return version

    def _execute(
        self,
        wire: Wire,
        sql: str,
        *values: object,
        limit: str = "lock_timeout",
        patience: float = 0,
    ) -> list[Row]:
        # The server must give up first: a statement outlives a client that hangs up, and commits.
        milliseconds = math.ceil(self._timeout * _SERVER_SHARE_OF_TIMEOUT * 1000)
        settings = self._settings | {limit: str(milliseconds)}
        return _execute(wire, patience or self._timeout, settings, sql, values)

    def _driver_errors(self) -> tuple[type[Exception], ...]:
        return (errors.Error,)

    def _retry_after(self, error: Exception) -> float | None:
        missing = errors.UndefinedTable | errors.UndefinedFunction | errors.UndefinedColumn
        if isinstance(error, missing):
            # The database was recreated or restored under us.
            self._version = 0
            return 0
        if isinstance(error, errors.ReadOnlySqlTransaction):  # a new connection may find a primary
            return 0
        if isinstance(error, errors.OperationalError):
            return 0 if not error.sqlstate or error.sqlstate.startswith(_TRANSIENT_STATES) else None
        return None


def _hash(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


# URLs

# SQLAlchemy's URLs name a driver after the +.
_SCHEME = re.compile(r"(?:postgres|postgresql(?:\+\w+)?)://")
# Options of other clients, which libpq would refuse. These are for their own pools and caches.
_IGNORED_OPTIONS = re.compile(
    r"pgbouncer|supa|connection_limit|(pool|socket|command)_timeout|async_fallback"
    r"|(prepared_)?statement_cache_size|max_(cache\w+|(idle_)?connection_lifetime)"
)
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}


def _translate_url(url: str) -> tuple[str, dict[str, str]]:
    """A URL of libpq, Prisma or asyncpg as one of libpq, and the server settings that it names."""
    if not (scheme := _SCHEME.match(url)):
        raise InputError("store: a PostgreSQL URL begins with postgresql://")
    place, _, query = url[scheme.end() :].partition("?")
    options, settings = [], {}
    for option in filter(None, query.split("&")):
        match option.split("=", 1):
            case "schema", name:
                settings["search_path"] = '"{}"'.format(unquote(name).replace('"', '""'))
            case "search_path", names:
                settings["search_path"] = unquote(names)
            case "ssl", mode:
                options.append(f"sslmode={_SSL_MODES.get(mode.lower(), mode)}")
            case "timeout", seconds:
                options.append(f"connect_timeout={seconds}")
            case "sslaccept", "strict" | "accept_invalid_certs":
                pass
            case name, _ if not _IGNORED_OPTIONS.fullmatch(name):
                options.append(option)
    if "sslaccept=strict" in query.split("&"):
        options.append("sslmode=verify-full")  # last, so that it outranks sslmode=require
    return f"postgresql://{place}?{'&'.join(options)}", settings


# Connections


def _connect(url: str, secrets: dict[str, str], timeout: float) -> psycopg.Connection[Any]:
    try:
        conninfo.conninfo_to_dict(" ".join(f"{name}=''" for name in secrets))  # only their names
        options: dict[str, Any] = conninfo.conninfo_to_dict(url)
        if float(options.get("connect_timeout") or 0) <= 0:  # to libpq, that means for ever
            options["connect_timeout"] = math.ceil(timeout)
    except (errors.ProgrammingError, ValueError) as error:
        raise InputError(f"store: not a usable PostgreSQL URL: {error}".strip()) from None
    options.setdefault("fallback_application_name", "turnkeep")
    options.update(secrets)
    return psycopg.connect(**options)


class _OwnPool:
    """Connects in the caller's thread, so that the caller learns at once why it failed.

    psycopg_pool connects in background threads, which only log the cause and don't survive a fork.
    The store bounds the number of callers, and so of connections.
    """

    def __init__(self, connect: Callable[[], psycopg.Connection[Any]]) -> None:
        self._connect = connect
        self._idle: PerProcess[deque[psycopg.Connection[Any]]] = PerProcess(deque)
        weakref.finalize(self, _close_all, self._idle)

    @contextmanager
    def connection(self) -> Iterator[Wire]:
        connection = self._take()
        try:
            yield connection.pgconn
        except BaseException:
            connection.close()
            self.close()  # a restart or a failover has spoilt the others too
            raise
        self._idle.get().append(connection)

    def close(self) -> None:
        _close_all(self._idle)

    def _take(self) -> psycopg.Connection[Any]:
        with suppress(IndexError):
            return self._idle.get().pop()
        return self._connect()


class _BorrowedPool:
    """The application's pool, whose connections go back as they came, or closed."""

    def __init__(self, pool: ConnectionPool[Any], timeout: float) -> None:
        self._pool = pool
        self._timeout = timeout
        self._owner = None if pool.closed else os.getpid()

    @contextmanager
    def connection(self) -> Iterator[Wire]:
        if self._owner not in (None, os.getpid()):  # two processes would read each other's replies
            raise StoreError("the pool was opened before a fork; open it after, or give a URL")
        connection = self._pool.getconn(self._timeout)
        self._owner = os.getpid()
        wire = connection.pgconn
        try:
            yield wire
        finally:
            if wire.transaction_status != pq.TransactionStatus.IDLE or wire.pipeline_status:
                connection.close()
            self._pool.putconn(connection)


def _close_all(idle: PerProcess[deque[psycopg.Connection[Any]]]) -> None:
    with suppress(IndexError):
        while True:
            idle.get().pop().close()


# A poll costs one system call, where the default selector costs four.
_Selector = getattr(selectors, "PollSelector", selectors.DefaultSelector)


def _execute(
    wire: Wire, timeout: float, settings: dict[str, str], sql: str, values: tuple[object, ...]
) -> list[Row]:
    """Run one statement under these settings, and give up on a server that has gone silent.

    psycopg's cursors wait for ever on a frozen server, even with `statement_timeout`, keepalives
    and `tcp_user_timeout`, and they follow a borrowed connection's settings for transactions and
    row types. Its libpq layer does neither.
    """
    adapter = adapt.Transformer()
    parameters = adapter.dump_sequence(values, [adapt.PyFormat.BINARY] * len(values))
    # A pipeline is one transaction, so the settings end with it and suit a transaction pooler.
    wire.enter_pipeline_mode()
    # At a stricter level, writers of one session would conflict, and could run out of retries.
    wire.send_query_params(b"SET transaction_isolation = 'read committed'", None)
    for name, value in settings.items():
        wire.send_query_params(b"SELECT set_config($1, $2, true)", [name.encode(), value.encode()])
    wire.send_query_params(
        sql.encode(), parameters, adapter.types, adapter.formats, pq.Format.BINARY
    )
    wire.pipeline_sync()
    results = _results(wire, timeout)
    wire.exit_pipeline_mode()
    _check(results)  # a commit that fails comes after the rows
    adapter.set_pgresult(results[-1])
    return adapter.load_rows(0, results[-1].ntuples, tuple)


def _wait(wire: Wire, events: int, timeout: float) -> None:
    with _Selector() as selector:
        selector.register(wire.socket, events)
        if not selector.select(timeout):
            raise errors.OperationalError("timeout: the server did not answer")


def _results(wire: Wire, timeout: float) -> list[pq.abc.PGresult]:
    while wire.flush():
        _wait(wire, selectors.EVENT_READ | selectors.EVENT_WRITE, timeout)
        wire.consume_input()
    results: list[pq.abc.PGresult] = []
    while wire.status == pq.ConnStatus.OK:
        if wire.is_busy():
            _wait(wire, selectors.EVENT_READ, timeout)
            wire.consume_input()
        elif result := wire.get_result():
            if result.status == pq.ExecStatus.PIPELINE_SYNC:
                return results
            results.append(result)
    _check(results)
    raise errors.OperationalError("the connection was lost")


def _check(results: list[pq.abc.PGresult]) -> None:
    for result in results:
        if result.status == pq.ExecStatus.FATAL_ERROR:
            # Without the server's detail and context, which can quote a record or a function.
            error = errors.error_from_result(result)
            kind = type(error) if error.sqlstate else errors.OperationalError
            raise kind(error.diag.message_primary or str(error))
