"""What the index knows of a stretch of the log, and how that is stored. It holds no text."""

import struct
import zlib
from array import array
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import blake2b
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import Stemmer

from turnkeep._search import vocabulary
from turnkeep._search.passages import USUAL_CHARS
from turnkeep._search.terms import terms_in
from turnkeep._search.traits import passages_of
from turnkeep._sentences import classify

FORMAT = 3
_RULES = 2  # raise it with any change to passages, terms or traits that the sample would not show
_SAMPLE = (
    "Actually, we moved to Zürich-West in 2031. Is ORD-77B running late?\n"
    "Запасные ключи, τα κλειδιά, المفاتيح, המפתח, चाबियाँ, 备用钥匙, 열쇠가"
)

ROLES = USER, ASSISTANT, TOOL, SYSTEM = range(4)
ROLE_NAMES = "user", "assistant", "tool", "system"


class Row(NamedTuple):
    """One passage. A message that has no text has one empty passage."""

    position: int
    start: int
    length: int
    """Where it is: its message in the log, and its characters in that message's text."""
    role: int
    traits: int
    topics: int
    terms: int
    """How many it has."""
    fingerprint: int
    created_at: float


ROW = struct.Struct("<IIHBHIHId")
ROWS = np.dtype(
    [(name, f"<{code}") for name, code in zip(Row._fields, ROW.format[1:], strict=True)]
)
_HEADER = struct.Struct("<III")
_CHECKSUM_BYTES = 4
_RAW = -zlib.MAX_WBITS  # deflate, with no header and no checksum of its own


class Segment(NamedTuple):
    """The passages of the messages at positions `start` up to `stop`."""

    start: int
    stop: int
    rows: bytes
    terms: bytes
    """Those of each row in turn, at four bytes each."""

    def since(self, position: int) -> "Segment":
        table = np.frombuffer(self.rows, ROWS)
        before = table[table["position"] < position]
        terms = self.terms[4 * int(before["terms"].sum()) :]
        return Segment(position, self.stop, self.rows[before.nbytes :], terms)

    def encoded(self) -> bytes:
        rows = zlib.compress(self.rows, wbits=_RAW)
        body = _HEADER.pack(self.start, self.stop, len(rows)) + rows + self.terms
        return _checksum(body) + body

    @classmethod
    def decoded(cls, data: bytes) -> "Segment | None":
        """The segment that was encoded, or None if it is damaged."""
        body = data[_CHECKSUM_BYTES:]
        if len(body) < _HEADER.size or data[:_CHECKSUM_BYTES] != _checksum(body):
            return None
        start, stop, size = _HEADER.unpack_from(body)
        end = _HEADER.size + size
        return cls(start, stop, zlib.decompress(body[_HEADER.size : end], _RAW), body[end:])


class Said(NamedTuple):
    """A message, as it is searched."""

    position: int
    role: str
    name: str | None
    """Who spoke, or the tool that answered."""
    created_at: float | None
    text: str


def segment_of(span: range, messages: Iterable[Said]) -> Segment:
    rows, terms = [], array("I")
    for position, role, name, created_at, text in messages:
        for start, stop, traits, topics in passages_of(text, role):
            passage = text[start:stop]
            found = sorted(
                terms_in(f"{name[:USUAL_CHARS]} {passage}" if name and passage else passage)
            )
            terms.extend(found)
            mark = fingerprint(text_hash(passage))
            facts = ROLE_NAMES.index(role), traits, topics, len(found), mark
            rows.append(ROW.pack(position, start, stop - start, *facts, created_at or 0))
    return Segment(span.start, span.stop, b"".join(rows), np.array(terms, "<u4").tobytes())


def chained(segments: Iterable[Segment]) -> Iterator[Segment]:
    """The segments in order, with what two writers both stored only once."""
    covered = 0
    for segment in sorted(segments, key=attrgetter("start")):
        if segment.stop > covered:
            yield segment.since(covered) if segment.start < covered else segment
            covered = segment.stop


def text_hash(text: str) -> bytes:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()


def fingerprint(hashed: bytes) -> int:
    """The start of a text's hash, by which equal passages, and their vectors, are known."""
    return int.from_bytes(hashed[:4], "little")


@cache
def rules() -> int:
    """Names the rules by which text becomes a segment. What other rules made is made again."""
    sample = segment_of(range(1), [Said(0, "user", None, None, _SAMPLE)])
    lists = [value for name, value in vars(vocabulary).items() if name.isupper()]
    return zlib.crc32(ascii((_RULES, Stemmer.version(), lists, sample, classify(_SAMPLE))).encode())


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "little")
