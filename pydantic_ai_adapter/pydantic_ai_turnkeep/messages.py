"""Pydantic AI's message objects, to and from a memory."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ModelResponse

from turnkeep import HistoryItem, InputError, Memory, Message, integration
from turnkeep.formats.pydantic_ai import ORIGIN, from_pydantic_ai, to_pydantic_ai, with_time
from turnkeep.integration import Handle

_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


def from_framework(message: ModelMessage) -> list[Message]:
    """Convert a request or a response. An object that JSON can't hold is kept as its `repr`."""
    # A tool's result goes to the model by its aliases.
    data = ModelMessagesTypeAdapter.dump_python(
        [message], mode="json", by_alias=True, fallback=repr
    )
    read = from_pydantic_ai(data)
    # OpenAI's models put a time among these details, which JSON alone would give back as text.
    if isinstance(_details(message).get("timestamp"), datetime):
        return [each.model_copy(update={"extra": each.extra | {"dated": True}}) for each in read]
    return read


def to_framework(messages: Iterable[Message]) -> list[ModelMessage]:
    given = list(messages)
    made = ModelMessagesTypeAdapter.validate_python(to_pydantic_ai(given))
    replies = (each for each in given if each.role == "assistant")
    responses = (each for each in made if isinstance(each, ModelResponse))
    for reply, details in zip(replies, map(_details, responses), strict=False):
        if reply.extra.get("dated"):
            with suppress(KeyError, ValueError):  # it may have been redacted
                details["timestamp"] = datetime.fromisoformat(details["timestamp"])
    return made


def history(memory: Memory) -> list[ModelMessage]:
    """The whole conversation as Pydantic AI's messages, to show or to give as `message_history`."""
    return as_history(Handle.checked(memory).history(sys.maxsize))


def as_history(items: Iterable[HistoryItem]) -> list[ModelMessage]:
    """Each message gets the same time whenever it is read, by which a run knows it again."""
    return to_framework(
        item.message if is_native(item) else with_time(item.message, item.created_at or _LONG_AGO)
        for item in items
    )


def is_native(item: HistoryItem) -> bool:
    """Whether a stored message goes back to Pydantic AI as it came from there."""
    return item.message.origin == ORIGIN and not item.erased


def import_messages(memory: Memory, messages: Sequence[ModelMessage] | str | bytes) -> int:
    """Add a history to `memory`, with its times, and return how many messages were new to it.

    Args:
        memory: Any memory.
        messages: Pydantic AI's messages, or the JSON that `all_messages_json()` gave.
    """
    stored = {message.id for message in Handle.checked(memory).transcript()}
    new, times = [], []
    for each in _parsed(messages):
        for message in from_framework(each):
            if message.id is None or message.id not in stored:
                new.append(message)
                times.append(_time_of(each))
    if new:
        integration.add(memory, new, times=times)
    return len(new)


def _details(message: ModelMessage) -> dict[str, Any]:
    return (isinstance(message, ModelResponse) and message.provider_details) or {}


def _parsed(messages: Sequence[ModelMessage] | str | bytes) -> Sequence[ModelMessage]:
    try:
        if isinstance(messages, str | bytes):
            return ModelMessagesTypeAdapter.validate_json(messages)
        if isinstance(messages, list) and all(
            isinstance(each, ModelRequest | ModelResponse) for each in messages
        ):
            return messages
        return ModelMessagesTypeAdapter.validate_python(messages)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        # Not chained: the error quotes the conversation.
        raise InputError(
            f"messages must be Pydantic AI's, or their JSON. At {first['loc']}: {first['msg']}"
        ) from None


def _time_of(message: ModelMessage) -> datetime:
    """A request has a time only once it was sent, but most of its parts always have one."""
    times = (getattr(each, "timestamp", None) for each in (message, *message.parts))
    return next(filter(None, times), datetime.now(UTC))
