"""A memory as it displays itself in Jupyter.

There is no script and no id, and the elements are such that it still reads well in a viewer that
removes the style too.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import TypeVar

from turnkeep._utils.text import counted, shorten
from turnkeep.inspector.cards import Block, Card
from turnkeep.inspector.chart import SessionChart, as_image
from turnkeep.inspector.glossary import CAUSES, FATES, ITEM_STATES, MARKS, OTHER_MARK
from turnkeep.inspector.markup import escaped, filled, in_notebook
from turnkeep.inspector.moment import Moment
from turnkeep.inspector.profile import TrackedItem
from turnkeep.inspector.reasons import Gauge
from turnkeep.inspector.timeline import Timeline
from turnkeep.memories.base import Memory

T = TypeVar("T")

# Outputs are saved in the notebook, so a long session is shown in part.
_CHART_CALLS = 150
_MOST_IN_A_ROW = 60
_MOST_CHARS = 20_000
_PREVIEW_CHARS = 64


def notebook_html(memory: Memory) -> str:
    """The transcript beside the latest view, with a chart of the view's size at each model call.

    Args:
        memory: The memory whose session to show.
    """
    timeline = Timeline(memory)
    calls = timeline.calls()
    # The last call is always among them: what can be cached is measured against it.
    charted = calls[: -2 : 1 + len(calls) // _CHART_CALLS] + calls[-2:]
    chart = SessionChart(timeline, charted)
    for moment in timeline.moments(charted):
        chart.plot(moment)
    latest, situation = _Latest(timeline, moment), moment.situation
    facts = [] if moment.folds_past is None else [counted(situation.folds, "fold")]
    facts.append(f"{counted(moment.cached_tokens, 'token')} cacheable")
    facts += (CAUSES[cause] for cause in moment.causes)
    when = {
        length: f"{'at' if len(charted) == len(calls) else 'by'} call {number:,}"
        for number, length in enumerate(calls, 1)
    }
    body = filled(
        "notebook.html",
        session=escaped(memory.session_id),
        kind=escaped(type(memory).__name__),
        gauges="".join(map(_gauge, moment.gauges)),
        facts=" · ".join(facts),
        chart=as_image(chart.svg('width="600" height="96"', with_cached=False), "Tokens by call"),
        profile=_profile(timeline.profile.items, when | {calls[-1]: "now"}),
        stored=_size(moment.at, sum(card.tokens for card in timeline.transcript)),
        shown=_size(moment.messages, moment.tokens),
        transcript=latest.transcript(),
        view=escaped(situation.error) or _some(moment.view, latest.card),
    )
    return in_notebook(body, "cards.css", "notebook.css")


class _Latest:
    """Writes the two panes for the last moment."""

    def __init__(self, timeline: Timeline, moment: Moment) -> None:
        self._timeline, self._moment = timeline, moment
        view = {number: timeline.cards[number] for number in moment.view}
        self._shown = {_index(number, card): card for number, card in view.items()}
        self._recalled = {index for card in view.values() for index in card.quotes}

    def transcript(self) -> str:
        """Runs of messages with one fate. Those that left the view are closed."""
        runs = groupby(range(self._moment.at), self._fate)
        return _some([(fate, list(indexes)) for fate, indexes in runs], self._section)

    def card(self, number: int) -> str:
        card = self._timeline.cards[number]
        marks = self._marks(_index(number, card))
        size = " · ".join(filter(None, [card.ref, counted(card.tokens, "token")]))
        name = f' <small class="name">{escaped(card.name)}</small>' if card.name else ""
        reasons = " ".join(MARKS.get(mark, OTHER_MARK) for mark in card.marks)
        return (
            f'<div class="card {card.role}"><div class="heading"><b class="role">{card.role}</b>'
            f'{name}{_tags(marks)} <small class="ref">{size}</small></div>'
            f"{_blocks(card)}{_reason(reasons)}{self._original(card)}</div>"
        )

    def _fate(self, index: int) -> str:
        if index in self._shown:
            return "shown"
        return self._timeline.fate_outside_view(index, self._moment)

    def _marks(self, index: int) -> list[str]:
        situation = self._moment.situation
        kept = {
            "pinned": index in situation.pinned,
            "brought back": index in self._shown
            and any(start <= index < stop for start, stop in situation.expanded),
            "recalled": index in self._recalled,
        }
        card = self._shown.get(index) or self._timeline.cards[index]
        return [*card.marks, *(mark for mark, applies in kept.items() if applies)]

    def _section(self, run: tuple[str, list[int]]) -> str:
        fate, indexes = run
        title, reason = FATES[fate]
        if fate == "shown":  # the view's size stands above the view, and only there
            opening, size = 'class="section in" open', counted(len(indexes), "message")
        else:
            opening = f'class="section {"folded" if fate == "folded" else "gone"}"'
            size = _size(len(indexes), sum(self._timeline.cards[at].tokens for at in indexes))
        return (
            f'<details {opening}><summary class="fate"><b>{title}</b> <small>{size}</small>'
            f"{_reason(reason)}</summary>\n{_some(indexes, self._row)}</details>"
        )

    def _row(self, index: int) -> str:
        card = self._timeline.cards[index]
        text = " ".join(f"{block.name} {block.text[:200]}".strip() for block in card.blocks)
        return (
            f'<details class="row {card.role}"><summary class="line">'
            f'<small class="ref">{card.ref}</small> <b class="role">{card.role}</b>'
            f"{_tags(self._marks(index))}"
            f' <span class="preview">{escaped(shorten(text, _PREVIEW_CHARS))}</span></summary>'
            f'<div class="whole">{_blocks(card)}</div></details>'
        )

    def _original(self, card: Card) -> str:
        if card.original is None or not card.marks:
            return ""
        whole = self._timeline.cards[card.original]
        summary = f"<summary>Original · {counted(whole.tokens, 'token')}</summary>"
        return f'<details class="originals">{summary}{_blocks(whole)}</details>'


def _index(number: int, card: Card) -> int:
    """A changed copy goes by its original's index, and any other card by its own number."""
    return number if card.original is None else card.original


def _some(items: Sequence[T], write: Callable[[T], str]) -> str:
    """The first few and the latest."""
    if (omitted := len(items) - _MOST_IN_A_ROW) <= 0:
        return "\n".join(map(write, items))
    first = _MOST_IN_A_ROW // 6
    gap = (
        f'<p class="omitted">{omitted:,} more. <code>turnkeep.inspector.page</code> shows all.</p>'
    )
    return "\n".join([*map(write, items[:first]), gap, *map(write, items[first + omitted :])])


def _profile(items: Sequence[TrackedItem], when: Mapping[int, str]) -> str:
    """`when` names the call at each length of the log."""

    def row(item: TrackedItem) -> str:
        changes = " · ".join(
            f"{ITEM_STATES[state].title} {when[length]}" for length, state, _ in item.changes
        )
        text = escaped(item.text)
        text = f"<s>{text}</s>" if item.has_left else text
        origin = escaped(" ".join(filter(None, [item.origin, item.ref])))
        return f'<p class="item" dir="auto">{text} <small>{origin} · {changes}</small></p>'

    if not items:
        return ""
    size = counted(sum(not item.has_left for item in items), "item")
    return (
        f'<details class="section items" open><summary class="fate"><b>Profile</b>'
        f" <small>{size}</small></summary>\n{_some(items, row)}</details>"
    )


def _gauge(gauge: Gauge) -> str:
    meter = f'<meter value="{gauge.used}" max="{gauge.limit}" title="Limit used"></meter>'
    binds = _tags(["binds"]) if gauge.binds else ""
    return f"<big><b>{gauge.used:,}</b></big> of {gauge.limit:,} {gauge.unit}{binds} {meter} "


def _tags(marks: Iterable[str]) -> str:
    return "".join(f' <i class="tag {mark.replace(" ", "-")}">{mark}</i>' for mark in marks)


def _reason(text: str) -> str:
    return f'<small class="reason">{text}</small>' if text else ""


def _blocks(card: Card) -> str:
    return "".join(map(_block, card.blocks))


def _block(block: Block) -> str:
    name = f"<b>{escaped(block.name)}</b> " if block.name else ""
    text = escaped(block.text[:_MOST_CHARS]).replace("\n", "<br>")
    if (rest := len(block.text) - _MOST_CHARS) > 0:
        text += f' <i class="omitted">and {counted(rest, "more character")}</i>'
    return f'<div class="block {block.kind}" dir="auto">{name}{text}</div>'


def _size(messages: int, tokens: int) -> str:
    return f"{counted(messages, 'message')} · {counted(tokens, 'token')}"
