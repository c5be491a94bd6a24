"""What the sections of one run share: its scale, its conversation and its loaded files."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.chat import Chat
from benchmarks.datasets import LongChat
from benchmarks.processes import in_fork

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
    disk_sizes: tuple[int, ...]
    sessions: int
    scored_runs: int | None


FULL = Scale(
    sizes=(100, 1_000, 10_000, 100_000),
    rounds=6,
    turns=60,
    round_seconds=1,
    least_turns=5,
    processes=15,
    disk_sizes=(100, 1_000, 10_000),
    sessions=100_000,
    scored_runs=None,
)
QUICK = Scale(
    sizes=(100, 200),
    rounds=1,
    turns=30,
    round_seconds=0.15,
    least_turns=1,
    processes=1,
    disk_sizes=(100, 200),
    sessions=600,
    scored_runs=3,
)


@dataclass
class Run:
    scale: Scale
    folder: Path
    messages: Iterator[dict[str, str]]
    agent_runs: list[Chat]
    long_chats: list[LongChat]
    plot: Path | None
    _chat: Chat = field(default_factory=list)
    _loaded: dict[tuple[Load, int], Path] = field(default_factory=dict)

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
        self._chat += islice(self.messages, max(0, stop - len(self._chat)))
        return self._chat[start:stop]

    @contextmanager
    def stored(self, load: Load, size: int) -> Iterator[Path]:
        """A file of one's own that holds `size` messages. They are loaded once, then copied."""
        if (load, size) not in self._loaded:
            original = self._loaded[load, size] = self.folder / f"{len(self._loaded)}.db"
            in_fork(load, original, self.history(size))
            checkpoint(original)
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
