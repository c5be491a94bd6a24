"""The link between a reply's reasoning and its other items, in whichever format holds them.

The API refuses an item that comes with its id and without the reasoning before it, and reasoning
that comes without the item after it. So a reply is sent either whole, or with no reasoning and
no ids. `Message.extra` notes that it had reasoning, as `reasoned`, and its number of `items`.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from turnkeep._messages.blocks import Block, block_of
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Opaque, Part, Reasoning, Text
from turnkeep._messages.readable import as_text
from turnkeep.formats.responses.calls import APPROVAL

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
