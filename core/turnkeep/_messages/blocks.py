"""Content blocks as OpenAI, Anthropic and LangChain spell them.

Reading lifts a block's payload into a neutral field and keeps the rest in `extra`, with the path
where the payload stood. Writing puts the payload, perhaps shortened by then, back in that place.
"""

from collections.abc import Iterator
from typing import Any

from turnkeep._messages.parts import Attachment, Opaque, Part, Reasoning, Text
from turnkeep._utils.json_data import plain_data
from turnkeep.errors import InputError

Block = dict[str, Any]

FREE_KEYS = frozenset(
    {"input", "args", "arguments", "json", "artifact", "metadata", "attributes", "env", "parsed"}
)
"""Under these the application chooses the keys, so an "id" there is data like any other."""

_TEXT_TYPES = {"text", "input_text", "output_text"}
_REASONING_TYPES = {"thinking", "redacted_thinking", "reasoning", "reasoning_content"}
ATTACHMENT_KINDS = {
    **dict.fromkeys(["image", "image_url", "input_image", "computer_screenshot"], "image"),
    **dict.fromkeys(["audio", "audio_url", "input_audio"], "audio"),
    **dict.fromkeys(["video", "video_url"], "video"),
    **dict.fromkeys(["file", "input_file", "document", "media"], "file"),
}
_REASONING_PATHS = ["thinking", "reasoning", "text", "reasoning_content.text"]
_ATTACHMENT_PATHS = {
    **dict.fromkeys(["image_url.url", "audio_url.url", "video_url.url", "source.url"], "url"),
    **dict.fromkeys(["image_url", "file_url", "file_uri", "url"], "url"),
    **dict.fromkeys(["input_audio.data", "file.file_data", "source.data"], "data"),
    **dict.fromkeys(["file_data", "base64", "data"], "data"),
    **dict.fromkeys(["file.file_id", "source.file_id", "file_id"], "file_id"),
}
_MEDIA_TYPE_PATHS = ["source.media_type", "mime_type", "media_type"]
_NAME_PATHS = ["file.filename", "filename", "title", "extras.filename", "metadata.filename"]


def read_typed_block(block: object) -> Part:
    """Like `read_block`, for the APIs in which every block has a type.

    Raises:
        InputError: If it has none, as in Bedrock's Converse API. Its content would go unread.
    """
    if isinstance(block, dict) and not isinstance(block.get("type"), str):
        raise unknown_shape("content: a block with no type")
    return read_block(block)


def unknown_shape(what: str) -> InputError:
    return InputError(
        f"{what} is not a shape that turnkeep knows;"
        ' convert each message to Chat Completions, as in {"role": "user", "content": "…"}'
    )


def read_block(block: object) -> Part:
    """The part for one block of plain data, which is taken over and changed."""
    if isinstance(block, str):
        return Text(text=block, extra={"bare": True})
    if not isinstance(block, dict):
        raise InputError(f"content: a block must be an object, not {type(block).__name__}")
    kind = str(block.get("type"))
    if "type" not in block and isinstance(block.get("text"), str):  # Bedrock's, within LangChain
        text, extra = _lift(block, "text")
        return Text(text=text, extra=extra)
    if kind in _TEXT_TYPES:
        if not isinstance(block.get("text"), str):
            raise InputError("content: a text block needs a string under 'text'")
        if kind == "text" and len(block) == 2:
            return Text(text=block["text"])
        text, extra = _lift(block, "text")
        return Text(text=text, extra=extra)
    if kind in _REASONING_TYPES:
        path = _first_path(block, _REASONING_PATHS)
        text, extra = _lift(block, path) if path else ("", {"block": block})
        return Reasoning(text=text, extra=extra)
    is_plain = kind == "text-plain" or find(block, "source.type") == "text"
    if is_plain and (path := _first_path(block, ["source.data", "text"])):
        text, extra = _lift(block, path)  # a document of text is redacted and searched as text
        return Text(text=text, extra=extra)
    if kind in ATTACHMENT_KINDS:
        return _read_attachment(block, ATTACHMENT_KINDS[kind])
    return _read_other(block)


def block_of(part: Part) -> Block:
    """What is kept of the block that a part was read from, to look at and not to change."""
    block = part.extra.get("block")
    return unwrapped(block) if isinstance(block, dict) else {}


def objects_within(node: Any) -> Iterator[Block]:
    """Yield each object in a provider's structure, but not those in an application's own data."""
    if isinstance(node, list):
        for item in node:
            yield from objects_within(item)
    elif isinstance(node, dict):
        yield node
        for key, value in node.items():
            if isinstance(value, dict | list) and key not in FREE_KEYS:
                yield from objects_within(value)


def field_of(part: Part, key: str) -> Any:
    """Return a provider's field of this part, however its framework has nested that, or None."""
    return next((each[key] for each in objects_within(part.extra) if each.get(key)), None)


def detail_of(image: Attachment) -> str:
    """How closely OpenAI's models are to look at it."""
    return str(field_of(image, "detail") or "auto")


def is_document(part: Text) -> bool:
    return block_of(part).get("type") in ("document", "text-plain")


def unwrapped(block: Block) -> Block:
    """The provider's own block, which LangChain may have wrapped as a non-standard one."""
    wrapped = block.get("type") == "non_standard" and isinstance(block.get("value"), dict)
    return block["value"] if wrapped else block


def write_block(part: Part) -> Block | str | None:
    """The block that `read_block` read, or a neutral one for a part made some other way."""
    if isinstance(part, Text) and part.extra.get("bare"):
        return part.text
    if "block" not in part.extra:
        return neutral_block(part)
    block: Block = plain_data(part.extra["block"])
    if path := part.extra.get("path"):
        holder, leaf = _holder(block, path)
        holder[leaf] = _payload(part)
    return block


def neutral_block(part: Part) -> Block | None:
    """A Chat Completions block from neutral fields alone; None for what only its source reads."""
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if not isinstance(part, Attachment):
        return None
    inline = part.inline
    if part.kind == "image" and part.as_url:
        return {"type": "image_url", "image_url": {"url": part.as_url}}
    if part.kind == "audio" and inline:
        encoding = inline[0].rpartition("/")[2].replace("mpeg", "mp3").removeprefix("x-")
        return {"type": "input_audio", "input_audio": {"data": inline[1], "format": encoding}}
    if part.kind == "file" and inline:
        return {"type": "file", "file": {"filename": part.name or "file", "file_data": part.as_url}}
    if part.kind == "file" and part.file_id:
        return {"type": "file", "file": {"file_id": part.file_id}}
    return {"type": "text", "text": f"[{part.label}]"}


def _read_other(block: Block) -> Part:
    """LangChain holds some items of the Responses API, and thinking, as blocks of their own."""
    inner = unwrapped(block)
    kind, within = str(inner.get("type")), "" if inner is block else "value."
    if kind in _REASONING_TYPES:
        return Reasoning(extra={"block": block})
    if kind == "custom_tool_call_output" and isinstance(inner.get("output"), str):
        text, extra = _lift(block, f"{within}output")
        return Text(text=text, extra=extra)
    if kind == "computer_call_output" and isinstance(find(inner, "output.image_url"), str):
        url, extra = _lift(block, f"{within}output.image_url")
        return Attachment(kind="image", url=url, extra=extra)
    return Opaque(extra={"block": block})


def _read_attachment(block: Block, kind: str) -> Part:
    path = _first_path(block, list(_ATTACHMENT_PATHS))
    if path is None:
        return Opaque(extra={"block": block})
    payload, extra = _lift(block, path)
    field = "url" if payload.startswith("data:") else _ATTACHMENT_PATHS[path]
    encoding = find(block, "input_audio.format")
    media_type = f"audio/{encoding}" if encoding else _first_text(block, _MEDIA_TYPE_PATHS)
    name = _first_text(block, _NAME_PATHS)
    return Attachment.model_validate(
        {"kind": kind, field: payload, "media_type": media_type, "name": name, "extra": extra}
    )


def _payload(part: Part) -> str:
    if isinstance(part, Attachment):
        return part.url or part.data or part.file_id or ""
    return part.text if isinstance(part, Text | Reasoning) else ""


def _lift(block: Block, path: str) -> tuple[str, dict[str, Any]]:
    holder, leaf = _holder(block, path)
    payload, holder[leaf] = holder[leaf], None
    return payload, {"block": block, "path": path}


def _holder(block: Block, path: str) -> tuple[Block, str]:
    *parents, leaf = path.split(".")
    for name in parents:
        block = block[name]
    return block, leaf


def find(block: Block, path: str) -> Any:
    """Return the value at a dotted path, or None."""
    node: Any = block
    for name in path.split("."):
        node = node.get(name) if isinstance(node, dict) else None
    return node


def _first_path(block: Block, paths: list[str]) -> str | None:
    return next((path for path in paths if isinstance(find(block, path), str)), None)


def _first_text(block: Block, paths: list[str]) -> str | None:
    path = _first_path(block, paths)
    return find(block, path) if path else None
