"""The words in a part, and the part as a format other than its own can take it."""

from collections.abc import Iterator
from typing import Any

from turnkeep._messages.blocks import FREE_KEYS, block_of
from turnkeep._messages.parts import (
    Attachment,
    MessageFields,
    Opaque,
    Part,
    Reasoning,
    Text,
    ToolCall,
)

PROTOCOL_KEYS = frozenset(
    {
        *("type", "block_type", "role", "status", "phase", "execution", "index", "detail", "ttl"),
        *("id", "call_id", "item_id", "tool_id", "tool_use_id", "tool_call_id", "toolUseId"),
        *("file_id", "container_id", "caller_id", "approval_request_id", "fingerprint"),
        *("signature", "thought_signature", "encrypted_content", "encrypted_index"),
        *("encrypted_stdout", "media_type", "mime_type", "format"),
    }
)
"""Where providers put ids, tags and signatures, as against anybody's words."""

_WORDLESS_BLOCKS = ("mcp_list_tools", "tool_search_output", "redacted_thinking", "cache")
_WORDLESS_KEYS = ("cache_control", "cachePoint", "logprobs", "tools")
_LONGEST_WORD = 1000
# Blocks in which a framework repeats, or has left unparsed, what belongs in other parts.
_REPEATS = ("citation", "tool_use", "tool_call", "tool_call_chunk", "function_call")
_PROVIDER_CALLS = ("server_tool_use", "mcp_tool_use", "server_tool_call")


def readable_text(part: Part) -> str:
    """What a person could read in a part, without ids and encoded data. Empty if nothing."""
    if isinstance(part, Text) or (isinstance(part, Reasoning) and part.text):
        return part.text
    if isinstance(part, ToolCall):
        return f"{part.name} {part.arguments}"
    if isinstance(part, Attachment):
        return part.file_text or ""
    block = block_of(part)
    if block.get("type", block.get("block_type")) in _WORDLESS_BLOCKS:
        return ""
    return "\n".join(_words(block or part.extra.get("value"), free=False))


def portable_parts(message: MessageFields) -> tuple[Part, ...]:
    """Text, calls and attachments. Of what only its source reads, the words are kept as text."""
    return tuple(kept for part in message.parts if (kept := portable_part(part, message.role)))


def plain_parts(message: MessageFields) -> tuple[Part, ...]:
    """The same without their `extra`, to stand in a message of another origin."""
    return tuple(map(without_extra, portable_parts(message)))


def without_extra(part: Part) -> Part:
    return part.model_copy(update={"extra": {}})


def portable_part(part: Part, role: str) -> Part | None:
    # Of a tool that a provider ran, the result is what a model needs. It might imitate the call.
    if isinstance(part, Reasoning) or block_of(part).get("type") in _PROVIDER_CALLS:
        return None
    # Providers take attachments only from users and tools.
    if isinstance(part, Opaque) or (isinstance(part, Attachment) and role not in ("user", "tool")):
        return as_text(part)
    return part


def as_text(part: Part) -> Text | None:
    """Text that stands for a part. None if the part has nothing to tell a model."""
    if isinstance(part, Text):
        return part
    if isinstance(part, Attachment):
        return Text(text=part.file_text or f"[{part.label}]")
    block = block_of(part)
    if block.get("type", block.get("block_type")) in _REPEATS or "kwarg" in part.extra:
        return None
    if not (words := readable_text(part)):
        return None
    kind = block.get("type")
    is_tool = isinstance(kind, str) and ("tool" in kind or "_call" in kind)
    return Text(text=f"[{kind}: {words}]" if is_tool else words)


def is_encoded(text: str) -> bool:
    """Whether this is base64 or the like, and not something written."""
    return len(text) > _LONGEST_WORD and text.isascii() and not any(c in text for c in ' "\n')


def _words(node: Any, *, free: bool) -> Iterator[str]:
    if isinstance(node, str) and node and not is_encoded(node):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _words(item, free=free)
    elif isinstance(node, dict):
        for key, value in node.items():
            if free and isinstance(value, str | int | float):
                yield from (f"{key}: {word}" for word in _words(str(value), free=True))
            elif free or not (key in PROTOCOL_KEYS or key in _WORDLESS_KEYS):
                yield from _words(value, free=free or key in FREE_KEYS)
