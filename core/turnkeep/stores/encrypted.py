"""Encrypts the records of any store.

A record is a header, then AES-256-GCM. Its key is derived from the application's, the log's key and
generation, and the header, so it opens only in the log that it was written for. The header has the
position that the writer expected it to get, which is also the nonce. A record lands later than that
only if another writer got in first, and never earlier.
"""

from __future__ import annotations

import hmac
import os
import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, NoReturn, Self, cast

from turnkeep.errors import InputError, StoreError
from turnkeep.stores.drivers import Driver
from turnkeep.stores.protocol import (
    ENCRYPTED,
    Batch,
    Closeable,
    DamagedLogError,
    Head,
    ListingStore,
    Page,
    ReplacingStore,
    can_replace,
)
from turnkeep.stores.urls import KEY_BYTES, StoreLike, open_store

if TYPE_CHECKING:
    from cryptography import exceptions
    from cryptography.hazmat.primitives.ciphers import aead
else:
    exceptions = Driver("cryptography.exceptions", "encryption")
    aead = Driver("cryptography.hazmat.primitives.ciphers.aead", "encryption")

_SALT_BYTES = 16
_NONCE_BYTES = 12
_VERSION = 1
_HEADER = struct.Struct(f">{len(ENCRYPTED)}sB4s{_SALT_BYTES}sQ")
_REWRITTEN_AT_ONCE = 256


class _Header(NamedTuple):
    mark: bytes
    version: int
    key_id: bytes
    salt: bytes
    """Random, and shared by the records of one write."""
    position: int

    @classmethod
    def of(cls, record: bytes) -> _Header | None:
        """None for a record that is not encrypted."""
        is_encrypted = record.startswith(ENCRYPTED) and len(record) >= _HEADER.size
        return cls(*_HEADER.unpack_from(record)) if is_encrypted else None


class EncryptedStore(Closeable):
    """Encrypts all that goes into a store, and the files that its sessions archive.

    Session ids, keys and scopes stay readable, as do the sizes and times of records. Reading raises
    `StoreError` for a record that was changed or moved, is not encrypted, or is under another key.

    Args:
        store: A path, a URL, a client or a store object.
        keys: 32 bytes each. The first one writes, and any of them reads.
    """

    _is_encrypted = True

    def __init__(self, store: StoreLike, *, keys: Sequence[bytes]) -> None:
        is_list = isinstance(keys, Sequence) and len(keys) > 0
        if not is_list or not all(isinstance(k, bytes) and len(k) == KEY_BYTES for k in keys):
            raise InputError(
                f"keys must be a list of one or more keys, each {KEY_BYTES} bytes;"
                f" secrets.token_bytes({KEY_BYTES}) makes one"
            )
        self.store = open_store(store)
        self._keys = {hmac.digest(key, b"turnkeep key id", "sha256")[:4]: key for key in keys}
        self._writing_id = next(iter(self._keys))
        self._cache_identity: object = object()  # an id could be that of one with other keys
        # It has an optional method only if the store has.
        if isinstance(self.store, ReplacingStore):
            self.replace = self._replace
        if isinstance(self.store, ListingStore):
            self.recent = self.store.recent

    def __repr__(self) -> str:
        return f"EncryptedStore(<{type(self.store).__name__}>)"

    def __reduce__(self) -> NoReturn:
        raise TypeError("an EncryptedStore can't be pickled, since that would save its keys")

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def append(self, key: str, batch: Batch) -> Head | None:
        # This tells where the batch will land, and keeps a worker with a wrong key out of the log.
        head = self.read(key, -1).head
        generation = batch.after.generation or batch.token
        start = head.length if head.generation == batch.after.generation else 0
        encrypted = self._encrypt(key, generation, dict(enumerate(batch.records, start)))
        return self.store.append(key, batch._replace(records=list(encrypted.values())))

    def read(self, key: str, start: int = 0, stop: int | None = None) -> Page:
        head, records = page = self.store.read(key, start, stop)
        first = range(head.length)[start:stop].start
        plain = [self._decrypt(key, head, at, each) for at, each in enumerate(records, first)]
        self._check_order(key, page, first)
        return Page(head, plain)

    def delete(self, key: str) -> None:
        self.store.delete(key)

    def keys(self, prefix: str = "") -> Iterable[str]:
        return self.store.keys(prefix)

    def prune(self) -> int:
        return self.store.prune()

    def close(self) -> None:
        if isinstance(self.store, Closeable):
            self.store.close()

    def rewrite(self, key: str) -> int:
        """Put a log's records, plain ones too, under the first key. Returns how many it changed."""
        start, rewritten = 0, 0
        while (page := self.store.read(key, start, start + _REWRITTEN_AT_ONCE)).records:
            changes = {}
            for position, record in enumerate(page.records, start):
                if (header := _Header.of(record)) is None:
                    changes[position] = record
                elif header.key_id != self._writing_id:
                    changes[position] = self._decrypt(key, page.head, position, record)
            self._check_order(key, page, start)
            if changes and self._replace(key, page.head.generation, changes):
                rewritten += len(changes)
            start += len(page.records)
        return rewritten

    def _replace(self, key: str, generation: str, records: Mapping[int, bytes]) -> bool:
        if not can_replace(self.store.read(key, 0, 0).head, generation, records):
            return False
        encrypted = self._encrypt(key, generation, records)
        return cast(ReplacingStore, self.store).replace(key, generation, encrypted)

    def _encrypt(self, key: str, generation: str, records: Mapping[int, bytes]) -> dict[int, bytes]:
        header = _Header(ENCRYPTED, _VERSION, self._writing_id, os.urandom(_SALT_BYTES), 0)
        cipher = self._cipher(key, generation, header)
        return {
            position: _HEADER.pack(*header._replace(position=position))
            + cipher.encrypt(position.to_bytes(_NONCE_BYTES), record, None)
            for position, record in records.items()
        }

    def _decrypt(self, key: str, head: Head, position: int, record: bytes) -> bytes:
        if (header := _Header.of(record)) is None:
            cause = "is not encrypted; `turnkeep encrypt` encrypts a plain store"
        elif header.version != _VERSION:
            cause = "is damaged, or from a newer turnkeep"
        elif header.key_id not in self._keys:
            cause = "was encrypted with a key that is not among the keys given"
        else:
            nonce = header.position.to_bytes(_NONCE_BYTES)
            with suppress(exceptions.InvalidTag):
                cipher = self._cipher(key, head.generation, header)
                return cipher.decrypt(nonce, record[_HEADER.size :], None)
            raise DamagedLogError(f"record {position} of {key!r:.200} was changed or moved")
        raise StoreError(f"record {position} of {key!r:.200} {cause}")

    def _cipher(self, key: str, generation: str, header: _Header) -> aead.AESGCM:
        purpose = b"turnkeep record %d %b" % (header.version, header.salt)
        place = f"{len(generation)} {generation} {key}".encode()
        return aead.AESGCM(hmac.digest(self._keys[header.key_id], purpose + place, "sha256"))

    def _check_order(self, key: str, page: Page, start: int) -> None:
        """No record may stand before its position, and those of one write must be as late."""
        headers = dict(enumerate(map(_Header.of, page.records), start))
        expected = min((each.position for each in headers.values() if each), default=start)
        if expected < start:  # it may be a copy of an earlier record, or have changed places
            head, earlier = self.store.read(key, expected, start)
            if head.generation == page.head.generation:
                headers |= enumerate(map(_Header.of, earlier), expected)
        delays: dict[bytes, int] = {}
        for position, header in headers.items():
            delay = position - header.position if header else 0
            if header and (delay < 0 or delays.setdefault(header.salt, delay) != delay):
                raise DamagedLogError(f"record {position} of {key!r:.200} was moved or copied")


def encrypt_file(data: bytes) -> tuple[bytes, str]:
    """A file's bytes, and a secret that is used for nothing else, for its link to keep."""
    secret = os.urandom(KEY_BYTES)
    return ENCRYPTED + aead.AESGCM(secret).encrypt(bytes(_NONCE_BYTES), data, None), secret.hex()


def decrypt_file(data: bytes, secret: str) -> bytes:
    with suppress(exceptions.InvalidTag):
        cipher = aead.AESGCM(bytes.fromhex(secret))
        return cipher.decrypt(bytes(_NONCE_BYTES), data.removeprefix(ENCRYPTED), None)
    raise DamagedLogError("an archived file was changed")
