"""A message as a file holds it, in whichever format its own shape shows."""

from contextlib import suppress
from typing import Any

from turnkeep._messages.blocks import unknown_shape
from turnkeep._messages.message import Message
from turnkeep._messages.openai import read_fields
from turnkeep._utils.checks import show
from turnkeep.cli.importers.recording import Row, as_list, as_object
from turnkeep.errors import InputError
from turnkeep.formats import anthropic, langchain, llamaindex, responses

MARK = "turnkeep"
"""The field by which an export is known, on a conversation and on a message."""
VERSION = 1
"""Of an exported message. The conversation around it has a version of its own."""

_OTHER_ROLE_NAMES = {"human": "user", **dict.fromkeys(["ai", "bot", "model"], "assistant")}


def is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    return "role" in value or _is_langchain(value) or is_dumpd(value)


def read(value: object, *, is_export: bool = False) -> list[Message]:
    """Usually one message. Anthropic's can hold several tool results."""
    if not isinstance(value, dict):
        raise InputError(f"a message must be an object with a role, not {type(value).__name__}")
    if MARK in value:
        check_version(value[MARK], VERSION)
        return [_exported({field: item for field, item in value.items() if field != MARK})]
    if is_dumpd(value):
        return [langchain.read(_as_message_dict(value))]
    if _is_langchain(value):
        wrapped = value if "data" in value else {"type": value["type"], "data": value}
        return [langchain.read(wrapped)]
    if "role" not in value and value.keys() - {"content"}:
        raise unknown_shape("a message with no role")
    value = _with_usual_role(value)
    if _is_llamaindex(value):
        return [llamaindex.read(value)]
    if anthropic.recognises(value):
        return anthropic.read(value)
    # An export holds whatever a release stored, also where `add` would now refuse it.
    message = Message(**read_fields(value, strict=not is_export))
    if "content" not in value and not message.parts:  # its text is under some other name
        raise InputError(f"content: this {message.role} message has none")
    return [message]


def write(message: Message) -> dict[str, Any]:
    """An OpenAI message if that reads back the same, else the message's own fields."""
    plain = message.to_openai()
    with suppress(InputError):
        if read(plain) == [message]:
            return plain
    fields = message.model_dump(exclude_defaults=True, exclude={"parts"})
    parts = [
        {"type": part.type, **part.model_dump(exclude_defaults=True)} for part in message.parts
    ]
    return {MARK: VERSION, **fields, "parts": parts}


def check_version(version: object, latest: int) -> None:
    if not isinstance(version, int | float):
        raise InputError(f"{MARK}: the export's version must be a number, not {show(version)}")
    if version not in range(1, latest + 1):
        raise InputError("this was exported in a newer format; upgrade turnkeep")


def _exported(fields: dict[str, Any]) -> Message:
    """Converters trust the `extra` that they wrote, and this one may have been edited since."""
    message = Message(**fields)
    try:
        if message.origin == responses.ORIGIN:
            responses.to_responses([message])
        elif message.origin == anthropic.ORIGIN:
            anthropic.to_anthropic([message])
        elif message.origin == langchain.ORIGIN:
            langchain.write(message)
        elif message.origin == llamaindex.ORIGIN:
            llamaindex.write(message)
        message.to_openai()
    except (LookupError, TypeError, AttributeError, ValueError):
        raise InputError("extra: this is not as turnkeep exported it") from None
    return message


def is_dumpd(value: Row) -> bool:
    """Tell whether LangChain's `dumpd` wrote this, as the name of a class and its keywords."""
    return "lc" in value and value.get("type") == "constructor"


def _as_message_dict(value: Row) -> Row:
    """As `messages_to_dict` has it. The class is only named, never imported."""
    name = "".join(map(str, as_list(value.get("id"))[-1:]))
    kind = name if name.endswith("Chunk") else name.removesuffix("Message").lower()
    return {"type": kind, "data": as_object(value.get("kwargs"))}


def _with_usual_role(value: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(role := value.get("role"), str):
        return value
    role = role.strip().lower()
    return value | {"role": _OTHER_ROLE_NAMES.get(role, role)}


def _is_llamaindex(value: object) -> bool:
    if not isinstance(value, dict) or "role" not in value or _is_langchain(value):
        return False
    return "blocks" in value or "additional_kwargs" in value


def _is_langchain(value: dict[str, Any]) -> bool:
    """`messages_to_dict` puts a message's fields under `data`, and `model_dump` does not."""
    if "type" not in value:
        return False
    if value["type"] == "chat":
        return True
    is_bare = "content" in value and str(value["type"]) in langchain.TYPES
    return "role" not in value and ("data" in value or is_bare)
