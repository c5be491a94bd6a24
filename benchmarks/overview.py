"""One figure for each kind of conversation, beside the best simple alternative's."""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks import datasets
from benchmarks.needs import RecallScore, WorkScore
from benchmarks.report import percent, table
from benchmarks.run import Run
from benchmarks.scoring import SupportScore, Views
from benchmarks.trials import FAST, Trial, scores, skipped


class _Figure(NamedTuple):
    name: str
    score: type[Views]
    fraction: Callable[[Any], tuple[float, int]]


_FACTS = _Figure("Facts labelled", SupportScore, lambda s: (s.facts_labelled, s.facts))
_READY = _Figure("Ready", WorkScore, lambda s: (s.calls_ready, s.calls))
_EVIDENCE = _Figure("Evidence", RecallScore, lambda s: (s.evidence, s.views))
_ROWS = {
    datasets.SUPPORT: (_FACTS, [500, 1_000, 2_000]),
    datasets.SHORT_CODING: (_READY, [8_000, 32_000]),
    datasets.LONG_CODING: (_READY, [8_000, 32_000]),
    datasets.RESEARCH: (_READY, [8_000]),
    datasets.FRIENDS: (_EVIDENCE, [4_000]),
    datasets.ASSISTANT: (_EVIDENCE, [4_000]),
    datasets.RULES: (_EVIDENCE, [4_000, 32_000]),
    datasets.TASTES: (_EVIDENCE, [4_000, 32_000]),
}
_HEADER = [
    *("Conversations", "Budget", "Figure", "turnkeep", "Its bill"),
    *("Best alternative", "Its figure", "Its bill", "turnkeep is behind in"),
]


def measure(run: Run) -> list[str]:
    rows = [
        _row(run, run.corpora[source], figure, budget)
        for source, (figure, budgets) in _ROWS.items()
        if source in run.corpora
        for budget in budgets[: run.scale.scored_budgets]
    ]
    return [*([table(_HEADER, rows)] if rows else []), *skipped(run, _ROWS)]


def _row(run: Run, corpus: datasets.Corpus, figure: _Figure, budget: int) -> list[str]:
    def kept(score: Views) -> float:
        return figure.fraction(score)[0]

    def cells(score: Views) -> list[str]:
        return [percent(*figure.fraction(score)), f"{score.billed:,.0f}"]

    found = scores(run, (Trial(figure.score, corpus, budget, subject) for subject in FAST))
    (_, ours), *others = found.items()
    best, theirs = max(others, key=lambda other: (kept(other[1]), -other[1].billed))
    is_behind = {"figure": kept(ours) < kept(theirs), "bill": ours.billed > theirs.billed}
    behind = " and ".join(what for what in is_behind if is_behind[what]) or "neither"
    setting = corpus.title, f"{budget:,}", figure.name
    return [*setting, *cells(ours), best.subject, *cells(theirs), behind]
