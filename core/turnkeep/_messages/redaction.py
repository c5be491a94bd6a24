"""A message with its private text replaced, wherever in the message that text stands."""

import re
import string
from base64 import b64encode

from turnkeep._messages.blocks import block_of
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Opaque, Part, Reasoning, Text, ToolCall
from turnkeep._messages.readable import readable_text
from turnkeep._messages.redacting_data import NOT_STORED, DataRedactor, Redact
from turnkeep._messages.references import replace_linked

_MEDIA = ("image", "audio", "video")
_WORD = re.compile(r"\w+")
_SHORTEST_TELLING_WORD = 4


def redacted(message: Message, redact: Redact) -> Message:
    """With `redact` applied to all its text. What may hold text and can't be read is replaced."""
    parts = [_part(part, redact) for part in message.parts]
    spoiled = any(
        isinstance(before, Reasoning) and before != after and _is_sealed(before)
        for before, after in zip(message.parts, parts, strict=True)
    )
    parts = replace_linked(message.parts, parts)
    if spoiled:  # a provider refuses signed reasoning that was changed, or only some of it
        parts = [part for part in parts if not isinstance(part, Reasoning)]
    extra = DataRedactor(redact).extra(message.extra)
    return message.model_copy(update={"parts": tuple(parts), "extra": extra})


def stood_in_for(message: Message, text: str) -> Message:
    """With `text` in place of all its own, that of its documents and of copies included."""
    private = _telling_words("\n".join(map(readable_text, message.parts))) - _telling_words(text)

    def hide_copy(value: str) -> str:
        return value if private.isdisjoint(_telling_words(value)) else NOT_STORED

    kept: list[Part] = []
    for part in message.parts:
        if isinstance(part, Text):
            is_plain = block_of(part).get("type") in ("text", "input_text")
            kept.append(part if is_plain else Text(text=""))
        elif not readable_text(part):
            kept.append(part)
    # The text goes in last, or it would be hidden too, and would displace the notes for files.
    hidden = redacted(message.with_parts(kept).with_text(""), hide_copy)
    return hidden.with_parts(
        part.model_copy(update={"text": text}) if isinstance(part, Text) and not part.text else part
        for part in hidden.parts
    )


def _telling_words(text: str) -> set[str]:
    numbers = (word for word in _WORD.findall(text) if not word.isalpha())
    words = {*numbers, *(word.strip(string.punctuation) for word in text.split())}
    return {word for word in words if len(word) >= _SHORTEST_TELLING_WORD} | {text} - {""}


def _part(part: Part, redact: Redact) -> Part:
    if block_of(part).get("type") == "redacted_thinking":
        return part
    data = DataRedactor(redact)
    update: dict[str, object] = {"extra": data.extra(part.extra)}
    if isinstance(part, Text):
        update["text"] = data.json_text(part.text) if "json" in part.extra else redact(part.text)
    elif isinstance(part, Reasoning):
        update["text"] = part.text and redact(part.text)
    elif isinstance(part, ToolCall):
        update["arguments"] = data.json_text(part.arguments)
    elif isinstance(part, Attachment):
        return _attachment(part.model_copy(update=update), redact)
    elif isinstance(part, Opaque) and data.met_binary:
        return Text(text=NOT_STORED)
    return part.model_copy(update=update)


def _attachment(part: Attachment, redact: Redact) -> Part:
    part = part.model_copy(update={"name": part.name and redact(part.name)})
    if not (inline := part.inline):
        is_private = part.url and redact(part.url) != part.url
        return Text(text=f"[{part.kind}: not stored]") if is_private else part
    media_type = inline[0]
    if (part.kind in _MEDIA or media_type.startswith(_MEDIA)) and "svg" not in media_type:
        return part
    if (text := part.file_text) is None:
        return Text(text=f"[{part.label}: not stored]")
    if (hidden := redact(text)) == text:
        return part
    block_of(part).pop("path", None)  # of our own copy; LlamaIndex would read the file again
    data = b64encode(hidden.encode("utf-8", "replace")).decode()
    return part.model_copy(
        update={"data": data} if part.url is None else {"url": f"data:{media_type};base64,{data}"}
    )


def _is_sealed(part: Reasoning) -> bool:
    spelled = repr(part.extra)
    return any(sign in spelled for sign in ("signature", "encrypted", "'id'"))
