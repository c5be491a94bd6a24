"""Finds the sentences of a user's message that lay something down."""

import re
from collections.abc import Sequence

from turnkeep._messages.message import Message
from turnkeep._profile.items import Item

_SENTENCE = re.compile(r"[^\s.!?][^.!?\n]{0,300}[.!?]?")
_CUE = re.compile(r"(?i)\b(always|never|from now on|vegan|allergic|answer in|no longer|call me)\b")


def statements(
    message: Message, position: int, before: Sequence[tuple[int, Message]]
) -> list[Item]:
    """The items in one message, without `id` and `created_at`."""
    if message.role != "user" or message.extra.get("turnkeep", {}).get("author") == "agent":
        return []
    return [
        Item("", found[0], position, *found.span(), speaker=message.name or "", strength=0.8)
        for found in _SENTENCE.finditer(message.text[:4000])
        if _CUE.search(found[0])
    ]
