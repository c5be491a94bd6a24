"""A whole conversation for Chat Completions."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from turnkeep._messages.message import Message
from turnkeep._messages.openai import ORIGIN
from turnkeep._messages.parts import Attachment, Part, Text
from turnkeep._messages.readable import without_extra
from turnkeep.formats.lists import for_api


def to_openai(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """The `messages` of a Chat Completions request.

    Tool messages can hold only text there. Unlike `Message.to_openai`, this shows the model the
    images and files that tools returned, in a user message after the results.

    Args:
        messages: A view or a transcript, whichever format its messages came from.
    """
    written = []
    valid = for_api(messages, ORIGIN, takes_names=True)
    for are_results, run in groupby(valid, lambda message: message.role == "tool"):
        attached: list[Part] = []
        for message in run:
            written.append(message.to_openai())
            if are_results and (media := list(filter(_is_media, message.parts))):
                attached += [Text(text=f"[Returned by tool call {message.tool_call_id}]"), *media]
        if attached:
            neutral = tuple(map(without_extra, attached))
            written.append(Message(role="user", parts=neutral).to_openai())
    return written


def _is_media(part: Part) -> bool:
    return isinstance(part, Attachment) and part.file_text is None
