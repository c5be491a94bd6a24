"""The folds of one conversation as the limit grows, and their share of a coding run."""

import time
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks import coding
from benchmarks.chat import Chat
from benchmarks.datasets import LONG_CODING
from benchmarks.processes import in_fork
from benchmarks.report import at_most, milliseconds, table, targets
from benchmarks.run import CONVERSATIONS, Run
from benchmarks.scoring import Item, size
from benchmarks.tokens import encoding
from turnkeep import CompactMemory, FoldReport

_LENGTH = 1.4
"""Of the conversation, in multiples of the largest limit."""

_ADDS_A_SMALLEST_LIMIT = 32
_WARM_UP_TOKENS = 1_000


def measure(run: Run) -> list[str]:
    limits, rows, goals = run.scale.fold_limits, [], []
    for name in CONVERSATIONS:
        batches = in_fork(_batches, run.steps(name), limits)
        folds = {limit: in_fork(_time_folds, run, batches, limit) for limit in limits}
        cells = (
            f"{milliseconds(max(t))} / {milliseconds(mean(t))} ({len(t)})" for t in folds.values()
        )
        rows.append([name, *cells])
        goals += [
            at_most(
                1.3,
                f"{name}: growth of the longest fold ÷ growth of the limit, {low:,} to {high:,}",
                (max(folds[high]) / max(folds[low])) / (high / low),
            )
            for low, high in [*pairwise(limits), (limits[0], limits[-1])]
        ]
    ratio = in_fork(_run_against_counting, run)
    goals.append(at_most(30, "A coding run ÷ counting its tokens once", ratio))
    header = ["Longest / mean, ms (folds)", *(f"{limit:,} tokens" for limit in limits)]
    return [table(header, rows), targets(goals)]


def _batches(steps: Iterator[Chat], limits: tuple[int, ...]) -> list[Chat]:
    """Short steps are joined, as only the calls of `add` that fold are timed."""
    batches, total = [], 0
    while total < _LENGTH * limits[-1]:
        batch, tokens = [], 0
        while tokens < limits[0] / _ADDS_A_SMALLEST_LIMIT:
            batch += (step := next(steps))
            tokens += size([Item.of(message) for message in step])
        batches.append(batch)
        total += tokens
    return batches


def _time_folds(run: Run, batches: list[Chat], limit: int) -> list[float]:
    with run.new_file() as path:
        list(islice(_folding_adds(path, batches, _WARM_UP_TOKENS), 2))
        return list(_folding_adds(path, batches, limit))


def _folding_adds(path: Path, batches: list[Chat], limit: int) -> Iterator[float]:
    """The seconds of each `add` that folded."""
    folds: list[FoldReport] = []
    memory = CompactMemory(store=path, max_tokens=limit, recall=False, on_fold=folds.append)
    for batch in batches:
        started = time.perf_counter()
        memory.add(*batch)
        if folds:
            yield time.perf_counter() - started
            folds.clear()


def _run_against_counting(run: Run) -> float:
    """On SQLite with default settings, and with a view before every reply."""
    if recorded := run.corpora.get(LONG_CODING):
        chats = [each.messages for each in recorded.conversations]
    else:
        chats = [list(islice(coding.generated(), 6 * run.scale.turns))]
    texts = [text for chat in chats for message in chat for text in _texts(message)]
    encode = encoding().encode_ordinary
    CompactMemory().add(*chats[0][:1])  # loads the tokenizer and the sentence model
    started = time.perf_counter()
    for text in texts:
        encode(text)
    counted = time.perf_counter()
    for chat in chats:
        with run.new_file() as path:
            memory = CompactMemory(store=path)
            for step in coding.steps(chat):
                memory.add(*step)
                memory.view()
    return (time.perf_counter() - counted) / (counted - started)


def _texts(message: dict[str, Any]) -> list[str]:
    arguments = [call["function"]["arguments"] for call in message.get("tool_calls") or []]
    return [str(message.get("content") or ""), *arguments]
