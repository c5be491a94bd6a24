"""OpenAI's Responses API, where a conversation is a flat list of items.

The items of one reply become the parts of one assistant message. The first part of each `message`
item keeps the rest of that item, as `item`, and the others are `inside` it. A user's message keeps
it in `Message.extra`, where a reply has `fields`: the id, model and usage of its response.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from pydantic import BaseModel

from turnkeep._messages.blocks import (
    Block,
    detail_of,
    read_block,
    read_typed_block,
    unknown_shape,
    write_block,
)
from turnkeep._messages.message import Message, Role
from turnkeep._messages.openai import refuse_unread
from turnkeep._messages.parts import Attachment, Opaque, Part, Text, ToolCall
from turnkeep._messages.readable import as_text, plain_parts, portable_parts, without_extra
from turnkeep._utils.json_data import json_object, plain_data
from turnkeep.errors import InputError
from turnkeep.formats.lists import for_api, numbered, objects_in, required_text
from turnkeep.formats.response_items import (
    APPROVAL,
    BLANK_SCREENSHOT,
    OUTPUT_TYPES,
    drop_id,
    is_call,
    is_unlinked,
    read_call,
    reasoning_notes,
    standalone_parts,
    write_call,
)

ORIGIN = "responses"

_RESPONSE_FIELDS = ("id", "model", "usage", "status", "created_at", "incomplete_details")
# Other programs' logs put these where an item has its type.
_SPEAKERS = ("system", "user", "human", "assistant", "ai", "model", "tool", "tool_result")
_OWN_TYPES = ("reasoning", "compaction", "item_reference", "mcp_list_tools", *OUTPUT_TYPES)


def from_responses(items: Iterable[object] | BaseModel) -> list[Message]:
    """Read items of the Responses API. Those of one reply become one message.

    Args:
        items: Input and output items, as dicts or the SDK's objects, in a list or one alone. A
            reply is best given as the whole response, so that its model and usage are known.
            Text alone is a user's message, as it is for the API.
    """
    given = [{"role": "user", "content": items}] if isinstance(items, str) else items
    reader = Reader()
    for number, item in enumerate(objects_in(given, "item"), 1):
        with numbered("item", number):
            reader.read(item)
    return reader.finish()


def recognises(item: dict[str, Any]) -> bool:
    """Whether only this API spells an item so. A plain message is the same in Chat Completions."""
    kind, content = str(item.get("type")), item.get("content")
    if "role" not in item:
        return kind in _OWN_TYPES or kind.endswith(("_call", "_output")) or _is_response(item)
    blocks = content if isinstance(content, list) else []
    return any(
        block.get("type") in ("input_text", "output_text", "input_image", "input_file")
        for block in blocks
        if isinstance(block, dict)
    )


class Reader:
    """Takes items one by one, and gathers those of a reply until something else comes."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._reply: list[Part] = []
        self._fields: dict[str, Any] = {}
        self._run_by_provider: set[str] = set()

    @property
    def count(self) -> int:
        """How many messages were begun."""
        return len(self.messages) + bool(self._reply)

    def read(self, item: Block) -> None:
        """Take over and change one item, or a whole response."""
        kind = item.get("type")
        if _is_response(item):
            self._read_response(item)
        elif kind == "message" or (kind is None and "role" in item):
            self._read_message(item)
        elif not isinstance(kind, str) and (kind is not None or item.keys() - {"type"} != {"id"}):
            raise InputError("an item needs a type, or a role and content")
        elif _is_anothers_message(item):
            raise unknown_shape(f"a message of type {str(kind)[:40]!r}")
        elif is_call(item):
            self._reply.append(read_call(item))
        elif self._is_applications_output(item):
            self.finish().append(_read_output(item))
        elif kind == "reasoning":
            self._reply.append(read_block(item))
        else:
            self._run_by_provider.add(str(item.get("call_id")))
            self._reply.append(Opaque(extra={"block": item}))

    def finish(self) -> list[Message]:
        """All the messages so far, a reply that was being gathered included."""
        if parts := tuple(self._reply):
            extra = reasoning_notes(parts) | ({"fields": self._fields} if self._fields else {})
            self.messages.append(Message(role="assistant", parts=parts, origin=ORIGIN, extra=extra))
            self._reply = []
        return self.messages

    def _is_applications_output(self, item: Block) -> bool:
        if item.get("type") == "tool_search_output":
            return item.get("execution") == "client"
        by_provider = "call_id" in item and str(item["call_id"]) in self._run_by_provider
        return item.get("type") in OUTPUT_TYPES.values() and not by_provider

    def _read_response(self, response: Block) -> None:
        self.finish()
        self._fields = {key: response[key] for key in _RESPONSE_FIELDS if response.get(key)}
        for item in objects_in(response["output"], "output"):
            self.read(item)
        self.finish()
        self._fields = {}

    def _read_message(self, item: Block) -> None:
        role = item.get("role")
        if role == "tool" or item.get("tool_calls"):
            raise InputError("this is a Chat Completions message; give it to add as it is")
        if role not in ("user", "assistant", "system", "developer"):
            raise InputError("role must be user, assistant, system or developer")
        parts, spelling = _read_content(item.pop("content", None), "content")
        refuse_unread(item, parts)
        if role == "assistant":
            self._reply += _noting_item(parts, item, spelling)
        else:
            extra = spelling | ({} if item == {"role": "user"} else {"item": item})
            speaker: Role = "user" if role == "user" else "system"
            message = Message(role=speaker, parts=tuple(parts), origin=ORIGIN, extra=extra)
            self.finish().append(message)


def _is_anothers_message(item: Block) -> bool:
    """The API's types are in snake case, and only its messages have words of their own."""
    kind = item.get("type") or "item_reference"
    if kind in _OWN_TYPES or kind in OUTPUT_TYPES.values():
        return False
    has_words = any(isinstance(item.get(field), str) for field in ("content", "text", "message"))
    is_message = has_words or ("role" in item and "content" in item)
    return is_message or kind in _SPEAKERS or kind != kind.lower() or "." in kind


def _is_response(item: Block) -> bool:
    return isinstance(item.get("output"), list) and "type" not in item and "call_id" not in item


def _noting_item(parts: list[Part], item: Block, spelling: dict[str, Any]) -> Iterator[Part]:
    if not parts:
        parts, spelling = [Text(text="")], {"content": "empty"}
    for at, part in enumerate(parts):
        note = {"inside": True} if at else {"item": item, **spelling}
        yield part.model_copy(update={"extra": part.extra | note})


# Writing

_CLIENT_FIELDS = ("parsed", "parsed_arguments")  # added by the SDK, refused by the API


def to_responses(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """The `input` of a request to the Responses API.

    Args:
        messages: A view or a transcript, whichever format its messages came from.
    """
    items: list[Block] = []
    output_types: dict[str | None, str] = {}
    valid = for_api(messages, ORIGIN)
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
    return {"role": message.role, **plain_data(item), "content": _write_content(message)}


def _outputs(results: Iterable[Message], output_types: dict[str | None, str]) -> list[Block]:
    outputs, notes = [], []
    for result in results:
        outputs.append(output := _write_output(result, output_types.get(result.tool_call_id)))
        # This output has no room for text, such as a note of where its screenshot went.
        if output["type"] == "computer_call_output" and result.text:
            notes.append({"role": "user", "content": f"[Call {result.tool_call_id}] {result.text}"})
    return outputs + notes


def _reply(message: Message) -> list[Block]:
    if message.origin != ORIGIN:
        return _items(plain_parts(message))
    if not is_unlinked(message):
        return _items(message.parts)
    items = _items(map(_without_id, standalone_parts(message.parts)))
    for item in items:
        drop_id(item)
    return items


def _without_id(part: Part) -> Part:
    """An output message and a request for approval need an id, so they are spelled more plainly."""
    if isinstance(part, ToolCall):
        return without_extra(part) if part.extra.get("block", {}).get("type") == APPROVAL else part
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


# The items that answer calls. `Message.extra` keeps the rest of one as `item`.

# Outputs that are data and not content. They are held as JSON text, for views to shorten.
_OUTPUT_DATA_SLOTS = {
    "shell_call_output": ("output",),
    "tool_search_output": ("tools",),
    "mcp_approval_response": ("approve", "reason"),
}


def _read_output(item: Block) -> Message:
    """The tool message for an output's item, which is taken over and changed."""
    kind, id_field = item["type"], _id_field(item)
    call_id = required_text(item, id_field)
    extra: dict[str, Any] = {"item": item, "id_field": id_field}
    parts: list[Part] = []
    if kind in _OUTPUT_DATA_SLOTS:
        data = {slot: item.pop(slot) for slot in _OUTPUT_DATA_SLOTS[kind] if slot in item}
        parts = [Text(text=json.dumps(data, ensure_ascii=False), extra={"json": True})]
    elif kind == "computer_call_output":
        parts = [read_block(item.pop("output", None))]
    elif item.get("output") is not None:
        parts, spelling = _read_content(item.pop("output"), "output")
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


def _write_output(message: Message, kind: str | None) -> Block:
    """The output of the kind that its call takes, or with no call of the kind that it was."""
    extra = message.extra if message.origin == ORIGIN else {}
    item: Block = plain_data(extra.get("item", {"type": "function_call_output"}))
    if kind and kind != item["type"]:
        item, extra = {"type": kind}, {}
    kind = item["type"]
    item[extra.get("id_field") or _id_field(item)] = message.tool_call_id
    if kind in _OUTPUT_DATA_SLOTS:
        return item | _data(message, kind)
    if kind == "computer_call_output":
        return item | {"output": _screenshot(message)}
    if kind == "apply_patch_call_output":
        item.setdefault("status", "failed")
    if extra.get("content") == "absent" and not message.parts:
        return item
    takes_blocks = kind in ("function_call_output", "custom_tool_call_output")
    return item | {"output": _write_content(message) if takes_blocks else _text(message)}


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
    if data and data.keys() <= set(_OUTPUT_DATA_SLOTS[kind]):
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
                return _write_part(part, native=True)
            where = {"image_url": part.as_url} if part.as_url else {"file_id": part.file_id}
            return {"type": "computer_screenshot", **where}
    return {"type": "computer_screenshot", "image_url": BLANK_SCREENSHOT}


# The content of a user's message or of a tool's output


def _read_content(content: object, field: str) -> tuple[list[Part], dict[str, Any]]:
    """The parts, and a note for `Message.extra` if they were a list."""
    if isinstance(content, str):
        return [Text(text=content)], {}
    if not isinstance(content, list):
        raise InputError(f"{field} must be text or a list of blocks, not {type(content).__name__}")
    return list(map(read_typed_block, content)), {"content": "list"}


def _write_content(message: Message) -> str | list[Block]:
    native = message.origin == ORIGIN
    parts = message.parts if native else portable_parts(message)
    listed = native and message.extra.get("content") == "list"
    if not listed and all(isinstance(part, Text) for part in parts):
        return "\n".join(part.text for part in parts if isinstance(part, Text))
    return [_write_part(part, native=native) for part in parts]


def _write_part(part: Part, *, native: bool) -> Block:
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
