"""LangChain's message objects, to and from `Message`."""

import logging
from functools import partial
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, convert_to_messages, messages_from_dict

from langchain_turnkeep.json_values import Unstorable, as_data, from_data
from langchain_turnkeep.per_object import once_per_object
from turnkeep import InputError, Message
from turnkeep.formats.langchain import read, write
from turnkeep.integration import Preview

_ROLES: dict[str, Any] = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}


def as_langchain(message: Any) -> BaseMessage:
    """A message object for any of LangChain's spellings, such as a dict or a tuple."""
    if isinstance(message, BaseMessage):
        return message
    try:
        return convert_to_messages([message])[0]
    except (ValueError, TypeError, LookupError, NotImplementedError):
        # Not chained: LangChain's error quotes the text, which may be one to redact.
        raise InputError(f"this {type(message).__name__} is no LangChain message") from None


def from_langchain(message: BaseMessage, unstorable: Unstorable | None = None) -> Message:
    message = as_langchain(message)
    # Not message_to_dict, which would turn the Documents in an artifact into dicts.
    data = {field: as_data(value, field, unstorable) for field, value in message}
    return read({"type": message.type, "data": data})


def converted(message: BaseMessage, **extra: Any) -> Message:
    """For an agent's message. An error would come again in every later run of its thread."""

    def left_out(problem: str) -> str:
        logging.getLogger("turnkeep").warning("The message is stored with a gap: %s.", problem)
        return f"[Not stored: {problem}]"

    own = from_langchain(message, left_out)
    return own.model_copy(update={"extra": own.extra | extra}) if extra else own


def is_summary(message: BaseMessage) -> bool:
    """SummarizationMiddleware's stand-in for old messages. Nobody said it, so it is not stored."""
    return message.additional_kwargs.get("lc_source") == "summarization"


def preview(message: BaseMessage, **extra: Any) -> Preview | Message:
    """What `sync` needs of a message. `extra` is stored with it."""
    convert = partial(converted, message, **extra)
    role, content, fields = _ROLES.get(message.type), message.content, vars(message)
    if not isinstance(content, str):
        texts = [each if isinstance(each, str) else each.get("text") for each in content]
        if role != "assistant" and None in texts:  # an edit may have changed only an attachment
            role = None
        content = "\n".join(text for text in texts if isinstance(text, str))
    if role is None or fields.get("invalid_tool_calls"):
        return convert()
    if role == "tool":
        return Preview(convert, role, content, message.id, (fields["tool_call_id"],))
    if not (calls := fields.get("tool_calls")):
        return Preview(convert, role, content, message.id)
    ids, arguments = tuple(call["id"] for call in calls), [call["args"] for call in calls]
    return Preview(convert, role, content, message.id, ids, arguments)


def to_langchain(message: Message) -> BaseMessage:
    """A new object that shares nothing mutable with any other."""
    prototype, containers = _template(message)
    return prototype.model_copy(update=from_data(containers))


class _Template(NamedTuple):
    prototype: BaseMessage
    containers: dict[str, Any]
    """The fields that each copy needs its own of, as data."""


@once_per_object
def _template(message: Message) -> _Template:
    """Views hold the same messages from turn to turn, and copying is quicker than validating."""
    item = write(message)
    (prototype,) = messages_from_dict([from_data(item)])
    fields = dict(prototype) | item["data"]
    return _Template(prototype, {k: v for k, v in fields.items() if isinstance(v, dict | list)})
