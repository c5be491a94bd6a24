"""What each provider demands of the reasoning that it wrote, and how its replies are told apart."""

import re
from typing import Any, NamedTuple

from turnkeep._log.entry import Entry
from turnkeep._messages.blocks import objects_within
from turnkeep._messages.message import Message
from turnkeep._messages.metadata import model_of, provider_of
from turnkeep._messages.parts import Reasoning
from turnkeep._tokens.models import claude_version, is_known_model


class Rules(NamedTuple):
    """By default, reasoning is of use until its turn is answered, and may be left out after."""

    bound_to_prefix: bool = False
    """It is refused once anything before it has changed."""
    opens_turn: bool = False
    """A turn that began with it is refused without it, until that turn is answered."""
    always_needed: bool = False
    """It must stay for as long as its message does."""


NEWER_CLAUDE = Rules(bound_to_prefix=True)
EARLIER_CLAUDE = Rules(opens_turn=True)
ANY_CLAUDE = Rules(bound_to_prefix=True, opens_turn=True)
# In a request with tools, DeepSeek wants the reasoning of every reply, with calls or without.
DEEPSEEK = Rules(always_needed=True)
# Gemini's signatures ride on other parts, which some clients find by counting from the first.
GEMINI = Rules(always_needed=True)
OPENAI_AND_OTHERS = Rules()

_FIRST_BINDING_CLAUDE = 5, 1
_LIKE_DEEPSEEK = re.compile("deepseek|kimi|minimax|glm")  # the others as a precaution


def rules_of(reply: Entry) -> Rules:
    stored = reply.source or reply
    return stored.cached(
        "rules", stored.model, lambda: _rules_for(stored.model or writer_of(stored.message))
    )


def writer_of(reply: Message, *guesses: str | None) -> str | None:
    """The model that wrote a reply, or else the family whose rules it needs, if any.

    Args:
        reply: It may name its model, and the shape of its reasoning tells the family.
        guesses: Models that the request may have gone to, the likeliest first.
    """
    named = model_of(reply)
    names = (named,) if named and is_known_model(named) else guesses
    ruled = (name for name in names if _rules_for(name) is not OPENAI_AND_OTHERS)
    return next(ruled, None) or _family_of(reply)


def _rules_for(model: str | None) -> Rules:
    name = (model or "").lower()
    if "claude" in name:
        if (version := claude_version(name)) is None:
            return ANY_CLAUDE
        return NEWER_CLAUDE if version >= _FIRST_BINDING_CLAUDE else EARLIER_CLAUDE
    if "gemini" in name:
        return GEMINI
    return DEEPSEEK if _LIKE_DEEPSEEK.search(name) else OPENAI_AND_OTHERS


def _family_of(reply: Message) -> str | None:
    notes = [part.extra for part in reply.parts if isinstance(part, Reasoning)]
    if not notes:
        return None
    blocks = list(objects_within(notes))
    formats = " ".join(str(block.get("format", "")) for block in blocks)  # as gateways note them
    if "gemini" in formats or any("thought_signature" in block for block in blocks):
        return "gemini"
    if provider_of(reply) in ("google_genai", "google_vertexai"):
        return "gemini"
    if "claude" in formats or any(map(_is_signed, blocks)):
        return "claude"
    if any("reasoning_content" in (note.get("field"), note.get("kwarg")) for note in notes):
        return "deepseek"
    is_openais = any("summary" in each or str(each.get("id")).startswith("rs_") for each in blocks)
    # No one refuses unsigned reasoning for being old, and some need it where tools are used.
    return "deepseek" if reply.tool_calls and not is_openais else None


def _is_signed(block: dict[str, Any]) -> bool:
    return bool(block.get("signature")) or block.get("type") == "redacted_thinking"
