"""LlamaIndex's ChatMessage, as a SimpleChatStore persists it, read and written without loss.

`Message.extra` notes `role`, where that is not the neutral one, `kwargs`, the additional_kwargs
that have no neutral meaning, `call_id`, the blank that stood for a result's id, and `reasoned`,
if its calls have ids that need its reasoning.
"""

from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

from turnkeep._messages.blocks import Block
from turnkeep._messages.message import Message, Role
from turnkeep._messages.openai import refuse_unread
from turnkeep._messages.parts import Attachment, Part, Reasoning, ToolCall
from turnkeep._messages.readable import portable_parts
from turnkeep._utils.json_data import plain_data
from turnkeep.errors import InputError
from turnkeep.formats.llamaindex.blocks import read_blocks, write_blocks
from turnkeep.formats.llamaindex.calls import has_item_id, with_copies, write_copy
from turnkeep.formats.responses.item_ids import is_unlinked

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
    parts = read_blocks(_blocks_of(data), may_call=role == "assistant")
    refuse_unread({name: data[name] for name in data if name not in _FIELDS}, parts)
    if role == "assistant":
        parts = _take_reasoning(kwargs) + with_copies(parts, kwargs)
        if any(map(has_item_id, parts)) and any(isinstance(part, Reasoning) for part in parts):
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
            write_copy(part, kwargs, unlinked=unlinked)
        elif native and "kwarg" in part.extra:
            value = part.extra.get("value") or getattr(part, "text", None)
            kwargs[part.extra["kwarg"]] = plain_data(value)
        if not (native and "kwarg" in part.extra):
            in_blocks.append(part)
    blocks = write_blocks(in_blocks, native=native)
    return {"role": extra.get("role", message.role), "additional_kwargs": kwargs, "blocks": blocks}


def _blocks_of(data: dict[str, Any]) -> list[Block]:
    field = "blocks" if data.get("content") is None else "content"
    content = data.get(field, [])
    if field == "content" and isinstance(content, str):
        return [{"block_type": "text", "text": content}]
    if not isinstance(content, list):
        raise InputError(f"{field} must be a list of blocks, not {type(content).__name__}")
    return content


def _take_reasoning(kwargs: dict[str, Any]) -> list[Part]:
    """Thinking that some clients put beside the blocks. As parts, it can be left out of a view."""
    found = {name: kwargs.pop(name) for name in _REASONING_KWARGS if kwargs.get(name)}
    return [
        Reasoning(text=value, extra={"kwarg": name})
        if isinstance(value, str)
        else Reasoning(extra={"kwarg": name, "value": value})
        for name, value in found.items()
    ]


def _take_call_id(kwargs: dict[str, Any], extra: dict[str, Any], name: str | None) -> str:
    given = {"tool_call_id": kwargs.pop("tool_call_id")} if "tool_call_id" in kwargs else {}
    call_id = given.get("tool_call_id")
    if call_id and isinstance(call_id, str):
        return call_id
    extra["call_id"] = given
    return name or ""
