"""Conversations in each provider's own format, to and from `Message`.

The functions below are public. The modules of this package may change.
"""

from turnkeep.formats.anthropic import from_anthropic, to_anthropic
from turnkeep.formats.chat_completions import to_openai
from turnkeep.formats.pydantic_ai import from_pydantic_ai, to_pydantic_ai
from turnkeep.formats.responses import from_responses, to_responses

__all__ = [
    "from_anthropic",
    "from_pydantic_ai",
    "from_responses",
    "to_anthropic",
    "to_openai",
    "to_pydantic_ai",
    "to_responses",
]
