"""Pydantic AI's messages, as the JSON data that its `ModelMessagesTypeAdapter` reads and writes.

A response is one message. A request is one for each of its prompts and tool results: each keeps the
rest of its `part` in `Message.extra`, and the last one the request's own `fields`. Whatever
Pydantic AI validates and nobody wrote, such as kinds and times, is set apart under `tags`, which
redaction leaves alone.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import sha256
from mimetypes import guess_type
from typing import Any, TypeVar

from turnkeep._messages.blocks import Block, unknown_shape
from turnkeep._messages.message import Message, Role
from turnkeep._messages.parts import Attachment, Opaque, Part, Reasoning, Text, ToolCall
from turnkeep._messages.readable import as_text, plain_parts
from turnkeep._utils.json_data import json_object, parsed_if_json, plain_data
from turnkeep.errors import InputError
from turnkeep.formats.lists import (
    for_api,
    numbered,
    objects_in,
    required_text,
)

ORIGIN = "pydantic_ai"

_TAGS = frozenset(
    {
        *("kind", "part_kind", "tool_kind", "state", "scope", "outcome", "finish_reason", "retry"),
        *("timestamp", "request_timestamp", "duration", "run_id", "conversation_id", "record_id"),
        *("provider_name", "provider_url", "provider_response_id", "history_digest", "speaker"),
        *("source", "rendering", "ui_visibility", "dynamic_ref", "context_id", "force_download"),
        *("identifier", "content_file_digests", "cost", "content_hash", "on_change", "settings"),
        *("tools_added", "tools_removed", "loaded", "unloaded"),
    }
)
_HOLDERS_OF_TAGS = ("usage", "failed_attempts", "citations", "sources", "anchor", "instructions")
_MEDIA = ("image", "audio", "video")
_FILE_SLOTS = {
    "binary": "data",
    "uploaded-file": "file_id",
    **{f"{kind}-url": "url" for kind in (*_MEDIA, "document")},
}
_RETRIES = ("retry-feedback", "retry-prompt")
# Records that Pydantic AI keeps for itself, and that say nothing to another framework's model.
_BOOKKEEPING = (
    "instruction-baseline",
    "model-settings-delta",
    "tool-availability-delta",
    "capability-load-delta",
)
_BY_AN_AGENT = {"turnkeep": {"author": "agent", "within_turn": True}}
_LIKELIEST_TYPES = {
    "image": "image/png",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "file": "application/pdf",
}

T = TypeVar("T", Message, Attachment)


def recognises(value: object) -> bool:
    """Whether `value` is one of Pydantic AI's messages."""
    if not isinstance(value, dict) or not isinstance(value.get("parts"), list):
        return False
    return value.get("kind") in ("request", "response")


def from_pydantic_ai(messages: Iterable[object]) -> list[Message]:
    """Read Pydantic AI's messages. A request becomes one message for each prompt or tool result.

    Args:
        messages: JSON data, as in `json.loads(result.all_messages_json())`.
    """
    read: list[Message] = []
    for number, data in enumerate(objects_in(messages, "message"), 1):
        with numbered("message", number):
            read += read_message(data)
    return read


def to_pydantic_ai(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """JSON data for Pydantic AI's `ModelMessagesTypeAdapter.validate_python`.

    Args:
        messages: A view or a transcript, whichever format its messages came from.
    """
    written: list[Block] = []
    tool_names: dict[str | None, str] = {}
    is_request_open = False
    for message in for_api(messages, ORIGIN):
        if message.origin != ORIGIN:
            extra = {"tags": message.extra.get("tags", {})}  # its time, if it was given one
            message = message.model_copy(update={"parts": plain_parts(message), "extra": extra})
        if message.role == "assistant":
            tool_names |= {call.id: call.name for call in message.tool_calls}
            written.append(_write_response(message))
            is_request_open = False
            continue
        if not is_request_open:
            written.append({"kind": "request", "parts": []})
        written[-1]["parts"] += _write_request_parts(message, tool_names)
        written[-1] |= _recalled(message.extra, "fields")
        is_request_open = "fields" not in message.extra
    return written


def read_message(data: Block) -> list[Message]:
    """Read one request or response, which is taken over and changed."""
    if not recognises(data):
        raise unknown_shape('a message without "parts" and a "kind" of request or response')
    parts = data.pop("parts")
    if not all(isinstance(part, dict) and isinstance(part.get("part_kind"), str) for part in parts):
        raise InputError('each part must be an object with a "part_kind"')
    if data["kind"] == "response":
        return [_read_response(parts, data)]
    messages = _read_request(parts, is_of_one_step=bool(data.get("run_id")))
    return [*messages[:-1], *(_with_extra(last, _noted("fields", data)) for last in messages[-1:])]


def with_time(message: Message, when: datetime) -> Message:
    """A message of another format or an erased one, to be written with this time and not now."""
    time = {"timestamp": when.isoformat()}
    tags = {"tags": {"part": time, "fields": time}}
    return message.model_copy(update={"extra": message.extra | tags})


def is_dynamic_prompt(message: Message) -> bool:
    """Whether this is a system prompt that Pydantic AI makes anew for each run."""
    blocks = (_recalled(part.extra, "block") for part in message.parts)
    return message.role == "system" and any("dynamic_ref" in block for block in blocks)


# Reading


def _read_response(parts: list[Block], fields: Block) -> Message:
    extra = _noted("fields", fields)
    if any(map(_is_openai_reasoning, parts)):
        extra["items"] = len(parts)
    read = tuple(map(_read_response_part, parts))
    calls = [part.id for part in read if isinstance(part, ToolCall)]
    name = _id_of("assistant", fields, fields.get("provider_response_id"), *calls)
    return Message(role="assistant", parts=read, id=name, origin=ORIGIN, extra=extra)


def _read_response_part(part: Block) -> Part:
    kind = part["part_kind"]
    if kind == "text":
        return _read_text(part)
    if kind == "thinking":
        if _is_openai_reasoning(part):  # a signature would be taken for Claude's
            part["encrypted_content"] = part.pop("signature", None)
        return Reasoning(text=required_text(part, "content"), extra=_noted("block", part))
    if kind == "tool-call":
        call_id, name = required_text(part, "tool_call_id"), required_text(part, "tool_name")
        arguments = part.pop("args", None)
        spelling = {"content": type(arguments).__name__}
        text = arguments if isinstance(arguments, str) else _as_json(arguments or {})
        return ToolCall(
            id=call_id, name=name, arguments=text, extra=_noted("block", part) | spelling
        )
    if kind == "file" and _is_file(part.get("content")):
        return _with_extra(_read_file(part.pop("content")), _noted("part", part))
    return _read_opaque(part, kind)


def _read_request(parts: list[Block], *, is_of_one_step: bool) -> list[Message]:
    """A part that is no message by itself goes with the one before it, or else the one after."""
    messages: list[Message] = []
    waiting: list[Part] = []
    for part in parts:
        kind, last = part["part_kind"], messages[-1] if messages else None
        if kind == "system-prompt":
            name, text = _id_of("system", part), _read_text(part)
            message = Message(role="system", parts=(text,), id=name, origin=ORIGIN)
            if last and last.role == "system":  # together they are one prompt
                message = messages.pop().with_parts([*last.parts, text])
            if is_dynamic_prompt(message):  # whose time changes with each run
                message = message.model_copy(update={"id": "pai-dynamic-prompt"})
        elif kind == "tool-return" or (kind in _RETRIES and part.get("tool_name")):
            message = _read_result(part)
        elif kind == "user-prompt" or kind in _RETRIES:
            # Within one step, a prompt after results is content that a tool has returned.
            is_a_tools = is_of_one_step and any(each.role == "tool" for each in messages)
            message = _read_prompt(part, _BY_AN_AGENT if is_a_tools or kind in _RETRIES else {})
        elif last and last.role != "system":
            message = messages.pop().with_parts([*last.parts, _read_opaque(part, kind)])
        else:
            waiting.append(_read_opaque(part, kind))
            continue
        if message.role != "system":
            message, waiting = message.with_parts([*waiting, *message.parts]), []
        messages.append(message)
    if waiting:
        messages.append(
            Message(role="user", parts=tuple(waiting), origin=ORIGIN, extra=_BY_AN_AGENT)
        )
    return messages


def _read_prompt(part: Block, notes: dict[str, Any]) -> Message:
    content = part.pop("content", None)
    if part["part_kind"] in _RETRIES or isinstance(content, str):
        parts = [_read_value(content)]
    elif isinstance(content, list):
        parts, notes = list(map(_read_user_content, content)), notes | {"content": "list"}
    else:
        raise InputError("a user-prompt needs text or a list under 'content'")
    name, extra = _id_of("user", part), _noted("part", part) | notes
    return Message(role="user", parts=tuple(parts), id=name, origin=ORIGIN, extra=extra)


def _read_result(part: Block) -> Message:
    call_id, content = required_text(part, "tool_call_id"), part.pop("content", None)
    outcome = "retried" if part["part_kind"] in _RETRIES else part.get("outcome", "success")
    extra = _noted("part", part)
    if part.get("tool_kind") == "output" and outcome == "success":
        extra["ends_turn"] = True
    if has_files := isinstance(content, list) and any(map(_is_file, content)):
        extra["content"] = "list"
    return Message(
        role="tool",
        parts=tuple(map(_read_value, content if has_files else [content])),
        id=_id_of("tool", part, call_id),
        tool_call_id=call_id,
        is_error=outcome in ("failed", "retried", "denied"),
        origin=ORIGIN,
        extra=extra,
    )


def _read_user_content(item: Any) -> Part:
    if isinstance(item, str) or _is_file(item):
        return _read_value(item)
    if not isinstance(item, dict) or not isinstance(item.get("kind"), str):
        raise InputError('the items of a user-prompt must be text, or objects with a "kind"')
    is_text = isinstance(item.get("content"), str)
    return _read_text(item) if is_text else _read_opaque(item, item["kind"])


def _read_value(value: Any) -> Part:
    if isinstance(value, str):
        return Text(text=value)
    return (
        _read_file(value) if _is_file(value) else Text(text=_as_json(value), extra={"json": True})
    )


def _read_text(block: Block) -> Text:
    text = required_text(block, "content")
    # Citations and structured values hold only for the whole text, so its length is noted.
    return Text(text=text, extra=_noted("block", block) | {"at": len(text)})


def _read_file(file: Block) -> Attachment:
    slot, media_type = _FILE_SLOTS[file["kind"]], file.pop("media_type")
    payload = file.pop(slot)
    kinds = (kind for kind in _MEDIA if media_type.startswith(kind))
    return Attachment.model_validate(
        {
            "kind": next(kinds, "file"),
            slot: payload.replace("-", "+").replace("_", "/") if slot == "data" else payload,
            "media_type": media_type,
            "extra": _noted("block", file),
        }
    )


def _read_opaque(block: Block, kind: str) -> Opaque:
    if kind in _BOOKKEEPING:
        return Opaque(extra=_noted("part", block))
    return Opaque(extra=_noted("block", block | {"type": kind}))


def _is_file(value: Any) -> bool:
    slot = _FILE_SLOTS.get(str(value.get("kind"))) if isinstance(value, dict) else None
    return (
        bool(slot) and isinstance(value.get(slot), str) and isinstance(value.get("media_type"), str)
    )


def _is_openai_reasoning(part: Block) -> bool:
    return part["part_kind"] == "thinking" and str(part.get("id")).startswith("rs_")


def _id_of(role: Role, data: Block, *details: object) -> str | None:
    """Pydantic AI gives no ids, but the time of a part stays with it, however it is saved."""
    if not data.get("timestamp"):
        return None
    known_by = role, data["timestamp"], data.get("run_id"), details
    return "pai-" + sha256(ascii(known_by).encode()).hexdigest()[:20]


# Writing


def _write_response(message: Message) -> Block:
    """OpenAI takes a reply that had reasoning either whole, or without that and without ids."""
    fields = _recalled(message.extra, "fields")
    if message.extra.get("items", len(message.parts)) == len(message.parts):
        written = map(_write_response_part, message.parts)
        return {"kind": "response", **fields, "parts": list(written)}
    parts = (
        as_text(part) if isinstance(part, Opaque) else part
        for part in message.parts
        if not isinstance(part, Reasoning)
    )
    unlinked = [_write_response_part(part) | {"id": None} for part in parts if part]
    return {"kind": "response", **fields, "parts": unlinked}


def _write_response_part(part: Part) -> Block:
    block = _recalled(part.extra, "block")
    if isinstance(part, Text):
        citations = {} if _is_whole(part) else {"citations": None}
        return {"part_kind": "text", **block, **citations, "content": part.text}
    if isinstance(part, Reasoning):
        signature = block.pop("encrypted_content", block.get("signature"))
        return {"part_kind": "thinking", **block, "signature": signature, "content": part.text}
    if isinstance(part, ToolCall):
        call = {"tool_call_id": part.id, "tool_name": part.name, "args": _write_arguments(part)}
        return {"part_kind": "tool-call", **block, **call}
    if isinstance(part, Attachment):
        return {"part_kind": "file", **_recalled(part.extra, "part"), "content": _write_file(part)}
    return _write_opaque(part)


def _write_arguments(call: ToolCall) -> Block | str | None:
    spelling = call.extra.get("content", "str")
    if spelling == "str" or (arguments := json_object(call.arguments)) is None:
        return call.arguments
    return None if spelling == "NoneType" else arguments


def _write_request_parts(message: Message, tool_names: dict[str | None, str]) -> Iterator[Block]:
    if message.role == "system":
        for text in filter(None, map(as_text, message.parts)):
            block = _recalled(message.extra, "part") | _recalled(text.extra, "block")
            yield {"part_kind": "system-prompt", **block, "content": text.text}
        return
    own = [part for part in message.parts if not _is_a_request_part(part)]
    for part in message.parts:
        if _is_a_request_part(part):
            yield _write_opaque(part)
        elif part is own[0] and message.role == "tool":
            yield _write_result(message, own, tool_names.get(message.tool_call_id, "unknown"))
        elif part is own[0]:
            yield _write_prompt(message, own)
    if not own and message.role == "tool":
        yield _write_result(message, own, tool_names.get(message.tool_call_id, "unknown"))


def _write_prompt(message: Message, parts: list[Part]) -> Block:
    block = {"part_kind": "user-prompt", **_recalled(message.extra, "part")}
    if block["part_kind"] in _RETRIES:
        return block | {"content": _write_value(parts[0]) if len(parts) == 1 else message.text}
    if "content" not in message.extra and all(isinstance(part, Text) for part in parts):
        return block | {"content": message.text}
    return block | {"content": list(map(_write_value, parts))}


def _write_result(message: Message, parts: list[Part], tool_name: str) -> Block:
    block = {"outcome": "failed"} if message.is_error else {}
    block |= _recalled(message.extra, "part")
    content: Any = list(map(_write_value, parts))
    if "content" not in message.extra and len(parts) == 1:
        (content,) = content
    elif all(isinstance(item, str) for item in content):
        content = message.text
    call = {"tool_name": tool_name, "tool_call_id": message.tool_call_id}
    return {"part_kind": "tool-return", **call, **block, "content": content}


def _write_value(part: Part) -> Any:
    if isinstance(part, Attachment):
        return _write_file(part)
    if not isinstance(part, Text):
        return _write_opaque(part)
    if "json" in part.extra:  # unless a view has put a summary in its place
        return parsed_if_json(part.text)
    return _recalled(part.extra, "block") | {"content": part.text} if _is_whole(part) else part.text


def _write_file(file: Attachment) -> Block | str:
    block = _recalled(file.extra, "block")
    if inline := None if block.get("kind", "").endswith("-url") else file.inline:
        data = inline[1].replace("+", "-").replace("/", "_")
        return block | {"kind": "binary", "media_type": inline[0], "data": data}
    if block:
        slot = _FILE_SLOTS[block["kind"]]
        return block | {"media_type": file.media_type, slot: getattr(file, slot)}
    if file.url:
        kind = "document" if file.kind == "file" else file.kind
        media_type = file.media_type or guess_type(file.url)[0] or _LIKELIEST_TYPES[file.kind]
        return {"kind": f"{kind}-url", "url": file.url, "media_type": media_type}
    return f"[{file.label}]"  # only the provider that holds it could read it


def _write_opaque(part: Part) -> Block:
    block = _recalled(part.extra, "block") or _recalled(part.extra, "part")
    block.pop("type", None)
    return block


def _is_a_request_part(part: Part) -> bool:
    return isinstance(part, Opaque) and "part_kind" in _write_opaque(part)


def _is_whole(text: Text) -> bool:
    return text.extra.get("at") == len(text.text)


# Both


def _noted(name: str, data: Block) -> dict[str, Any]:
    """The part of an `extra` that keeps `data` under `name`, without the fields that are null."""
    kept = {key: value for key, value in data.items() if value is not None or key == "content"}
    rest, tags = _split(kept)
    return {name: rest, "tags": {name: tags}}


def _recalled(extra: dict[str, Any], name: str) -> Block:
    """A new copy of what `_noted` kept. Empty if there is none."""
    data: Block = plain_data(_joined(extra.get(name, {}), extra.get("tags", {}).get(name, {})))
    return data


def _split(node: Any) -> tuple[Any, Any]:
    """The data without its tags, and the tags alone in the same shape."""
    if isinstance(node, list):
        pairs = list(map(_split, node))
        return [rest for rest, _ in pairs], [tags for _, tags in pairs]
    if not isinstance(node, dict):
        return node, None
    rest, tags = {}, {}
    for key, value in node.items():
        if key in _TAGS:
            tags[key] = value
        elif key in _HOLDERS_OF_TAGS and isinstance(value, dict | list):
            rest[key], tags[key] = _split(value)
        else:
            rest[key] = value
    return rest, tags


def _joined(rest: Any, tags: Any) -> Any:
    if rest is None or tags is None:
        return tags if rest is None else rest
    if isinstance(rest, list):
        return list(map(_joined, rest, tags))
    return rest | {key: _joined(rest.get(key), value) for key, value in tags.items()}


def _with_extra(holder: T, noted: dict[str, Any]) -> T:
    tags = holder.extra.get("tags", {}) | noted["tags"]
    return holder.model_copy(update={"extra": holder.extra | noted | {"tags": tags}})


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
