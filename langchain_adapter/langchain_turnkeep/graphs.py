"""A memory for a hand-built `StateGraph`."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, MessageLikeRepresentation
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.config import get_config

from langchain_turnkeep.following import ListOrigin, record
from langchain_turnkeep.limits import limits_for
from langchain_turnkeep.messages import as_langchain
from langchain_turnkeep.placement import node_names, thread_of, was_sent
from langchain_turnkeep.scopes import admit, without
from turnkeep import InputError, Memory
from turnkeep.integration import in_thread


def view_of(
    memory: Memory,
    messages: Sequence[MessageLikeRepresentation],
    *,
    model: Runnable[Any, Any] | None = None,
    reserve: int = 0,
) -> list[BaseMessage]:
    """Record the messages of a graph's state, once each, and return what to send to the model.

    The memory follows the state's edits, removals and forks.

    Args:
        memory: The conversation's memory.
        messages: The state's messages.
        model: The chat model that will get the view. Its window and way of counting then apply.
        reserve: Tokens that the rest of the request takes, such as its prompt and tool schemas.

    Raises:
        InputError: If the checkpointer's thread was run for a memory with another scope.
    """
    if isinstance(messages, str) or not isinstance(messages, Sequence):
        raise InputError(f"messages must be a list of messages, not {type(messages).__name__}")
    given, limits = [as_langchain(each) for each in messages], limits_for(model, reserve)
    source = _source()
    if source.thread and isinstance(memory, Memory):
        given = list(without(admit(source.thread, given, memory), given))
    return record(memory, given, source, limits).model_input(given).messages


async def aview_of(
    memory: Memory,
    messages: Sequence[MessageLikeRepresentation],
    *,
    model: Runnable[Any, Any] | None = None,
    reserve: int = 0,
) -> list[BaseMessage]:
    """`view_of` for an async node, with the same `memory`, `messages`, `model` and `reserve`."""
    return await in_thread(view_of, memory, messages, model=model, reserve=reserve)


def _source() -> ListOrigin:
    try:
        config: RunnableConfig = get_config()
    except RuntimeError:
        config = {}
    if "checkpoint_ns" not in config.get("configurable", {}):  # the caller holds the conversation
        return ListOrigin({"source": "view_of"}, is_kept=True)
    if was_sent(config):  # each worker holds its own, which begins with a task
        return ListOrigin({"source": "view_of"}, is_kept=True, user_spoke_until=0)
    return ListOrigin(thread=thread_of(config), agents=node_names(config))
