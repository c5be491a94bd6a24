"""Vectors at a byte a dimension: finding the nearest, and the records that keep them.

After its first line, a record has the embedder's vector for a fixed text, and then each passage's
hash and vector. The line's own number is how many dimensions they have.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from turnkeep._log.tail import Tail
from turnkeep._search.side_logs import heading, read_heading

Vector = NDArray[np.int8]

_FORMAT = 2
_HASH_BYTES = 8
_MOST_CLOSE = 40
_SAME_MODEL = 0.995

# Models differ in their range of similarities. So closeness is measured from the session's median
# passage, in standard deviations, and a passage counts from this many on.
_NOTABLE = 1.25
_MOST_DEVIATIONS = 4
_LEAST_DEVIATION = 0.01
_DEVIATIONS_PER_MEDIAN_DISTANCE = 1.48
_WORDS_PER_DEVIATION = 0.4


def quantized(numbers: ArrayLike) -> Vector:
    """An embedder's vector in bytes. Raises `ValueError` unless it is a row of finite numbers."""
    floats = np.asarray(numbers, np.float64)
    if floats.ndim != 1 or not floats.size or not np.isfinite(floats).all():
        raise ValueError("a vector is empty, or holds a number that is not finite")
    vector: Vector = np.rint(floats / (np.abs(floats).max() or 1) * 127).astype(np.int8)
    return vector


def are_alike(one: Vector, other: Vector) -> bool:
    """Whether one model made both from one text. Services do not repeat the last digits."""
    if len(one) != len(other) or np.array_equal(one, other):
        return len(one) == len(other)
    return bool(one.astype(int) @ other >= _SAME_MODEL * _length(one) * _length(other) > 0)


class Matrix:
    """A vector for each of an index's first rows. One thread may add to it while others read."""

    def __init__(self, dimensions: int) -> None:
        self._values = np.zeros((16, dimensions), np.int8)
        self._lengths: list[float] = []

    def __len__(self) -> int:
        return len(self._lengths)

    def append(self, vector: Vector) -> None:
        if len(self) == len(self._values):
            self._values = np.concatenate([self._values, np.zeros_like(self._values)])
        self._values[len(self)] = vector
        self._lengths.append(_length(vector))

    def similarities(self, query: Vector) -> NDArray[np.float64]:
        """Each row's cosine with the query. NaN where a vector is all zeros."""
        lengths = np.array(self._lengths) * _length(query)
        # In integers, so that no machine rounds differently.
        products = np.einsum("ij,j->i", self._values[: len(lengths)], query, dtype=np.int32)
        cosines: NDArray[np.float64] = products / np.where(lengths, lengths, np.nan)
        return cosines


def closeness(query: Vector, matrices: Sequence[Matrix | None]) -> list[dict[int, float]]:
    """For each matrix, the rows that stand out as close, with their worth in rare words."""
    each = [matrix.similarities(query) if matrix else np.zeros(0) for matrix in matrices]
    every = np.concatenate(each)
    if not (known := every[~np.isnan(every)]).size:
        return [{} for _ in each]
    usual = np.median(known)
    deviation = _DEVIATIONS_PER_MEDIAN_DISTANCE * np.median(np.abs(known - usual))
    leads = (every - usual) / max(deviation, _LEAST_DEVIATION) - _NOTABLE
    notable = (leads > 0).nonzero()[0]
    closest = notable[np.argsort(leads[notable], kind="stable")[-_MOST_CLOSE:]]
    worth = np.zeros(len(every))
    if closest.size:
        scale = _WORDS_PER_DEVIATION * min(1, _MOST_DEVIATIONS / leads[closest[-1]])
        worth[closest] = scale * leads[closest]
    parts = np.split(worth, np.cumsum([len(part) for part in each[:-1]], dtype=int))
    return [{row: float(part[row]) for row in part.nonzero()[0].tolist()} for part in parts]


def record_of(tail: Tail, probe: Vector, vectors: Mapping[bytes, Vector]) -> bytes:
    pairs = (name + vector.tobytes() for name, vector in vectors.items())
    return b"".join([heading(_FORMAT, tail, len(probe)), probe.tobytes(), *pairs])


def vectors_in(record: bytes, probe: Vector) -> Iterator[tuple[bytes, Vector]]:
    """The hashes and vectors in a record, if the embedder with this probe made them."""
    form, _, _, size = read_heading(record)
    data = record.partition(b"\n")[2]
    values = np.frombuffer(data, np.int8)
    if form == _FORMAT and are_alike(values[:size], probe):
        for at in range(size + _HASH_BYTES, len(data) - size + 1, size + _HASH_BYTES):
            yield data[at - _HASH_BYTES : at], values[at : at + size]


def _length(vector: Vector) -> float:
    return float(np.linalg.norm(vector))
