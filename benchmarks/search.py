"""The first search of a long transcript, which reads its index, against those that follow."""

import time
from pathlib import Path
from statistics import median

from benchmarks.chat import Chat
from benchmarks.memories import COMPACT, NO_RECALL
from benchmarks.processes import in_fork
from benchmarks.report import at_most, milliseconds, table, targets
from benchmarks.run import Run

_LATER_SEARCHES = 15
_QUERY_WORDS = 8


def measure(run: Run) -> list[str]:
    size = run.scale.sizes[-1]
    with run.stored(COMPACT.load, size) as path:
        first, *later = in_fork(_searches, path, run.turns(0)[: 1 + _LATER_SEARCHES])
    rows = [["First", milliseconds(first)], ["Later, median", milliseconds(median(later))]]
    with run.stored(NO_RECALL.load, size) as path:
        [unindexed] = in_fork(_searches, path, run.turns(0)[:1])
    rows.append(["First, with no stored index", milliseconds(unindexed)])
    return [
        table([f"Search of {size:,} messages", "ms"], rows),
        targets(
            [at_most(0.1, "Slowest later search ÷ first with no index", max(later) / unindexed)]
        ),
    ]


def _searches(path: Path, turns: list[Chat]) -> list[float]:
    """Each has a new query and a fresh object, and follows a new turn."""
    seconds = []
    for pair in turns:
        NO_RECALL.memory(path).add(*pair)
        query = " ".join(pair[0]["content"].split()[:_QUERY_WORDS])
        started = time.perf_counter()
        COMPACT.memory(path).search(query)
        seconds.append(time.perf_counter() - started)
    return seconds
