"""What a model's name tells of its family and its tokens."""

import re
from functools import lru_cache

# The version is the first number after the name, as in claude-opus-4-7 and claude-3.5-haiku.
# A date that follows it has more digits than a minor version.
_CLAUDE_VERSION = re.compile(r"claude\D{0,20}(\d{1,2})(?!\d)(?:[-._](\d{1,2})(?!\d))?")
_FIRST_NEWER_CLAUDE = 4, 7  # with smaller tokens and larger images
_OPENAI_FAMILY = re.compile(r"(?<![a-z])(?:gpt-|chatgpt|o\d(?!\d))")
_MISTRAL_FAMILY = re.compile("mistral|mixtral|ministral|magistral|codestral|devstral|pixtral")
_OTHER_FAMILY = re.compile(
    r"claude|gemini|gemma|deepseek|llama|qwen|qwq|grok|kimi|glm|minimax|command-|nova-|phi-?\d"
    f"|{_MISTRAL_FAMILY.pattern}"
)

_NEWER_CLAUDE_RATIO = 1.6
_OTHER_RATIO = 1.25


def claude_version(model: str) -> tuple[int, int] | None:
    """Such as (4, 5). None for another family, or a name with no version."""
    found = _CLAUDE_VERSION.search(model.lower())
    return (int(found[1]), int(found[2] or 0)) if found else None


@lru_cache  # every view asks
def is_known_model(model: str) -> bool:
    return bool(_OPENAI_FAMILY.search(name := model.lower()) or _OTHER_FAMILY.search(name))


@lru_cache
def cautious_ratio(model: str | None) -> float:
    """How many of its own tokens a model is taken to count for each one that tiktoken counts."""
    if _is_newer_claude(model):
        return _NEWER_CLAUDE_RATIO
    return _OTHER_RATIO if _OTHER_FAMILY.search((model or "").lower()) else 1


def reads_large_images(model: str | None) -> bool:
    return _is_newer_claude(model)


def is_claude(model: str | None) -> bool:
    return "claude" in (model or "").lower()


def is_mistral(model: str | None) -> bool:
    return bool(model and _MISTRAL_FAMILY.search(model.lower()))


def is_served_by_openai(model: str | None) -> bool:
    return bool(model and _OPENAI_FAMILY.search(name := model.lower()) and "gpt-oss" not in name)


@lru_cache
def _is_newer_claude(model: str | None) -> bool:
    version = claude_version(model or "")
    return is_claude(model) and (version is None or version >= _FIRST_NEWER_CLAUDE)
