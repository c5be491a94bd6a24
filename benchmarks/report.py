"""Results as Markdown, and their place in the manual."""

import os
import platform
import re
import sqlite3
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

_PACKAGES = [
    "turnkeep",
    "pydantic",
    "tiktoken",
    "llama-index-core",
    "langchain-core",
]


class Skipped(str):
    """Says what was not measured. A section with nothing else keeps its figures in the manual."""


class Target(NamedTuple):
    what: str
    goal: str
    measured: float
    is_met: bool


def at_least(goal: float, what: str, measured: float) -> Target:
    return Target(what, f"≥ {goal}", measured, measured >= goal)


def at_most(goal: float, what: str, measured: float) -> Target:
    return Target(what, f"≤ {goal}", measured, measured <= goal)


class Targets(str):
    """The terminal shows these with their goals, and the manual shows only `results`."""

    results: str


def targets(found: Iterable[Target]) -> Targets:
    rows = [
        [t.what, f"{t.measured:.3g}", t.goal, "met" if t.is_met else "**missed**"] for t in found
    ]
    block = Targets(table(["Comparison", "Measured", "Goal", "Result"], rows))
    block.results = table(["Comparison", "Measured"], [row[:2] for row in rows])
    return block


def for_the_manual(blocks: Iterable[str]) -> str:
    return "\n\n".join(block.results if isinstance(block, Targets) else block for block in blocks)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in [header, *rows])
    return "\n".join([head, "|---|" + "--:|" * (len(header) - 1), *body])


def milliseconds(seconds: float) -> str:
    value = seconds * 1000
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def percent(part: float, whole: int) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "–"


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return (
        f"- {model[1] if model else platform.machine()}, {os.cpu_count()} cores,"
        f" {psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}\n"
        f"- Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}\n"
        f"- {', '.join(f'{name} {version(name)}' for name in _PACKAGES)}"
    )


def replace_section(page: Path, name: str, text: str) -> None:
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = page.read_text(encoding="utf-8").partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{page} has no section from {start} to {end}")
    page.write_text(f"{before}{start}\n\n{text}\n\n{end}{after}", encoding="utf-8")
