"""LangChain models as the summarizer and the embedder of a compact memory."""

from collections.abc import Callable

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import LanguageModelLike
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import Runnable

from turnkeep import InputError, SummaryRequest


def summarizer(model: LanguageModelLike) -> Callable[[SummaryRequest], str]:
    """For `CompactMemory(summarizer=summarizer(model))`, in sync and async programs alike."""
    if not isinstance(model, Runnable):
        raise InputError(f"model must be a LangChain model, not {type(model).__name__}")
    chain = model | StrOutputParser()

    # Sync, since the memory calls it in a thread and an async client is bound to one event loop.
    def summarize(request: SummaryRequest) -> str:
        # With the callbacks of the run that caused the fold, it would show in that run's streams.
        return str(chain.invoke(request.prompt, {"callbacks": []}))

    return summarize


def embedder(model: Embeddings) -> Callable[[list[str]], list[list[float]]]:
    """For `CompactMemory(embedder=embedder(model))`, in sync and async programs alike.

    Args:
        model: Any LangChain `Embeddings`, such as `OpenAIEmbeddings()`.
    """
    if not isinstance(model, Embeddings):
        raise InputError(f"model must be a LangChain Embeddings, not {type(model).__name__}")
    # Sync, since the memory calls it in a thread and an async client is bound to one event loop.
    return model.embed_documents
