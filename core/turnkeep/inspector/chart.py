"""Sizes of views, as SVG. Its own colours suit light and dark, so it needs no style sheet."""

from collections.abc import Sequence
from itertools import accumulate, groupby
from urllib.parse import quote

from turnkeep.inspector.moment import Moment
from turnkeep.inspector.timeline import Timeline

Point = tuple[int, int]
"""A number of calls or messages, and one of tokens."""

VIEW, DIGEST, CACHED, QUIET = "#1f9488", "#e39b1b", "#4c7fe0", "#868e96"

_WIDTH, _HEIGHT = 600, 200
_CROWDED_GRAIN = 4  # the width that shares one point, where there are more columns than pixels


class SessionChart:
    """Takes the moments one by one, because all their views together can be large."""

    def __init__(self, timeline: Timeline, calls: Sequence[int]) -> None:
        self._totals = list(accumulate((card.tokens for card in timeline.transcript), initial=0))
        self._columns = {length: column for column, length in enumerate(calls)}
        self._stored: list[Point] = []
        self._view: list[Point] = []
        self._digest: list[Point] = []
        self._cached: list[Point] = []
        self._limit: list[Point] = []

    def plot(self, moment: Moment) -> None:
        """Each call has a column, so it is drawn at both edges of that."""
        column = self._columns[moment.length]
        for x in (column, column + 1):
            self._stored.append((x, self._totals[moment.at]))
            self._view.append((x, moment.tokens))
            self._digest.append((x, moment.digest_tokens))
            self._cached.append((x, moment.cached_tokens))
            self._limit += [(x, each.limit) for each in moment.gauges if each.unit == "tokens"]

    def svg(self, size: str, *, with_cached: bool = True) -> str:
        """The scale suits the view. The transcript's line leaves by the top."""
        peak = max(tokens for _, tokens in self._view)
        limit = self._limit[-1][1] if self._limit else 0
        shows_limit = 0 < limit <= 4 * peak
        plot = Plot(len(self._columns), max(peak, limit) if shows_limit else peak)
        plot.area(self._view, self._digest, VIEW)
        plot.area(self._digest, [(x, 0) for x, _ in self._digest], DIGEST)
        plot.line(self._stored, QUIET, dashes="1 4")
        if with_cached:
            plot.line(self._cached, CACHED, width=1)
        plot.line(self._view, VIEW)
        if shows_limit:
            plot.line(self._limit, QUIET, dashes="5 4", width=1)
            plot.label(limit, f"limit {limit:,}")
        else:
            plot.rule(peak, f"peak {peak:,}")
        return plot.svg(size)


class Plot:
    """Stretches to any size, while its strokes and labels keep theirs."""

    def __init__(self, columns: int, tokens: int) -> None:
        self._columns, self._top = max(1, columns), 1.25 * max(1, tokens)
        self._paths: list[str] = []
        self._labels: list[str] = []

    def line(
        self, points: Sequence[Point], colour: str, dashes: str = "none", width: float = 1.5
    ) -> None:
        self._paths.append(
            f'<path d="M{self._path(points)}" fill="none" stroke="{colour}"'
            f' stroke-width="{width}" stroke-dasharray="{dashes}" stroke-linejoin="round"'
            ' stroke-linecap="round" vector-effect="non-scaling-stroke"/>'
        )

    def area(self, above: Sequence[Point], below: Sequence[Point], colour: str) -> None:
        self._paths.append(
            f'<path d="M{self._path(above)} {self._path(below[::-1])}z"'
            f' fill="{colour}" fill-opacity=".28"/>'
        )

    def rule(self, tokens: int, text: str) -> None:
        self.line([(0, tokens), (self._columns, tokens)], QUIET, dashes="5 4", width=1)
        self.label(tokens, text)

    def label(self, tokens: int, text: str) -> None:
        self._labels.append(
            f'<text y="{1 - tokens / self._top:.1%}" dy="-6"'
            f' fill="{QUIET}" font-family="system-ui,sans-serif" font-size="11">{text}</text>'
        )

    def svg(self, size: str) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size}>'
            f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none">'
            f"{''.join(self._paths)}</svg>{''.join(self._labels)}</svg>"
        )

    def _path(self, points: Sequence[Point]) -> str:
        """Two points at one x are a step. More are drawn as their mean, or they would be a blot."""
        grain = 1 if self._columns <= _WIDTH else _CROWDED_GRAIN
        by_x = groupby(points, lambda it: grain * round(_WIDTH / grain * it[0] / self._columns))
        drawn: list[Point] = []
        for x, together in by_x:
            sizes = [tokens for _, tokens in together]
            for size in dict.fromkeys(sizes if len(sizes) <= 2 else [sum(sizes) // len(sizes)]):
                y = round(_HEIGHT * (1 - size / self._top))
                if len(drawn) > 1 and drawn[-1][1] == drawn[-2][1] == y:
                    drawn.pop()  # a level stretch needs only its ends
                drawn.append((x, y))
        return " ".join(f"{x},{y}" for x, y in drawn)


def as_image(svg: str, description: str) -> str:
    """Notebook viewers remove inline SVG, but keep images."""
    source = quote(svg.replace('"', "'"), safe=" ,'=/:")
    return f'<img alt="{description}" src="data:image/svg+xml,{source}">'
