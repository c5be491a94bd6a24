"""LangChain's messages, as `messages_to_dict` spells them, read and written without loss.

`Message.extra` notes only what departs from the plainest spelling: `type` (chunks, chat, function),
`content` (list, screenshot), `fields`, those that have no neutral meaning, and what the Responses
API's rules need.
"""

import json
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from turnkeep._messages.blocks import neutral_block, read_block, unwrapped, write_block
from turnkeep._messages.message import Message, Role
from turnkeep._messages.openai import function_call_id, side_value, take_side_fields
from turnkeep._messages.parts import Attachment, Opaque, Part, Text, ToolCall
from turnkeep._messages.readable import portable_parts
from turnkeep._utils.json_data import json_object, plain_data
from turnkeep.errors import InputError
from turnkeep.formats.response_items import (
    APPROVAL,
    BLANK_SCREENSHOT,
    OUTPUT_TYPES,
    drop_id,
    is_unlinked,
    read_call,
    reasoning_notes,
    standalone_parts,
    write_call,
)

ORIGIN = "langchain"

Fields = dict[str, Any]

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
    calls = _take_calls(rest) if kind == "ai" else []
    if kind == "ai":
        parts += _take_tool_outputs(rest)
    elif kind == "tool":
        _note_output(rest, extra)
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
        if native and _TOOL_OUTPUTS in part.extra:
            data["additional_kwargs"].setdefault(_TOOL_OUTPUTS, []).append(write_block(part))
        elif native and "field" in part.extra:
            data["additional_kwargs"][part.extra["field"]] = side_value(part)
        elif (block := write_block(part) if native else neutral_block(part)) is not None:
            blocks.append(block)
    listed = "content" in extra or any(block["type"] != "text" for block in blocks)
    data["content"] = blocks if listed else "\n".join(block["text"] for block in blocks)
    _put_calls(message.tool_calls, data, native=native)
    if unlinked:
        _drop_ids(data)
    elif _KINDS[spelling] == "tool" and "output_type" in message.extra:
        _put_output(message, data)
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


# Tool calls, which a LangChain message can spell out several times over
#
# Besides `tool_calls`, a call may stand in a content block, in `tool_call_chunks` and in
# `additional_kwargs`, and each client sends a different one of them. So all become one `ToolCall`,
# whose `extra` keeps the others as `copies` with their arguments lifted out. When a view shortens
# the arguments, every copy follows.
#
# A call to OpenAI's computer tool stands only as an item, which `extra` keeps with its `place`.

_CUSTOM, _COMPUTER = "custom_tool_call", "computer_call"
_CUSTOM_INPUT = "__arg1"  # the one argument that LangChain gives a custom tool
_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call")
_KWARG_OF_PLACE = {"kwargs": "tool_calls", "tool_outputs": "tool_outputs"}
_ARGUMENT_KEYS = ("args", "arguments", "input", "partial_json")
_FUNCTION_CALL = "function_call"
_VALID: Fields = {"type": "tool_call"}
_INVALID: Fields = {"type": "invalid_tool_call", "error": None}


def _take_calls(data: Fields) -> list[ToolCall]:
    """Remove the calls, and their copies, from the fields of an AI message."""
    calls = [*_take_listed(data, "tool_calls"), *_take_listed(data, "invalid_tool_calls")]
    copies: list[list[Fields]] = [[] for _ in calls]
    computer_calls = []
    for place in ("content", "tool_call_chunks", *_KWARG_OF_PLACE):
        items, kept = _list_at(place, data), []
        waiting: defaultdict[str, deque[int]] = defaultdict(deque)
        for number, call in enumerate(calls):
            waiting[repr(call.get("id"))].append(number)
        for at, item in enumerate(items):
            copy = {"in": place, "at": at, "item": item}
            if _is_computer_call(item):
                computer_calls.append(_computer_call(copy))
            elif _may_be_copy(item, place) and (owners := waiting[repr(_call_id(item))]):
                copies[owners.popleft()].append(copy)
            else:
                kept.append(item)
        items[:] = kept
    function = data["additional_kwargs"].get(_FUNCTION_CALL)
    if isinstance(function, dict) and isinstance(name := function.get("name"), str):
        if not calls:  # from before tool calls, when this was the only spelling
            call = {"id": function_call_id(name), "name": name, "type": _FUNCTION_CALL}
            calls, copies = [{**call, "args": function.get("arguments")}], [[]]
        item = data["additional_kwargs"].pop(_FUNCTION_CALL)
        copies[-1].append({"in": _FUNCTION_CALL, "at": 0, "item": item})
    return [*map(_part, calls, copies), *computer_calls]


def _put_calls(calls: list[ToolCall], data: Fields, *, native: bool) -> None:
    """Write the calls, and their copies, into the fields of an AI message."""
    copies: list[Fields] = []
    for call in calls:
        extra = plain_data(call.extra) if native else {}
        if place := extra.get("place"):
            unwrapped(place["item"]).update(write_call(call))
            copies.append(place)
            continue
        parsed = json_object(call.arguments)
        usual = _INVALID if parsed is None else _VALID
        listed = {"name": call.name, "id": call.id} | extra.get("call", usual)
        if listed["type"] == _VALID["type"]:
            data["tool_calls"].append({"args": parsed} | listed)
        elif listed["type"] == _INVALID["type"]:
            data["invalid_tool_calls"].append({"args": call.arguments} | listed)
        shortened = "checksum" in extra and extra["checksum"] != _checksum(call.arguments)
        for copy in extra.get("copies", ()):
            _fill(copy, call.arguments, every_slot=shortened)
            copies.append(copy)
    for copy in sorted(copies, key=lambda copy: copy["at"]):
        if copy["in"] == _FUNCTION_CALL:
            data["additional_kwargs"][_FUNCTION_CALL] = copy["item"]
        else:
            _list_at(copy["in"], data).insert(copy["at"], copy["item"])


def _take_listed(data: Fields, field: str) -> list[Fields]:
    calls = data.pop(field, None) or []
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise InputError(f"{field} must be a list of objects")
    if field == "tool_calls" and not all(isinstance(call.get("args"), dict) for call in calls):
        raise InputError("tool_calls: args must be an object")
    return [call | {"type": field.removesuffix("s")} for call in calls]


def _list_at(place: str, data: Fields) -> list[Any]:
    kwarg = _KWARG_OF_PLACE.get(place)
    items = data["additional_kwargs"].get(kwarg) if kwarg else data.get(place)
    return items if isinstance(items, list) else []


def _may_be_copy(item: object, place: str) -> bool:
    if not isinstance(item, dict) or place == "tool_outputs":
        return False
    return place != "content" or item.get("type") in _CALL_BLOCKS or _is_custom(item)


def _call_id(item: Fields) -> object:
    return unwrapped(item).get("call_id", item.get("id"))


def _is_custom(item: Fields) -> bool:
    return unwrapped(item).get("type") == _CUSTOM


def _is_computer_call(item: object) -> bool:
    inner = unwrapped(item) if isinstance(item, dict) else {}
    return inner.get("type") == _COMPUTER and isinstance(inner.get("call_id"), str)


def _computer_call(copy: Fields) -> ToolCall:
    item = unwrapped(copy["item"])
    call = read_call(dict(item))
    item.clear()  # which leaves the wrapper, if it has one
    notes = {"place": copy, "output_type": OUTPUT_TYPES[_COMPUTER]}
    return call.model_copy(update={"extra": call.extra | notes})


def _part(call: Fields, copies: list[Fields]) -> ToolCall:
    given = call.get("args")
    arguments = _as_written(given, copies)
    if isinstance(given, dict | str):
        del call["args"]
    named = {key: call.pop(key) if isinstance(call.get(key), str) else "" for key in ("id", "name")}
    extra: Fields = {} if call == _VALID else {"call": call}
    for copy in copies:
        spellings = [arguments, given]
        if _is_custom(copy["item"]):
            extra["output_type"] = OUTPUT_TYPES[_CUSTOM]
            spellings = [_custom_input(arguments)]
        for holder, key in _slots(copy):
            if holder[key] in spellings:
                copy.setdefault("lifted", []).append(key)
                holder[key] = type(holder[key])()
            else:  # a stream's empty start, other spacing, or what stood before an edit
                extra["checksum"] = _checksum(arguments)
    if copies:
        extra["copies"] = copies
    return ToolCall(id=named["id"], name=named["name"], arguments=arguments, extra=extra)


def _as_written(arguments: object, copies: list[Fields]) -> str:
    """The arguments as JSON text, in the model's own spelling where a copy has it."""
    if not isinstance(arguments, dict):
        return arguments if isinstance(arguments, str) else ""
    texts = (holder[key] for copy in copies for holder, key in _slots(copy))
    written = (text for text in texts if isinstance(text, str) and text)
    same = (text for text in written if json_object(text) == arguments)
    return next(same, None) or json.dumps(arguments, ensure_ascii=False)


def _fill(copy: Fields, arguments: str, *, every_slot: bool) -> None:
    text = _custom_input(arguments) if _is_custom(copy["item"]) else arguments
    for holder, key in _slots(copy):
        if every_slot or key in copy.get("lifted", ()):
            holder[key] = text if isinstance(holder[key], str) else json_object(arguments) or {}


def _custom_input(arguments: str) -> str:
    text = (json_object(arguments) or {}).get(_CUSTOM_INPUT)
    return text if isinstance(text, str) else arguments


def _slots(copy: Fields) -> Iterator[tuple[Fields, str]]:
    """The places in a copy that hold arguments, as an object or as text."""
    item = unwrapped(copy["item"])
    holder = item["function"] if isinstance(item.get("function"), dict) else item
    return ((holder, key) for key in _ARGUMENT_KEYS if isinstance(holder.get(key), dict | str))


def _checksum(arguments: str) -> int:
    return zlib.crc32(arguments.encode("utf-8", "surrogatepass"))


# Items of OpenAI's Responses API, as LangChain holds them in each of its output versions

_TOOL_OUTPUTS = "tool_outputs"
"""Where `output_version="v0"` lists the calls that are not to functions, in additional_kwargs."""

_CALL_IDS = "__openai_function_call_ids__"
_COMPUTER_OUTPUT, _CUSTOM_OUTPUT = "computer_call_output", "custom_tool_call_output"


def _take_tool_outputs(data: Fields) -> list[Part]:
    """As parts, they are counted, searched and left out like those in the content."""
    listed = data["additional_kwargs"].get(_TOOL_OUTPUTS)
    if not isinstance(listed, list) or not all(isinstance(item, dict) for item in listed):
        return []
    data["additional_kwargs"][_TOOL_OUTPUTS] = []
    return [Opaque(extra={"block": item, _TOOL_OUTPUTS: True}) for item in listed]


def _note_output(data: Fields, extra: dict[str, Any]) -> None:
    """Note which kind of call a tool message answers, as a view may replace all its content."""
    kinds = [data["additional_kwargs"].get("type"), *_types(data["content"])]
    for kind in (_COMPUTER_OUTPUT, _CUSTOM_OUTPUT):
        if kind in kinds:
            extra["output_type"] = kind
    if kinds == [_COMPUTER_OUTPUT] and isinstance(data["content"], str):
        data["content"] = [{"type": "input_image", "image_url": data["content"]}]
        extra["content"] = "screenshot"


def _put_output(message: Message, data: Fields) -> None:
    """Spell a result so that LangChain sends it as the kind of output that its call takes."""
    kind, content = message.extra["output_type"], data["content"]
    if kind in _types(content):
        return
    if kind == _CUSTOM_OUTPUT:
        data["content"] = [{"type": kind, "output": message.text}]
    elif not any(isinstance(part, Attachment) for part in message.parts):
        data["additional_kwargs"]["type"] = kind
        note = [{"type": "text", "text": message.text}] if message.text else []
        data["content"] = [{"type": "input_image", "image_url": BLANK_SCREENSHOT}, *note]
    elif message.extra.get("content") == "screenshot" and len(content) == 1:
        data["content"] = content[0]["image_url"]


def _drop_ids(data: Fields) -> None:
    """Take the ids off the items of a reply that is sent without its reasoning."""
    kwargs = data["additional_kwargs"]
    kwargs.pop(_CALL_IDS, None)
    if str(data["id"]).startswith("msg_"):  # which v0 sends as the id of the text
        data["id"] = None
    if outputs := _blocks(kwargs.get(_TOOL_OUTPUTS)):  # format 1 made no parts of them
        kwargs[_TOOL_OUTPUTS] = [
            item for item in outputs if "call_id" in item or item.get("type") == APPROVAL
        ]
    for block in [*_blocks(data["content"]), *outputs]:
        item = unwrapped(block)
        if "call_id" in item or item.get("type") in ("text", "refusal", "compaction"):
            drop_id(item)
        if isinstance(block.get("extras"), dict):
            block["extras"].pop("item_id", None)


def _blocks(content: object) -> list[Fields]:
    return [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []


def _types(content: object) -> list[object]:
    return [unwrapped(block).get("type") for block in _blocks(content)]
