"""The content of a user's message or of a tool's output."""

from typing import Any

from turnkeep._messages.blocks import Block, detail_of, read_typed_block, write_block
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Part, Text
from turnkeep._messages.readable import as_text, portable_parts
from turnkeep.errors import InputError

ORIGIN = "responses"


def read_content(content: object, field: str) -> tuple[list[Part], dict[str, Any]]:
    """The parts, and a note for `Message.extra` if they were a list."""
    if isinstance(content, str):
        return [Text(text=content)], {}
    if not isinstance(content, list):
        raise InputError(f"{field} must be text or a list of blocks, not {type(content).__name__}")
    return list(map(read_typed_block, content)), {"content": "list"}


def write_content(message: Message) -> str | list[Block]:
    native = message.origin == ORIGIN
    parts = message.parts if native else portable_parts(message)
    listed = native and message.extra.get("content") == "list"
    if not listed and all(isinstance(part, Text) for part in parts):
        return "\n".join(part.text for part in parts if isinstance(part, Text))
    return [write_part(part, native=native) for part in parts]


def write_part(part: Part, *, native: bool) -> Block:
    if native and "block" in part.extra and isinstance(block := write_block(part), dict):
        return block
    if isinstance(part, Attachment) and (attached := _attachment(part)):
        return attached
    text = as_text(part)
    return {"type": "input_text", "text": text.text if text else ""}


def _attachment(part: Attachment) -> Block | None:
    """None for what the API does not take: sound, video, and files kept by another provider."""
    if part.kind not in ("image", "file") or part.file_text is not None:
        return None
    url = part.as_url or ""
    is_reachable = url.startswith(("data:", "https://", "http://"))
    if not is_reachable and not (part.file_id or "").startswith("file-"):
        return None
    if part.kind == "image":
        where = {"image_url": url} if url else {"file_id": part.file_id}
        return {"type": "input_image", **where, "detail": detail_of(part)}
    if part.inline:
        return {"type": "input_file", "filename": part.name or "file", "file_data": url}
    return {"type": "input_file", **({"file_url": url} if url else {"file_id": part.file_id})}
