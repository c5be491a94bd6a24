"""Records as bytes. Format 3 is written, and every format is read: see docs/format.md.

The fields of the records and of the ledger are stored under their own names, which the samples in
tests/format hold fixed.
"""

import json
import re
import zlib

from turnkeep._log.codec import current, v1
from turnkeep._log.codec.current import encode
from turnkeep._log.codec.messages import ROLES
from turnkeep._log.entry import Entry
from turnkeep._log.records import Damaged, Record
from turnkeep.errors import StoreError
from turnkeep.stores.protocol import ENCRYPTED, DamagedLogError

__all__ = ["decode", "decode_or_damaged", "encode", "may_be_message"]

_READERS = {1: v1.read, 2: current.read, 3: current.read}
_MESSAGE_OPENING = re.compile(rf'\[\d+,(?:"[^"]*",)?"({"|".join(ROLES)})"'.encode())


def decode(data: bytes, position: int) -> Record:
    if isinstance(record := decode_or_damaged(data, position), Damaged):
        raise DamagedLogError(f"record {position} is damaged")
    return record


def may_be_message(data: bytes) -> bool:
    """False for what zlib has packed, which is slow to decode and never a message."""
    return not data.startswith(b"x")


def decode_or_damaged(data: bytes, position: int) -> Record | Damaged:
    if data.startswith(ENCRYPTED):
        raise StoreError(
            f"record {position} is encrypted; open the store as an EncryptedStore, or set"
            " TURNKEEP_ENCRYPTION_KEYS"
        )
    try:
        text = data if data[:1] == b"[" else zlib.decompress(data)
        version, *fields = json.loads(text)
        if version not in _READERS:
            raise DamagedLogError(
                f"record {position} is in format {int(version)}; upgrade turnkeep"
            )
        record = _READERS[version](text, fields, position)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, zlib.error):
        opening = _MESSAGE_OPENING.match(data)
        return Damaged(opening[1].decode() if opening else None)
    if isinstance(record, Entry):
        record.stored_bytes = len(data)
    return record
