"""Logs in Redis, Valkey or a Cluster of either.

A log is one hash, so it expires, moves or is evicted whole.
"""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from turnkeep._utils.checks import show
from turnkeep._utils.forking import PerProcess
from turnkeep.errors import InputError, StoreError
from turnkeep.stores.drivers import Driver
from turnkeep.stores.listing import listed, microseconds_now, page_of
from turnkeep.stores.network import TIMEOUT_SECONDS, NetworkStore, split_secrets
from turnkeep.stores.protocol import NO_LOG, Batch, Head, Listed, Page, expiry_after, whole_page
from turnkeep.stores.session_keys import (
    ARCHIVE_LISTS_PREFIX,
    archive_terms,
    in_scope,
    index_terms,
    scope_entries,
)

if TYPE_CHECKING:
    import redis
    from redis import backoff, exceptions, retry
else:
    redis, backoff, exceptions, retry = (
        Driver(f"redis{name}", "redis") for name in ("", ".backoff", ".exceptions", ".retry")
    )

T = TypeVar("T")
Command = tuple[object, ...]

_MAX_CONNECTIONS = 32
_KEYS_PER_CALL = 1000
_SHA256 = "[0-9a-f]" * 64
_LOG_NAMES = f"turnkeep:{_SHA256}"
_SET_NAMES = f"turnkeep:scope:{_SHA256}"
_ARCHIVE_LISTS = f"turnkeep:scope:{'0' * 64}"  # the set of the logs that list archives
_VERSION_KEY = "turnkeep:format"


def _index_logs(client: Any, logs: list[_StoredLog]) -> None:
    _add_to_index(client, [log for log in logs if _sets_of(log.key)])
    client.unlink("turnkeep:backfilled_at")  # of release 0.2


# The index's version is the number of these that were applied. Only ever add to the end.
_MIGRATIONS = [_index_logs]

# Lua makes each operation atomic. A script touches one key, as a Cluster requires. The caller sends
# the time, since a common ACL denies `TIME`, and Redis gets only relative expiries.
_DIGITS = "local function digits(number) return string.format('%.0f', number) end  -- never 1e+5"

# Scripts on a log begin with this. An expiry is in Unix milliseconds, and 0 means never.
_HEAD = f"""{_DIGITS}
local log = KEYS[1]
local head = redis.call('HMGET', log, 'format', 'generation', 'length', 'expires_at', 'indexed')
if head[1] and head[1] ~= '1' then
    return redis.error_reply('ERR format ' .. head[1] .. ' is from a newer turnkeep; upgrade')
end
local generation, length, expiry = head[2] or '', tonumber(head[3] or 0), tonumber(head[4] or 0)
"""

# A script that fails is not rolled back, so records count only once the head is written.
_APPEND = f"""{_HEAD}
local key, token, expected, ttl, now = unpack(ARGV, 1, 5)
local indexed = head[5] or '0'
local stored = redis.call('HGET', log, 'batch:' .. token)
if stored then return {{generation, tonumber(stored), expiry, indexed}} end
if generation ~= expected then return {{}} end
if generation == '' then
    generation = token
    redis.call('HSET', log, 'key', key)
end
for i = 6, #ARGV do
    redis.call('HSET', log, digits(length), ARGV[i])
    length = length + 1
end
if ttl == 'never' then
    expiry = 0
    redis.call('PERSIST', log)
elseif ttl ~= 'keep' then
    expiry = math.floor(now / 1000) + ttl
end
local activity = ttl == 'keep' and {{}} or {{'updated_at', now}}
redis.call('HSET', log, 'format', 1, 'generation', generation, 'length', digits(length),
    'expires_at', digits(expiry), 'batch:' .. token, digits(length), unpack(activity))
if tonumber(ttl) then redis.call('PEXPIRE', log, ttl) end
return {{generation, length, expiry, indexed}}
"""

_READ = f"""{_HEAD}
local start, stop = tonumber(ARGV[1]), math.min(tonumber(ARGV[2]) or length, length)
if start < 0 then start = math.max(0, length + start) end
local reply = {{generation, length, expiry}}
for position = start, stop - 1 do
    reply[#reply + 1] = redis.call('HGET', log, digits(position)) or nil
end
return reply
"""

# After the generation, the arguments are pairs of a position and a record.
_REPLACE = f"""{_HEAD}
if generation == '' or generation ~= ARGV[1] then return 0 end
for i = 2, #ARGV, 2 do
    if tonumber(ARGV[i]) < 0 or tonumber(ARGV[i]) >= length then return 0 end
end
for i = 2, #ARGV, 2 do redis.call('HSET', log, ARGV[i], ARGV[i + 1]) end
return 1
"""

_MARK_INDEXED = """
if redis.call('HGET', KEYS[1], 'generation') == ARGV[1] then
    redis.call('HSET', KEYS[1], 'indexed', ARGV[2])
end
"""

# Also drops some members whose lease is over, and has the set expire with its last lease.
_ADD_TO_INDEX = f"""{_DIGITS}
local set, name, lease, now = KEYS[1], unpack(ARGV)
if tonumber(lease) > tonumber(redis.call('ZSCORE', set, name) or 0) then
    redis.call('ZADD', set, lease, name)
end
for _, over in ipairs(redis.call('ZRANGEBYSCORE', set, 0, now, 'LIMIT', 0, 16)) do
    redis.call('ZREM', set, over)
end
local last = redis.call('ZRANGE', set, -1, -1, 'WITHSCORES')[2]
if last == 'inf' then
    redis.call('PERSIST', set)
elseif last then
    redis.call('PEXPIRE', set, digits(last - now))
end
"""


class RedisStore(NetworkStore):
    """Keeps logs in Redis or Valkey.

    Args:
        server: A URL, which may name any node of a Cluster, or the application's own client.
        timeout: How many seconds the server may stay silent. A client keeps its own timeouts.
    """

    expires_logs_itself = True

    def __init__(
        self, server: str | redis.Redis | redis.RedisCluster, *, timeout: float = TIMEOUT_SECONDS
    ) -> None:
        self._client: PerProcess[Any]
        if isinstance(server, str):
            url, secrets = split_secrets(server)
            super().__init__(url, timeout, _MAX_CONNECTIONS, secrets.values())
            _check_database(url)
            self._client = PerProcess(partial(_connect, url, secrets, timeout))
        elif isinstance(server, redis.Redis | redis.RedisCluster):
            super().__init__(None, timeout, _MAX_CONNECTIONS)
            self._client = PerProcess(lambda: server)
        else:
            raise InputError(f"store must be a URL or a sync Redis client, not {show(server)}")

    def append(self, key: str, batch: Batch) -> Head | None:
        return self._run(self._append, key, batch)

    def read(self, key: str, start: int = 0, stop: int | None = None) -> Page:
        return self._run(self._read, key, start, stop)

    def replace(self, key: str, generation: str, records: Mapping[int, bytes]) -> bool:
        pairs = chain.from_iterable(records.items())
        return bool(self._run(self._evaluate, _REPLACE, key, generation, *pairs))

    def delete(self, key: str) -> None:
        self._run(lambda: self._client.get().unlink(_log_name(key)))
        members = [(name, _log_name(key)) for name in _sets_of(key)]
        self._run(lambda: _withdraw(self._client.get(), members))

    def keys(self, prefix: str = "") -> list[str]:
        is_indexed = prefix.startswith(ARCHIVE_LISTS_PREFIX)
        logs = self._run(self._candidates, [_ARCHIVE_LISTS] if is_indexed else [])
        return [log.key for log in logs if log.key.startswith(prefix)]

    def recent(
        self, scope: Mapping[str, str], limit: int | None, before: Listed | None
    ) -> list[Listed]:
        entries = scope_entries(scope)
        logs = self._run(self._candidates, list(map(_set_name, entries)))
        times = {log.key: log.updated_at for log in logs if in_scope(log.key, entries)}
        return page_of(map(listed, times, times.values()), limit, before)

    def archive_lists(self, scope: Mapping[str, str]) -> list[str]:
        sets = list(map(_set_name, archive_terms(scope_entries(scope))))
        return [log.key for log in self._run(self._candidates, sets)]

    def prune(self) -> int:
        """Redis removes expired logs itself, so this only brings the index up to date."""
        self._run(self._repair_index)
        return 0

    def close(self) -> None:
        if self.url and (client := self._client.forget()):
            _disconnect(client)

    def _evaluate(self, script: str, key: str, *arguments: object) -> Any:
        # Not EVALSHA: the scripts are short, and a restarted server needs no second round trip.
        command = "EVAL", script, 1, _log_name(key), *arguments
        return self._client.get().execute_command(*command, **{redis.client.NEVER_DECODE: True})

    def _append(self, key: str, batch: Batch) -> Head | None:
        if not batch.after.generation:  # first, so that a writer that dies leaves no unlisted log
            expires_at = expiry_after(batch, NO_LOG, time.time())
            self._index_if_needed(_StoredLog(key, "", expires_at))
        ttl = "never" if batch.ttl is None else math.ceil(batch.ttl * 1000)
        arguments = key, batch.token, batch.after.generation, ttl if batch.renews else "keep"
        reply = self._evaluate(_APPEND, key, *arguments, microseconds_now(), *batch.records)
        if not reply:
            return None
        head, lease = _head(*reply[:3]), float(reply[3])
        self._index_if_needed(_StoredLog(key, head.generation, head.expires_at, lease))
        return head

    def _index_if_needed(self, log: _StoredLog) -> None:
        if log.needs_indexing:
            _add_to_index(self._client.get(), [log])

    def _read(self, key: str, start: int, stop: int | None) -> Page:
        reply = self._evaluate(_READ, key, start, "" if stop is None else stop)
        return whole_page(_head(*reply[:3]), reply[3:], start, stop)

    def _candidates(self, sets: list[str]) -> list[_StoredLog]:
        """The logs in the smallest of these sets or, with none to use, all that a scan finds."""
        client = self._client.get()
        if not sets:
            return _all_logs(client)
        if (version := int(client.get(_VERSION_KEY) or 0)) < len(_MIGRATIONS):
            if logs := _all_logs(client):  # or a read would leave a key in an unused database
                with suppress(exceptions.ResponseError):  # a full or read-only server still lists
                    for migration in _MIGRATIONS[version:]:
                        migration(client, logs)
                    client.set(_VERSION_KEY, len(_MIGRATIONS))
            return logs
        sizes = _pipelined(client, (("ZCARD", name) for name in sets)) if len(sets) > 1 else [0]
        _, smallest = min(zip(sizes, sets, strict=True))
        return _describe(client, client.zrange(smallest, 0, -1))

    def _repair_index(self) -> None:
        client = self._client.get()
        logs = _all_logs(client)
        wanted = {(name, _log_name(log.key)): log for log in logs for name in _sets_of(log.key)}
        present = set(_members(client))
        _withdraw(client, list(present - wanted.keys()))
        missing = {log for pair, log in wanted.items() if pair not in present or log.needs_indexing}
        _add_to_index(client, missing)
        if not logs:
            client.unlink(_VERSION_KEY)

    def _driver_errors(self) -> tuple[type[Exception], ...]:
        return exceptions.RedisError, exceptions.RedisClusterException

    def _retry_after(self, error: Exception) -> float | None:
        if isinstance(error, exceptions.AuthenticationError | StoreError):
            return None
        # After a failover the same address may lead to another server, or another layout.
        moved = exceptions.ReadOnlyError | exceptions.AskError | exceptions.ClusterError
        if isinstance(error, moved | exceptions.RedisClusterException):
            self._client.forget()
            return 0
        return None if isinstance(error, exceptions.ResponseError) else 0


def _head(generation: bytes, length: int, expiry: int) -> Head:
    return Head(generation.decode(), length, expiry / 1000 or None) if generation else NO_LOG


# The index: for each scope entry, a sorted set of the logs that have it.
#
# In a Cluster a log and its sets are on different nodes, so they can't change together. Instead the
# sets may name logs that are gone, and a listing checks each log that they name.
#
# Redis expires a log without telling anyone. So a member's score is a lease: a time, later than the
# log's expiry, after which the member is dropped. An append extends it only when it is too short.


class _StoredLog(NamedTuple):
    """What the index needs to know of a log."""

    key: str
    generation: str
    expires_at: float | None
    lease: float = 0
    """Until when the index has the log, in Unix milliseconds."""
    updated_at: int | None = None

    @property
    def needs_indexing(self) -> bool:
        needed = self.expires_at * 1000 if self.expires_at else math.inf
        return self.lease < needed and bool(_sets_of(self.key))


def _log_name(key: str) -> str:
    return f"turnkeep:{_hash(key)}"


def _describe(client: Any, names: Iterable[str]) -> list[_StoredLog]:
    """Those of the named logs that exist."""
    fields = "key", "generation", "expires_at", "indexed", "updated_at"
    replies = _pipelined(client, (("HMGET", name, *fields) for name in names))
    return [
        _StoredLog(
            _text(key), _text(generation), int(expiry) / 1000, float(lease or 0), int(updated or 0)
        )
        for key, generation, expiry, lease, updated in replies
        if key is not None and generation
    ]


def _all_logs(client: Any) -> list[_StoredLog]:
    """By a scan of the whole database."""
    return _describe(client, set(client.scan_iter(match=_LOG_NAMES, count=_KEYS_PER_CALL)))


def _add_to_index(client: Any, logs: Iterable[_StoredLog]) -> None:
    """Put logs in their sets, and then note in each log until when it is there."""
    for some in _chunks(logs):
        now = int(time.time() * 1000)
        leased = [log._replace(lease=_new_lease(log, now)) for log in some]
        _pipelined(
            client,
            (
                ("EVAL", _ADD_TO_INDEX, 1, name, _log_name(log.key), log.lease, now)
                for log in leased
                for name in _sets_of(log.key)
            ),
        )
        _pipelined(
            client,
            (
                ("EVAL", _MARK_INDEXED, 1, _log_name(log.key), log.generation, log.lease)
                for log in leased
                if log.generation  # a log that is about to begin has none
            ),
        )


def _members(client: Any) -> Iterator[tuple[str, str]]:
    for sets in _chunks(map(_text, client.scan_iter(match=_SET_NAMES, count=_KEYS_PER_CALL))):
        replies = _pipelined(client, (("ZRANGE", name, 0, -1) for name in sets))
        for name, members in zip(sets, replies, strict=True):
            yield from ((name, _text(member)) for member in members)


def _withdraw(client: Any, members: list[tuple[str, str]]) -> None:
    _pipelined(client, (("ZREM", *pair) for pair in members))
    begun_meanwhile = _describe(client, {name for _, name in members})
    _add_to_index(client, begun_meanwhile)


def _new_lease(log: _StoredLog, now: int) -> float:
    """Twice the time that the log has left, so that it is extended once in each `ttl`."""
    if not log.expires_at:
        return math.inf
    return now + 2 * max(1, math.ceil(log.expires_at * 1000) - now)


def _sets_of(key: str) -> list[str]:
    by_scope = list(map(_set_name, index_terms(key)))
    return [_ARCHIVE_LISTS, *by_scope] if key.startswith(ARCHIVE_LISTS_PREFIX) else by_scope


def _set_name(entry: str) -> str:
    return f"turnkeep:scope:{_hash(entry)}"


def _hash(part: str) -> str:
    return hashlib.sha256(part.encode()).hexdigest()


# Clients


def _check_database(url: str) -> None:
    database = url.partition("?")[0].partition("://")[2].partition("/")[2].rstrip("/")
    if database and not database.isdecimal():  # redis-py would quietly use database 0
        raise InputError("store: the path of a Redis URL must be a database number")


def _connect(url: str, secrets: dict[str, str], timeout: float) -> redis.Redis | redis.RedisCluster:
    options: dict[str, Any] = {
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "socket_keepalive": True,
        "retry": retry.Retry(backoff.NoBackoff(), 0),
        **secrets,
    }
    try:
        # Only making a connection checks the options. This one gets no socket.
        redis.Redis.from_url(_as_redis(url), **secrets).connection_pool.make_connection()
        client = redis.Redis.from_url(_as_redis(url), **options)
    except (TypeError, ValueError, exceptions.RedisError) as error:
        raise InputError(f"store: not a usable Redis URL: {error}") from None
    with suppress(exceptions.ResponseError):  # how a server that is in no Cluster answers
        if client.execute_command("CLUSTER", "SLOTS"):  # type: ignore[no-untyped-call]
            client.close()
            return redis.RedisCluster.from_url(_as_redis(url), **options)
    return client


def _disconnect(client: Any) -> None:
    """Connections that are in use finish their call, and close when the client is collected."""
    is_cluster = isinstance(client, redis.RedisCluster)
    nodes = [node.redis_connection for node in client.get_nodes()] if is_cluster else [client]
    for node in filter(None, nodes):
        node.connection_pool.disconnect(inuse_connections=False)


def _pipelined(client: Any, commands: Iterable[Command]) -> list[Any]:
    """The commands' replies, at one round trip for each thousand."""
    replies = []
    for some in _chunks(commands):
        pipeline = client.pipeline(transaction=False)
        for command in some:
            pipeline.execute_command(*command)
        replies += pipeline.execute()
    return replies


def _chunks(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while some := list(islice(rest, _KEYS_PER_CALL)):
        yield some


def _text(reply: str | bytes) -> str:
    """The application's client may decode replies, or not."""
    return reply if isinstance(reply, str) else reply.decode(errors="replace")


def _as_redis(url: str) -> str:
    return "redis" + url.removeprefix("valkey") if url.startswith("valkey") else url
