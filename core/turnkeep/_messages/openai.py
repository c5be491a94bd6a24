"""Chat Completions messages, read and written without loss.

`Message.extra` notes only what departs from the plainest spelling: `role` (developer, function),
`content` (list, empty, absent) and `fields`, the keys that have no neutral meaning. A reply that
came in a whole completion has its id, model and usage under `completion`.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from turnkeep._messages.blocks import (
    neutral_block,
    read_block,
    read_typed_block,
    unknown_shape,
    write_block,
)
from turnkeep._messages.parts import MessageFields, Opaque, Part, Reasoning, Text, ToolCall
from turnkeep._messages.readable import PROTOCOL_KEYS, as_text, portable_parts
from turnkeep._utils.checks import framework_of
from turnkeep._utils.json_data import plain_data
from turnkeep.errors import InputError

ORIGIN = "openai"

_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
    "function": "tool",
}
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_REPLY_FIELDS = (*_REASONING_FIELDS, "refusal", "audio")
# Ollama has `thinking` and `images`.
_SIDE_FIELDS = {"assistant": ("thinking", *_REPLY_FIELDS, "images"), "user": ("images",)}
_COMPLETION_FIELDS = ("id", "model", "usage")
_FOREIGN_CONTENT_FIELDS = ("parts", "blocks", "contents", "text", "message", "value", "body")
_FOREIGN_CALL_FIELDS = ("toolCalls", "toolInvocations", "functionCall", "toolResults")
_NOTE_FIELDS = (
    *("name", "metadata", "model", "created_at", "timestamp", "finish_reason", "cache_control"),
)
_ITEM_TYPES = ("reasoning", "compaction", "item_reference")
_USE_FROM_ANTHROPIC = "use add(*from_anthropic(messages)), from turnkeep.formats"


def read_fields(message: object, *, strict: bool = True) -> dict[str, Any]:
    """Return the fields of the `Message` for a dict, an SDK message object or a completion.

    Raises:
        InputError: If it is none of these or, if `strict`, has content that would go unread.
    """
    match message:
        case {"role": "user" | "assistant" as role, "content": str(text), **more} if not more:
            return {"role": plain_data(role), "parts": (Text(text=text),)}  # most messages
    _refuse_other_type(message)
    rest = plain_data(message)
    if isinstance(rest, dict) and "role" not in rest:
        if "choices" in rest:
            return _read_completion(rest)
        _refuse_other_api(rest)
    if not isinstance(rest, dict) or not (isinstance(message, Mapping) or "role" in rest):
        raise _not_a_message(message)
    role = rest.pop("role", None)
    if not isinstance(role, str) or role not in _ROLES:
        found = "it is missing" if role is None else f"not {str(role)[:40]!r}"
        raise InputError(f"role must be one of {', '.join(_ROLES)}: {found}")
    extra: dict[str, Any] = {} if role == _ROLES[role] else {"role": role}
    parts = take_side_fields(rest, _SIDE_FIELDS.get(role, ()))
    calls = _take_calls(rest)
    parts += _take_content(rest, extra, role, has_calls=bool(calls), strict=strict)
    fields: dict[str, Any] = {"role": _ROLES[role], "parts": parts + calls}
    if isinstance(rest.get("name"), str):
        fields["name"] = rest.pop("name")
    if role == "tool":
        fields["tool_call_id"] = rest.pop("tool_call_id", None)
    elif role == "function":
        fields["tool_call_id"] = function_call_id(fields.get("name", ""))
    if rest and strict:
        refuse_unread(rest, fields["parts"], has_content=extra.get("content") != "absent")
    if rest:
        extra["fields"] = rest
    return {**fields, "extra": extra} if extra else fields


def _read_completion(completion: dict[str, Any]) -> dict[str, Any]:
    match completion["choices"]:
        case [{"message": {"role": "assistant"} as message}]:
            fields = read_fields(message)
        case [{"delta": _}] | []:
            raise InputError("this is a chunk of a stream; add the reply when it is whole")
        case _:
            raise InputError(
                "this completion has no single reply; add one of its choices' .message"
            )
    noted = {key: completion[key] for key in _COMPLETION_FIELDS if completion.get(key)}
    return fields | {"extra": fields.get("extra", {}) | ({"completion": noted} if noted else {})}


def refuse_unread(rest: dict[str, Any], parts: Sequence[Part], *, has_content: bool = True) -> None:
    """Refuse a message whose content or calls stand under another format's name for them.

    Args:
        rest: The fields that were not read.
        parts: What was read.
        has_content: Whether it had the field in which this format has its content.
    """
    is_blank = all(isinstance(part, Text) and not part.text.strip() for part in parts)
    for field, value in rest.items():
        is_known = field in PROTOCOL_KEYS or field in _NOTE_FIELDS
        is_suspect = not is_known and (not has_content or _is_list_of_texts(value))
        may_be_content = field in _FOREIGN_CONTENT_FIELDS or is_suspect
        if value and (field in _FOREIGN_CALL_FIELDS or (is_blank and may_be_content)):
            raise unknown_shape(f"a message with {field[:40]!r}")


def _is_list_of_texts(value: object) -> bool:
    blocks = value if isinstance(value, list) else []
    return any(isinstance(b, dict) and (b.get("text") or b.get("content")) for b in blocks)


def write(message: MessageFields) -> dict[str, Any]:
    native = message.origin == ORIGIN
    extra = message.extra if native else {}
    result: dict[str, Any] = {"role": extra.get("role", message.role), "content": None}
    if "fields" in extra:
        result |= plain_data(extra["fields"])
    blocks: list[Any] = []
    parts = message.parts if native else portable_parts(message)
    if message.role == "tool":  # whose content can only be text
        parts = tuple(text for part in parts if (text := as_text(part)))
    for part in parts:
        if isinstance(part, ToolCall):
            _write_call(part, part.extra if native else {}, result)
        elif native and "field" in part.extra:
            result[part.extra["field"]] = side_value(part)
        elif (block := write_block(part) if native else neutral_block(part)) is not None:
            blocks.append(block)
    if extra.get("content") == ("list" if blocks else "empty"):
        result["content"] = blocks
    elif blocks and all(map(_is_plain_text, blocks)):  # many chat templates take only a string
        result["content"] = "\n".join(block["text"] for block in blocks)
    elif blocks:
        result["content"] = blocks
    elif extra.get("content") == "absent":
        del result["content"]
    elif not native and "tool_calls" not in result:
        result["content"] = ""
    if message.name is not None and (native or message.role != "tool"):
        result["name"] = message.name
    if result["role"] == "tool":
        result["tool_call_id"] = message.tool_call_id
    return result


def result_fields(call: ToolCall) -> dict[str, Any]:
    """The fields that make a message the answer to this call, in the spelling of the call."""
    fields: dict[str, Any] = {"role": "tool", "tool_call_id": call.id}
    if call.extra.get("field") == "function_call":
        fields |= {"name": call.name, "extra": {"role": "function"}}
    elif "output_type" in call.extra:
        fields["extra"] = {"output_type": call.extra["output_type"]}
    return fields


def _is_plain_text(block: object) -> bool:
    return isinstance(block, dict) and block.keys() == {"type", "text"} and block["type"] == "text"


def _not_a_message(given: object, remedy: str = "") -> InputError:
    return InputError(
        "a message must be a dict, an OpenAI message object or a Message,"
        f" not {type(given).__name__}" + (f"; {remedy}" if remedy else "")
    )


def _refuse_other_type(given: object) -> None:
    """Name the way in for what other libraries take as a message."""
    match given:
        case Mapping():
            return
        case str() | [str(), _]:
            raise _not_a_message(given, 'write {"role": "user", "content": "…"}')
        case list() | tuple():
            raise _not_a_message(given, "unpack a list, as in add(*messages)")
        case object(message=_, ref=_):
            raise _not_a_message(given, "add its .message")
    # LangChain's ChatMessage has a role and content, so it reads as OpenAI's does.
    is_like_openais = hasattr(given, "role") and not hasattr(given, "blocks")
    if not is_like_openais and (framework := framework_of(given)):
        remedy = f"for {framework.name}, use {framework.adapter}.{framework.add_message}"
        raise _not_a_message(given, remedy)


def _refuse_other_api(given: dict[str, Any]) -> None:
    """Name the way in for what a provider's SDK returns, which is easily taken for a message."""
    kind = str(given.get("type"))
    if kind in ("text", "thinking") or kind.endswith(("tool_use", "tool_result")):
        raise InputError(f"this is a content block, not a message; {_USE_FROM_ANTHROPIC}")
    is_item = kind in _ITEM_TYPES or kind.startswith("mcp_") or kind.endswith("_call")
    if is_item or "output" in given or "call_id" in given:
        raise InputError(
            "this is from OpenAI's Responses API; use add(*from_responses(items)),"
            " from turnkeep.formats"
        )


def _take_content(
    rest: dict[str, Any], extra: dict[str, Any], role: str, *, has_calls: bool, strict: bool
) -> list[Part]:
    if "content" not in rest:
        if role in ("user", "system", "developer"):
            refuse_unread(rest, [], has_content=False)
            raise InputError(f"content: a {role} message needs content")
        extra["content"] = "absent"
    content = rest.pop("content", None)
    if content is None:
        return []
    if isinstance(content, str):
        return [Text(text=content)]
    if not isinstance(content, list):
        raise InputError(f"content must be text or a list of blocks, not {type(content).__name__}")
    kinds = [block.get("type") for block in content if isinstance(block, dict)]
    if "tool_result" in kinds or ("tool_use" in kinds and not has_calls):
        raise InputError(
            f"content: tool_use and tool_result blocks are Anthropic's; {_USE_FROM_ANTHROPIC}"
        )
    extra["content"] = "list" if content else "empty"
    return list(map(read_typed_block if strict else read_block, content))


def take_side_fields(
    rest: dict[str, Any], fields: Sequence[str] = _REPLY_FIELDS, note: str = "field"
) -> list[Part]:
    """Take out content that stands beside `content`. As parts, it is counted and can be left out.

    Each part's `extra` has the name of its field under `note`.
    """
    parts: list[Part] = []
    for field in filter(rest.get, fields):
        value = rest.pop(field)
        if field not in ("thinking", *_REASONING_FIELDS):
            parts.append(Opaque(extra={note: field, "value": value}))
        elif isinstance(value, str):
            parts.append(Reasoning(text=value, extra={note: field}))
        else:
            parts.append(Reasoning(extra={note: field, "value": value}))
    return parts


def side_value(part: Part) -> Any:
    """Return a new copy of the value that `take_side_fields` read this part from."""
    return plain_data(part.extra.get("value") or getattr(part, "text", None))


def _take_calls(rest: dict[str, Any]) -> list[Part]:
    calls: list[Part] = []
    if rest.get("tool_calls"):
        listed = rest.pop("tool_calls")
        if not isinstance(listed, list):
            raise InputError(f"tool_calls must be a list, not {type(listed).__name__}")
        calls += [_read_call(call, f"tool_calls[{at}]") for at, call in enumerate(listed)]
    if rest.get("function_call"):
        name, arguments, extra = _read_function(rest.pop("function_call"), "function_call")
        extra["field"] = "function_call"
        calls.append(
            ToolCall(id=function_call_id(name), name=name, arguments=arguments, extra=extra)
        )
    return calls


def _read_call(call: object, field: str) -> ToolCall:
    if not isinstance(call, dict) or not isinstance(call.get("id"), str):
        raise InputError(f"{field} must be an object with a string id")
    holder = "custom" if call.get("type") == "custom" else "function"
    name, arguments, extra = _read_function(call.pop(holder, None), f"{field}.{holder}")
    call_id = call.pop("id")
    if call != {"type": "function"}:
        extra["call"] = call
    return ToolCall(id=call_id, name=name, arguments=arguments, extra=extra)


def _read_function(function: object, field: str) -> tuple[str, str, dict[str, Any]]:
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise InputError(f"{field} must be an object with a string name")
    slot = "input" if field.endswith(".custom") else "arguments"
    name, arguments = function.pop("name"), function.pop(slot, None)
    extra: dict[str, Any] = {"function": function} if function else {}
    if isinstance(arguments, dict):
        return name, json.dumps(arguments, ensure_ascii=False), {**extra, "parsed": True}
    if not isinstance(arguments, str):
        raise InputError(f"{field}.{slot} must be JSON text, not {type(arguments).__name__}")
    return name, arguments, extra


def _write_call(call: ToolCall, extra: dict[str, Any], result: dict[str, Any]) -> None:
    extra = plain_data(extra)
    around = extra.get("call", {"type": "function"})
    custom = around.get("type") == "custom"
    holder, slot = ("custom", "input") if custom else ("function", "arguments")
    arguments = json.loads(call.arguments) if extra.get("parsed") else call.arguments
    function = {"name": call.name, slot: arguments, **extra.get("function", {})}
    if extra.get("field") == "function_call":
        result["function_call"] = function
    else:
        result.setdefault("tool_calls", []).append({"id": call.id, **around, holder: function})


def function_call_id(name: str) -> str:
    """The old function_call has no id: its result is matched by name."""
    return f"call_{name}"
