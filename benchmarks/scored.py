"""The memories to score: each takes a budget, and speaks OpenAI's format."""

import asyncio
from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages, trim_messages
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import ChatMemoryBuffer, Memory

from benchmarks.chat import Chat
from benchmarks.scoring import Item, Step, size
from turnkeep import CompactMemory

_TOOL_FIELDS = "tool_calls", "tool_call_id"


def compact(budget: int) -> Step:
    memory = CompactMemory(max_tokens=budget)

    def step(new: Chat) -> Chat:
        for message in new:
            memory.add(message)
        return [message.to_openai() for message in memory.view()]

    return step


def trimmed(budget: int) -> Step:
    """Counts exactly as the scorer does. A message's id leads back to what was recorded."""
    recorded: Chat = []
    items: list[Item] = []
    history: list[BaseMessage] = []

    def count(messages: list[BaseMessage]) -> int:
        return size([items[int(str(message.id))] for message in messages])

    def step(new: Chat) -> Chat:
        for message in new:
            fields = {"content": message.get("content") or "", "id": str(len(history))}
            history.extend(convert_to_messages([message | fields]))
            recorded.append(message)
            items.append(Item.of(message))
        kept = trim_messages(
            history,
            max_tokens=budget,
            token_counter=count,
            strategy="last",
            start_on="human",
            end_on=("human", "tool"),
        )
        return [recorded[int(str(message.id))] for message in kept]

    return step


def chat_memory_buffer(budget: int) -> Step:
    buffer = ChatMemoryBuffer.from_defaults(token_limit=budget)

    def step(new: Chat) -> Chat:
        buffer.put_messages(_for_llamaindex(new))
        return _from_llamaindex(buffer.get())

    return step


def llamaindex_memory(budget: int) -> Step:
    """With no memory blocks, which would need a model."""
    memory = Memory.from_defaults(token_limit=budget, token_flush_size=budget // 10)

    async def step(new: Chat) -> Chat:
        await memory.aput_messages(_for_llamaindex(new))
        return _from_llamaindex(await memory.aget())

    return lambda new: asyncio.run(step(new))


def _tool_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in _TOOL_FIELDS if fields.get(name)}


def _for_llamaindex(chat: Chat) -> list[ChatMessage]:
    return [
        ChatMessage(role=m["role"], content=m.get("content"), additional_kwargs=_tool_fields(m))
        for m in chat
    ]


def _from_llamaindex(messages: list[ChatMessage]) -> Chat:
    return [
        {"role": m.role.value, "content": m.content, **_tool_fields(m.additional_kwargs)}
        for m in messages
    ]


SUBJECTS: dict[str, Callable[[int], Step]] = {
    "turnkeep `CompactMemory`": compact,
    "LangChain `trim_messages`": trimmed,
    "LlamaIndex `ChatMemoryBuffer`": chat_memory_buffer,
    "LlamaIndex `Memory`": llamaindex_memory,
}
