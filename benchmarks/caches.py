"""A turn when ten times more sessions are active than the caches hold, against a warm one."""

import base64
import io
import random
import shutil
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from PIL import Image

from benchmarks import chat, outputs
from benchmarks.chat import Chat
from benchmarks.memories import take_turn
from benchmarks.processes import in_fork, in_parallel
from benchmarks.report import at_most, milliseconds, table, targets
from benchmarks.run import CHAT, CODING, Run, checkpoint
from turnkeep import CompactMemory, set_cache_sizes

_CACHED_SESSIONS, _ACTIVE_SESSIONS = 1, 10
_TOO_SMALL = {"sessions": _CACHED_SESSIONS, "index_megabytes": 1}
_LARGE_ENOUGH = {"megabytes": 4096, "index_megabytes": 4096}
_MOST_ROUNDS = 3
_OUTPUTS, _IMAGES = 10, 15


class _Session(NamedTuple):
    history: list[Chat]
    turns: list[Chat]


def measure(run: Run) -> list[str]:
    scale = run.scale
    output_bytes, image_bytes = scale.output_bytes // 50, scale.output_bytes // 10
    workloads: dict[str, Callable[[], Iterator[_Session]]] = {
        CHAT: lambda: _conversations(run, CHAT, scale.active_steps),
        CODING: lambda: _conversations(run, CODING, scale.active_steps // 5),
        f"Chat after {_OUTPUTS} outputs of {output_bytes / 1e3:,g} KB": lambda: _chats_after(
            run, _large_output, _OUTPUTS, output_bytes
        ),
        f"Chat after {_IMAGES} images of {image_bytes / 1e3:,g} KB": lambda: _chats_after(
            run, _image, _IMAGES, image_bytes
        ),
    }
    rows, goals = [], []
    for workload, new_sessions in workloads.items():
        sessions = list(islice(new_sessions(), _ACTIVE_SESSIONS))
        with run.new_file() as path:
            in_parallel([(_load, path, n, each.history) for n, each in enumerate(sessions)])
            checkpoint(path)
            for recall, name in (False, f"{workload}, `recall=False`"), (True, workload):
                warm, cold = (
                    in_fork(_take_turns, run, path, sessions, recall, sizes)
                    for sizes in (_LARGE_ENOUGH, _TOO_SMALL)
                )
                cells = (
                    f"{milliseconds(median(t))} / {milliseconds(mean(t))}" for t in (warm, cold)
                )
                rows.append([name, *cells])
                what = f"{name}: median turn, outgrown ÷ warm"
                goals.append(
                    at_most(6 if workload == CHAT else 10, what, median(cold) / median(warm))
                )
    return [table(["Median / mean, ms", "Warm", "Caches outgrown"], rows), targets(goals)]


def _conversations(run: Run, conversation: str, length: int) -> Iterator[_Session]:
    steps = run.steps(conversation)
    [opening] = islice(steps, 1)
    while True:
        history = [opening, *islice(steps, length)]
        yield _Session(history, list(islice(steps, min(run.scale.rounds + 1, _MOST_ROUNDS))))


def _chats_after(
    run: Run, large: Callable[[int, int], Chat], count: int, size: int
) -> Iterator[_Session]:
    for number, session in enumerate(_conversations(run, CHAT, 0)):
        seeds = range(number * count, (number + 1) * count)
        yield _Session([*session.history, *(large(size, seed) for seed in seeds)], session.turns)


def _large_output(size: int, seed: int) -> Chat:
    return [
        chat.tool_call(str(seed), "read_log", {"day": seed}),
        chat.tool_result(str(seed), outputs.log(size, seed)),
        {"role": "assistant", "content": "Some requests failed that day."},
        {"role": "user", "content": "Look at the next day."},
    ]


def _image(size: int, seed: int) -> Chat:
    side, png = round((size / 3) ** 0.5), io.BytesIO()
    noise = random.Random(seed).randbytes(3 * side * side)
    Image.frombytes("RGB", (side, side), noise).save(png, "PNG", compress_level=0)
    url = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    parts = [{"type": "text", "text": "Here."}, {"type": "image_url", "image_url": {"url": url}}]
    return [{"role": "assistant", "content": "Send a photo."}, {"role": "user", "content": parts}]


def _load(path: Path, number: int, history: list[Chat]) -> None:
    memory = CompactMemory(str(number), store=path)
    for step in history:
        memory.add(*step)


def _take_turns(
    run: Run, loaded: Path, sessions: list[_Session], recall: bool, cache_sizes: dict[str, int]
) -> list[float]:
    """The sessions speak in rotation, on a copy of the file. The first round fills the caches."""
    set_cache_sizes(**cache_sizes)
    seconds = []
    with run.new_file() as path:
        shutil.copyfile(loaded, path)
        for turns in zip(*(session.turns for session in sessions), strict=True):
            for number, step in enumerate(turns):
                started = time.perf_counter()
                take_turn(CompactMemory(str(number), store=path, recall=recall), step)
                seconds.append(time.perf_counter() - started)
    return seconds[len(sessions) :]
