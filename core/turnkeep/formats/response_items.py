"""Items of the Responses API, which LangChain and LlamaIndex hold too.

Each kind of call that the application runs has its own item, and its own kind of output.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from turnkeep._messages.blocks import Block, block_of
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Opaque, Part, Reasoning, Text, ToolCall
from turnkeep._messages.readable import as_text
from turnkeep._utils.json_data import json_object, plain_data
from turnkeep.formats.lists import required_text

APPROVAL = "mcp_approval_request"

OUTPUT_TYPES = {
    "function_call": "function_call_output",
    "custom_tool_call": "custom_tool_call_output",
    "computer_call": "computer_call_output",
    "local_shell_call": "local_shell_call_output",
    "shell_call": "shell_call_output",
    "apply_patch_call": "apply_patch_call_output",
    "tool_search_call": "tool_search_output",
    APPROVAL: "mcp_approval_response",
}

BLANK_SCREENSHOT = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
)
"""One white pixel. A computer call must be answered by an image, even if a view has none."""

_TEXT_SLOTS = {"function_call": "arguments", "custom_tool_call": "input", APPROVAL: "arguments"}
_DATA_SLOTS = ("action", "actions", "operation", "arguments")
_TAGS = ("type", "button")


def is_call(item: Block) -> bool:
    """Whether the application must answer this item, and not the provider."""
    if item.get("type") == "tool_search_call":
        return item.get("execution") == "client"
    environment = item.get("environment")
    in_container = isinstance(environment, dict) and environment.get("type") != "local"
    return str(item.get("type")) in OUTPUT_TYPES and not in_container


def read_call(item: Block) -> ToolCall:
    """The part for a call's item, which is taken over and changed."""
    kind = item["type"]
    call_id = required_text(item, "id" if kind == APPROVAL else "call_id")
    if kind in _TEXT_SLOTS:
        name, arguments = required_text(item, "name"), required_text(item, _TEXT_SLOTS[kind])
        return ToolCall(id=call_id, name=name, arguments=arguments, extra={"block": item})
    data = {slot: item.pop(slot) for slot in _DATA_SLOTS if slot in item}
    return ToolCall(
        id=call_id,
        name=kind.removesuffix("_call"),
        arguments=json.dumps(data, ensure_ascii=False),
        extra={"block": item, "shape": _shape(data)},
    )


def write_call(call: ToolCall) -> Block:
    """The item that `read_call` read, or a function call for any other."""
    item: Block = plain_data(call.extra.get("block", {"type": "function_call"}))
    kind = item["type"]
    item["id" if kind == APPROVAL else "call_id"] = call.id
    if kind in _TEXT_SLOTS:
        return item | {"name": call.name, _TEXT_SLOTS[kind]: call.arguments}
    return {**item, **_in_shape(json_object(call.arguments), call.extra["shape"])}


def _shape(data: Any) -> Any:
    """The arguments without their text."""
    if isinstance(data, dict):
        return {key: value if key in _TAGS else _shape(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_shape, data))
    return "…" if isinstance(data, str) else data


def _in_shape(data: Any, shape: Any) -> Any:
    """A view may have cut the arguments anywhere, and these calls have a fixed schema."""
    if isinstance(shape, dict):
        given = data if isinstance(data, dict) else {}
        return {
            key: value if key in _TAGS else _in_shape(given.get(key), value)
            for key, value in shape.items()
        }
    if isinstance(shape, list):
        items = data if isinstance(data, list) and data else [None]
        return list(map(_in_shape, items, shape))
    return data if type(data) is type(shape) else shape


# The link between a reply's reasoning and its other items
#
# The API refuses an item that comes with its id and without the reasoning before it, and reasoning
# that comes without the item after it. So a reply is sent either whole, or with no reasoning and
# no ids. `Message.extra` notes that it had reasoning, as `reasoned`, and its number of `items`.

_ITEM_SUFFIXES = ("_call", "_output", "mcp_list_tools", "item_reference", "server_tool_result")


def reasoning_notes(parts: Sequence[Part]) -> dict[str, Any]:
    """What to note on reading a reply, for `is_unlinked` to tell later what a view did to it."""
    if not any(map(_is_reasoning_item, parts)):
        return {}
    return {"reasoned": True, "items": _count_items(parts)}


def is_unlinked(message: Message) -> bool:
    """Whether a reply has lost its reasoning, or an item that its reasoning leads to."""
    if not message.extra.get("reasoned"):
        return False
    if not any(isinstance(part, Reasoning) for part in message.parts):
        return True
    if "items" not in message.extra:  # format 1 did not count them
        return False
    count = _count_items(message.parts)
    return count != message.extra["items"] or (not count and bool(message.text))


def standalone_parts(parts: Iterable[Part]) -> list[Part]:
    """Without reasoning. The provider's own calls are nothing without an id, and become text."""
    kept = (
        as_text(part) if needs_its_id(part) else part
        for part in parts
        if not isinstance(part, Reasoning)
    )
    return [part for part in kept if part]


def drop_id(item: Block) -> None:
    if item.get("type") != APPROVAL:  # whose answer names it by that id
        item.pop("id", None)


def needs_its_id(part: Part) -> bool:
    block = block_of(part)
    kind, link = str(block.get("type")), str(block.get("id", block.get("tool_call_id")))
    if kind == "image":  # as LangChain's standard blocks spell an image_generation_call
        return link.startswith("ig_")
    is_claudes = link.startswith(("srvtoolu_", "mcptoolu_"))
    is_item = isinstance(part, Opaque) and kind.endswith(_ITEM_SUFFIXES)
    return is_item and not is_claudes and not block.get("call_id")


def _is_reasoning_item(part: Part) -> bool:
    item = block_of(part) or part.extra.get("value")
    if not isinstance(part, Reasoning) or not isinstance(item, dict):
        return False
    return "summary" in item or (item.get("type") == "reasoning" and "id" in item)


def _count_items(parts: Sequence[Part]) -> int:
    """The parts that came from the provider, other than reasoning. A view's notes have no extra."""
    return sum(
        not isinstance(part, Reasoning) and (not isinstance(part, Text) or bool(part.extra))
        for part in parts
    )
