"""A turn at the longest history against one at the shortest, for all four memories.

Those with recall are in `turns`.
"""

import time
from collections import defaultdict
from itertools import islice, product
from pathlib import Path
from statistics import median

from benchmarks import chat
from benchmarks.chat import Chat
from benchmarks.memories import KINDS, Kind, add_turn_by_turn, take_turn
from benchmarks.processes import in_fork, in_new_interpreter
from benchmarks.report import at_most, milliseconds, table, targets
from benchmarks.run import Run, checkpoint
from benchmarks.timing import time_turns


def measure(run: Run) -> list[str]:
    sizes = short, long = run.scale.sizes[0], run.scale.sizes[-1]
    subjects = [
        kind.subject(f"{kind.title}, {how} object", opener)
        for kind in KINDS
        for how, opener in (("kept", kind.kept), ("fresh", kind.fresh))
    ]
    run.load([kind.load for kind in KINDS], sizes)
    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    for subject in subjects:  # one at a time, so that its two sizes take turns
        for (_, size), seconds in time_turns(run, [subject], sizes).items():
            times[subject.name, size] = seconds
    for number, kind, size in product(range(run.scale.processes), KINDS, sizes):
        times[f"{kind.title}, new process", size].append(_in_new_process(run, kind, size, number))

    medians = {name: [median(times[name, size]) for size in sizes] for name, _ in sorted(times)}
    goals = [
        at_most(1.3, f"{name}: {long:,} ÷ {short:,} messages", at_long / at_short)
        for name, (at_short, at_long) in medians.items()
    ]
    return [
        table(
            ["Median, ms", *(f"{size:,} messages" for size in sizes)],
            [[name, *map(milliseconds, pair)] for name, pair in medians.items()],
        ),
        targets(goals),
    ]


def _in_new_process(run: Run, kind: Kind, size: int, number: int) -> float:
    # Each sample comes one turn later than the last, so that they spread over a cycle of folds.
    *before, pair = run.turns(0)[: number + 1]
    earlier = [message for turn in before for message in turn]
    with run.stored(kind.load, size) as path:
        in_fork(lambda: add_turn_by_turn(kind.memory(path), earlier))
        checkpoint(path)
        return in_new_interpreter(_first_turn, kind, path, pair)


def _first_turn(kind: Kind, path: Path, pair: Chat) -> float:
    # Another conversation in another file loads the tokenizer and the lazy imports.
    other = kind.memory(path.with_name("other.db"))
    add_turn_by_turn(other, list(islice(chat.generated(seed=1), 80)))
    take_turn(other, [{"role": "user", "content": "Which order was it?"}, pair[1]])
    started = time.perf_counter()
    take_turn(kind.memory(path), pair)
    return time.perf_counter() - started
