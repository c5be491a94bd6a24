"""One turn, beside the peers and the floor."""

from collections.abc import Callable
from statistics import mean, median

from benchmarks import adapters, plot
from benchmarks.memories import COMPACT
from benchmarks.peers import FLOOR, LLAMAINDEX_MEMORY, PEERS
from benchmarks.report import Target, at_least, milliseconds, table, targets
from benchmarks.run import Run
from benchmarks.timing import Subject, p99, time_turns

KEPT = COMPACT.subject("turnkeep, kept object", COMPACT.kept)
FRESH = COMPACT.subject("turnkeep, fresh object", COMPACT.fresh)
LANGCHAIN = COMPACT.subject("turnkeep, LangChain history", adapters.langchain_history)
LLAMAINDEX = COMPACT.subject("turnkeep, LlamaIndex buffer", adapters.llamaindex_buffer)
AGENT = COMPACT.subject("turnkeep, whole LangChain agent run", adapters.langchain_agent)
SUBJECTS = [FLOOR, KEPT, FRESH, LANGCHAIN, LLAMAINDEX, AGENT, *PEERS]

Statistic = Callable[[list[float]], float]


def measure(run: Run) -> list[str]:
    sizes = run.scale.sizes
    times = time_turns(run, SUBJECTS, sizes)

    def by_size(title: str, cell: Callable[[list[float]], str]) -> str:
        rows = [
            [s.name, *(cell(times[s, n]) if (s, n) in times else "skipped" for n in sizes)]
            for s in SUBJECTS
        ]
        return table([title, *(f"{size:,} messages" for size in sizes)], rows)

    def lead(subject: Subject, statistic: Statistic, goal: float) -> Target:
        ratio, size = min(
            (statistic(times[LLAMAINDEX_MEMORY, size]) / statistic(times[subject, size]), size)
            for size in sizes
            if (LLAMAINDEX_MEMORY, size) in times
        )
        what = f"{LLAMAINDEX_MEMORY.name} ÷ {subject.name}: {statistic.__name__} at {size:,}"
        return at_least(goal, what, ratio)

    blocks = [
        by_size("Median, ms", lambda t: milliseconds(median(t))),
        by_size(
            "Mean / p99, ms (turns timed)",
            lambda t: f"{milliseconds(mean(t))} / {milliseconds(p99(t))} ({len(t)})",
        ),
    ]
    if run.plot:
        plot.draw(run.plot, times, ours=[KEPT, FRESH], peers=PEERS, floor=FLOOR)
        blocks.insert(0, f"![The median turn against messages stored]({run.plot.name})")
    if len(times) < len(SUBJECTS) * len(sizes):
        blocks.append(f"Skipped: {run.scale.least_turns} turns would take over a minute.")
    goals = [
        (KEPT, median, 20),
        (FRESH, median, 10),
        (LANGCHAIN, median, 8),
        (LLAMAINDEX, median, 8),
        (KEPT, mean, 8),
    ]
    return [*blocks, targets([lead(*goal) for goal in goals])]
