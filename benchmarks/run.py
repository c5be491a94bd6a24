"""What the sections of one run share: its scale, its conversation and its loaded files."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import coding
from benchmarks.chat import Chat
from benchmarks.datasets import LONG_CODING, Corpus, Source
from benchmarks.processes import in_parallel

Load = Callable[[Path, Chat], None]


@dataclass(frozen=True)
class Scale:
    sizes: tuple[int, ...]
    rounds: int
    turns: int
    """In one round."""
    round_seconds: float
    """After this long, a peer's round ends with the turn that it is in."""
    least_turns: int
    """To time at a size, however slow the peer is."""
    processes: int
    fold_limits: tuple[int, ...]
    output_bytes: int
    scored_conversations: int | None
    scored_budgets: int | None
    sample_one_in: int


FULL = Scale(
    sizes=(100, 1_000, 100_000),
    rounds=3,
    turns=70,
    round_seconds=0.7,
    least_turns=2,
    processes=5,
    fold_limits=(32_000, 128_000, 1_000_000),
    output_bytes=10_000_000,
    scored_conversations=None,
    scored_budgets=None,
    sample_one_in=6,
)
QUICK = Scale(
    sizes=(100, 120, 200),
    rounds=1,
    turns=20,
    round_seconds=0.05,
    least_turns=1,
    processes=1,
    fold_limits=(2_000, 4_000, 8_000),
    output_bytes=50_000,
    scored_conversations=2,
    scored_budgets=1,
    sample_one_in=2,
)

CHAT, CODING = "Chat", "Coding"
CONVERSATIONS = {CHAT: 4_000, CODING: 32_000}
"""The kinds of conversation that are timed, each with a usual limit."""


@dataclass
class Run:
    scale: Scale
    folder: Path
    new_chat: Callable[[], Iterator[dict[str, str]]]
    corpora: dict[Source, Corpus]
    scores: dict[Any, Any] = field(default_factory=dict)
    _chat: Chat = field(default_factory=list)
    _loaded: dict[tuple[Load, int], Path] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._messages = self.new_chat()

    def steps(self, conversation: str) -> Iterator[Chat]:
        """One of `CONVERSATIONS` from its start, as it arrives between calls of the model."""
        if conversation == CHAT:
            return coding.steps(self.new_chat())
        if recorded := self.corpora.get(LONG_CODING):
            return coding.steps(coding.repeated([each.messages for each in recorded.conversations]))
        return coding.steps(coding.generated())

    def history(self, size: int) -> Chat:
        """Histories of all sizes end in the same messages."""
        end = self.scale.sizes[-1]
        return self._between(end - size, end)

    def turns(self, round_number: int) -> list[Chat]:
        """The pairs of messages that every subject adds in this round."""
        length = 2 * self.scale.turns
        start = self.scale.sizes[-1] + round_number * length
        return [self._between(at, at + 2) for at in range(start, start + length, 2)]

    def _between(self, start: int, stop: int) -> Chat:
        self._chat += islice(self._messages, max(0, stop - len(self._chat)))
        return self._chat[start:stop]

    def load(self, loads: Iterable[Load], sizes: Iterable[int]) -> None:
        """Make the files that `stored` copies. Asking for many at once uses every core."""
        jobs = []
        for size, load in product(sorted(sizes, reverse=True), loads):
            if (load, size) not in self._loaded:
                path = self._loaded[load, size] = self.folder / f"{len(self._loaded)}.db"
                jobs.append((load, path, self.history(size)))
        in_parallel(jobs)
        for _, path, _ in jobs:
            checkpoint(path)

    @contextmanager
    def stored(self, load: Load, size: int) -> Iterator[Path]:
        """A file of one's own that holds `size` messages. They are loaded once, then copied."""
        self.load([load], [size])
        with self.new_file() as path:
            shutil.copyfile(self._loaded[load, size], path)
            with path.open("rb") as copy:
                os.fsync(copy.fileno())  # or the first commit to sync would pay for the copy
            yield path

    @contextmanager
    def new_file(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder, "chat.db")


def checkpoint(path: Path) -> None:
    """Move all that is in SQLite's write-ahead log into the file itself."""
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
