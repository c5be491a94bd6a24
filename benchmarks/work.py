"""Whether a coding or research agent's view holds what its next tool call needs."""

import time
from typing import Any

from benchmarks.chat import Chat
from benchmarks.coding import steps
from benchmarks.datasets import LONG_CODING, RESEARCH, SHORT_CODING
from benchmarks.needs import WorkScore
from benchmarks.processes import in_fork
from benchmarks.report import at_most, percent, targets
from benchmarks.run import Run
from benchmarks.scored import CLEAR_TOOLS, MEMORY
from benchmarks.tokens import count
from benchmarks.trials import Comparison, skipped
from turnkeep import CompactMemory

_BUDGETS = {SHORT_CODING: (8_000, 32_000), LONG_CODING: (8_000, 32_000), RESEARCH: (8_000,)}
_SAMPLED_MESSAGES = 150
_COMPARISON = Comparison(
    WorkScore,
    {
        "Ready": lambda score: percent(score.calls_ready, score.calls),
        "Copied kept": lambda score: percent(score.copied_kept, score.copied),
        "Read whole": lambda score: percent(score.large_results_whole, score.large_results),
    },
)


def measure(run: Run) -> list[str]:
    blocks = []
    for source, budgets in _BUDGETS.items():
        if corpus := run.corpora.get(source):
            slow = [CLEAR_TOOLS, MEMORY]
            blocks += _COMPARISON.tables(run, corpus, budgets, slow, _SAMPLED_MESSAGES)
    if corpus := run.corpora.get(LONG_CODING):
        ratio = in_fork(
            _run_against_counting, run, [each.messages for each in corpus.conversations]
        )
        blocks.append(targets([at_most(30, "A long coding run ÷ counting its tokens once", ratio)]))
    return blocks + skipped(run, _BUDGETS)


def _run_against_counting(run: Run, chats: list[Chat]) -> float:
    """In CPU time, on SQLite with default settings, and with a view before every reply."""
    count("warm")
    CompactMemory().add(*chats[0][:1])  # both load their tokenizers
    texts = [text for chat in chats for message in chat for text in _texts(message)]
    started = time.process_time()
    sum(map(count, texts))
    counted = time.process_time()
    for chat in chats:
        with run.new_file() as path:
            memory = CompactMemory(store=path)
            for step in steps(chat):
                memory.add(*step)
                memory.view()
    return (time.process_time() - counted) / (counted - started)


def _texts(message: dict[str, Any]) -> list[str]:
    arguments = [call["function"]["arguments"] for call in message.get("tool_calls") or []]
    return [str(message.get("content") or ""), *arguments]
