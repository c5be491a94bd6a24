"""`import turnkeep`, against the least that a library built on pydantic could take."""

import os
import subprocess
import sys
from statistics import median

from benchmarks.report import at_most, milliseconds, table, targets
from benchmarks.run import Run

_TURNKEEP = "import turnkeep"
_PYDANTIC = "from pydantic import BaseModel\nclass Model(BaseModel):\n    text: str"
_TIMED = "import time\nstarted = time.perf_counter()\n{}\nprint(time.perf_counter() - started)"


def measure(run: Run) -> list[str]:
    environment = os.environ | {
        "PYTHONPYCACHEPREFIX": str(run.folder / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
    }

    def seconds(code: str) -> float:
        command = [sys.executable, "-c", _TIMED.format(code)]
        return float(subprocess.check_output(command, env=environment))

    # The first pair writes the bytecode.
    _, *pairs = [
        (seconds(_TURNKEEP), seconds(_PYDANTIC)) for _ in range(1 + 2 * run.scale.processes)
    ]
    ours, theirs = map(median, zip(*pairs, strict=True))
    rows = [
        ["`import turnkeep`", milliseconds(ours)],
        ["Import pydantic and define a model", milliseconds(theirs)],
    ]
    return [
        table(["In a new interpreter", "Median, ms"], rows),
        targets([at_most(1.5, "turnkeep ÷ pydantic", ours / theirs)]),
    ]
