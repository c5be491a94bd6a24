"""Timing turns in interleaved rounds."""

import time
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from benchmarks import tokens
from benchmarks.chat import Chat
from benchmarks.processes import in_fork
from benchmarks.run import Load, Run

VIEW_TOKENS = 4_000
SESSION = "benchmark"
TOO_SLOW_SECONDS = 12
_SLOW_TURN_SECONDS = 2  # beside this, opening a connection is nothing

Turn = Callable[[Chat], Sized]
"""Adds a user's and an assistant's message, and returns the view."""


@dataclass(frozen=True)
class Subject:
    name: str
    load: Load
    open: Callable[[Path], Turn]
    folds: bool = False
    """Whether its view grows for some turns and then shrinks at once."""
    is_peer: bool = False


Times = dict[tuple[Subject, int], list[float]]


def time_turns(run: Run, subjects: Sequence[Subject], sizes: Sequence[int]) -> Times:
    """The seconds of each turn. A size at which a peer is too slow is left out."""
    tokens.encoding()  # loaded here, so that no child has to
    run.load([subject.load for subject in subjects], sizes)
    scale = run.scale
    times: Times = {(subject, size): [] for size in sizes for subject in subjects}
    for number in range(scale.rounds):
        for (subject, size), so_far in list(times.items()):
            has_enough = (
                subject.is_peer
                and len(so_far) >= scale.least_turns
                and sum(so_far) > scale.rounds * scale.round_seconds
            )
            if has_enough or (subject, size) not in times:
                continue
            try:
                so_far += _round(run, subject, size, number)
            except TimeoutError:
                times = {(s, n): t for (s, n), t in times.items() if s != subject or n < size}
    return times


def _round(run: Run, subject: Subject, size: int, number: int) -> list[float]:
    scale, turns = run.scale, run.turns(number)

    def play(path: Path) -> list[float]:
        turn, seconds, lengths = subject.open(path), [], []
        for pair in turns:
            started = time.perf_counter()
            lengths.append(len(turn(pair)))
            seconds.append(time.perf_counter() - started)
            is_late = seconds[0] > _SLOW_TURN_SECONDS or sum(seconds[1:]) > scale.round_seconds
            if subject.is_peer and is_late:
                break
        if not all(lengths):
            raise ValueError(f"{subject.name} gave an empty view")
        # The first turn opens the connection, and counts only if it is so slow as to be the last.
        return (subject.folds and whole_cycles(seconds, lengths)) or seconds[1:] or seconds

    timeout = TOO_SLOW_SECONDS if subject.is_peer else None
    with run.stored(subject.load, size) as path:
        return in_fork(play, path, timeout=timeout)


def folding_turns(view_lengths: Sequence[int]) -> list[int]:
    """The turns in which the view did not simply grow by the two new messages."""
    steps = enumerate(pairwise(view_lengths), 1)
    return [turn for turn, (before, after) in steps if after < before + 2]


def whole_cycles(seconds: list[float], view_lengths: Sequence[int]) -> list[float]:
    """From after the first fold through the last, so that folds have their true share."""
    folds = folding_turns(view_lengths)
    return seconds[folds[0] + 1 : folds[-1] + 1] if folds else []
