"""The picture of turn time against messages stored."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.timing import VIEW_TOKENS, Subject, Times

_OURS = ["#0b5cad", "#3d9be0"]
_PEERS = ["#d1495b", "#d98a1f", "#8d5fb0", "#7a6a58"]
_GREY = "#777777"
_LABEL_GAP = 0.045  # of the height


def draw(
    path: Path, times: Times, ours: Sequence[Subject], peers: Sequence[Subject], floor: Subject
) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5.2), dpi=160, layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    sizes = sorted({size for _, size in times})
    colours = dict(zip([*ours, *peers, floor], [*_OURS, *_PEERS, _GREY], strict=True))
    ends = []
    for subject, colour in colours.items():
        xs = [size for size in sizes if (subject, size) in times]
        ys = [1000 * median(times[subject, size]) for size in xs]
        style = "--" if subject == floor else "o-"
        axes.plot(xs, ys, style, color=colour, linewidth=2.6 if subject in ours else 1.6, ms=4.5)
        if xs:
            ends.append((ys[-1], xs[-1], subject))

    # Each line is named at its end, and names that would overlap are moved up.
    low, high = axes.get_ylim()
    gap, heights = 10 ** (_LABEL_GAP * math.log10(high / low)), dict[int, float]()
    for y, x, subject in sorted(ends, key=lambda end: end[0]):
        heights[x] = max(y, heights.get(x, 0) * gap)
        axes.text(
            x * 1.12,
            heights[x],
            subject.name.replace("`", ""),
            color=colours[subject],
            va="center",
            weight="bold" if subject in ours else "normal",
        )

    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.yaxis.set_major_formatter(lambda ms, _: f"{ms / 1000:g} s" if ms >= 1000 else f"{ms:g} ms")
    axes.minorticks_off()
    axes.grid(axis="y", color="#e6e6e6")
    axes.tick_params(length=0, pad=6)
    axes.spines[:].set_visible(False)
    axes.set_xlabel("Messages stored", labelpad=8)
    title = f"Median time to add two messages and get a {VIEW_TOKENS:,}-token view"
    axes.set_title(title, loc="left", weight="bold", pad=14)
    figure.savefig(path)
