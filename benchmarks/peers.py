"""LlamaIndex's `Memory`, the closest durable alternative, as a subject to time."""

import asyncio
from pathlib import Path

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import Memory
from llama_index.core.storage.chat_store.base_db import MessageStatus
from llama_index.core.utils import get_tokenizer

from benchmarks.chat import Chat
from benchmarks.timing import SESSION, VIEW_TOKENS, Subject, Turn

get_tokenizer()  # loaded here, so that no timed child has to

_ROWS_AN_INSERT = 1_000


def _for_llamaindex(chat: Chat) -> list[ChatMessage]:
    return [ChatMessage(role=each["role"], content=each["content"]) for each in chat]


def _memory(path: Path) -> Memory:
    return Memory.from_defaults(
        session_id=SESSION,
        token_limit=VIEW_TOKENS,
        token_flush_size=VIEW_TOKENS // 10,
        async_database_uri=f"sqlite+aiosqlite:///{path}",
    )


def _load_memory(path: Path, history: Chat) -> None:
    """Older messages go straight to the archive, where its flushes would have put them."""
    memory, older = _memory(path), history[:-200]

    async def load() -> None:
        for at in range(0, len(older), _ROWS_AN_INSERT):
            rows = _for_llamaindex(older[at : at + _ROWS_AN_INSERT])
            await memory.sql_store.add_messages(SESSION, rows, status=MessageStatus.ARCHIVED)
        await memory.aput_messages(_for_llamaindex(history[len(older) :]))

    asyncio.run(load())


def _open_answering_memory(path: Path) -> Turn:
    """The same calls as turnkeep gets in a turn with recall."""
    memory, loop = _memory(path), asyncio.new_event_loop()

    async def turn(pair: Chat) -> list[ChatMessage]:
        request, reply = _for_llamaindex(pair)
        await memory.aput(request)
        view = await memory.aget()
        await memory.aput(reply)
        return view

    return lambda pair: loop.run_until_complete(turn(pair))


LLAMAINDEX_ANSWERING = Subject(
    "LlamaIndex `Memory`", _load_memory, _open_answering_memory, folds=True, is_peer=True
)
