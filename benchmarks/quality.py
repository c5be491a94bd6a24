"""What views keep of recorded agent runs, and what search finds in long chats."""

from collections.abc import Callable
from itertools import chain

from benchmarks import tokens
from benchmarks.chat import Chat
from benchmarks.datasets import LongChat
from benchmarks.processes import in_fork
from benchmarks.report import Skipped, table
from benchmarks.run import Run
from benchmarks.scored import SUBJECTS, chat_memory_buffer
from benchmarks.scoring import Score, Step
from turnkeep import CompactMemory

_BUDGETS = 500, 1_000, 2_000
_JOINED_RUNS, _JOINED_BUDGET = 25, 8_000
_COLUMNS = [
    *("Budget", "Views", "Invalid", "Over budget", "Facts kept", "Facts labelled"),
    *("User words", "Cache hit", "Mean tokens"),
]


def measure(run: Run) -> list[str]:
    runs = run.agent_runs[: run.scale.scored_runs]
    return [
        *(_views(runs) if runs else [Skipped("Views skipped: no runs from `--tau-bench`.")]),
        in_fork(_search, run.long_chats)
        if run.long_chats
        else Skipped("Search skipped: no conversations from `--locomo`."),
    ]


def _views(runs: list[Chat]) -> list[str]:
    tokens.encoding()
    starts = range(0, len(runs), _JOINED_RUNS)
    joined = [list(chain(*runs[start : start + _JOINED_RUNS])) for start in starts]
    single = [
        [name, *in_fork(_row, subject, runs, budget)]
        for budget in _BUDGETS
        for name, subject in SUBJECTS.items()
    ]
    long = [
        [name, *in_fork(_row, subject, joined, _JOINED_BUDGET)]
        for name, subject in SUBJECTS.items()
        if subject is not chat_memory_buffer  # its time grows with the square of the history
    ]
    return [
        table([f"{len(runs)} runs", *_COLUMNS], single),
        table([f"{_JOINED_RUNS} runs joined as one session", *_COLUMNS], long),
    ]


def _row(subject: Callable[[int], Step], runs: list[Chat], budget: int) -> list[str]:
    score = Score()
    for run in runs:
        score.replay(run, subject(budget), budget)
    return [
        *(f"{count:,}" for count in (budget, score.views, score.invalid, score.over_budget)),
        _percent(score.facts_kept, score.facts),
        _percent(score.facts_labelled, score.facts),
        _percent(score.user_words_kept, score.user_words),
        _percent(score.tokens_cached, score.tokens),
        f"{score.tokens // score.views:,}" if score.views else "–",
    ]


def _search(chats: list[LongChat]) -> str:
    found = []
    for chat in chats:
        memory = CompactMemory(max_tokens=_BUDGETS[-1])
        memory.add(*chat.messages)
        for text, evidence in chat.questions:
            found.append([hit.index in evidence for hit in memory.search(text, limit=10)])
    rates = [_percent(sum(any(hits[:first]) for hits in found), len(found)) for first in (5, 10)]
    return table(
        [f"Search in {len(chats)} long chats", "Questions", "Hit in first 5", "Hit in first 10"],
        [["turnkeep", f"{len(found):,}", *rates]],
    )


def _percent(part: int, whole: int) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "–"
