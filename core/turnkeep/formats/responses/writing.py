"""To the items of the Responses API."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from turnkeep._messages.blocks import Block, write_block
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Part, Text, ToolCall
from turnkeep._messages.readable import as_text, portable_parts
from turnkeep._utils.json_data import plain_data
from turnkeep.formats.lists import messages_in, with_names_in_text, with_valid_calls
from turnkeep.formats.responses.calls import APPROVAL, OUTPUT_TYPES, write_call
from turnkeep.formats.responses.content import ORIGIN, write_content
from turnkeep.formats.responses.item_ids import drop_id, is_unlinked, standalone_parts
from turnkeep.formats.responses.outputs import write_output

_CLIENT_FIELDS = ("parsed", "parsed_arguments")  # added by the SDK, refused by the API


def to_responses(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """The `input` of a request to the Responses API.

    Args:
        messages: A view or a transcript, whichever format its messages came from.
    """
    items: list[Block] = []
    output_types: dict[str | None, str] = {}
    valid = with_valid_calls([*with_names_in_text(messages_in(messages))], ORIGIN)
    for are_results, run in groupby(valid, lambda message: message.role == "tool"):
        if are_results:
            items += _outputs(run, output_types)
            continue
        for message in run:
            written = _reply(message) if message.role == "assistant" else [_request(message)]
            output_types |= {
                str(item.get("call_id", item.get("id"))): OUTPUT_TYPES[item["type"]]
                for item in written
                if item.get("type") in OUTPUT_TYPES
            }
            items += written
    return items


def _request(message: Message) -> Block:
    item = message.extra.get("item", {}) if message.origin == ORIGIN else {}
    return {"role": message.role, **plain_data(item), "content": write_content(message)}


def _outputs(results: Iterable[Message], output_types: dict[str | None, str]) -> list[Block]:
    outputs, notes = [], []
    for result in results:
        outputs.append(output := write_output(result, output_types.get(result.tool_call_id)))
        # This output has no room for text, such as a note of where its screenshot went.
        if output["type"] == "computer_call_output" and result.text:
            notes.append({"role": "user", "content": f"[Call {result.tool_call_id}] {result.text}"})
    return outputs + notes


def _reply(message: Message) -> list[Block]:
    if message.origin != ORIGIN:
        return _items(map(_without_extra, portable_parts(message)))
    if not is_unlinked(message):
        return _items(message.parts)
    items = _items(map(_without_id, standalone_parts(message.parts)))
    for item in items:
        drop_id(item)
    return items


def _without_extra(part: Part) -> Part:
    return part.model_copy(update={"extra": {}})


def _without_id(part: Part) -> Part:
    """An output message and a request for approval need an id, so they are spelled more plainly."""
    if isinstance(part, ToolCall):
        return _without_extra(part) if part.extra.get("block", {}).get("type") == APPROVAL else part
    if "item" not in part.extra and "inside" not in part.extra:
        return part
    if not (words := as_text(part)) or not words.text:
        return Text(text="")
    phase = part.extra.get("item", {}).get("phase")
    item = {"role": "assistant"} | ({"phase": phase} if phase else {})
    return Text(text=words.text, extra={"item": item})


def _items(parts: Iterable[Part]) -> list[Block]:
    items: list[Block] = []
    content: str | list[Block] | None = None  # of the last item, if that is a message
    for part in parts:
        if "inside" in part.extra and isinstance(content, list):
            content.append(_block(part))
            continue
        content = _content(part) if "item" in part.extra else None
        if content is not None:
            items.append({**plain_data(part.extra["item"]), "content": content})
        elif isinstance(part, ToolCall):
            items.append(_as_sent(write_call(part)))
        elif isinstance(part, Text) or "inside" in part.extra:
            words = as_text(part)
            items += [{"role": "assistant", "content": words.text}] if words and words.text else []
        elif "block" in part.extra:
            items.append(_block(part))
    return items


def _content(first: Part) -> str | list[Block]:
    spelling = first.extra.get("content")
    if not isinstance(first, Text) or spelling == "list":
        return [_block(first)]
    if spelling == "empty":
        return [_block(first)] if first.text else []
    return first.text


def _block(part: Part) -> Block:
    if "block" in part.extra and isinstance(block := write_block(part), dict):
        return _as_sent(block)
    text = part.text if isinstance(part, Text) else ""
    return {"type": "output_text", "text": text, "annotations": []}


def _as_sent(item: Block) -> Block:
    """The SDK's objects hold parsed copies, and call `async` by a name that Python allows."""
    return {
        "async" if field == "async_" else field: value
        for field, value in item.items()
        if field not in _CLIENT_FIELDS
    }
