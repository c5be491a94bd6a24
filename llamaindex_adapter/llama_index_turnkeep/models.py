"""LlamaIndex models as the summarizer and the embedder of a compact memory."""

from collections.abc import Callable

from llama_index.core.base.embeddings.base import BaseEmbedding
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


def embedder(model: BaseEmbedding) -> Callable[[list[str]], list[list[float]]]:
    """For `CompactMemory(embedder=embedder(model))`, where `model` embeds texts in batches."""
    if not isinstance(model, BaseEmbedding):
        raise InputError(f"model must be a LlamaIndex embedding model, not {type(model).__name__}")

    def embed(texts: list[str]) -> list[list[float]]:
        return model.get_text_embedding_batch(texts)

    return embed
