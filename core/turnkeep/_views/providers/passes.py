"""Takes a finished view through each provider's rules."""

from turnkeep._log.entry import Entry
from turnkeep._log.tail import Tail
from turnkeep._messages.metadata import model_of
from turnkeep._tokens.models import is_claude, is_mistral
from turnkeep._views.providers.attachments import within_attachment_limits
from turnkeep._views.providers.cache_marks import with_few_marks
from turnkeep._views.providers.compaction import with_compaction_first
from turnkeep._views.providers.mistral import for_mistral
from turnkeep._views.providers.reasoning import with_valid_replies
from turnkeep._views.providers.references import with_valid_async_calls, with_valid_references
from turnkeep._views.providers.system import with_system_placed


def for_provider(view: list[Entry], tail: Tail, model: str | None) -> list[Entry]:
    """Return the view as its provider accepts it. That may add a few short messages.

    Args:
        view: As a policy made it, with its system messages first.
        tail: What it was made from.
        model: The model that will get it, if the application has said.
    """
    is_plain = not any(e.has_extra or e.prefix or e.source or e.erased for e in view)
    if is_plain and not tail.ledger.async_calls:
        return with_system_placed(for_mistral(view) if is_mistral(model) else view, tail, model)
    # A guess is enough for the rules that do no harm with another provider.
    likely = model or _latest_model(view)
    if model is None or is_claude(model):
        view = with_compaction_first(view, tail)
    view = with_valid_async_calls(view, tail, model)
    view = with_valid_references(within_attachment_limits(view, tail, likely))
    view = with_system_placed(for_mistral(view) if is_mistral(likely) else view, tail, model)
    # Reasoning is bound to all that stands before it, so it is judged when that is settled.
    judged = with_valid_replies(view, tail)
    if len(judged) > len(view):  # a turn was ended, and with it the provider's own pending calls
        judged = with_valid_references(judged)
    return with_few_marks(judged)


def _latest_model(view: list[Entry]) -> str | None:
    replies = (entry for entry in reversed(view) if entry.role == "assistant" and entry.has_extra)
    if (reply := next(replies, None)) is None:
        return None
    return model_of(reply.message) or ("claude" if reply.message.origin == "anthropic" else None)
