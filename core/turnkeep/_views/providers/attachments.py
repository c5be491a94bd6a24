"""Keeps a request within its provider's limits on images and bytes, which tokens don't tell."""

from collections import deque
from functools import partial, reduce
from typing import NamedTuple

from turnkeep._log.entry import Entry
from turnkeep._log.tail import Tail
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Opaque, Text
from turnkeep._messages.readable import as_text
from turnkeep._messages.references import replace_linked
from turnkeep._tokens.attachments import attachments_in, image_size
from turnkeep._tokens.models import claude_version, is_claude
from turnkeep._utils.text import shorten
from turnkeep._views.groups import adapted

_ROOM_FOR_TEXT = 2_000_000
_FIRST_CLAUDE_WITH_LONG_WINDOW = 4, 6
_LONGEST_EDGE_AMONG_MANY = 2000
_LONGEST_LABEL = 60


class _Limits(NamedTuple):
    images: int
    images_if_one_is_large: int
    bytes: int


_CLAUDE = _Limits(100, 20, 32_000_000)
_LONG_WINDOW_CLAUDE = _CLAUDE._replace(images=600)
_UNKNOWN = _Limits(100, 100, 32_000_000)
_OTHERS = _Limits(500, 500, 50_000_000)


class _Load(NamedTuple):
    """What some attachments weigh."""

    images: int = 0
    large_images: int = 0
    bytes: int = 0

    def plus(self, other: "_Load", sign: int = 1) -> "_Load":
        return _Load(*(own + sign * more for own, more in zip(self, other, strict=True)))

    def share_of(self, limits: _Limits) -> float:
        most = limits.images_if_one_is_large if self.large_images else limits.images
        return max(self.images / most, self.bytes / (limits.bytes - _ROOM_FOR_TEXT))


def within_attachment_limits(view: list[Entry], tail: Tail, model: str | None) -> list[Entry]:
    """Return the view with a label in place of its oldest attachments, if it has too many.

    They go until half of the limit is free, so that the view then stays as it is for a while.
    Pinned ones stay. The latest message loses only what a known provider would refuse.
    """
    limits, total = _limits_of(model), _Load()
    held: deque[tuple[int, _Load]] = deque()
    gone: dict[int, int] = {}
    for at, entry in enumerate(view):
        if not (entry.has_extra and (loads := entry.cached("loads", None, partial(_loads, entry)))):
            continue
        is_pinned = any(pin.position == entry.position for pin in tail.ledger.pins)
        for load in loads:
            total = total.plus(load)
            held.extend([] if is_pinned else [(at, load)])
        if total.share_of(limits) <= 1:
            continue
        while held and total.share_of(limits) > (0.5 if held[0][0] < at else 1):
            if held[0][0] == at and limits is _UNKNOWN:
                break
            oldest, load = held.popleft()
            total, gone[oldest] = total.plus(load, -1), gone.get(oldest, 0) + 1
    return [
        adapted(entry, "attachments", gone[at], partial(_labelled, gone[at], entry.ref))
        if at in gone
        else entry
        for at, entry in enumerate(view)
    ]


def _limits_of(model: str | None) -> _Limits:
    if not is_claude(model):
        return _OTHERS if model else _UNKNOWN
    version = claude_version(model or "") or (0, 0)
    is_long = version >= _FIRST_CLAUDE_WITH_LONG_WINDOW and "haiku" not in (model or "")
    return _LONG_WINDOW_CLAUDE if is_long else _CLAUDE


def _loads(entry: Entry) -> list[_Load]:
    """Return one for each part that has attachments."""
    attached = filter(None, map(attachments_in, entry.message.parts))
    return [reduce(_Load.plus, map(_load, attachments)) for attachments in attached]


def _load(part: Attachment) -> _Load:
    is_image = part.kind == "image"
    is_large = is_image and max(image_size(part) or [0]) > _LONGEST_EDGE_AMONG_MANY
    return _Load(is_image, is_large, len(part.data or part.url or ""))


def _labelled(count: int, ref: str, message: Message) -> Message:
    """Put a label in place of the first `count` parts that have attachments. Their words stay."""
    parts = list(message.parts)
    attached = [(at, found) for at, part in enumerate(parts) if (found := attachments_in(part))]
    for at, (first, *_) in attached[:count]:
        words = as_text(parts[at]) if isinstance(parts[at], Opaque) else None
        label = f"[{shorten(first.label, _LONGEST_LABEL)}, ref {ref}]"
        parts[at] = Text(text=f"{words.text}\n{label}" if words else label)
    return message.with_parts(replace_linked(message.parts, parts))
