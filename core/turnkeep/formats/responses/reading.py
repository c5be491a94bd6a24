"""From the items of the Responses API.

The items of one reply become the parts of one assistant message. The first part of each `message`
item keeps the rest of that item, as `item`, and the others are `inside` it. A user's message keeps
it in `Message.extra`, where a reply has `fields`: the id, model and usage of its response.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel

from turnkeep._messages.blocks import Block, read_block, unknown_shape
from turnkeep._messages.message import Message, Role
from turnkeep._messages.openai import refuse_unread
from turnkeep._messages.parts import Opaque, Part, Text
from turnkeep.errors import InputError
from turnkeep.formats.lists import numbered, objects_in
from turnkeep.formats.responses.calls import OUTPUT_TYPES, is_call, read_call
from turnkeep.formats.responses.content import ORIGIN, read_content
from turnkeep.formats.responses.item_ids import reasoning_notes
from turnkeep.formats.responses.outputs import read_output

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
            self.finish().append(read_output(item))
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
        parts, spelling = read_content(item.pop("content", None), "content")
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
