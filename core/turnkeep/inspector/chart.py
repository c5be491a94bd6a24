"""Tokens by turn, as SVG. Its own colours suit light and dark, so it needs no style sheet."""

from collections.abc import Sequence
from itertools import accumulate, groupby
from urllib.parse import quote

from turnkeep.inspector.timeline import Moment, Timeline

Point = tuple[int, int]
"""A number of messages, and of tokens."""

VIEW, DIGEST, QUIET = "#1f9488", "#e39b1b", "#868e96"

_WIDTH, _HEIGHT = 600, 200


class SessionChart:
    """Takes the moments one by one, because all their views together can be large."""

    def __init__(self, timeline: Timeline) -> None:
        self._stored = list(accumulate((card.tokens for card in timeline.transcript), initial=0))
        self._view: list[Point] = []
        self._digest: list[Point] = []
        self._limit: list[Point] = []

    def plot(self, moment: Moment) -> None:
        self._view.append((moment.at, moment.tokens))
        self._digest.append((moment.at, moment.digest.tokens if moment.digest else 0))
        if (budget := moment.situation.budget).unit == "tokens":
            self._limit.append((moment.at, budget.limit))

    def svg(self, size: str) -> str:
        """The scale suits the view. The transcript's line leaves by the top."""
        peak = max(tokens for _, tokens in self._view)
        limit = self._limit[-1][1] if self._limit else 0
        shows_limit = 0 < limit <= 4 * peak
        level = max(peak, limit * shows_limit)
        plot = Plot(len(self._stored) - 1, level)
        plot.area(self._view, self._digest, VIEW)
        plot.area(self._digest, [(at, 0) for at, _ in self._digest], DIGEST)
        plot.line(list(enumerate(self._stored)), QUIET, dashes="1 4")
        plot.line(self._view, VIEW)
        if shows_limit:
            plot.line(self._limit, QUIET, dashes="5 4")
            plot.label(limit, f"limit {limit:,}")
        else:
            plot.rule(peak, f"peak {peak:,}")
        return plot.svg(size)


class Plot:
    """Stretches to any size, while its strokes and labels keep theirs."""

    def __init__(self, messages: int, tokens: int) -> None:
        self._messages, self._top = max(1, messages), 1.25 * max(1, tokens)
        self._paths: list[str] = []
        self._labels: list[str] = []

    def line(self, points: Sequence[Point], colour: str, dashes: str = "none") -> None:
        self._paths.append(
            f'<path d="M{self._path(points)}" fill="none" stroke="{colour}"'
            f' stroke-width="1.5" stroke-dasharray="{dashes}" stroke-linejoin="round"'
            ' stroke-linecap="round" vector-effect="non-scaling-stroke"/>'
        )

    def area(self, above: Sequence[Point], below: Sequence[Point], colour: str) -> None:
        self._paths.append(
            f'<path d="M{self._path(above)} {self._path(below[::-1])}z"'
            f' fill="{colour}" fill-opacity=".28"/>'
        )

    def rule(self, tokens: int, text: str) -> None:
        self.line([(0, tokens), (self._messages, tokens)], QUIET, dashes="5 4")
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
        """Of points that share a column, the highest. Level stretches keep only their ends."""
        columns = groupby(points, key=lambda point: round(_WIDTH * point[0] / self._messages))
        drawn: list[Point] = []
        for x, column in columns:
            y = round(_HEIGHT * (1 - max(tokens for _, tokens in column) / self._top))
            if len(drawn) > 1 and drawn[-1][1] == drawn[-2][1] == y:
                drawn.pop()
            drawn.append((x, y))
        return " ".join(f"{x},{y}" for x, y in drawn)


def as_image(svg: str, description: str) -> str:
    """Notebook viewers remove inline SVG, but keep images."""
    source = quote(svg.replace('"', "'"), safe=" ,'=/:")
    return f'<img alt="{description}" src="data:image/svg+xml,{source}">'
