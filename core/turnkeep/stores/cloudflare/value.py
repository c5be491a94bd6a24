"""A whole log as one KV value: a line of JSON, then the records end to end."""

import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

from turnkeep.stores.listing import microseconds_now
from turnkeep.stores.protocol import NO_LOG, Batch, DamagedLogError, Head, expiry_after

_FORMAT = 2
_GENERATIONS_REMEMBERED = 16


@dataclass(frozen=True, slots=True)
class Value:
    """With no records, it marks that the generations it replaces were deleted."""

    key: str
    generation: str = ""
    expires_at: float | None = None
    batch_ends: dict[str, int] = field(default_factory=dict)
    replaces: list[str] = field(default_factory=list)
    records: list[bytes] = field(default_factory=list)
    updated_at: int | None = None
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

    def follows(self, other: "Value") -> bool:
        """Whether this holds all that `other` does, or was written to end its generation."""
        if self.generation == other.generation:
            if self.revision != other.revision:  # an erasure wins, or its text would come back
                return self.revision > other.revision
            return self.batch_ends.keys() >= other.batch_ends.keys()
        return other.generation in self.replaces

    def ended(self) -> "Value":
        replaces = [*self.replaces, self.generation][-_GENERATIONS_REMEMBERED:]
        return Value(self.key, uuid.uuid4().hex, replaces=list(filter(None, replaces)))

    def extended(self, batch: Batch) -> "Value":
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

    def overwritten(self, changes: Mapping[int, bytes]) -> "Value":
        records = [changes.get(position, record) for position, record in enumerate(self.records)]
        return replace(self, records=records, revision=self.revision + 1)

    def encode(self) -> bytes:
        header = {
            "format": 1,
            "key": self.key,
            "generation": self.generation,
            "expires_at": self.expires_at,
            "batch_ends": self.batch_ends,
            "replaces": self.replaces,
            "sizes": [len(record) for record in self.records],
        }
        if self.records:  # older workers can still read a deletion mark, and use its key again
            header |= {"format": _FORMAT, "updated_at": self.updated_at, "revision": self.revision}
        return b"".join([json.dumps(header, separators=(",", ":")).encode(), b"\n", *self.records])

    @classmethod
    def decode(cls, data: bytes) -> "Value":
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
