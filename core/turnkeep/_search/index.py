"""An inverted index of the passages of one log, put together from segments."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from turnkeep._log.branch import Branch
from turnkeep._search.segments import ROW, ROWS, Row, Segment
from turnkeep._search.terms import Term
from turnkeep._search.traits import CHANGES, LASTS, OPENS, REVISES

_MOST_UNSORTED = 4096
_BYTES_PER_ROW, _BYTES_PER_POSTING = 48, 12


class Index:
    """It only grows, so that any thread may read it while one thread extends it.

    Passages are numbered from 0 in the order of the log, and that number is called their row.
    """

    def __init__(self) -> None:
        self.length = 0
        """How much of the log it covers."""
        self.message_of = array("I")
        """For each row, its message's place in the transcript."""
        self.having = {trait: array("I") for trait in (OPENS, REVISES, LASTS, CHANGES)}
        """The rows with each of these traits."""
        self._table, self._positions, self._traits = bytearray(), array("I"), array("I")
        self._first_rows = array("I", [0])  # of each message, and then the number of rows
        self._terms, self._term_starts = array("I"), array("I", [0])
        # Terms in order, the row of each, and the rows by term of what came since they were sorted.
        self._postings = array("I"), array("I"), dict[Term, list[int]]()
        self._abandoned: tuple[tuple[range, ...], list[range]] = (), []

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, row: int) -> Row:
        at = row * ROW.size
        return Row._make(ROW.unpack(self._table[at : at + ROW.size]))

    @property
    def messages(self) -> int:
        return len(self._first_rows) - 1

    @property
    def size(self) -> int:
        """Roughly how many bytes it takes."""
        return _BYTES_PER_ROW * len(self) + _BYTES_PER_POSTING * len(self._terms)

    def rows_with(self, term: Term) -> "array[int]":
        """The passages that have the term, oldest first."""
        terms, rows, unsorted = self._postings
        first = bisect_left(terms, term)
        found = rows[first : bisect_right(terms, term, first)]
        found.extend(unsorted.get(term, ()))
        return found

    def has(self, row: int, traits: int) -> bool:
        """Whether the passage has any of these traits."""
        return bool(self._traits[row] & traits)

    def terms_of(self, row: int) -> "array[int]":
        return self._terms[self._term_starts[row] : self._term_starts[row + 1]]

    def rows_of(self, message: int) -> range:
        """The passages of the message at this place in the transcript, if there is one."""
        if 0 <= message < len(self._first_rows) - 1:
            return range(self._first_rows[message], self._first_rows[message + 1])
        return range(0)

    def rows_at(self, positions: range) -> range:
        """The passages of the messages at these positions of the log."""
        first = bisect_left(self._positions, positions.start)
        return range(first, bisect_left(self._positions, positions.stop, first))

    def abandoned_rows(self, branch: Branch) -> list[range]:
        known, rows = self._abandoned
        if known != branch.abandoned:
            rows = list(map(self.rows_at, branch.abandoned))
            self._abandoned = branch.abandoned, rows
        return rows

    def segment(self, positions: range) -> Segment:
        rows = self.rows_at(positions)
        table = self._table[rows.start * ROW.size : rows.stop * ROW.size]
        terms = self._terms[self._term_starts[rows.start] : self._term_starts[rows.stop]]
        return Segment(
            positions.start, positions.stop, bytes(table), np.array(terms, "<u4").tobytes()
        )

    def extend(self, segments: Sequence[Segment]) -> None:
        """Add segments, which follow on from this index and from each other."""
        data = b"".join([each.rows for each in segments])
        table, first = np.frombuffer(data, ROWS), len(self)
        if len(table):
            positions, counts = table["position"], table["terms"]
            ends = np.append(positions[1:] != positions[:-1], True)
            # Readers come in by the postings and the traits, so those are written last.
            self._table += data
            _append(self.message_of, ends.cumsum() - ends + self.messages)
            _append(self._first_rows, ends.nonzero()[0] + first + 1)
            _append(self._term_starts, counts.cumsum() + len(self._terms))
            _append(self._terms, np.frombuffer(b"".join([each.terms for each in segments]), "<u4"))
            _append(self._traits, table["traits"])
            _append(self._positions, positions)
            for trait, rows in self.having.items():
                _append(rows, (table["traits"] & trait).nonzero()[0] + first)
            self._post(range(first, len(self)))
        self.length = segments[-1].stop

    def _post(self, rows: range) -> None:
        """A turn's few rows go in a dictionary. Many are sorted in with all the others."""
        sorted_terms, _, unsorted = self._postings
        if rows.start and len(self._terms) - len(sorted_terms) <= _MOST_UNSORTED:
            for row in rows:
                for term in self.terms_of(row):
                    unsorted.setdefault(term, []).append(row)
            return
        pairs = np.empty((len(self._terms), 2), "<u4")
        pairs[:, 0] = np.arange(len(self), dtype="u4").repeat(np.diff(np.array(self._term_starts)))
        pairs[:, 1] = self._terms
        pairs.view("<u8").reshape(-1).sort()
        self._postings = _append(array("I"), pairs[:, 1]), _append(array("I"), pairs[:, 0]), {}


def _append(column: "array[int]", values: "np.ndarray[Any, Any]") -> "array[int]":
    """Single items come several times faster from an `array` than from numpy."""
    column.frombytes(np.ascontiguousarray(values, np.uint32).view(np.uint8).data)
    return column
