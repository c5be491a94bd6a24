"""One turn, beside the peers and the floor."""

from collections.abc import Callable
from functools import partial
from statistics import mean, median

from benchmarks import adapters, plot
from benchmarks.memories import COMPACT, NO_RECALL, answer
from benchmarks.peers import FLOOR, LLAMAINDEX_ANSWERING, LLAMAINDEX_MEMORY, PEERS
from benchmarks.report import Target, at_least, at_most, milliseconds, table, targets
from benchmarks.run import Run
from benchmarks.timing import TOO_SLOW_SECONDS, Subject, p99, time_turns

KEPT = NO_RECALL.subject("turnkeep without recall", NO_RECALL.kept)
FRESH = NO_RECALL.subject("turnkeep without recall, fresh object", NO_RECALL.fresh)
LANGCHAIN = NO_RECALL.subject(
    "turnkeep without recall, LangChain history", adapters.langchain_history
)
LLAMAINDEX = NO_RECALL.subject(
    "turnkeep without recall, LlamaIndex buffer", adapters.llamaindex_buffer
)
AGENT = NO_RECALL.subject(
    "turnkeep without recall, whole LangChain agent run", adapters.langchain_agent
)
RECALL = COMPACT.subject("turnkeep with recall", lambda path: partial(answer, COMPACT.memory(path)))
SUBJECTS = [
    FLOOR,
    RECALL,
    KEPT,
    FRESH,
    LANGCHAIN,
    LLAMAINDEX,
    AGENT,
    LLAMAINDEX_ANSWERING,
    *PEERS,
]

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
        peer = LLAMAINDEX_ANSWERING if subject == RECALL else LLAMAINDEX_MEMORY
        ratio, size = min(
            (statistic(times[peer, size]) / statistic(times[subject, size]), size)
            for size in sizes
            if (peer, size) in times
        )
        what = f"{peer.name} ÷ {subject.name}: {statistic.__name__} at {size:,}"
        return at_least(goal, what, ratio)

    blocks = [
        by_size("Median, ms", lambda t: milliseconds(median(t))),
        by_size(
            "Mean / p99, ms (turns timed)",
            lambda t: f"{milliseconds(mean(t))} / {milliseconds(p99(t))} ({len(t)})",
        ),
    ]
    if run.plot:
        plot.draw(run.plot, times, ours=[RECALL, KEPT], peers=PEERS, floor=FLOOR)
        blocks.insert(0, f"![The median turn against messages stored]({run.plot.name})")
    if len(times) < len(SUBJECTS) * len(sizes):
        blocks.append(f"Skipped: a turn takes over {TOO_SLOW_SECONDS} seconds.")
    goals = [
        (RECALL, median, 5),
        (RECALL, mean, 3),
        (KEPT, median, 20),
        (FRESH, median, 10),
        (LANGCHAIN, median, 8),
        (LLAMAINDEX, median, 8),
        (KEPT, mean, 8),
    ]
    short, long = sizes[1], sizes[-1]
    growth = [
        at_most(
            3,
            f"{RECALL.name}: {statistic.__name__} at {long:,} ÷ at {short:,}",
            statistic(times[RECALL, long]) / statistic(times[RECALL, short]),
        )
        for statistic in (median, mean)
    ]
    return [*blocks, targets([*(lead(*goal) for goal in goals), *growth])]
