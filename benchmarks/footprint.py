"""Bytes on disk, and the memory of a process that serves many sessions."""

import json
from pathlib import Path

import psutil

from benchmarks.chat import Chat
from benchmarks.memories import COMPACT, KINDS, Kind, add_turn_by_turn, answer
from benchmarks.processes import in_fork, in_new_interpreter
from benchmarks.report import at_most, table, targets
from benchmarks.run import Run, checkpoint


def measure(run: Run) -> list[str]:
    sizes, sessions = run.scale.disk_sizes, run.scale.resident_sessions
    as_json = [len(json.dumps(run.history(size), ensure_ascii=False).encode()) for size in sizes]
    files = {
        kind.title: [_file_bytes(run, kind, size) for size in sizes] for kind in (*KINDS, COMPACT)
    }
    marks = [sessions // 10, sessions // 2, sessions]
    with run.new_file() as path:
        resident = in_new_interpreter(_resident_bytes, path, run.turns(0), marks)

    goals = [
        at_most(
            3 if name == COMPACT.title else 2,
            f"{name}: file ÷ JSON at {sizes[-1]:,} messages",
            found[-1] / as_json[-1],
        )
        for name, found in files.items()
    ]
    flat = f"Resident memory: {marks[-1]:,} ÷ {marks[0]:,} sessions"
    return [
        table(
            ["Bytes", *(f"{size:,} messages" for size in sizes)],
            [[name, *(f"{n:,}" for n in row)] for name, row in {"JSON": as_json, **files}.items()],
        ),
        table(
            ["Process", *(f"{mark:,} sessions" for mark in marks)],
            [["Resident memory, MB", *(f"{n / 1e6:.1f}" for n in resident)]],
        ),
        targets([*goals, at_most(1.1, flat, resident[-1] / resident[0])]),
    ]


def _file_bytes(run: Run, kind: Kind, size: int) -> int:
    """Added turn by turn, as a bulk load would store fewer folds."""
    history = run.history(size)
    with run.new_file() as path:
        in_fork(lambda: add_turn_by_turn(kind.memory(path), history, apart=kind.recall))
        checkpoint(path)
        return path.stat().st_size


def _resident_bytes(path: Path, turns: list[Chat], marks: list[int]) -> list[int]:
    resident = []
    for number in range(1, marks[-1] + 1):
        answer(COMPACT.memory(path, f"session-{number}"), turns[number % len(turns)])
        if number in marks:
            resident.append(psutil.Process().memory_info().rss)
    return resident
