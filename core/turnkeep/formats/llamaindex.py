"""LlamaIndex's messages, as a persisted chat store spells them, read and written without loss.

`Message.extra` notes `role`, where that is not the neutral one, `kwargs`, the additional_kwargs
that have no neutral meaning, `call_id`, the blank that stood for a result's id, and `reasoned`,
if its calls have ids that need its reasoning.
"""

import json
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from pydantic import AnyUrl, ValidationError

from turnkeep._messages.blocks import Block, neutral_block, unknown_shape
from turnkeep._messages.message import Message, Role
from turnkeep._messages.openai import refuse_unread, side_value, take_side_fields
from turnkeep._messages.parts import Attachment, Opaque, Part, Reasoning, Text, ToolCall
from turnkeep._messages.readable import portable_parts
from turnkeep._utils.json_data import json_object, parsed_if_json, plain_data
from turnkeep.errors import InputError
from turnkeep.formats.response_items import is_unlinked

ORIGIN = "llamaindex"

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "chatbot": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_FIELDS = ("role", "blocks", "content", "additional_kwargs")
_REASONING_KWARGS = ("thinking", "reasoning", "reasoning_content")


def read(data: dict[str, Any]) -> Message:
    """The message for one ChatMessage, with `blocks` or, as in older files, only `content`."""
    data = plain_data(data)
    if not isinstance(data, dict):
        raise InputError(f"a message must be an object, not {type(data).__name__}")
    spelling, kwargs = data.get("role", "user"), data.get("additional_kwargs") or {}
    if not isinstance(spelling, str) or spelling not in _ROLES:
        raise InputError(f"role must be one of {', '.join(_ROLES)}: not {str(spelling)[:40]!r}")
    if not isinstance(kwargs, dict):
        raise InputError(f"additional_kwargs must be an object, not {type(kwargs).__name__}")
    role = _ROLES[spelling]
    extra: dict[str, Any] = {} if spelling == role else {"role": spelling}
    parts = _read_blocks(_blocks_of(data), may_call=role == "assistant")
    refuse_unread({name: data[name] for name in data if name not in _FIELDS}, parts)
    if role == "assistant":
        parts = take_side_fields(kwargs, _REASONING_KWARGS, "kwarg") + _with_copies(parts, kwargs)
        if any(map(_has_item_id, parts)) and any(isinstance(part, Reasoning) for part in parts):
            extra["reasoned"] = True
    if kwargs.get("images") and any(isinstance(part, Attachment) for part in parts):
        del kwargs["images"]  # LlamaIndex made blocks of these, and would make them again
    name = kwargs.pop("name") if isinstance(kwargs.get("name"), str) else None
    call_id = _take_call_id(kwargs, extra, name) if role == "tool" else None
    stored_as = kwargs.pop("stored_as", None)
    return Message(
        role=role,
        parts=tuple(parts),
        name=name,
        tool_call_id=call_id,
        origin=ORIGIN,
        extra={**extra, "kwargs": kwargs} if kwargs else extra,
        stored_as=stored_as,
    )


def read_all(messages: Iterable[dict[str, Any]]) -> list[Message]:
    """Consecutive messages."""
    return with_results_matched(map(read, messages))


def with_results_matched(messages: Iterable[Message]) -> list[Message]:
    """Results that name no call answer the calls before them, in order."""
    result: list[Message] = []
    in_order: deque[str] = deque()
    waiting: Counter[str | None] = Counter()
    for message in messages:
        if message.role != "tool":
            in_order = deque(call.id for call in message.tool_calls)
            waiting = Counter(in_order)
        elif waiting[message.tool_call_id]:
            waiting[message.tool_call_id] -= 1
        elif message.origin == ORIGIN and "call_id" in message.extra:
            while in_order and not waiting[in_order[0]]:
                in_order.popleft()
            if in_order:
                waiting[in_order[0]] -= 1
                message = message.model_copy(update={"tool_call_id": in_order[0]})
        result.append(message)
    return result


def write(message: Message) -> dict[str, Any]:
    """New data for a ChatMessage, without any other format's private fields."""
    native = message.origin == ORIGIN
    extra = message.extra if native else {}
    kwargs: dict[str, Any] = plain_data(extra["kwargs"]) if "kwargs" in extra else {}
    if message.name is not None and (native or message.role != "tool"):
        kwargs["name"] = message.name
    if "call_id" in extra:
        kwargs |= extra["call_id"]
    elif message.role == "tool":
        kwargs["tool_call_id"] = message.tool_call_id
    in_blocks, unlinked = [], is_unlinked(message)
    for part in message.parts if native else portable_parts(message) or message.parts:
        if native and isinstance(part, ToolCall) and "copy" in part.extra:
            _write_copy(part, kwargs, unlinked=unlinked)
        elif native and "kwarg" in part.extra:
            kwargs[part.extra["kwarg"]] = side_value(part)
        if not (native and "kwarg" in part.extra):
            in_blocks.append(part)
    blocks = _write_blocks(in_blocks, native=native)
    return {"role": extra.get("role", message.role), "additional_kwargs": kwargs, "blocks": blocks}


def _blocks_of(data: dict[str, Any]) -> list[Block]:
    field = "blocks" if data.get("content") is None else "content"
    content = data.get(field, [])
    if field == "content" and isinstance(content, str):
        return [{"block_type": "text", "text": content}]
    if not isinstance(content, list):
        raise InputError(f"{field} must be a list of blocks, not {type(content).__name__}")
    return content


def _take_call_id(kwargs: dict[str, Any], extra: dict[str, Any], name: str | None) -> str:
    given = {"tool_call_id": kwargs.pop("tool_call_id")} if "tool_call_id" in kwargs else {}
    call_id = given.get("tool_call_id")
    if call_id and isinstance(call_id, str):
        return call_id
    extra["call_id"] = given
    return name or ""


# Content blocks
#
# A part's `extra` keeps, under `block`, the fields with no neutral meaning. The blocks inside a
# citable block are parts of their own, so that they are searched, shortened and redacted like any
# other: the first `opens` it and the rest are `inside` it.

# By block type: the field with the base64 content, and the field with its media type.
MEDIA_FIELDS = {
    "image": ("image", "image_mimetype"),
    "audio": ("audio", "format"),
    "video": ("video", "video_mimetype"),
    "document": ("data", "document_mimetype"),
}
_UNREADABLE = "[Content left out]"


def _read_blocks(blocks: list[Block], *, may_call: bool) -> list[Part]:
    """The parts for blocks of plain data, which are taken over and changed."""
    parts: list[Part] = []
    for block in blocks:
        if not isinstance(block, dict):
            raise InputError(f"blocks: a block must be an object, not {type(block).__name__}")
        if "block_type" not in block:
            raise unknown_shape("blocks: a block with no block_type")
        nested = block.get("content") if block.get("block_type") == "citable" else None
        if nested and isinstance(nested, list):
            first, *rest = _read_blocks(block.pop("content"), may_call=False)
            parts += [_noting(first, opens=block), *(_noting(part, inside=True) for part in rest)]
        else:
            part = _read_block(block, may_call)
            follows_text = isinstance(part, Text) and parts and isinstance(parts[-1], Text)
            parts.append(_noting(part, apart=True) if follows_text else part)
    return parts


def _write_blocks(parts: list[Part], *, native: bool) -> list[Block]:
    blocks: list[Block] = []
    for part in parts:
        extra = part.extra if native else {}
        block = _write_block(part, extra) if native else _neutral(part)
        last: Block = blocks[-1] if blocks else {"block_type": None}
        if block is None:
            continue
        if "opens" in extra:
            blocks.append({**plain_data(extra["opens"]), "content": [block]})
        elif "inside" in extra and last["block_type"] == "citable":
            last["content"].append(block)
        elif isinstance(part, Text) and last.get("block_type") == "text" and "apart" not in extra:
            # Clients run text blocks together, which would glue a digest to the request.
            last["text"] += "\n" + part.text
        else:
            blocks.append(block)
    return blocks or ([_text(_UNREADABLE)] if parts else [])


def _read_block(block: Block, may_call: bool) -> Part:
    kind = str(block.get("block_type"))
    if kind == "text":
        return Text(text=_take_text(block, "text"), extra=_rest(block))
    if kind == "thinking":
        text = _take_text(block, "content") if block.get("content") else ""
        return Reasoning(text=text, extra=_rest(block))
    if kind == "tool_call" and may_call:
        call_id, name = block.pop("tool_call_id", None), _take_text(block, "tool_name")
        return _call_of(call_id, name, block.pop("tool_kwargs", {}), _rest(block))
    if kind in MEDIA_FIELDS:
        return _read_attachment(block, kind)
    return Opaque(extra={"block": block})


def _read_attachment(block: Block, kind: str) -> Attachment:
    content, type_field = MEDIA_FIELDS[kind]
    data, url, media_type, title, path = (
        None if block.get(field) is None else _take_text(block, field)
        for field in (content, "url", type_field, "title", "path")
    )
    kept = {type_field: media_type, "title": title, "path": path}
    block |= {field: value for field, value in kept.items() if value is not None}
    return Attachment.model_validate(
        {
            "kind": "file" if kind == "document" else kind,
            "data": data,
            "url": url,
            "media_type": f"audio/{media_type}" if kind == "audio" and media_type else media_type,
            "name": PurePath(path).name if path and title in (None, "input_document") else title,
            "extra": {"block": block},
        }
    )


def _write_block(part: Part, extra: dict[str, Any]) -> Block:
    rest: Block = plain_data(extra["block"]) if "block" in extra else {}
    if isinstance(part, Text):
        return {"block_type": "text", "text": part.text, **rest}
    if isinstance(part, ToolCall):
        arguments = json.loads(part.arguments) if "parsed" in extra else part.arguments
        return _call(extra.get("id", part.id), part.name, arguments) | rest
    if isinstance(part, Reasoning):
        return {"block_type": "thinking", **rest} | ({"content": part.text} if part.text else {})
    if isinstance(part, Attachment):
        return rest | {MEDIA_FIELDS[rest["block_type"]][0]: part.data, "url": part.url}
    return rest


def _neutral(part: Part) -> Block | None:
    """A block from neutral fields alone; None for what only its source reads."""
    if isinstance(part, Text):
        return _text(part.text)
    if isinstance(part, ToolCall):
        return _call(part.id, part.name, _object_or_text(part.arguments))
    if not isinstance(part, Attachment):
        return None
    if part.kind == "image" and not part.inline and _is_url(part.url or ""):
        return {"block_type": "image", "url": part.url}
    if not (inline := part.inline) or part.kind == "video":
        return _text(f"[{part.label}]")
    media_type, data = inline
    if part.kind == "audio":
        sound = (neutral_block(part) or {})["input_audio"]
        return {"block_type": "audio", "audio": data, "format": sound["format"]}
    if part.kind == "image":
        return {"block_type": "image", "image": data, "image_mimetype": media_type}
    return {
        "block_type": "document",
        "data": data,
        "document_mimetype": media_type,
        "title": part.name,
    }


def _is_url(text: str) -> bool:
    """LlamaIndex refuses anything else, and would on every turn while it stayed in the view."""
    try:
        AnyUrl(text)
    except ValidationError:
        return False
    return True


def _object_or_text(arguments: str) -> object:
    """Most of LlamaIndex's clients can send arguments only from a dict."""
    parsed = json_object(arguments)
    return arguments if parsed is None else parsed


def _text(text: str) -> Block:
    return {"block_type": "text", "text": text}


def _call(call_id: object, name: str, arguments: object) -> Block:
    return {
        "block_type": "tool_call",
        "tool_call_id": call_id,
        "tool_name": name,
        "tool_kwargs": arguments,
    }


def _take_text(block: Block, field: str) -> str:
    text = block.pop(field, None)
    if not isinstance(text, str):
        raise InputError(f"blocks: a {block['block_type']} block needs a string under {field!r}")
    return text


def _rest(block: Block) -> dict[str, Any]:
    return {"block": block} if len(block) > 1 else {}


def _noting(part: Part, **notes: object) -> Part:
    return part.model_copy(update={"extra": part.extra | notes})


# The tool calls that clients keep in additional_kwargs, each in its provider's shape
#
# They repeat the message's blocks or, in older messages, stand alone. Either way a call's `extra`
# holds that copy without its arguments, so that arguments shortened in a view are short there too.

_ARGUMENT_SLOTS = ("arguments", "input", "args")
_ID_SLOTS = ("call_id", "id", "toolUseId")


def _call_of(call_id: object, name: str, arguments: object, extra: dict[str, Any]) -> ToolCall:
    """A call with no id goes by its tool's name, as its result will with Ollama and Gemini."""
    if not (call_id and isinstance(call_id, str)):
        extra, call_id = {**extra, "id": call_id}, name
    if not isinstance(arguments, str):
        extra, arguments = {**extra, "parsed": True}, json.dumps(arguments, ensure_ascii=False)
    return ToolCall(id=call_id, name=name, arguments=arguments, extra=extra)


def _with_copies(parts: list[Part], kwargs: dict[str, Any]) -> list[Part]:
    """The parts with the calls in `kwargs`, which are taken out of it."""
    kwarg = "tool_calls" if kwargs.get("tool_calls") else "function_call"
    if not kwargs.get(kwarg):
        return parts
    value = kwargs.pop(kwarg)
    listed = value if kwarg == "tool_calls" and isinstance(value, list) else [value]
    copies = [copy for each in listed if (copy := _read_copy(each, kwarg, each is not value))]
    calls = [part for part in parts if isinstance(part, ToolCall)]
    if len(copies) == len(listed) and not calls:
        return [*parts, *copies]
    if len(copies) == len(listed) == len(calls) and all(map(_same_arguments, calls, copies)):
        notes = ({"copy": copy.extra["copy"]} for copy in copies)
        return [
            part.model_copy(update={"extra": part.extra | next(notes)})
            if isinstance(part, ToolCall)
            else part
            for part in parts
        ]
    return [*parts, Opaque(extra={"kwarg": kwarg, "value": value})]


def _has_item_id(part: Part) -> bool:
    """Whether this is a call whose copy is an item of the Responses API."""
    shape = part.extra.get("copy", {}).get("shape", {})
    return "id" in shape and "call_id" in shape


def _write_copy(call: ToolCall, kwargs: dict[str, Any], *, unlinked: bool) -> None:
    note = call.extra["copy"]
    copy = plain_data(note["shape"])
    if unlinked and _has_item_id(call):
        del copy["id"]
    arguments = json.loads(call.arguments) if note["parsed"] else call.arguments
    copy.get("function", copy)[note["slot"]] = arguments
    if note["listed"]:
        kwargs.setdefault(note["kwarg"], []).append(copy)
    else:
        kwargs[note["kwarg"]] = copy


def _read_copy(given: object, kwarg: str, listed: bool) -> ToolCall | None:
    shape = plain_data(given)
    function = shape.get("function", shape) if isinstance(shape, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        return None
    slot = next((slot for slot in _ARGUMENT_SLOTS if slot in function), None)
    if slot is None:
        return None
    arguments, function[slot] = function[slot], None
    call_id = next((shape[slot] for slot in _ID_SLOTS if slot in shape), None)
    parsed = not isinstance(arguments, str)
    note = {"kwarg": kwarg, "listed": listed, "shape": shape, "slot": slot, "parsed": parsed}
    return _call_of(call_id, function["name"], arguments, {"kwarg": kwarg, "copy": note})


def _same_arguments(call: ToolCall, copy: ToolCall) -> bool:
    """Whether writing the copy from the call gives it back as it was."""
    if not copy.extra["copy"]["parsed"]:
        return call.arguments == copy.arguments
    value = parsed_if_json(call.arguments)
    return value is not call.arguments and bool(value == json.loads(copy.arguments))
