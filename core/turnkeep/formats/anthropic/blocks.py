"""Anthropic's content blocks for the parts of a message of any origin.

LangChain, LlamaIndex and gateways each respell what Claude said. Its signed thinking and its
server tools are put back as they were, since Claude needs them to go on with a turn.
"""

from typing import Any

from turnkeep._messages.blocks import Block, block_of, field_of, unwrapped, write_block
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Part, Reasoning, Text, ToolCall
from turnkeep._messages.readable import portable_part
from turnkeep._utils.json_data import json_object, plain_data
from turnkeep._views.providers.metadata import TOOL_CHANGES, provider_of
from turnkeep.formats.anthropic.reading import ORIGIN

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_PDF = "application/pdf"
_OWN_TYPES = ("search_result", "container_upload", "tool_reference", "fallback", *TOOL_CHANGES)
_CALL_FIELDS = ("caller", "toolset_name")
_OWN_SUFFIXES = ("_tool_use", "_tool_result")
_STANDARD_TOOL_TYPES = ("server_tool_call", "server_tool_result")  # LangChain's
_CLIENT_FIELDS = ("index", "partial_json", "parsed_output")  # added by SDKs, refused by the API
_CLAUDE_HOSTS = ("anthropic", "bedrock")


def blocks_of(message: Message) -> list[Block]:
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
