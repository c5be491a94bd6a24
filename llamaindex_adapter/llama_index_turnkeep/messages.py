"""ChatMessage objects to and from `Message`. The format itself is turnkeep.formats.llamaindex;
this adds what only live objects have: bytes, streams, SDK objects and files on this machine.
"""

import os
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from io import IOBase
from pathlib import Path
from typing import Any

from llama_index.core.base.llms.types import ChatMessage
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from turnkeep import MAX_MESSAGE_BYTES, Message
from turnkeep.errors import InputError
from turnkeep.formats import llamaindex
from turnkeep.formats.llamaindex import MEDIA_FIELDS
from turnkeep.integration import plain_data

_BYTES = "turnkeep:bytes"
_COPIED = "turnkeep:copied"


def from_chat(messages: Iterable[ChatMessage]) -> list[Message]:
    return llamaindex.read_all(map(_message_data, messages))


def to_chat(messages: Iterable[Message]) -> list[ChatMessage]:
    """New objects that share nothing, since agents change the messages that they get."""
    return [_chat_message(llamaindex.write(message)) for message in messages]


def _message_data(message: object) -> dict[str, Any]:
    if not isinstance(message, ChatMessage):
        raise InputError(f"a message must be a ChatMessage, not {type(message).__name__}")
    return {
        "role": message.role,
        "additional_kwargs": _data(message.additional_kwargs, "additional_kwargs"),
        "blocks": list(map(_block_data, message.blocks)),
    }


def _block_data(block: BaseModel) -> dict[str, Any]:
    fields = dict(vars(block))
    kind = fields.get("block_type")
    if kind == "citable":
        fields["content"] = list(map(_block_data, fields["content"]))
    elif kind == "citation":
        fields["cited_content"] = _block_data(fields["cited_content"])
    elif kind in MEDIA_FIELDS:
        fields |= _content(fields, MEDIA_FIELDS[kind][0])
    return {name: _data(value, name) for name, value in fields.items()}


def _content(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """An attachment as base64 text. A file is copied, as the session may outlast it."""
    content, path = fields[name], fields["path"] and Path(fields["path"])
    if isinstance(content, IOBase):
        content.seek(0)
        return {name: b64encode(content.read()).decode()}
    if content is not None:
        return {name: content.decode()}  # LlamaIndex keeps bytes as base64
    if not (path and path.is_file()):
        return {}
    if path.stat().st_size > MAX_MESSAGE_BYTES:
        raise InputError(f"{path.name} is too large: the limit is {MAX_MESSAGE_BYTES >> 20} MiB")
    return {name: b64encode(path.read_bytes()).decode(), _COPIED: True}


def _data(value: Any, field: str) -> Any:
    return plain_data(value, field, _persisted)


def _persisted(value: Any, inner: Callable[[Any], Any]) -> Any:
    """As LlamaIndex would persist it, except that bytes, such as signatures, can come back."""
    if isinstance(value, bytes):
        return {_BYTES: b64encode(value).decode()}
    if isinstance(value, BaseModel):
        return inner(value.model_dump())
    if isinstance(value, Mapping | list | tuple):
        return NotImplemented
    try:
        return to_jsonable_python(value)
    except PydanticSerializationError:
        return NotImplemented


def _chat_message(data: dict[str, Any]) -> ChatMessage:
    if data["additional_kwargs"]:
        data["additional_kwargs"] = _with_bytes(data["additional_kwargs"])
    for block in data["blocks"]:
        if block.get("block_type") != "text":
            _revive(block)
    return ChatMessage(**data)


def _revive(block: dict[str, Any]) -> None:
    kind = block.get("block_type")
    if kind == "citable":
        for nested in block["content"]:
            _revive(nested)
    elif kind == "citation":
        _revive(block["cited_content"])
    elif kind == "thinking":
        block |= _with_bytes(block)
    elif kind in MEDIA_FIELDS:
        if block.get("path"):
            _choose_file_or_copy(block)
        if block.get("url") is None:
            block.pop("url", None)  # older versions refuse the None that they write


def _choose_file_or_copy(block: dict[str, Any]) -> None:
    kind, copied = block["block_type"], block.pop(_COPIED, False)
    if os.path.isfile(block["path"]):  # noqa: PTH113 (Path raises for a folder it may not read)
        if copied:
            del block[MEDIA_FIELDS[kind][0]]
    elif copied or kind != "document":  # the other blocks refuse a path that leads nowhere
        del block["path"]


def _with_bytes(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_bytes, value))
    if not isinstance(value, dict):
        return value
    if _BYTES in value:
        return b64decode(value[_BYTES])
    return {name: _with_bytes(item) for name, item in value.items()}
