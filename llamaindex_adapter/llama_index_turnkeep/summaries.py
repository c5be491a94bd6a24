"""A summarizer made from a LlamaIndex model."""

from collections.abc import Callable

from llama_index.core.llms import LLM, ChatMessage

from turnkeep import InputError, SummaryRequest


def summarizer(llm: LLM) -> Callable[[SummaryRequest], str]:
    """For `CompactMemory(summarizer=summarizer(llm))`."""
    if not isinstance(llm, LLM):
        raise InputError(f"llm must be a LlamaIndex LLM, not {type(llm).__name__}")

    # The memory runs this in a thread. `achat` blocks in some models, and is tied to one event
    # loop in others.
    def summarize(request: SummaryRequest) -> str:
        return llm.chat([ChatMessage(role="user", content=request.prompt)]).message.content or ""

    return summarize
