"""The `cache_control` marks on stored messages, of which Anthropic takes four in a request."""

from functools import partial
from typing import Any

from turnkeep._log.entry import Entry
from turnkeep._messages.blocks import FREE_KEYS
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Part

_MOST_MARKS = 4
# Where there are more, one is left over for the prompt or tools that a view does not hold.
_MARKS_KEPT = 3
_MARK = "cache_control"


def with_few_marks(view: list[Entry]) -> list[Entry]:
    """The system message's mark outlasts every fold, and the latest ones cover the most."""
    marked = [at for at, entry in enumerate(view) if entry.has_extra and _mark_count(entry)]
    if sum(_mark_count(view[at]) for at in marked) <= _MOST_MARKS:
        return view
    shown, left = list(view), _MARKS_KEPT
    for at in sorted(marked, key=lambda at: (view[at].role != "system", -at)):
        entry = view[at]
        keep = min(left, 1)
        left -= keep
        if _mark_count(entry) > keep:
            shown[at] = entry.cached("unmarked", keep, partial(_with_marks, entry, keep))
    return shown


def without_marks(message: Message) -> Message:
    return _Marks(keep=0).thinned(message)


def _with_marks(entry: Entry, keep: int) -> Entry:
    shown = entry.shown_as(_Marks(keep).thinned(entry.message), "unmarked")
    shown.joined, shown.covers = entry.joined, entry.covers
    return shown


def _mark_count(entry: Entry) -> int:
    def count() -> int:
        marks = _Marks(keep=0)
        marks.thinned(entry.message)
        return marks.seen

    return entry.cached("marks", None, count)


class _Marks:
    """Goes through one message from its end, and takes out the marks after the first `keep`."""

    def __init__(self, keep: int) -> None:
        self.keep, self.seen = keep, 0

    def thinned(self, message: Message) -> Message:
        extra = self._data(message.extra)
        parts = [kept for part in reversed(message.parts) if (kept := self._part(part))]
        if self.seen <= self.keep:
            return message
        return message.model_copy(update={"extra": extra, "parts": tuple(reversed(parts))})

    def _part(self, part: Part) -> Part | None:
        block = part.extra.get("block")
        # LlamaIndex's and Bedrock's marks are blocks of their own.
        if isinstance(block, dict) and (
            block.get("block_type") == "cache" or "cachePoint" in block
        ):
            return part if self._keeps_next() else None
        return part.model_copy(update={"extra": self._data(part.extra)}) if part.extra else part

    def _data(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self._data(item) for item in reversed(node)][::-1]
        if not isinstance(node, dict):
            return node
        drop = isinstance(node.get(_MARK), dict) and not self._keeps_next()
        return {
            key: value if key in FREE_KEYS else self._data(value)
            for key, value in node.items()
            if not (drop and key == _MARK)
        }

    def _keeps_next(self) -> bool:
        self.seen += 1
        return self.seen <= self.keep
