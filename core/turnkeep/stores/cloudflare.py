"""Logs in Cloudflare Workers KV. A log is one value, so even a stale read is a whole log."""

from __future__ import annotations

import hashlib
import json
import math
import os
import re
import threading
import time
import uuid
import weakref
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from cachetools import LRUCache

from turnkeep._utils.forking import ForkSafeLock, PerProcess
from turnkeep.errors import InputError, StoreError
from turnkeep.stores.drivers import Driver
from turnkeep.stores.listing import keys_in_scope, listed, microseconds_now, page_of
from turnkeep.stores.network import TIMEOUT_SECONDS, NetworkStore
from turnkeep.stores.protocol import (
    NO_LOG,
    Batch,
    DamagedLogError,
    Head,
    Listed,
    Page,
    can_replace,
    expiry_after,
)

if TYPE_CHECKING:
    import httpx
else:
    httpx = Driver("httpx", "cloudflare")

_FORMAT = 2  # format 1 lacks `updated_at` and `revision`, and is read as it is
_PREFIX = "turnkeep:"
_BASE_URL = "https://api.cloudflare.com/client/v4"
_MISSING_KEY = 10009  # a missing namespace is a 404 too
_MAX_CONNECTIONS = 16
_MAX_VALUE_BYTES = 25 * 1024 * 1024
_MIN_TTL_SECONDS = 60
_PLAIN_KEY_CHARS = 400  # KV allows 512, and a longer key needs room for its hash
_STALE_SECONDS = 300  # Cloudflare says a minute or more
# KV's shortest TTL and a deletion mark's are both within this, with room for clocks to differ.
_MAY_BE_OVER_SECONDS = _STALE_SECONDS + 30
_WRITER_WAIT_SECONDS = 60
_GENERATIONS_REMEMBERED = 16
_LAST_BATCHES_REMEMBERED = 10_000
_OVERWRITTEN = (
    "another process wrote this session at the same time, and has overwritten what this one last"
    " added or erased. Cloudflare KV has no atomic write, so it takes one writer for a session;"
    " PostgreSQL, Redis and SQLite take many"
)

_Place = tuple[str, str]
"""A namespace's address, and a log's key."""


@dataclass(frozen=True, slots=True)
class _Value:
    """A whole log, stored as a line of JSON and then the records end to end.

    With no records, it marks that the generations it replaces were deleted.
    """

    key: str
    generation: str = ""
    expires_at: float | None = None
    """In Unix seconds."""
    batch_ends: dict[str, int] = field(default_factory=dict)
    """The log's length after each batch, by token."""
    replaces: list[str] = field(default_factory=list)
    """The generations that ended before this one."""
    records: list[bytes] = field(default_factory=list)
    updated_at: int | None = None
    """In Unix microseconds."""
    revision: int = 0
    """How many times records were overwritten."""

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()

    @property
    def head(self) -> Head:
        if self.expired or not self.records:
            return NO_LOG
        return Head(self.generation, len(self.records), self.expires_at)

    def follows(self, other: _Value) -> bool:
        """Whether this holds all that `other` does, or was written to end its generation."""
        if self.generation == other.generation:
            if self.revision != other.revision:  # an erasure wins, or its text would come back
                return self.revision > other.revision
            return self.batch_ends.keys() >= other.batch_ends.keys()
        return other.generation in self.replaces

    def conflicts_with(self, other: _Value) -> bool:
        """Whether both are live, and each was written without sight of the other."""
        if NO_LOG in (self.head, other.head):
            return False
        return not (self._includes(other) or other._includes(self))

    def _includes(self, other: _Value) -> bool:
        if self.generation != other.generation:
            return other.generation in self.replaces
        return self.revision >= other.revision and self.batch_ends.keys() >= other.batch_ends.keys()

    def ended(self) -> _Value:
        replaces = [*self.replaces, self.generation][-_GENERATIONS_REMEMBERED:]
        return _Value(self.key, uuid.uuid4().hex, replaces=list(filter(None, replaces)))

    def extended(self, batch: Batch) -> _Value:
        log = self if batch.after.generation else replace(self.ended(), generation=batch.token)
        records = [*log.records, *batch.records]
        head = Head(log.generation, len(log.records), log.expires_at)
        return replace(
            log,
            expires_at=expiry_after(batch, head, time.time()),
            batch_ends=log.batch_ends | {batch.token: len(records)},
            records=records,
            updated_at=microseconds_now() if batch.renews else log.updated_at,
        )

    def overwritten(self, changes: Mapping[int, bytes]) -> _Value:
        records = [changes.get(position, record) for position, record in enumerate(self.records)]
        return replace(self, records=records, revision=self.revision + 1)

    def encode(self) -> bytes:
        header = {
            "format": _FORMAT,
            "key": self.key,
            "generation": self.generation,
            "expires_at": self.expires_at,
            "batch_ends": self.batch_ends,
            "replaces": self.replaces,
            "sizes": [len(record) for record in self.records],
            "updated_at": self.updated_at,
            "revision": self.revision,
        }
        return b"".join([json.dumps(header, separators=(",", ":")).encode(), b"\n", *self.records])

    @classmethod
    def decode(cls, data: bytes) -> _Value:
        line, _, body = data.partition(b"\n")
        try:
            header = dict(json.loads(line))
            if (version := header.pop("format")) > _FORMAT:
                raise DamagedLogError(f"a log's format {version} is from a newer turnkeep; upgrade")
            offsets = [0, *accumulate(header.pop("sizes"))]
            if offsets[-1] != len(body):
                raise DamagedLogError("a log is damaged: it is not as long as it says")
            return cls(**header, records=[body[start:end] for start, end in pairwise(offsets)])
        except (KeyError, TypeError, ValueError):
            raise DamagedLogError(
                "a log is damaged: its value is not in turnkeep's format"
            ) from None


class CloudflareKVStore(NetworkStore):
    """Keeps logs in Cloudflare Workers KV. Only one process at a time may write a session.

    Args:
        url: `cloudflare-kv://ACCOUNT_ID/NAMESPACE_ID`.
        token: An API token that can edit KV. The default is `CLOUDFLARE_API_TOKEN`.
        base_url: The API's address. The default is `CLOUDFLARE_BASE_URL`, or Cloudflare's own.
        timeout: How many seconds the API may stay silent, or keep answering 429.
    """

    stale_for = _STALE_SECONDS

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        base_url: str | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        self._kv = _Namespace(url.strip(), token, base_url, timeout)
        super().__init__(url.strip(), timeout, _MAX_CONNECTIONS, [self._kv.token])

    def append(self, key: str, batch: Batch) -> Head | None:
        with self._writing(key):
            value = self._run(self._load, key)
            if batch.renews:  # other batches are derived, and their errors may be passed over
                self.check_not_overwritten(key)
            head = value.head
            if head != NO_LOG and batch.token in value.batch_ends:
                return head._replace(length=value.batch_ends[batch.token])
            if head.generation != batch.after.generation:
                return None
            value = value.extended(batch)
            self._run(self._save, value)
            return Head(value.generation, len(value.records), value.expires_at)

    def read(self, key: str, start: int = 0, stop: int | None = None) -> Page:
        value = self._run(self._load, key)
        head = value.head
        return Page(head, value.records[: head.length][start:stop])

    def replace(self, key: str, generation: str, records: Mapping[int, bytes]) -> bool:
        with self._writing(key):
            value = self._run(self._load, key)
            if not can_replace(value.head, generation, records):
                return False
            if records:
                self._run(self._save, value.overwritten(records))
            return True

    def delete(self, key: str) -> None:
        """Leaves a short-lived mark. To the log's writer, a bare miss would look like staleness."""
        with self._writing(key):
            self._run(self._save, self._peek(key).ended())

    def keys(self, prefix: str = "") -> list[str]:
        # The list can be stale too, and every GET spends some of the account's allowance.
        own = {value.key: value.head != NO_LOG for value in _own_writes.values(self._kv.address)}
        live = dict(own)
        for key, may_be_over in self._listed(prefix):
            in_doubt = may_be_over or not own.get(key, True)
            live[key] = not in_doubt or self._peek(key).head != NO_LOG
        return [key for key in live if live[key] and key.startswith(prefix)]

    def recent(
        self, scope: Mapping[str, str], limit: int | None, before: Listed | None
    ) -> list[Listed]:
        """Reads every session that matches, since only its value has its time."""
        values = map(self._peek, keys_in_scope(self, scope))
        return page_of((listed(value.key, value.updated_at) for value in values), limit, before)

    def prune(self) -> int:
        """KV removes expired logs itself, but holds each for at least a minute after a write."""
        removed = 0
        for key in [key for key, may_be_over in self._listed("") if may_be_over]:
            with self._writing(key):
                if self._peek(key).expired:
                    self._run(self._kv.delete, _name(key))
                    removed += 1
        return removed

    def close(self) -> None:
        self._kv.close()

    def check_not_overwritten(self, key: str) -> None:
        """Raise `StoreError`, once, if any read has shown this process's write to be lost."""
        if _own_writes.take_loss((self._kv.address, key)):
            raise StoreError(f"{self!r}: {_OVERWRITTEN}")

    def _writing(self, key: str) -> AbstractContextManager[None]:
        return _own_writes.sole_writer((self._kv.address, key), self._timeout)

    def _load(self, key: str) -> _Value:
        data, place = self._kv.get(_name(key)), (self._kv.address, key)
        fetched = _Value(key) if data is None else _Value.decode(data)
        _own_writes.note_loss(place, fetched)
        return _own_writes.freshest(place, fetched)

    def _peek(self, key: str) -> _Value:
        """A log that is damaged or was overwritten can still be listed and deleted."""
        data, fetched = self._run(self._kv.get, _name(key)), _Value(key)
        with suppress(DamagedLogError):
            fetched = fetched if data is None else _Value.decode(data)
        return _own_writes.freshest((self._kv.address, key), fetched)

    def _save(self, value: _Value) -> None:
        data = value.encode()
        if len(data) > _MAX_VALUE_BYTES:
            raise StoreError(f"the log would be {len(data):,} bytes, over KV's limit of 25 MiB")
        ttl = None if value.records else _STALE_SECONDS
        if value.expires_at is not None:
            ttl = math.ceil(value.expires_at - time.time())
        self._kv.put(_name(value.key), data, ttl)
        _own_writes.remember((self._kv.address, value.key), value)

    def _listed(self, prefix: str) -> Iterator[tuple[str, bool]]:
        """Each key that KV lists, and whether only its value can tell if the log is live."""
        cursor = ""
        while True:
            names, cursor = self._run(self._kv.list, _PREFIX + prefix[:_PLAIN_KEY_CHARS], cursor)
            for name, expiry in names.items():
                key = name.removeprefix(_PREFIX)
                if len(key) > _PLAIN_KEY_CHARS:
                    if (data := self._run(self._kv.get, name)) is None:
                        continue
                    key = self._run(_Value.decode, data).key
                yield key, expiry is not None and expiry < time.time() + _MAY_BE_OVER_SECONDS
            if not cursor:
                return

    def _driver_errors(self) -> tuple[type[Exception], ...]:
        return httpx.HTTPError, httpx.InvalidURL

    def _retry_after(self, error: Exception) -> float | None:
        if isinstance(error, _ApiError):
            return error.retry_after
        return 0 if isinstance(error, httpx.TransportError) else None


def _name(key: str) -> str:
    if len(key) > _PLAIN_KEY_CHARS:
        key = key[:_PLAIN_KEY_CHARS] + hashlib.sha256(key.encode()).hexdigest()
    return _PREFIX + key


@dataclass
class _Writers:
    """The threads that are writing one log, or waiting to."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    failed_at: float = -math.inf
    cause: str = ""


class _OwnWrites:
    """What this process wrote lately, which KV may not show yet."""

    def __init__(self) -> None:
        self._lock = ForkSafeLock()
        self._values: OrderedDict[_Place, tuple[float, _Value]] = OrderedDict()  # oldest first
        # A generation and a token, which outlast the values and hold no text.
        self._last_batches = LRUCache[_Place, tuple[str, str]](_LAST_BATCHES_REMEMBERED)
        self._losses = LRUCache[_Place, bool](_LAST_BATCHES_REMEMBERED)
        self._writers = PerProcess(weakref.WeakValueDictionary[_Place, _Writers])

    @contextmanager
    def sole_writer(self, place: _Place, timeout: float) -> Iterator[None]:
        """KV has no atomic update, so this process's threads take turns at a log.

        A thread that has waited `timeout` for one that failed gives up too, or with KV silent each
        would wait out the timeout in turn.
        """
        with self._lock:
            writers = self._writers.get().setdefault(place, _Writers())
        started = time.monotonic()
        if not writers.lock.acquire(timeout=_WRITER_WAIT_SECONDS):
            raise StoreError("timeout: other threads were writing this log for a minute")
        try:
            if writers.failed_at > started and time.monotonic() - started >= timeout:
                raise StoreError(writers.cause)
            yield
        except StoreError as error:
            writers.failed_at, writers.cause = time.monotonic(), str(error)
            raise
        finally:
            writers.lock.release()

    def remember(self, place: _Place, value: _Value) -> None:
        with self._lock:
            self._values[place] = time.monotonic(), value
            self._values.move_to_end(place)
            self._last_batches[place] = value.generation, next(reversed(value.batch_ends), "")

    def note_loss(self, place: _Place, fetched: _Value) -> None:
        """Remember it if another process has written over this one's write."""
        with self._lock:
            self._forget_old()
            if place in self._values:
                is_lost = fetched.conflicts_with(self._values[place][1])
            else:  # by now, no read is stale
                generation, token = self._last_batches.get(place, (None, ""))
                is_same_log = fetched.generation == generation and fetched.head != NO_LOG
                is_lost = is_same_log and token not in fetched.batch_ends
            if is_lost:
                self._values.pop(place, None)
                self._last_batches.pop(place, None)
                self._losses[place] = True

    def take_loss(self, place: _Place) -> bool:
        with self._lock:
            return self._losses.pop(place, False)

    def freshest(self, place: _Place, fetched: _Value) -> _Value:
        """What was fetched, unless it could be older than this process's last write."""
        with self._lock:
            self._forget_old()
            if place not in self._values:
                return fetched
            written_at, own = self._values[place]
            if fetched.follows(own):
                if not fetched.conflicts_with(own):  # or `own` is the evidence of a loss
                    self._values[place] = written_at, fetched  # which may have erased some of it
                return fetched
        # Once its own log is over, this process has nothing to lose to one that another began.
        begun_elsewhere = fetched.generation not in ("", own.generation, *own.replaces)
        return fetched if own.expired and begun_elsewhere else own

    def values(self, address: str) -> list[_Value]:
        with self._lock:
            self._forget_old()
            return [value for place, (_, value) in self._values.items() if place[0] == address]

    def _forget_old(self) -> None:
        oldest_kept = time.monotonic() - _STALE_SECONDS
        while self._values and next(iter(self._values.values()))[0] < oldest_kept:
            self._values.popitem(last=False)


# One for the process, since an application may make a store object for each request.
_own_writes = _OwnWrites()


# The REST API


class _ApiError(StoreError):
    def __init__(self, response: httpx.Response) -> None:
        problems = _problems(response)
        said = "; ".join(f"{message} (code {code})" for code, message in problems.items())
        status = response.status_code
        super().__init__(f"HTTP {status} {response.reason_phrase}: {said or 'no cause given'}")
        self.key_is_missing = status == 404 and _MISSING_KEY in problems
        self.retry_after: float | None = 0.1 if status >= 500 else None
        if status == 429:
            asked = response.headers.get("Retry-After", "")
            self.retry_after = max(1, int(asked) if asked.isdecimal() else 0)


class _Namespace:
    def __init__(self, url: str, token: str | None, base_url: str | None, timeout: float) -> None:
        ids = re.fullmatch(r"cloudflare-kv://([\w-]+)/([\w-]+)/?", url, re.ASCII)
        if not ids:
            raise InputError(
                "store: write cloudflare-kv://ACCOUNT_ID/NAMESPACE_ID,"
                " and put the token in CLOUDFLARE_API_TOKEN"
            )
        self.token = (token or os.environ.get("CLOUDFLARE_API_TOKEN", "")).strip()
        if not re.fullmatch(r"[!-~]+", self.token):
            raise InputError("store: set CLOUDFLARE_API_TOKEN to a Cloudflare API token")
        base_url = base_url or os.environ.get("CLOUDFLARE_BASE_URL") or _BASE_URL
        if not base_url.startswith(("https://", "http://")):
            raise InputError("store: Cloudflare's base URL must begin with https:// or http://")
        self.address = f"{base_url.rstrip('/')}/accounts/{ids[1]}/storage/kv/namespaces/{ids[2]}"
        headers = {"Authorization": f"Bearer {self.token}"}
        self._client = PerProcess(lambda: httpx.Client(headers=headers, timeout=timeout))
        weakref.finalize(self, _close, self._client).atexit = False

    def get(self, name: str) -> bytes | None:
        try:
            return self._call("GET", _path(name)).content
        except _ApiError as error:
            if error.key_is_missing:
                return None
            raise

    def put(self, name: str, value: bytes, ttl: int | None) -> None:
        expiry = {} if ttl is None else {"expiration_ttl": max(ttl, _MIN_TTL_SECONDS)}
        headers = {"Content-Type": "application/octet-stream"}
        _result(self._call("PUT", _path(name), params=expiry, content=value, headers=headers))

    def delete(self, name: str) -> None:
        _result(self._call("DELETE", _path(name)))

    def list(self, prefix: str, cursor: str) -> tuple[dict[str, float | None], str]:
        """One page of names with their expiry, and the cursor for the next, empty at the end."""
        query = {"prefix": prefix} | ({"cursor": cursor} if cursor else {})
        page = _result(self._call("GET", "/keys", params=query))
        names = {entry["name"]: entry.get("expiration") for entry in page["result"]}
        return names, (page.get("result_info") or {}).get("cursor") or ""

    def close(self) -> None:
        _close(self._client)

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        response = self._client.get().request(method, self.address + path, **options)
        if not response.is_success:
            raise _ApiError(response)
        return response


def _path(name: str) -> str:
    return f"/values/{quote(name, safe='')}"


def _result(response: httpx.Response) -> dict[str, Any]:
    """A 200 can come from a proxy's login page, so only the API's own word counts."""
    body = _body(response)
    if not body.get("success"):
        raise _ApiError(response)
    return body


def _problems(response: httpx.Response) -> dict[object, object]:
    errors = _body(response).get("errors") or []
    return {each.get("code"): each.get("message") for each in errors if isinstance(each, dict)}


def _body(response: httpx.Response) -> dict[str, Any]:
    try:
        return dict(response.json())
    except (TypeError, ValueError):
        return {}


def _close(client: PerProcess[httpx.Client]) -> None:
    if made := client.forget():
        made.close()
