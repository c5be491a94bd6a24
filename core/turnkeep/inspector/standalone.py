"""The inspector as one HTML page that needs nothing else."""

import base64
import hashlib
import json
from typing import Any

from turnkeep.inspector.breaks import shared_start
from turnkeep.inspector.cards import Card
from turnkeep.inspector.chart import SessionChart
from turnkeep.inspector.glossary import CAUSES, FATES, ITEM_STATES, MARKS, OTHER_MARK
from turnkeep.inspector.markup import asset, encodable, escaped, filled
from turnkeep.inspector.moment import Situation
from turnkeep.inspector.timeline import Timeline
from turnkeep.memories.base import Memory

_STYLES = "cards.css", "page.css", "overview.css", "panes.css"

# They share one scope, and each builds on those before it.
_SCRIPTS = (
    *("elements.js", "session.js", "quotes.js", "search.js", "list.js", "text.js", "rows.js"),
    *("losses.js", "transcript.js", "view.js", "overview.js", "profile.js", "answer.js", "page.js"),
)


def page(memory: Memory) -> str:
    """One HTML page with the transcript, the view at each model call, and search.

    Save it as UTF-8. It makes no network request.

    Args:
        memory: The memory whose session to show.
    """
    timeline = Timeline(memory)
    calls = timeline.calls()
    chart = SessionChart(timeline, calls)
    call_numbers = {length: number for number, length in enumerate(calls, 1)}
    situations: dict[Situation, int] = {}
    steps, before = [], list[int]()
    for moment in timeline.moments(calls):
        chart.plot(moment)
        step = moment._asdict() | {
            "call": call_numbers[moment.length],
            "view": _splice(before, moment.view),
            "situation": situations.setdefault(moment.situation, len(situations)),
        }
        steps.append(list(step.values()))
        before = moment.view
    data = {
        "messageCount": len(timeline.transcript),
        "cards": list(map(_without_defaults, timeline.cards)),
        "rewinds": timeline.rewinds,
        "exceptions": timeline.exceptions,
        "situations": [each._asdict() for each in situations],
        "stepFields": list(step),
        "steps": steps,
        "fates": {name: fate._asdict() for name, fate in FATES.items()},
        "profile": [item._asdict() for item in timeline.profile.items],
        "profileCards": timeline.profile.cards,
        "itemStates": {name: state._asdict() for name, state in ITEM_STATES.items()},
        "causes": CAUSES,
        "marks": MARKS,
        "otherMark": OTHER_MARK,
    }
    style, script = ("\n".join(map(asset, names)) for names in (_STYLES, _SCRIPTS))
    scope = "".join(f" · {name}={value}" for name, value in memory.scope.items())
    return filled(
        "page.html",
        session=escaped(memory.session_id),
        address=escaped(f"{type(memory).__name__} · {memory.key}{scope}"),
        chart=chart.svg('width="100%" height="100%"'),
        data=_inert_json(data),
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
    )


def _splice(before: list[int], after: list[int]) -> tuple[list[int], int, int, list[int]]:
    """`head, start, stop, tail` such that `after == head + before[start:stop] + tail`.

    This keeps the page small. Views change at their ends, so we seek from the middle.
    """
    middle = len(before) // 2
    if not before or before[middle] not in after:
        return after, 0, 0, []
    twin = after.index(before[middle])
    left = shared_start(before[:middle][::-1], after[:twin][::-1])
    right = shared_start(before[middle:], after[twin:])
    return after[: twin - left], middle - left, middle + right, after[twin + right :]


def _without_defaults(card: Card) -> dict[str, Any]:
    defaults = Card._field_defaults.items()
    return dict(field for field in card._asdict().items() if field not in defaults)


def _inert_json(data: object) -> str:
    """With no `<`, nothing in it can end the element that holds it."""
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return encodable(text).replace("<", "\\u003c")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
