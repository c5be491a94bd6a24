"""What the converters of whole conversations have in common."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

from pydantic import BaseModel

from turnkeep._messages.async_calls import with_ordinary_calls
from turnkeep._messages.blocks import is_document
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Part, Text, ToolCall
from turnkeep._utils.json_data import plain_data
from turnkeep._utils.quoting import FRAME_ENDS
from turnkeep._utils.text import one_line
from turnkeep.errors import InputError

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_ID = 40  # Chat Completions' limit, which is the lowest


def objects_in(given: Any, noun: str) -> list[dict[str, Any]]:
    """Dicts or SDK objects, or one alone, as new plain data."""
    alone = isinstance(given, Mapping | BaseModel | str) or not isinstance(given, Iterable)
    found = []
    for number, each in enumerate([given] if alone else given, 1):
        with numbered(noun, number):
            if isinstance(each, Message):
                raise InputError("this is a Message already; give it to add as it is")
            if not isinstance(data := plain_data(each), dict):
                raise InputError(f"expected a dict or an SDK object, not {type(each).__name__}")
            found.append(data)
    return found


@contextmanager
def numbered(noun: str, number: int) -> Iterator[None]:
    """Says in an error which one of a list it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{noun} {number}: {error}") from None


def required_text(holder: dict[str, Any], field: str) -> str:
    """Takes a string out of a block or an item."""
    if not isinstance(value := holder.pop(field, None), str):
        kind = str(holder.get("type"))[:40]
        raise InputError(f"a {kind} needs a string under {field!r}")
    return value


def for_api(given: Iterable[Message], origin: str, *, takes_names: bool = False) -> list[Message]:
    """Return messages of any origin with the calls and names that the API `origin` accepts."""
    if isinstance(given, Message | Mapping | str) or not isinstance(given, Iterable):
        raise InputError(f"expected a list of Message, not {type(given).__name__}")
    messages = list(given)
    for message in messages:
        if not isinstance(message, Message):
            raise InputError(
                f"expected Message objects, as view() returns, not {type(message).__name__}"
            )
    return _with_valid_calls(messages if takes_names else [*_with_names_in_text(messages)], origin)


def _with_valid_calls(messages: Sequence[Message], origin: str) -> list[Message]:
    """Calls from elsewhere get ids and names that every provider accepts, and results follow.

    Some providers give calls no id, or the same one each turn. A new id depends only on the
    messages before it, so a conversation that grows keeps its prefix. Only the API whose call
    is async lets it stay open.
    """
    ordinary = with_ordinary_calls(messages, lambda message: message.origin == origin)
    uses: dict[str, int] = {}
    unanswered: dict[str | None, deque[str]] = {}

    def valid(part: Part, native: bool) -> Part:
        if not isinstance(part, ToolCall):
            return part
        uses[part.id] = use = uses.get(part.id, 0) + 1
        call_id, name = part.id, _NOT_IN_A_NAME.sub("_", part.name) or "unknown"
        is_valid = 0 < len(call_id) <= _LONGEST_ID and not _NOT_IN_A_NAME.search(call_id)
        if not native and (use > 1 or not is_valid):
            call_id = "call_" + sha256(f"{use} {call_id!a}".encode()).hexdigest()[:24]
        unanswered.setdefault(part.id, deque()).append(call_id)
        return part if native else part.model_copy(update={"id": call_id, "name": name})

    result = []
    for _, message in ordinary:
        if message.tool_calls:
            unanswered.clear()
            message = message.with_parts(
                [valid(part, message.origin == origin) for part in message.parts]
            )
        elif waiting := unanswered.get(message.tool_call_id):
            message = message.model_copy(update={"tool_call_id": waiting.popleft()})
        result.append(message)
    return result


def _with_names_in_text(messages: Iterable[Message]) -> Iterator[Message]:
    """Say who spoke in each message's text, for the APIs that have no field for a name.

    A message's text depends only on those before it, so a growing view keeps its prefix.
    """
    assistants: set[str] = set()
    for message in messages:
        if message.role == "assistant" and message.name:
            assistants.add(message.name)
        # Frameworks name a lone assistant too, and it would imitate the label.
        is_one_of_several = message.role == "assistant" and len(assistants) > 1
        if message.name and (message.role == "user" or (is_one_of_several and _is_plain(message))):
            yield _labelled(message, f"{one_line(message.name)}:")
        else:
            yield message


def _is_plain(reply: Message) -> bool:
    """A reply with reasoning must go back to its provider as it came."""
    return bool(reply.text) and not any(part.type == "reasoning" for part in reply.parts)


def _labelled(message: Message, label: str) -> Message:
    parts = list(message.parts)
    at = next((at for at, part in enumerate(parts) if not _is_quoted_record(part)), len(parts))
    first = parts[at] if at < len(parts) else None
    if isinstance(first, Text) and not is_document(first):
        parts[at] = first.model_copy(update={"text": f"{label} {first.text}"})
    else:
        parts.insert(at, Text(text=label))
    return message.with_parts(parts)


def _is_quoted_record(part: Part) -> bool:
    """A view puts the profile, digest and recalled passages at the head of a user's message."""
    return isinstance(part, Text) and part.text.endswith(FRAME_ENDS)
