"""Anthropic's Messages API, where tool calls and their results are content blocks.

`Message.extra` notes `fields`, what a reply says of itself (id, model, usage), `block`, the other
fields of a tool result, `content` (list, null, absent) where the parts don't tell how it was
spelled, and `apart`, on a message that followed another of its role.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel

from turnkeep._messages.blocks import (
    Block,
    block_of,
    field_of,
    read_typed_block,
    unwrapped,
    write_block,
)
from turnkeep._messages.message import Message
from turnkeep._messages.metadata import SYSTEM_FIELDS, TOOL_CHANGES, is_directive, provider_of
from turnkeep._messages.openai import refuse_unread
from turnkeep._messages.parts import Attachment, Part, Reasoning, Text, ToolCall
from turnkeep._messages.readable import portable_part
from turnkeep._utils.json_data import json_object, plain_data
from turnkeep.errors import InputError
from turnkeep.formats.lists import for_api, numbered, objects_in, required_text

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


# Writing a request

Turn = dict[str, Any]

_MARK = "cache_control"
_MOST_MARKS = 4
_UNMARKABLE = ("thinking", "redacted_thinking")


def to_anthropic(
    messages: Iterable[Message], *, cache: bool | Literal["5m", "1h"] = False
) -> dict[str, Any]:
    """The `messages` of a request, and its `system` if there is one, to pass as keywords.

    Args:
        messages: A view or a transcript, whichever format its messages came from.
        cache: True, or how long to keep the cache, marks the request for prompt caching. These
            three marks replace any in the messages. Otherwise the last four of those are sent.
    """
    valid = for_api(messages, ORIGIN)
    leading = len(list(takewhile(lambda message: message.role == "system", valid)))
    system: Turn = {"content": []}
    turns: list[Turn] = []
    for at, message in enumerate(valid):
        # Only some models take a system message later on, as one of Anthropic's own shows.
        is_at_head = at < leading or message.origin != ORIGIN
        if message.role == "system" and is_at_head and not is_directive(message):
            _extend(system, _content(message))
        else:
            _append(turns, message)
    _repeat_toolsets(turns)
    _drop_stray_results(turns)
    if cache:
        _place_marks(system, turns, cache)
    else:
        _limit_marks(system, turns)
    return {"messages": turns} | ({"system": system["content"]} if system["content"] else {})


def _append(turns: list[Turn], message: Message) -> None:
    """Neighbours of one role become one message, as the results of one reply must."""
    role = "user" if message.role == "tool" else message.role
    content = [_result(message)] if message.role == "tool" else _content(message)
    if not content:
        return
    extra = message.extra if message.origin == ORIGIN else {}
    if role == "system":
        fields = {
            key: value for key, value in extra.get("fields", {}).items() if key in SYSTEM_FIELDS
        }
        turns.append({"role": role, "content": content, **plain_data(fields)})
    elif turns and turns[-1]["role"] == role and "apart" not in extra:
        _extend(turns[-1], content)
        if message.role == "tool":  # a late result may come after the user's words
            turns[-1]["content"].sort(key=lambda block: block.get("type") != "tool_result")
    else:
        turns.append({"role": role, "content": content})


def _extend(turn: Turn, content: str | list[Block]) -> None:
    if not turn["content"]:
        turn["content"] = content
    elif content:
        turn["content"] = _as_blocks(turn["content"])
        turn["content"] += _as_blocks(content)


def _as_blocks(content: str | list[Block]) -> list[Block]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _content(message: Message) -> str | list[Block]:
    match blocks := _blocks_of(message):
        case [{"type": "text", "text": str(text), **more}] if not more:
            return blocks if message.extra.get("content") == "list" else text
    return blocks


def _result(message: Message) -> Block:
    extra = message.extra if message.origin == ORIGIN else {}
    block: Block = {"type": "tool_result", "tool_use_id": message.tool_call_id}
    block |= plain_data(extra.get("block", {}))
    if "cache_control" in extra:  # as format 1 stored it
        block["cache_control"] = plain_data(extra["cache_control"])
    content, spelling = _content(message), extra.get("content")
    if content or spelling == "list":
        block["content"] = content
    elif spelling != "absent":
        block["content"] = None if spelling == "null" else message.text
    return block | ({"is_error": True} if message.is_error and "status" not in block else {})


def _repeat_toolsets(turns: list[Turn]) -> None:
    """A result names the toolset of its call, which one made elsewhere or by a view does not."""
    toolsets = {}
    for block in (block for turn in turns for block in _as_blocks(turn["content"])):
        if block.get("type") == "tool_use":
            toolsets[block["id"]] = block.get("toolset_name")
        elif block.get("type") == "tool_result" and block["tool_use_id"] in toolsets:
            if toolset := toolsets[block["tool_use_id"]]:
                block["toolset_name"] = toolset
            elif block.get("toolset_name"):
                del block["toolset_name"]


def _drop_stray_results(turns: list[Turn]) -> None:
    """A view has none, but a slice of a transcript may begin after a server tool's call."""
    called: set[str] = set()
    for turn in turns:
        if turn["role"] == "assistant" and isinstance(blocks := turn["content"], list):
            called.update(str(block["id"]) for block in blocks if "id" in block)
            turn["content"] = [
                block
                for block in blocks
                if "tool_use_id" not in block or str(block["tool_use_id"]) in called
            ] or "[Content left out]"


def _limit_marks(system: Turn, turns: list[Turn]) -> None:
    """Keep the latest marks, and the system prompt's last, which outlasts every fold."""
    in_system = list(_marked([system]))
    marked = [*in_system[:-1], *_marked(turns), *in_system[-1:]]
    for block in marked[:-_MOST_MARKS]:
        del block[_MARK]


def _place_marks(system: Turn, turns: list[Turn], lifetime: bool | str) -> None:
    """Mark the prefixes that later requests will share, and leave one mark for the tools.

    The whole request is the next one's prefix. If the latest request is then shown redacted, what
    came before it still is. After a fold, the system prompt is.
    """
    if lifetime not in (True, "5m", "1h"):
        raise InputError('cache must be True, False, "5m" or "1h"')
    for block in list(_marked([system, *turns])):
        del block[_MARK]
    request = max((at for at, turn in enumerate(turns) if _is_request(turn)), default=0)
    for turn in [system, *turns[:request][-1:], *turns[-1:]]:
        if isinstance(turn["content"], str):
            turn["content"] = [{"type": "text", "text": turn["content"]}]
        markable = [block for block in turn["content"] if block.get("type") not in _UNMARKABLE]
        for block in markable[-1:]:
            block[_MARK] = {"type": "ephemeral"} | ({} if lifetime is True else {"ttl": lifetime})


def _is_request(turn: Turn) -> bool:
    content = turn["content"]
    return turn["role"] == "user" and (
        isinstance(content, str) or content[-1].get("type") != "tool_result"
    )


def _marked(holders: list[Any]) -> Iterator[Block]:
    for holder in holders:
        if isinstance(holder, dict):
            if isinstance(holder.get("content"), list):
                yield from _marked(holder["content"])
            if holder.get(_MARK):
                yield holder


# Writing blocks
#
# LangChain, LlamaIndex and gateways each respell what Claude said. Its signed thinking and its
# server tools are put back as they were, since Claude needs them to go on with a turn.

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_PDF = "application/pdf"
_OWN_TYPES = ("search_result", "container_upload", "tool_reference", "fallback", *TOOL_CHANGES)
_CALL_FIELDS = ("caller", "toolset_name")
_OWN_SUFFIXES = ("_tool_use", "_tool_result")
_STANDARD_TOOL_TYPES = ("server_tool_call", "server_tool_result")  # LangChain's
_CLIENT_FIELDS = ("index", "partial_json", "parsed_output")  # added by SDKs, refused by the API
_CLAUDE_HOSTS = ("anthropic", "bedrock")


def _blocks_of(message: Message) -> list[Block]:
    blocks: list[Block] = []
    for part in message.parts:
        written = [_native(part)] if message.origin == ORIGIN else _foreign(part, message)
        blocks += [block for block in written if block and not _is_blank(block)]
        if blocks and (mark := _cache_mark(part)):
            blocks[-1]["cache_control"] = plain_data(mark)
    if blocks and (mark := message.extra.get("kwargs", {}).get("cache_control")):  # LlamaIndex's
        blocks[-1]["cache_control"] = plain_data(mark)
    return blocks


def _is_blank(block: Block) -> bool:
    """Claude sometimes writes an empty text block, and refuses to be sent one."""
    return block.get("type") == "text" and not str(block.get("text", "")).strip()


def _native(part: Part) -> Block | None:
    if isinstance(part, ToolCall):
        return _tool_use(part) | _as_sent(plain_data(part.extra))
    if isinstance(part, Attachment) and "block" not in part.extra:
        return _attachment(part)
    block = write_block(part)
    return {"type": "text", "text": block} if isinstance(block, str) else block and _as_sent(block)


def _as_sent(block: Block) -> Block:
    if isinstance(streamed := block.get("partial_json"), str) and block.get("input") == {}:
        block["input"] = json_object(streamed) or {}
    return {
        "from" if field == "from_" else field: value  # as the SDK's `model_dump` spells it
        for field, value in block.items()
        if field not in _CLIENT_FIELDS
    }


def _foreign(part: Part, message: Message) -> list[Block | None]:
    if isinstance(part, Reasoning):
        return [*_thinking(part)] if _may_be_claudes(message) else []
    if isinstance(part, ToolCall):
        own = {
            key: field_of(part, key) for key in _CALL_FIELDS if provider_of(message) == "anthropic"
        }
        return [_tool_use(part) | {key: plain_data(value) for key, value in own.items() if value}]
    block = block_of(part)
    if block.get("type") in _STANDARD_TOOL_TYPES:
        if provider_of(message) == "anthropic":
            return [_server_tool(plain_data(block))]
    elif _is_anthropics(block) and isinstance(written := write_block(part), dict):
        return [_as_sent(unwrapped(written))]
    portable = portable_part(part, message.role)
    if isinstance(portable, Attachment):
        return [_attachment(portable)]
    return [_text(portable)] if isinstance(portable, Text) else []


def _may_be_claudes(message: Message) -> bool:
    provider = provider_of(message)
    return not provider or any(host in provider for host in _CLAUDE_HOSTS)


def _is_anthropics(block: Block) -> bool:
    kind = str(block.get("type"))
    if kind in ("image", "document"):
        return isinstance(block.get("source"), dict)
    if kind == "compaction":
        return "content" in block
    if kind == "text":
        return "citations" in block and block.keys() <= {"type", "text", "citations", "index"}
    return kind in _OWN_TYPES or kind.endswith(_OWN_SUFFIXES)


def _text(part: Text) -> Block:
    return {"type": "text", "text": part.text}


def _tool_use(call: ToolCall) -> Block:
    parsed = json_object(call.arguments)
    arguments = {"arguments": call.arguments} if parsed is None else parsed
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _attachment(part: Attachment) -> Block:
    media_type, data = part.inline or (part.media_type, None)
    media_type = "image/jpeg" if media_type == "image/jpg" else media_type
    if data and data.startswith("JVBERi0"):  # "%PDF-", for files that came with no media type
        media_type = _PDF
    is_image = part.kind == "image" or media_type in _IMAGE_TYPES
    is_pdf = part.kind == "file" and media_type in (_PDF, None)
    if text := part.file_text:
        source = {"type": "text", "media_type": "text/plain", "data": text}
    elif data and media_type in (*_IMAGE_TYPES, _PDF):
        source = {"type": "base64", "media_type": str(media_type), "data": data}
    elif (is_image or is_pdf) and part.url and part.url.startswith(("https://", "http://")):
        source = {"type": "url", "url": part.url}
    elif part.file_id and part.file_id.startswith("file_"):  # OpenAI's begin with "file-"
        source = {"type": "file", "file_id": part.file_id}
    else:
        return {"type": "text", "text": f"[{part.label}]"}
    if is_image:
        return {"type": "image", "source": source}
    return {"type": "document", "source": source} | ({"title": part.name} if part.name else {})


def _thinking(part: Reasoning) -> list[Block]:
    """Thinking with no signature is another model's, which Claude refuses."""
    kept = part.extra.get("value") or block_of(part)
    blocks: list[Block] = []
    for block in kept if isinstance(kept, list) else [kept]:
        if not isinstance(block, dict):
            continue
        for holder in ("extras", "additional_information", "reasoning_content"):
            if isinstance(block.get(holder), dict):
                block = block | block[holder]
        if block.get("type") == "redacted_thinking" and "data" in block:
            blocks.append({"type": "redacted_thinking", "data": block["data"]})
        elif isinstance(signature := block.get("signature"), str) and signature:
            text = part.text or block.get("thinking") or block.get("text") or ""
            blocks.append({"type": "thinking", "thinking": text, "signature": signature})
    return blocks


def _server_tool(block: Block) -> Block:
    """From the standard blocks that LangChain makes of a server tool's call and result."""
    extras = block.get("extras", {})
    if block["type"] == "server_tool_result":
        result = {"type": extras.get("block_type"), "tool_use_id": block.get("tool_call_id")}
        if result["type"] == "mcp_tool_result":
            result["is_error"] = block.get("status") == "error"
        return result | {"content": block.get("output", [])}
    call, name = {"id": block.get("id"), "input": block.get("args", {})}, block.get("name")
    if name == "remote_mcp":
        named = {"name": extras.get("tool_name"), "server_name": extras.get("server_name")}
        return {"type": "mcp_tool_use", **call, **named}
    name = "code_execution" if name == "code_interpreter" else name
    return {"type": "server_tool_use", **call, "name": name}


def _cache_mark(part: Part) -> Any:
    """A mark on this part. LlamaIndex's is a block of its own, after the one that it marks."""
    block = block_of(part)
    copies = [copy["item"] for copy in part.extra.get("copies", ())]
    holders = (block, block.get("extras"), *copies)
    marks = (holder.get("cache_control") for holder in holders if isinstance(holder, dict))
    return next(filter(None, marks), None)
