"""Pydantic AI's models, for a memory's own use."""

from collections.abc import Awaitable, Callable

from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import Model

from turnkeep import InputError, SummaryRequest


def summarizer(model: Model | str) -> Callable[[SummaryRequest], Awaitable[str]]:
    """For `CompactMemory(summarizer=summarizer(model))`, with a model or a name for one."""
    if not isinstance(model, Model | str):
        raise InputError(f"model must be a Pydantic AI model or a name, not {type(model).__name__}")

    async def summarize(request: SummaryRequest) -> str:
        response = await model_request(model, [ModelRequest.user_text_prompt(request.prompt)])
        return response.text or ""

    return summarize
