"""Measures text and messages, in tokens or in characters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from turnkeep._messages.blocks import field_of
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Part, Reasoning, Text, ToolCall
from turnkeep._tokens.attachments import attachment_tokens, attachments_in, embedded_attachment
from turnkeep._tokens.encodings import exact_counter
from turnkeep._tokens.estimate import estimate_tokens
from turnkeep._tokens.models import reads_large_images
from turnkeep.errors import InputError

Tokenizer = str | Callable[[str], int]

_ENCODED_CHARS_PER_TOKEN = 8
_FRAME_TOKENS = 3  # around the words of a block that goes to another provider as text
_LONGEST_WORD = 200


class Meter(NamedTuple):
    name: str | None
    """Stored beside each count. None for a user's function, whose counts only this process uses."""
    text: Callable[[str], int]
    per_message: int = 4
    image_ratio: float | None = None
    """For a model that reads large images whole: its own tokens for each one counted here."""

    def for_model(self, model: str | None, ratio: float) -> "Meter":
        """Return the meter for a model that counts `ratio` tokens for each one that this counts."""
        is_affected = self is not CHARACTERS and reads_large_images(model)
        return self._replace(image_ratio=ratio) if is_affected else self

    def trusts(self, name: str, message: Message) -> bool:
        """Tell whether the size that the meter of this name stored for a message holds here."""
        if self.image_ratio and any(map(attachments_in, message.parts)):
            return False
        return name == self.name

    def message(self, message: Message) -> int:
        size = self.per_message + sum([self.part(part) for part in message.parts])
        if len(message.parts) > 1:  # most formats put a line break between texts
            size += max(0, sum([part.type == "text" for part in message.parts]) - 1)
        return size + self.text(message.name) if message.name and message.role != "tool" else size

    def part(self, part: Part) -> int:
        if isinstance(part, Text):
            return self.text(part.text)
        if isinstance(part, ToolCall):
            return self.text(part.name) + self.text(part.arguments)
        if isinstance(part, Attachment) and self.image_ratio and part.kind == "image":
            return math.ceil(attachment_tokens(part, large_images=True) / self.image_ratio)
        if isinstance(part, Attachment):
            return len(part.label) + 3 if self is CHARACTERS else attachment_tokens(part)
        if isinstance(part, Reasoning) and part.text:
            # The text may be only a summary of what the model reads back from the signature.
            sealed = field_of(part, "signature") or field_of(part, "encrypted_content") or ""
            return max(self.text(part.text), len(str(sealed)) // _ENCODED_CHARS_PER_TOKEN)
        return self._data(part.extra) + _FRAME_TOKENS * (part.type == "opaque")

    def _data(self, node: Any) -> int:
        """The size of a provider's own structure, where encrypted content is not read as text."""
        if attachment := embedded_attachment(node):
            return self.part(attachment)
        if isinstance(node, dict | list):
            return sum(map(self._data, node.values() if isinstance(node, dict) else node))
        if not isinstance(node, str):
            return 1
        if len(node) > _LONGEST_WORD and node.isascii() and " " not in node:
            return len(node) // _ENCODED_CHARS_PER_TOKEN
        return self.text(node)


ESTIMATE = Meter("estimate", estimate_tokens)
CHARACTERS = Meter("characters", len, per_message=len("assistant: \n"))


def meter_for(tokenizer: Tokenizer) -> Meter:
    """The meter for an encoding's name or a function. The first use of an encoding loads it."""
    return (
        _encoding_meter(tokenizer) if isinstance(tokenizer, str) else Meter(None, _Own(tokenizer))
    )


@cache
def _encoding_meter(name: str) -> Meter:
    counter = exact_counter(name)
    return Meter(name, counter) if counter else ESTIMATE


@dataclass(frozen=True)
class _Own:
    """A user's tokenizer, checked. Two of these are equal when their functions are."""

    function: Callable[[str], int]

    def __call__(self, text: str) -> int:
        try:
            count = self.function(text)
        except Exception as error:
            raise InputError(f"tokenizer raised {type(error).__name__}") from error
        if not isinstance(count, int) or count < 0:
            raise InputError(f"tokenizer must return a count, not {type(count).__name__}")
        return count


def most_that_fits(size: Callable[[int], int], most: int, room: int, nearly: float = 0.99) -> int:
    """An `n` up to `most` whose `size(n)` fills `nearly` all of the room. 0 if none fits.

    Sizes grow about evenly with `n`, so it interpolates, and halves the range when that is slow.
    """
    high, high_size = most, size(most)
    if high_size <= room:
        return high
    low, low_size, tries = 0, size(0), 0
    while high - low > 1 and low_size < nearly * room:
        tries += 1
        share = (room * (1 + nearly) / 2 - low_size) / (high_size - low_size)
        if tries > 3 and tries % 2 == 0:
            share = 0.5
        guess = min(high - 1, max(low + 1, low + int(share * (high - low))))
        if (found := size(guess)) <= room:
            low, low_size = guess, found
        else:
            high, high_size = guess, found
    return low
