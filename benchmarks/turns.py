"""A turn with default settings on each store: warm, in a new process, and with outgrown caches.

A turn is `add`, `view` and `add`, with a fresh memory object.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice, product
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import pytest

from benchmarks import chat
from benchmarks.chat import Chat
from benchmarks.memories import COMPACT, NO_RECALL, Kind, add_turn_by_turn, answer
from benchmarks.peers import LLAMAINDEX_ANSWERING
from benchmarks.processes import in_fork, in_new_interpreter
from benchmarks.report import Skipped, Target, at_least, at_most, milliseconds, table, targets
from benchmarks.run import Run, checkpoint
from benchmarks.timing import SESSION, time_turns
from tests.support.proxy import Proxy
from tests.support.servers import Postgres, Redis
from turnkeep import set_cache_sizes
from turnkeep.stores import Batch, SQLiteStore, open_store
from turnkeep.stores.protocol import NO_LOG

_ROTATING = 10
_COPIED_AT_ONCE = 2000
_FIRST_TURN_GOALS = 3, 6, 10

Meter = Callable[[], float]
"""Reads a clock, or a count of round trips."""


class _Costs(NamedTuple):
    """What each turn took. The keys are sizes of sessions, which are also their names."""

    warm: dict[int, list[float]]
    first: dict[int, list[float]]
    first_without_recall: dict[int, list[float]]
    rotating: list[float]
    outgrown: list[float]

    def by_name(self) -> dict[str, list[float]]:
        kinds = {
            "Warm": self.warm,
            "First in a process": self.first,
            "The same with `recall=False`": self.first_without_recall,
        }
        named = {f"{name}, {size:,}": each[size] for name, each in kinds.items() for size in each}
        return named | {"Ten sessions, warm": self.rotating, "Caches outgrown": self.outgrown}


def measure(run: Run) -> list[str]:
    short, long = run.scale.sizes[1], run.scale.sizes[-1]
    sizes = short, max(short + 2, long // 10 * 2), long
    run.load([COMPACT.load], sizes)
    [peer] = time_turns(run, [LLAMAINDEX_ANSWERING], [short]).values()
    columns: dict[str, list[str]] = {}
    goals, notes = [_size_on_disk(run, short)], []
    for product_name, server in ("SQLite", None), ("Redis", Redis), ("PostgreSQL", Postgres):
        try:
            with server() if server else nullcontext() as running, run.new_file() as path:
                url = running.fresh_url() if running else str(path)
                in_fork(_fill, run, url, sizes)
                times = _times(run, url, sizes)
                trips = in_fork(_round_trips, run, url, sizes) if running else None
        except pytest.skip.Exception:
            notes.append(Skipped(f"Skipped: {product_name} is not installed."))
            continue
        names = list(times.by_name())
        columns[f"{product_name}, median / mean ms"] = [
            f"{milliseconds(median(each))} / {milliseconds(mean(each))}"
            for each in times.by_name().values()
        ]
        if trips:
            columns[f"{product_name}, round trips"] = [
                f"{mean(each):.1f}" for each in trips.by_name().values()
            ]
        goals += _ratios(product_name, times, peer)
    rows = list(zip(names, *columns.values(), strict=True))
    beside = f"{milliseconds(median(peer))} / {milliseconds(mean(peer))} ms"
    return [
        table(["Turn, and messages stored", *columns], rows),
        f"{LLAMAINDEX_ANSWERING.name}, on SQLite with {short:,} messages: {beside}.",
        targets(goals),
        *notes,
    ]


def _ratios(store: str, times: _Costs, peer: list[float]) -> Iterator[Target]:
    short, medium, _ = times.warm
    for statistic, goal in (median, 8), (mean, 6):
        what = f"{store}: LlamaIndex `Memory` ÷ a turn at {short:,}, {statistic.__name__}"
        yield at_least(goal, what, statistic(peer) / statistic(times.warm[short]))
    growth = median(times.warm[medium]) / median(times.warm[short])
    yield at_most(1.4, f"{store}: a turn at {medium:,} ÷ at {short:,}", growth)
    for size, goal in zip(times.first, _FIRST_TURN_GOALS, strict=True):
        ratio = median(times.first[size]) / median(times.first_without_recall[size])
        yield at_most(goal, f"{store}: a first turn ÷ with `recall=False`, at {size:,}", ratio)
    outgrown = median(times.outgrown) / median(times.rotating)
    yield at_most(6, f"{store}: caches outgrown ÷ warm", outgrown)


def _size_on_disk(run: Run, size: int) -> Target:
    history = run.history(size)
    with run.new_file() as path:
        in_fork(lambda: add_turn_by_turn(COMPACT.memory(path), history, apart=True))
        checkpoint(path)
        ratio = path.stat().st_size / len(json.dumps(history, ensure_ascii=False).encode())
    return at_most(3, f"SQLite: the file ÷ JSON at {size:,}", ratio)


def _fill(run: Run, url: str, sizes: tuple[int, ...]) -> None:
    """Copy in a session of each size, and ten more of the shortest."""
    names = [*((size, size) for size in sizes), *((n, sizes[0]) for n in range(_ROTATING))]
    for name, size in names:
        with run.stored(COMPACT.load, size) as path, SQLiteStore(path) as source:
            for key in source.keys():  # noqa: SIM118
                (generation, length, _), records = source.read(key)
                head, target = NO_LOG, key.replace(SESSION, str(name))
                for at in range(0, length, _COPIED_AT_ONCE):
                    token = f"copy{at}" if at else generation
                    batch = Batch(records[at : at + _COPIED_AT_ONCE], token, head)
                    head = open_store(url).append(target, batch)


def _times(run: Run, url: str, sizes: tuple[int, ...]) -> _Costs:
    rounds = [run.turns(number) for number in range(run.scale.rounds + 1)]
    costs = in_fork(_in_one_process, url, sizes, rounds[1:], time.perf_counter)
    for number in range(run.scale.processes):
        turns = rounds[0][4 * number :][:4]
        for size, recall, seconds in in_new_interpreter(_first_turns, url, sizes, turns):
            _note_first(costs, size, recall, seconds)
    return costs


def _round_trips(run: Run, url: str, sizes: tuple[int, ...]) -> _Costs:
    turns = run.turns(run.scale.rounds + 1)
    with Proxy(url) as proxy:
        costs = _in_one_process(proxy.url, sizes, [turns[4:]], lambda: proxy.round_trips)
        for each in _first_turns(proxy.url, sizes, turns[:4], lambda: proxy.round_trips):
            _note_first(costs, *each)
    return costs


def _note_first(costs: _Costs, size: int, recall: bool, cost: float) -> None:
    (costs.first if recall else costs.first_without_recall).setdefault(size, []).append(cost)


def _in_one_process(
    url: str, sizes: tuple[int, ...], rounds: list[list[Chat]], meter: Meter
) -> _Costs:
    costs = _Costs({size: [] for size in sizes}, {}, {}, [], [])
    for turns, size in product(rounds, sizes):
        costs.warm[size] += [_cost(COMPACT, url, size, pair, meter) for pair in turns][1:]
    for found, turns, caches in (
        (costs.rotating, rounds[0][:8], nullcontext()),
        (costs.outgrown, rounds[0][8:16], _small_caches()),
    ):
        with caches:
            steps = product(turns, range(_ROTATING))
            found += [_cost(COMPACT, url, name, pair, meter) for pair, name in steps][_ROTATING:]
    return costs


@contextmanager
def _small_caches() -> Iterator[None]:
    set_cache_sizes(sessions=1, index_megabytes=1)
    yield
    set_cache_sizes()


def _first_turns(
    url: str, sizes: tuple[int, ...], turns: list[Chat], meter: Meter = time.perf_counter
) -> list[tuple[int, bool, float]]:
    """Each has empty caches, after another conversation has connected and done the imports."""
    other = COMPACT.memory(url, f"other{time.time_ns()}")
    add_turn_by_turn(other, list(islice(chat.generated(seed=1), 80)))
    answer(other, [{"role": "user", "content": "Which order was it?"}, turns[0][1]])
    found = []
    for size, (kind, pair) in product(sizes, zip([COMPACT, NO_RECALL] * 2, turns, strict=True)):
        set_cache_sizes()
        found.append((size, kind.recall, _cost(kind, url, size, pair, meter)))
    return found


def _cost(kind: Kind, url: str | Path, name: int, pair: Chat, meter: Meter) -> float:
    before = meter()
    answer(kind.memory(url, str(name)), pair)
    return meter() - before
