"""A message with its private text replaced, wherever in the message that text stands."""

import json
import re
import string
from base64 import b64encode
from collections.abc import Callable
from typing import Any

from turnkeep._messages.blocks import FREE_KEYS, block_of
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Opaque, Part, Reasoning, Text, ToolCall
from turnkeep._messages.readable import PROTOCOL_KEYS, readable_text
from turnkeep._messages.references import replace_linked
from turnkeep._utils.json_data import parsed_if_json, plain_data

Redact = Callable[[str], str]

_NOT_STORED = "[Not stored]"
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
    extra = _DataRedactor(redact).extra(message.extra)
    return message.model_copy(update={"parts": tuple(parts), "extra": extra})


def stood_in_for(message: Message, text: str) -> Message:
    """With `text` in place of all its own, that of its documents and of copies included."""
    private = _telling_words("\n".join(map(readable_text, message.parts))) - _telling_words(text)

    def hide_copy(value: str) -> str:
        return value if private.isdisjoint(_telling_words(value)) else _NOT_STORED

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
    data = _DataRedactor(redact)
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
        return Text(text=_NOT_STORED)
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


# The text within JSON data: a tool's arguments, and what `extra` holds
#
# Every string is redacted unless it is known to be an id, a tag or a signature. So a field that is
# new to turnkeep is redacted, and one that a provider depends on is not.

# What the converters note of a spelling, and where they nest such notes.
_NOTES = ("path", "field", "content", "role", "kwarg", "slot", "in", "id_field", "output_type")
_NESTED_NOTES = ("copies", "copy", "place")
_OWN_DATA = ("lifted", "checksum", "at", "items", "lineage", "turnkeep", "tags")

_TAG_KEYS = PROTOCOL_KEYS | {
    *("model", "model_name", "model_provider", "object", "stop_reason", "finish_reason"),
    *("tool_name", "toolset_name", "server_name", "server_label", "namespace", "button"),
    *("image_mimetype", "video_mimetype", "document_mimetype", "source_type", "__openai_role__"),
}
_CALL_KEYS = frozenset({"arguments", "input", "args", "call_id"})
_SIGNATURE_SUFFIXES = ("thought_signature", "thought_signatures", "signatures__", "call_ids__")
_BINARY_KEYS = ("data", "bytes", "base64", "file_data", "blob")
_BINARY = re.compile(r"data:[^,\s]{0,200},|(?=.*[A-Za-z])[A-Za-z0-9+/_-]{12,}+={0,2}\Z")
_TAG = re.compile(r"(?=[^A-Za-z]*+[A-Za-z])[\w.:/+=-]++", re.ASCII)
_FIELD_NAME = re.compile(r"[A-Za-z_$][A-Za-z_:-]*+\d{0,3}")
_LONG_NUMBER = 1_000_000
_VALUE_TAG = "$turnkeep"  # how the LangChain adapter marks a value that JSON lacks
_BYTES_TAG = "turnkeep:bytes"  # and how the LlamaIndex adapter marks bytes


class _DataRedactor:
    def __init__(self, redact: Redact) -> None:
        self._redact = redact
        self.met_binary = False
        """Whether it has replaced encoded content, in which text can't be found."""

    def extra(self, extra: dict[str, Any]) -> dict[str, Any]:
        """The `extra` of a message or a part."""
        return {key: self._note(key, value) for key, value in extra.items()}

    def json_text(self, text: str) -> str:
        """Valid JSON stays valid, and is respelled only if something in it was redacted."""
        if (value := parsed_if_json(text)) is text:
            return text and self._redact(text)
        hidden = self._free(plain_data(value, "arguments"))
        return text if hidden == value else json.dumps(hidden, ensure_ascii=False)

    def _note(self, key: str, value: Any) -> Any:
        if key in _NESTED_NOTES and isinstance(value, dict):
            return self.extra(value)
        if key in _NESTED_NOTES and isinstance(value, list):
            return [self._note(key, each) for each in value]
        if key in _OWN_DATA or isinstance(value, bool) or (key in _NOTES and _is_tag(value)):
            return value
        is_untyped = isinstance(value, dict) and value.keys().isdisjoint(
            ["type", "block_type", "cachePoint"]
        )
        if key == "block" and is_untyped and "cache_control" not in value:
            return self._free(value)
        return self._structure(value, key)

    def _structure(self, value: Any, key: str) -> Any:
        """Data that a provider or a framework laid out."""
        if key.endswith(_SIGNATURE_SUFFIXES) or (key in _TAG_KEYS and _is_tag(value)):
            return value
        if key in FREE_KEYS or key == "partial_json":
            return self.json_text(value) if isinstance(value, str) else self._free(value)
        if isinstance(value, list):
            return [self._structure(each, key) for each in value]
        if isinstance(value, dict) and not _is_bytes(value):
            is_call = not _CALL_KEYS.isdisjoint(value)
            return {
                self._key(name): each
                if name == _VALUE_TAG or (name == "name" and is_call)
                else self._structure(each, name)
                for name, each in value.items()
            }
        if isinstance(value, int | float):
            is_measure = abs(value) < _LONG_NUMBER or key.endswith(("tokens", "created", "_at"))
            return value if is_measure else self._free(value)
        return self._free(value, key)

    def _free(self, value: Any, key: str = "") -> Any:
        """Data that an application laid out, where anything may be private."""
        if isinstance(value, list):
            return [self._free(each, key) for each in value]
        is_binary = key in _BINARY_KEYS and isinstance(value, str) and _BINARY.match(value)
        if is_binary or _is_bytes(value):
            self.met_binary = True
            return _NOT_STORED
        if isinstance(value, dict):
            return {
                self._key(name): each if name == _VALUE_TAG else self._free(each, name)
                for name, each in value.items()
            }
        if value is None or value == "" or isinstance(value, bool):
            return value
        hidden = self._redact(str(value))
        return value if hidden == str(value) else hidden

    def _key(self, name: str) -> str:
        """A key may be data too, such as an address."""
        is_field = name in _BINARY_KEYS or _FIELD_NAME.fullmatch(name)
        return name if is_field else self._redact(name)


def _is_tag(value: object) -> bool:
    return isinstance(value, str) and bool(_TAG.fullmatch(value))


def _is_bytes(value: object) -> bool:
    return isinstance(value, dict) and (value.get(_VALUE_TAG) == "bytes" or _BYTES_TAG in value)
