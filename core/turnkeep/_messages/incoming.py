"""From what a caller adds to what is stored: checked, and with private text replaced."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from turnkeep._messages.echoes import EchoRemover, removed_spans
from turnkeep._messages.message import Message, detached
from turnkeep._messages.parts import Text
from turnkeep._messages.redaction import Redact as Redact
from turnkeep._messages.redaction import redacted, stood_in_for
from turnkeep._utils.checks import MAX_MESSAGE_BYTES, show
from turnkeep.errors import InputError

MessageLike = BaseModel | Mapping[str, Any]

_MOST_BYTES_PER_CHAR = 6  # a control character, escaped


class Incoming(NamedTuple):
    stored: Message
    live: Message | None
    """What was really said, where that is not what is stored."""
    removed: Mapping[str, str] = {}
    """The spans that `redact` removed from it, each with what stands in its place."""


def prepare(
    given: Sequence[MessageLike],
    stored_as: str | None,
    redact: Redact | None,
    roles: Collection[str] = ("user",),
) -> list[Incoming]:
    """`stored_as` stands in for the one user message, and `redact` applies to those of `roles`."""
    messages = []
    for number, each in enumerate(given, 1):
        try:
            message = detached(each) if isinstance(each, Message) else Message.from_openai(each)
            _check_size(message)
        except InputError as error:
            raise InputError(
                f"message {number}: {error}" if len(given) > 1 else str(error)
            ) from None
        messages.append(message)
    if stored_as is not None:
        if not isinstance(stored_as, str):
            raise InputError(f"stored_as must be text, not {show(stored_as)}")
        users = [at for at, message in enumerate(messages) if message.role == "user"]
        if len(users) != 1:
            raise InputError(f"stored_as needs exactly one user message, not {len(users)}")
        messages[users[0]] = messages[users[0]].model_copy(update={"stored_as": stored_as})
    return [_private(each, redact if each.role in roles else None) for each in messages]


def _private(message: Message, redact: Redact | None) -> Incoming:
    if redact is None and message.stored_as is None:
        return Incoming(message, None)
    live = message.model_copy(update={"stored_as": None})
    stored = live if message.stored_as is None else stood_in_for(live, message.stored_as)
    removed: dict[str, str] = {}
    if redact is not None:

        def noting_removals(text: str) -> str:
            if (hidden := redacted_text(redact, text)) != text:
                removed.update(removed_spans(text, hidden))
            return hidden

        stored = redacted(stored, noting_removals)
    _check_size(stored)
    return Incoming(stored, None if stored == live else live, removed)


def without_echoes(incoming: Incoming, spans: Mapping[str, str]) -> Incoming:
    """With what was removed from the turn's other messages removed from this one too."""
    remover = EchoRemover(spans)
    hidden = redacted(incoming.stored, remover)
    if not remover.has_replaced:
        return incoming
    return Incoming(hidden, incoming.live or incoming.stored, incoming.removed)


def redacted_text(redact: Redact, text: str) -> str:
    """What `redact` makes of the text. Raises `InputError` if it fails."""
    try:
        result = redact(text)
    except Exception as error:
        # Not chained: its message may quote the very text that was to be hidden.
        raise InputError(f"redact raised {type(error).__name__}; nothing was stored") from None
    if not isinstance(result, str):
        raise InputError(f"redact must return text, not {show(result)}")
    return result


def _check_size(message: Message) -> None:
    data: list[Any] = [message.name, message.id, message.tool_call_id, message.extra]
    is_text = not any(data) and all(isinstance(p, Text) and not p.extra for p in message.parts)
    if is_text and len(message.text) * _MOST_BYTES_PER_CHAR < MAX_MESSAGE_BYTES:
        return
    try:
        text = json.dumps([*data, *map(vars, message.parts)], ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"message is not JSON: {error}") from None
    if (size := len(text.encode("utf-8", "surrogatepass"))) > MAX_MESSAGE_BYTES:
        raise InputError(
            f"message is too large: {size:,} bytes, and the limit is {MAX_MESSAGE_BYTES >> 20} MiB"
        )
