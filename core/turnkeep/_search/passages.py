"""The text of a message, and the passages that it is cut into."""

import json
import re
from collections.abc import Iterator

from turnkeep._messages.memory_tools import MEMORY_TOOLS
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Part, Reasoning, Text, ToolCall
from turnkeep._messages.readable import readable_text
from turnkeep._utils.json_data import parsed_if_json

USUAL_CHARS = 330
_MOST_CHARS = 600

_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\[nrt]")
# The number of a list's item does not end a sentence.
_SENTENCE_END = re.compile(r"\n|(?<!\n\d)(?<!\n\d\d)[.!?؟।]\s|[。！？]")
_BREAKS = ("}, ", "},", "; ", ", ", " ", "，", ",")


def searchable_text(message: Message) -> str:
    """All that can be read in a message, but for reasoning and calls of the memory tools.

    Its text parts come first, so that an offset in `message.text` is good here too.
    """
    others = (_text_of(part) for part in message.parts if not isinstance(part, Text))
    text = message.text
    if text.lstrip().startswith(("{", "[")) and (message.role != "user" or parsed_if_json(text)):
        text = _unescaped(text)
    return "\n".join(filter(None, [text, *others]))


def speaker_of(role: str, name: str | None) -> str:
    return f"{role} {name}" if name else role


def spans(text: str, start: int = 0, end: int | None = None) -> Iterator[tuple[int, int]]:
    """Where each passage starts and stops. It holds whole sentences or lines, if there are any."""
    text = text[:end]
    while start < len(text):
        stop = _passage_end(text, start)
        stretch = text[start:stop]
        if stripped := stretch.strip():
            first = start + len(stretch) - len(stretch.lstrip())
            yield first, first + len(stripped)
        start = stop


def _passage_end(text: str, start: int) -> int:
    usual = start + USUAL_CHARS
    if len(text) <= usual + USUAL_CHARS // 4:
        return len(text)
    earliest = start + USUAL_CHARS // 3
    if ends := [end.end() for end in _SENTENCE_END.finditer(text, earliest, usual)]:
        return ends[-1]
    if end := _SENTENCE_END.search(text, usual - 1, start + _MOST_CHARS):
        return end.end()
    if len(text) <= start + _MOST_CHARS:
        return len(text)
    for mark in _BREAKS:
        if (at := text.rfind(mark, earliest, usual)) >= 0:
            return at + len(mark)
    return usual


def _text_of(part: Part) -> str:
    if isinstance(part, Reasoning):
        return ""
    if isinstance(part, ToolCall) and part.name.endswith(MEMORY_TOOLS):
        return ""
    text = readable_text(part)
    if isinstance(part, Attachment):
        return f"{part.label}\n{text}".strip()
    is_json = part.type == "tool_call" or text.lstrip().startswith(("{", "["))
    return _unescaped(text) if is_json else text


def _unescaped(text: str) -> str:
    """JSON text with its escapes read, or `\\u4e2d` and the word after `\\n` could not be found."""
    return _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
