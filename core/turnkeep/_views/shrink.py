"""Shortens what stays in a view: arguments as JSON, outputs and other text to their ends."""

import json
from functools import cache, partial
from itertools import islice
from typing import Any

from turnkeep._log.entry import Entry
from turnkeep._messages.parts import Attachment, Opaque, Part, Reasoning, Text, ToolCall
from turnkeep._messages.readable import readable_text
from turnkeep._messages.references import replace_linked
from turnkeep._tokens.attachments import attachment_tokens
from turnkeep._tokens.meter import Meter, most_that_fits
from turnkeep._utils.json_data import parsed_if_json
from turnkeep._utils.text import clip, shorten
from turnkeep._views.groups import Group, flatten
from turnkeep._views.large_outputs import cut_output, output_summary
from turnkeep._views.providers.rules import DEEPSEEK, rules_of

_LEAST_TEXT_CHARS = 56  # enough to tell what was asked, with a ref
_MOST_CHARS_PER_TOKEN = 16
_LEAST_STRING_CHARS = 24


def size_of(groups: list[Group], meter: Meter) -> int:
    return sum([entry.size(meter) for group in groups for entry in group])


def shrunk(groups: list[Group], room: int, meter: Meter) -> list[Group] | None:
    """The groups within `room`, the longest parts giving way first. None if that is impossible."""
    if size_of(groups, meter) <= room:
        return groups

    def shrink() -> list[Group] | None:
        most = max(0, room) * _MOST_CHARS_PER_TOKEN
        within = cache(partial(capped, groups))
        smaller = within(most_that_fits(lambda chars: size_of(within(chars), meter), most, room))
        return smaller if size_of(smaller, meter) <= room else None

    entries, inputs = flatten(groups), (room, meter, [*map(tuple, groups)])
    return entries[-1].cached("shrunk", inputs, shrink) if entries else None


def capped(groups: list[Group], chars: int) -> list[Group]:
    """With no part much longer than `chars`. At 0, as small as they can be."""
    return [[_capped(entry, chars) for entry in group] for group in groups]


def _capped(entry: Entry, chars: int) -> Entry:
    message, text = entry.message, entry.message.text
    if entry.source and "summarised" in entry.changes:
        if len(text) > chars:  # a summary is made shorter from the output itself
            message = message.with_text(output_summary(entry.source, chars))
    elif entry.role == "tool":
        if len(text) > max(chars, _LEAST_STRING_CHARS):
            message = message.with_text(cut_output(entry, chars))
    elif len(text) > max(chars, _LEAST_TEXT_CHARS):
        message = message.with_text(clip(text, max(chars, _LEAST_TEXT_CHARS), entry.ref))
    parts = [_capped_part(part, chars, entry) for part in message.parts]
    if message is entry.message and all(a is b for a, b in zip(parts, message.parts, strict=True)):
        return entry
    return entry.shown_as(message.with_parts(replace_linked(message.parts, parts)), "shortened")


def _capped_part(part: Part, chars: int, entry: Entry) -> Part:
    if isinstance(part, ToolCall) and len(part.arguments) > max(chars, _LEAST_STRING_CHARS):
        arguments = entry.cached(f"arguments {id(part)}", None, partial(_parsed, part.arguments))
        return part.model_copy(update={"arguments": _shorter_json(arguments, chars, entry.ref)})
    if isinstance(part, Reasoning) and rules_of(entry) is DEEPSEEK:  # it must stay, and is unsigned
        text = clip(part.text, max(chars, _LEAST_TEXT_CHARS), entry.ref)
        return part if text == part.text else part.model_copy(update={"text": text})
    if isinstance(part, Attachment) and 4 * attachment_tokens(part) > chars:
        return Text(text=f"[{shorten(part.label, max(chars, 40))}, ref {entry.ref}]")
    if (
        isinstance(part, Opaque)
        and entry.role != "system"  # cutting the removal of a tool would give the tool back
        and entry.cached(f"length {id(part)}", None, lambda: len(str(part))) > chars
    ):
        words = entry.cached(f"words {id(part)}", None, partial(readable_text, part))
        excerpt = shorten(words, chars)
        return Text(text=f"[Content left out, ref {entry.ref}] {excerpt}".rstrip())
    return part


def _parsed(arguments: str) -> Any:
    value = parsed_if_json(arguments)
    return value if isinstance(value, dict) else {"arguments": value}


def _shorter_json(arguments: dict[str, Any], chars: int, ref: str) -> str:
    """Valid JSON of the same structure, with long strings and lists cut, and a ref."""
    if chars < _LEAST_STRING_CHARS:
        return f'{{"…": "ref {ref}"}}'
    return json.dumps(_pruned(arguments, chars, ref), ensure_ascii=False)


def _pruned(value: Any, chars: int, ref: str, depth: int = 0) -> Any:
    if isinstance(value, str):
        return clip(value, chars, ref)
    if not isinstance(value, dict | list):
        return value
    if depth > 8:
        return f"… ref {ref}"
    count = max(4, chars // 8) if isinstance(value, dict) else chars // 16
    rest = f"{len(value) - count:,} more, ref {ref}" if len(value) > count else None
    if isinstance(value, list):
        items = [_pruned(item, chars, ref, depth + 1) for item in value[:count]]
        return [*items, rest] if rest else items
    kept = {name: _pruned(value[name], chars, ref, depth + 1) for name in islice(value, count)}
    return kept | {"…": rest} if rest else kept
