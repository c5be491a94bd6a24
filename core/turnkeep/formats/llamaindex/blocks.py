"""LlamaIndex's content blocks. A part's `extra` keeps, under `block`, the fields with no neutral
meaning. The blocks inside a citable block are parts of their own, so that they are searched,
shortened and redacted like any other: the first `opens` it and the rest are `inside` it.
"""

import json
from pathlib import PurePath
from typing import Any

from pydantic import AnyUrl, ValidationError

from turnkeep._messages.blocks import Block, neutral_block, unknown_shape
from turnkeep._messages.parts import (
    Attachment,
    Opaque,
    Part,
    Reasoning,
    Text,
    ToolCall,
)
from turnkeep._utils.json_data import json_object, plain_data
from turnkeep.errors import InputError
from turnkeep.formats.llamaindex.calls import call_of

# By block type: the field with the base64 content, and the field with its media type.
MEDIA_FIELDS = {
    "image": ("image", "image_mimetype"),
    "audio": ("audio", "format"),
    "video": ("video", "video_mimetype"),
    "document": ("data", "document_mimetype"),
}
_UNREADABLE = "[Content left out]"


def read_blocks(blocks: list[Block], *, may_call: bool) -> list[Part]:
    """The parts for blocks of plain data, which are taken over and changed."""
    parts: list[Part] = []
    for block in blocks:
        if not isinstance(block, dict):
            raise InputError(f"blocks: a block must be an object, not {type(block).__name__}")
        if "block_type" not in block:
            raise unknown_shape("blocks: a block with no block_type")
        nested = block.get("content") if block.get("block_type") == "citable" else None
        if nested and isinstance(nested, list):
            first, *rest = read_blocks(block.pop("content"), may_call=False)
            parts += [_noting(first, opens=block), *(_noting(part, inside=True) for part in rest)]
        else:
            part = _read_block(block, may_call)
            follows_text = isinstance(part, Text) and parts and isinstance(parts[-1], Text)
            parts.append(_noting(part, apart=True) if follows_text else part)
    return parts


def write_blocks(parts: list[Part], *, native: bool) -> list[Block]:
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
        return call_of(call_id, name, block.pop("tool_kwargs", {}), _rest(block))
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
