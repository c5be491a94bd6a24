"""What a message says of itself, wherever its format keeps that: its model, usage and the like."""

from typing import Any

from turnkeep._messages.blocks import block_of
from turnkeep._messages.message import Message

TOOL_CHANGES = ("tool_addition", "tool_removal")
SYSTEM_FIELDS = ("clear_at", "output_config")

_MODEL_KEYS = ("model_name", "model", "model_id")
# Anthropic alone leaves cached tokens out of its input tokens, and reports them beside those.
_INPUT_KEYS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def model_of(reply: Message) -> str | None:
    fields = _fields(reply)
    holders = _within(fields, "response_metadata"), fields
    names = (holder.get(key) for holder in holders for key in _MODEL_KEYS)
    return next((name for name in names if name and isinstance(name, str)), None)


def provider_of(reply: Message) -> str:
    """As LangChain names it. Empty if it is not said."""
    return str(_within(_fields(reply), "response_metadata").get("model_provider") or "")


def input_tokens(reply: Message) -> int:
    """The size of the request that this answered, cached tokens included. 0 if it is not said."""
    fields = _fields(reply)
    usage = _within(fields, "usage_metadata") or _within(fields, "usage")
    keys = ("prompt_tokens",) if "prompt_tokens" in usage else _INPUT_KEYS
    return sum(count for key in keys if isinstance(count := usage.get(key), int))


def is_directive(system: Message) -> bool:
    """Tell whether a system message is one that Claude takes only among the other messages."""
    if system.origin == "anthropic" and not _fields(system).keys().isdisjoint(SYSTEM_FIELDS):
        return True
    return any(block_of(part).get("type") in TOOL_CHANGES for part in system.parts)


def has_response_id(reply: Message) -> bool:
    """LangChain can send this id in place of the reply and all before it, which OpenAI holds."""
    response_id = _within(_fields(reply), "response_metadata").get("id")
    return isinstance(response_id, str) and response_id.startswith("resp_")


def without_response_id(reply: Message) -> Message:
    fields = reply.extra["fields"]
    metadata = {key: value for key, value in fields["response_metadata"].items() if key != "id"}
    extra = reply.extra | {"fields": fields | {"response_metadata": metadata}}
    return reply.model_copy(update={"extra": extra})


def _fields(reply: Message) -> dict[str, Any]:
    holders = (_within(reply.extra, key) for key in ("completion", "fields", "kwargs"))
    return next(filter(None, holders), {})


def _within(holder: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := holder.get(key), dict) else {}
