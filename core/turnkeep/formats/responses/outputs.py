"""The items that answer calls. `Message.extra` keeps the rest of one as `item`."""

import json
from typing import Any

from turnkeep._messages.blocks import Block, read_block
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Part, Text
from turnkeep._messages.readable import as_text
from turnkeep._utils.json_data import json_object, plain_data
from turnkeep.formats.lists import required_text
from turnkeep.formats.responses.calls import BLANK_SCREENSHOT
from turnkeep.formats.responses.content import ORIGIN, read_content, write_content, write_part

# Outputs that are data and not content. They are held as JSON text, for views to shorten.
_DATA_SLOTS = {
    "shell_call_output": ("output",),
    "tool_search_output": ("tools",),
    "mcp_approval_response": ("approve", "reason"),
}


def read_output(item: Block) -> Message:
    """The tool message for an output's item, which is taken over and changed."""
    kind, id_field = item["type"], _id_field(item)
    call_id = required_text(item, id_field)
    extra: dict[str, Any] = {"item": item, "id_field": id_field}
    parts: list[Part] = []
    if kind in _DATA_SLOTS:
        data = {slot: item.pop(slot) for slot in _DATA_SLOTS[kind] if slot in item}
        parts = [Text(text=json.dumps(data, ensure_ascii=False), extra={"json": True})]
    elif kind == "computer_call_output":
        parts = [read_block(item.pop("output", None))]
    elif item.get("output") is not None:
        parts, spelling = read_content(item.pop("output"), "output")
        extra |= spelling
    else:
        extra["content"] = "absent"
    return Message(
        role="tool",
        tool_call_id=call_id,
        parts=tuple(parts),
        is_error=item.get("status") == "failed",
        origin=ORIGIN,
        extra=extra,
    )


def write_output(message: Message, kind: str | None) -> Block:
    """The output of the kind that its call takes, or with no call of the kind that it was."""
    extra = message.extra if message.origin == ORIGIN else {}
    item: Block = plain_data(extra.get("item", {"type": "function_call_output"}))
    if kind and kind != item["type"]:
        item, extra = {"type": kind}, {}
    kind = item["type"]
    item[extra.get("id_field") or _id_field(item)] = message.tool_call_id
    if kind in _DATA_SLOTS:
        return item | _data(message, kind)
    if kind == "computer_call_output":
        return item | {"output": _screenshot(message)}
    if kind == "apply_patch_call_output":
        item.setdefault("status", "failed")
    if extra.get("content") == "absent" and not message.parts:
        return item
    takes_blocks = kind in ("function_call_output", "custom_tool_call_output")
    return item | {"output": write_content(message) if takes_blocks else _text(message)}


def _id_field(item: Block) -> str:
    if item["type"] == "mcp_approval_response":
        return "approval_request_id"
    return (
        "id" if item["type"] == "local_shell_call_output" and "call_id" not in item else "call_id"
    )


def _text(message: Message) -> str:
    return "\n".join(text.text for part in message.parts if (text := as_text(part)))


def _data(message: Message, kind: str) -> Block:
    data = json_object(text := _text(message))
    if data and data.keys() <= set(_DATA_SLOTS[kind]):
        return data
    # A view has put a summary or a note in its place.
    if kind == "shell_call_output":
        outcome = {"type": "exit", "exit_code": 0 if message.origin == ORIGIN else 1}
        return {"output": [{"stdout": text, "stderr": "", "outcome": outcome}]}
    if kind == "tool_search_output":
        return {"tools": [], "execution": "client"}
    return {"approve": False, "reason": text}


def _screenshot(message: Message) -> Block:
    for part in message.parts:
        if isinstance(part, Attachment) and part.kind == "image":
            if message.origin == ORIGIN:
                return write_part(part, native=True)
            where = {"image_url": part.as_url} if part.as_url else {"file_id": part.file_id}
            return {"type": "computer_screenshot", **where}
    return {"type": "computer_screenshot", "image_url": BLANK_SCREENSHOT}
