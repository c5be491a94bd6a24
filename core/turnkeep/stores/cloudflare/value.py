"""A whole log as one KV value: a line of JSON, then the records end to end."""

import json
import time
import uuid
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

from turnkeep.errors import StoreError
from turnkeep.stores.protocol import NO_LOG, Batch, Head, expiry_after

_FORMAT = 1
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
        )

    def encode(self) -> bytes:
        header = {
            "format": _FORMAT,
            "key": self.key,
            "generation": self.generation,
            "expires_at": self.expires_at,
            "batch_ends": self.batch_ends,
            "replaces": self.replaces,
            "sizes": [len(record) for record in self.records],
        }
        return b"".join([json.dumps(header, separators=(",", ":")).encode(), b"\n", *self.records])

    @classmethod
    def decode(cls, data: bytes) -> "Value":
        line, _, body = data.partition(b"\n")
        try:
            header = dict(json.loads(line))
            if (version := header.pop("format")) > _FORMAT:
                raise StoreError(f"a log's format {version} is from a newer turnkeep; upgrade")
            offsets = [0, *accumulate(header.pop("sizes"))]
            if offsets[-1] != len(body):
                raise StoreError("a log is damaged: it is not as long as it says")
            return cls(**header, records=[body[start:end] for start, end in pairwise(offsets)])
        except (KeyError, TypeError, ValueError):
            raise StoreError("a log is damaged: its value is not in turnkeep's format") from None
