"""Whether a coding or research agent's view holds what its next tool call needs."""

from benchmarks.datasets import LONG_CODING, RESEARCH, SHORT_CODING
from benchmarks.needs import WorkScore
from benchmarks.report import percent
from benchmarks.run import Run
from benchmarks.scored import CLEAR_TOOLS, MEMORY
from benchmarks.trials import Comparison, skipped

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
    return blocks + skipped(run, _BUDGETS)
