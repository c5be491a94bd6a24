"""From Anthropic's messages.

`Message.extra` notes `fields`, what a reply says of itself (id, model, usage), `block`, the other
fields of a tool result, `content` (list, null, absent) where the parts don't tell how it was
spelled, and `apart`, on a message that followed another of its role.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from turnkeep._messages.blocks import Block, read_typed_block
from turnkeep._messages.message import Message
from turnkeep._messages.openai import refuse_unread
from turnkeep._messages.parts import Part, Text, ToolCall
from turnkeep._utils.json_data import plain_data
from turnkeep.errors import InputError
from turnkeep.formats.lists import numbered, objects_in, required_text

ORIGIN = "anthropic"

_OWN_BLOCK_TYPES = ("tool_use", "tool_result", "server_tool_use", "redacted_thinking")
_OPENAI_FIELDS = ("tool_calls", "tool_call_id", "function_call")


def from_anthropic(messages: Iterable[object] | BaseModel) -> list[Message]:
    """Read Anthropic's messages. Each tool result becomes a message of its own.

    Args:
        messages: Dicts or the SDK's objects, in a list or one alone. A reply is best given whole,
            so that its model and usage are known. A request's keywords, with `messages` and
            perhaps `system`, are read too.
    """
    result: list[Message] = []
    if isinstance(messages, Mapping) and "messages" in messages:
        result += [read_system(messages["system"])] if messages.get("system") else []
        messages = messages["messages"]
    last_role = None
    for number, given in enumerate(objects_in(messages, "message"), 1):
        with numbered("message", number):
            first, *rest = read(given)
        if given["role"] == last_role and first.role != "tool":
            first = first.model_copy(update={"extra": first.extra | {"apart": True}})
        result += [first, *rest]
        last_role = given["role"]
    return result


def recognises(message: dict[str, Any]) -> bool:
    """Whether it holds something that only Anthropic spells so. Plain text is the same in both."""
    content = message.get("content")
    if not isinstance(content, list) or any(message.get(field) for field in _OPENAI_FIELDS):
        return False
    return "stop_reason" in message or any(
        block.get("type") in _OWN_BLOCK_TYPES
        or "signature" in block
        or isinstance(block.get("source"), dict)
        for block in content
        if isinstance(block, dict)
    )


def read(message: dict[str, Any]) -> list[Message]:
    """One message, after a tool message for each result that it holds."""
    rest = plain_data(message)
    role, content = rest.pop("role", None), rest.pop("content", None)
    if any(rest.get(field) for field in _OPENAI_FIELDS):
        raise InputError("this is a Chat Completions message; give it to add as it is")
    if role not in ("user", "assistant", "system"):
        found = "it is missing" if role is None else f"not {str(role)[:40]!r}"
        raise InputError(f"role must be user, assistant or system: {found}")
    results = []
    if isinstance(content, list):
        results = [_read_result(block) for block in content if _is(block, "tool_result")]
        content = [block for block in content if not _is(block, "tool_result")]
    if results and role != "user":
        raise InputError("content: tool_result blocks belong in a user message")
    fields = {"fields": rest} if rest else {}
    if results and not content:
        last = results.pop()
        return [*results, last.model_copy(update={"extra": last.extra | fields})]
    parts, spelling = _read_content(content)
    refuse_unread(rest, parts)
    return [*results, Message(role=role, parts=parts, origin=ORIGIN, extra=spelling | fields)]


def read_system(system: object) -> Message:
    """The `system` that stands beside a request's messages."""
    parts, spelling = _read_content(plain_data(system))
    return Message(role="system", parts=parts, origin=ORIGIN, extra=spelling)


def _is(block: object, kind: str) -> bool:
    return isinstance(block, dict) and block.get("type") == kind


def _read_content(content: object) -> tuple[tuple[Part, ...], dict[str, Any]]:
    if isinstance(content, str):
        return (Text(text=content),), {}
    if not isinstance(content, list):
        raise InputError(f"content must be text or a list of blocks, not {type(content).__name__}")
    parts = tuple(
        _read_call(each) if _is(each, "tool_use") else read_typed_block(each) for each in content
    )
    could_be_text = len(parts) < 2 and all(isinstance(part, Text) for part in parts)
    return parts, {"content": "list"} if could_be_text else {}


def _read_call(block: Block) -> ToolCall:
    call_id, name = required_text(block, "id"), required_text(block, "name")
    arguments = json.dumps(block.pop("input", {}), ensure_ascii=False)
    del block["type"]
    return ToolCall(id=call_id, name=name, arguments=arguments, extra=block)


def _read_result(block: Block) -> Message:
    call_id = required_text(block, "tool_use_id")
    if block.get("content") is None:
        parts, extra = _read_content("")
        extra["content"] = "null" if "content" in block else "absent"
    else:
        parts, extra = _read_content(block["content"])
    is_error = block.pop("is_error") if block.get("is_error") else False
    if others := {key: value for key, value in block.items() if key not in ("type", "content")}:
        extra["block"] = others
    return Message(
        role="tool",
        tool_call_id=call_id,
        parts=parts,
        is_error=is_error or block.get("status") == "failed",
        origin=ORIGIN,
        extra=extra,
    )
