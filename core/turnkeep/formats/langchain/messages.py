"""One message of LangChain's, to and from `Message`.

`Message.extra` notes only what departs from the plainest spelling: `type` (chunks, chat, function),
`content` (list, screenshot), `fields`, those that have no neutral meaning, and what the Responses
API's rules need.
"""

from typing import Any

from turnkeep._messages.blocks import neutral_block, read_block, write_block
from turnkeep._messages.message import Message, Role
from turnkeep._messages.openai import function_call_id, take_side_fields
from turnkeep._messages.parts import Text, ToolCall
from turnkeep._messages.readable import portable_parts
from turnkeep._utils.json_data import plain_data
from turnkeep.errors import InputError
from turnkeep.formats.langchain import items
from turnkeep.formats.langchain.calls import Fields, put_calls, take_calls
from turnkeep.formats.responses.item_ids import is_unlinked, reasoning_notes, standalone_parts

ORIGIN = "langchain"

_TYPES: dict[Role, str] = {"system": "system", "user": "human", "assistant": "ai", "tool": "tool"}
_KINDS = {
    spelling: name.lower()
    for name in ("System", "Human", "AI", "Tool", "Function", "Chat")
    for spelling in (name.lower(), f"{name}MessageChunk")
}
TYPES = frozenset(_KINDS)
_ROLES: dict[str, Role] = {
    **{name: role for role, kind in _TYPES.items() for name in (role, kind)},
    "developer": "system",
    "function": "tool",
}


def read(data: object) -> Message:
    """The `Message` for one item of `messages_to_dict`."""
    spelling, rest = _unwrapped(data)
    kind = _KINDS[spelling]
    role = _role(kind, rest)
    extra: dict[str, Any] = {} if spelling == _TYPES[role] else {"type": spelling}
    fields = {name: rest.pop(name, None) for name in ("name", "id")}
    fields["stored_as"] = rest["additional_kwargs"].pop("stored_as", None)
    if kind == "tool":
        fields["tool_call_id"] = rest.pop("tool_call_id", None)
        fields["is_error"] = rest.pop("status", None) == "error"
    elif kind == "function":
        fields["tool_call_id"] = function_call_id(fields["name"])
    parts = take_side_fields(rest["additional_kwargs"]) if kind == "ai" else []
    calls = take_calls(rest) if kind == "ai" else []
    if kind == "ai":
        parts += items.take_tool_outputs(rest)
    elif kind == "tool":
        items.note_output(rest, extra)
    content = rest.pop("content")
    if isinstance(content, list):
        extra.setdefault("content", "list")
        parts += map(read_block, content)
    elif content or not calls:
        parts.append(Text(text=content))
    extra |= reasoning_notes([*parts, *calls])
    defaults = _defaults(spelling)
    if others := {name: value for name, value in rest.items() if value != defaults.get(name, ...)}:
        extra["fields"] = others
    return Message(role=role, parts=(*parts, *calls), origin=ORIGIN, extra=extra, **fields)


def write(message: Message) -> dict[str, Any]:
    """A new item for `messages_from_dict`, without any other format's private fields."""
    native = message.origin == ORIGIN
    extra = message.extra if native else {}
    spelling = extra.get("type", _TYPES[message.role])
    data = _defaults(spelling) | plain_data(extra.get("fields", {}))
    data |= {"name": message.name, "id": message.id}
    if message.stored_as is not None:
        data["additional_kwargs"]["stored_as"] = message.stored_as
    if _KINDS[spelling] == "tool":
        data["tool_call_id"] = message.tool_call_id
        data["status"] = "error" if message.is_error else "success"
    blocks: list[Any] = []
    parts = message.parts if native else portable_parts(message)
    unlinked = native and is_unlinked(message)
    for part in standalone_parts(parts) if unlinked else parts:
        if isinstance(part, ToolCall):
            continue
        if native and items.TOOL_OUTPUTS in part.extra:
            data["additional_kwargs"].setdefault(items.TOOL_OUTPUTS, []).append(write_block(part))
        elif native and "field" in part.extra:
            value = part.extra.get("value") or getattr(part, "text", None)
            data["additional_kwargs"][part.extra["field"]] = plain_data(value)
        elif (block := write_block(part) if native else neutral_block(part)) is not None:
            blocks.append(block)
    listed = "content" in extra or any(block["type"] != "text" for block in blocks)
    data["content"] = blocks if listed else "\n".join(block["text"] for block in blocks)
    put_calls(message.tool_calls, data, native=native)
    if unlinked:
        items.drop_ids(data)
    elif _KINDS[spelling] == "tool" and "output_type" in message.extra:
        items.put_output(message, data)
    return {"type": spelling, "data": data}


def _unwrapped(data: object) -> tuple[str, Fields]:
    item = plain_data(data)
    if not isinstance(item, dict) or not isinstance(rest := item.get("data"), dict):
        raise InputError("a LangChain message must be an object with a type and its data")
    spelling = str(item.get("type"))
    if spelling not in _KINDS:
        raise InputError(f"type: a {spelling[:40]!r} message is not one that can be stored")
    if not isinstance(rest.get("content"), str | list):
        raise InputError("content must be text or a list of blocks")
    if not isinstance(rest.setdefault("additional_kwargs", {}), dict):
        raise InputError("additional_kwargs must be an object")
    return spelling, rest


def _role(kind: str, rest: Fields) -> Role:
    if kind != "chat":
        return _ROLES[kind]
    # A ChatMessage answers no call, and a speaker of its own invention is not the assistant.
    role = _ROLES.get(str(rest.get("role")), "user")
    return "user" if role == "tool" else role


def _defaults(spelling: str) -> Fields:
    fields: Fields = {"type": spelling, "additional_kwargs": {}, "response_metadata": {}}
    if _KINDS[spelling] == "ai":
        fields |= {"tool_calls": [], "invalid_tool_calls": [], "usage_metadata": None}
    elif _KINDS[spelling] == "tool":
        fields["artifact"] = None
    if spelling == "AIMessageChunk":
        fields |= {"tool_call_chunks": [], "chunk_position": None}
    return fields
