"""A turnkeep memory behind the interface of LlamaIndex's Memory, with its memory blocks."""

import logging
import os
import re
from typing import Any, Self

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemoryBlock
from llama_index.core.memory import Memory as StockMemory
from llama_index.core.memory.memory import DEFAULT_TOKEN_LIMIT
from llama_index.core.storage.chat_store.base_db import MessageStatus
from pydantic import Field, PrivateAttr, model_serializer

from llama_index_turnkeep.chat import Chat, NoChatStore, SavedWithAWorkflow
from llama_index_turnkeep.messages import from_chat, to_chat
from llama_index_turnkeep.tokens import (
    TokenizerFn,
    TokensOf,
    default_memory,
    limit_for,
    whole_number,
)
from turnkeep import InputError, Memory
from turnkeep.integration import Handle, Limits, ViewItem, count_tokens, in_thread
from turnkeep.stores import InMemoryStore

_NO_TABLE = (
    "turnkeep keeps its own log. Pass async_database_uri or memory=CompactMemory(session_id,"
    " store=...), and bring old messages over once with import_memory_table"
)
_DATABASE_ARGUMENTS = ("chat_store", "sql_store", "async_engine", "table_name", "db_schema")
_SAVED_FIELDS = {
    *("cache", "insert_method", "chat_history_token_ratio", "token_flush_size"),
    *(f"{kind}_token_size_estimate" for kind in ("image", "audio", "video", "document")),
}
_HANDED = "handed_to_memory_blocks"  # in the handle's state: each block's last ref
_HANDING = "handing_to_memory_blocks"  # the lock under which one worker does that
_LOCK_SECONDS = 600
_LARGEST_BATCH = 200


class TurnkeepMemory(SavedWithAWorkflow, StockMemory):
    """A LlamaIndex Memory whose chat history is a turnkeep memory's view of the conversation.

    Args:
        memory: Any of the four memories. The default is a new `CompactMemory`.
        session_id: The default memory's session id.
        async_database_uri: A SQLite or PostgreSQL URL, as the default memory's store.
        token_limit: The most tokens in a request: 30,000 for the default memory, unless given.
        tokenizer_fn: A function from text to its tokens, for the default memory.
        model: The name of the model that gets the views. TurnkeepFunctionAgent sets it.
        cache: Marks the end of each view for Claude's prompt cache.
        others: `memory_blocks` and Memory's other fields. Those that name a table, an engine or a
            chat store are refused.
    """

    memory: Memory = Field(frozen=True)
    sql_store: Any = Field(default=NoChatStore(f"sql_store: {_NO_TABLE}"), frozen=True, repr=False)
    session_id: str = Field(frozen=True)
    tokenizer_fn: TokenizerFn = Field(frozen=True, repr=False)
    model: str | None = None
    cache: bool = False
    _chat: Chat = PrivateAttr()
    _window: int | None = PrivateAttr(None)
    _taken: dict[str, int] = PrivateAttr(default_factory=dict)
    """The tokens that the `agent`, the `engine` and the `blocks` took at the last model call."""
    _inserted: list[ChatMessage] = PrivateAttr(default_factory=list)

    def __init__(
        self,
        memory: Memory | Handle | dict[str, Any] | None = None,
        *,
        session_id: str | None = None,
        async_database_uri: str | None = None,
        token_limit: int | None = None,
        tokenizer_fn: TokenizerFn | None = None,
        **others: Any,
    ) -> None:
        others = {name: value for name, value in others.items() if value is not None}
        if named := [name for name in _DATABASE_ARGUMENTS if name in others]:
            raise InputError(f"{named[0]}: {_NO_TABLE}")
        if unknown := sorted(others.keys() - {"class_name", *type(self).model_fields}):
            raise InputError(f"unknown arguments {unknown}; a memory's settings go in memory=")
        if memory is None:
            token_limit = DEFAULT_TOKEN_LIMIT if token_limit is None else token_limit
            store = _store_for(async_database_uri)
            memory = default_memory(session_id, token_limit, tokenizer_fn, store)
        elif async_database_uri is not None or tokenizer_fn is not None:
            raise InputError("with memory=, give the store and the tokenizer to that memory")
        elif isinstance(memory, dict):  # pydantic is validating what `model_dump` gave
            memory, saved = Handle.restore(memory)
            token_limit, others = saved.window, {"model": saved.model} | others
        handle = memory if isinstance(memory, Handle) else Handle(memory)
        if session_id is not None and str(session_id) != handle.memory.session_id:
            raise InputError("memory= has another session id than session_id")
        fields = (handle.attached or {}) | others
        fields |= {
            "memory": handle.memory,
            "session_id": handle.memory.session_id,
            "token_limit": limit_for(handle.memory, token_limit),
            "tokenizer_fn": tokenizer_fn or TokensOf(handle.memory),
        }
        super().__init__(**fields)
        self._window, self._chat = token_limit, Chat(handle)
        self._attach_blocks()

    @classmethod
    def from_defaults(  # type: ignore[override]
        cls,
        session_id: str | None = None,
        chat_history: list[ChatMessage] | None = None,
        token_limit: int | None = None,
        memory_blocks: list[BaseMemoryBlock[Any]] | None = None,
        tokenizer_fn: TokenizerFn | None = None,
        chat_history_token_ratio: float | None = None,
        token_flush_size: int | None = None,
        **others: Any,
    ) -> Self:
        """Make a memory, as Memory's `from_defaults` does.

        Args:
            session_id: As for the class.
            chat_history: Passed to `set`.
            token_limit: As for the class.
            memory_blocks: Each gets the messages that leave the view, once.
            tokenizer_fn: As for the class.
            chat_history_token_ratio: The share of the limit that the history keeps before blocks
                with a priority are truncated.
            token_flush_size: Has no effect, since the turnkeep memory decides when to fold.
            others: The class's other arguments, such as `memory` and `async_database_uri`.
        """
        if isinstance(session_id, Memory):
            raise InputError("the first argument is session_id; pass a memory as memory=")
        made = cls(
            session_id=session_id,
            token_limit=token_limit,
            memory_blocks=memory_blocks,
            tokenizer_fn=tokenizer_fn,
            chat_history_token_ratio=chat_history_token_ratio,
            token_flush_size=token_flush_size,
            **others,
        )
        if chat_history:
            made.set(chat_history)
        return made

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "token_limit":
            value, self._window = limit_for(self.memory, value), value
        super().__setattr__(name, value)

    @property
    def limits(self) -> Limits:
        """The limit and the model, with what the rest of the last request took."""
        return Limits(self._window, sum(self._taken.values()), self.model)

    def serves_agent(self, model: str, prompt: str) -> bool:
        """Whether views are for this `model`, and leave room for this `prompt`."""
        return (self.model, self._taken.get("agent")) == (model, count_tokens(self.memory, prompt))

    def serve_agent(self, model: str, prompt: str) -> None:
        """Note an agent's `model`, and leave room for its `prompt` and tool schemas."""
        self.model = model
        self._taken |= {"agent": count_tokens(self.memory, prompt), "engine": 0}

    # Reading and writing. The inherited sync methods call these.

    async def aget(
        self, input: str | ChatMessage | None = None, **block_kwargs: Any
    ) -> list[ChatMessage]:
        """The messages to send to the model: the view, with the memory blocks.

        Args:
            input: The request. If it is not stored yet, passages that bear on it end the view.
            block_kwargs: For the blocks. `initial_token_count` leaves tokens for the prompt.
        """
        if (count := block_kwargs.get("initial_token_count")) is not None:
            self._taken |= {"agent": 0, "engine": whole_number("initial_token_count", count, 0)}
        request = input.content if isinstance(input, ChatMessage) else input
        view = await in_thread(self._chat.view, self.limits, request, cache=self.cache)
        if not self.memory_blocks:
            return view
        content, messages = await self._from_blocks(view, input, block_kwargs)
        self._inserted = self._insert_memory_content([], content, messages)
        size = self._size(self._inserted)
        if size != self._taken.get("blocks", 0):
            self._taken["blocks"] = size
            view = await in_thread(self._chat.view, self.limits, request, cache=self.cache)
        copies = [each.model_copy(deep=True) for each in messages]
        return self._insert_memory_content(view, content, copies)

    async def aget_all(self, status: MessageStatus | None = None) -> list[ChatMessage]:
        """The current branch, whole. With a `status`, only what is in the view, or has left it."""
        if status is None:
            return await in_thread(self._chat.conversation)
        folded = await in_thread(self._chat.handle.folded, self.limits)
        archived = to_chat(item.message for item in folded if item.ref)
        if status == MessageStatus.ARCHIVED:
            return archived
        messages = await in_thread(self._chat.conversation)
        said = [at for at, each in enumerate(messages) if each.role not in ("system", "developer")]
        gone = set(said[: len(archived)])
        return [each for at, each in enumerate(messages) if at not in gone]

    async def aput(self, message: ChatMessage) -> None:
        """Append `message`."""
        await self.aput_messages([message])

    async def aput_messages(self, messages: list[ChatMessage]) -> None:
        """Append `messages`, all or none, and hand what has left the view to the blocks."""
        if messages:
            await in_thread(self._chat.add, messages, self.limits, cache=self.cache)
            await self._hand_to_blocks()

    async def aset(self, messages: list[ChatMessage]) -> None:
        """Make `messages` the conversation, and store only what is new or has moved.

        They may come from `get_all()` or from `get()`, with some removed, edited or added.
        """
        await in_thread(
            self._chat.set, self._without_blocks(messages), self.limits, cache=self.cache
        )
        await self._hand_to_blocks()

    async def areset(self, status: MessageStatus | None = None) -> None:
        """Delete the session. With the `status` ACTIVE, only start the view afresh."""
        if status == MessageStatus.ARCHIVED:
            raise InputError("status: to remove older messages alone, use memory.erase")
        await (self.memory.aclear() if status is None else self.memory.arestart())
        self._chat = Chat(self._chat.handle)

    async def _from_blocks(
        self, view: list[ChatMessage], request: Any, block_kwargs: dict[str, Any]
    ) -> tuple[list[Any], list[ChatMessage]]:
        """The blocks' content in their template, and their own messages, truncated as by Memory."""
        contents = await self._get_memory_blocks_content(view, input=request, **block_kwargs)
        others = self.limits.reserve - self._taken.get("blocks", 0)
        history = min(self._size(view), int(self.chat_history_token_ratio * self.token_limit))
        size = sum(map(self._estimate_token_count, contents.values()))
        # Memory's truncation expects every block to have content.
        contents = {block.name: [] for block in self.memory_blocks} | contents
        contents = await self._truncate_memory_blocks(contents, size, history + others)
        data, messages = await self._format_memory_blocks(contents)
        formatted = self.memory_blocks_template.format_messages(memory_blocks=data) if data else []
        return (formatted[0].blocks if formatted else []), messages

    def _size(self, messages: list[ChatMessage]) -> int:
        return sum(count_tokens(self.memory, each) for each in from_chat(messages))

    def _without_blocks(self, messages: list[ChatMessage]) -> list[ChatMessage]:
        """A list that `get` gave has the blocks' content, which is no part of the conversation."""
        inserted = [each.blocks for each in self._inserted]
        own = []
        for message in messages:
            blocks = getattr(message, "blocks", [])
            lead = next((each for each in inserted if each and blocks[: len(each)] == each), None)
            if lead is None:
                own.append(message)
            elif rest := blocks[len(lead) :]:
                own.append(message.model_copy(update={"blocks": rest}))
        return own

    async def _hand_to_blocks(self) -> None:
        """The messages are stored by now, so a block that fails gets them at the next write."""
        for block in self.memory_blocks:
            try:
                if block.accept_short_term_memory:
                    await self._hand_to(block)
            except Exception as error:
                logging.getLogger("turnkeep").warning(
                    "The memory block %r did not take the folded messages, and is offered them"
                    " again at the next write: %s",
                    block.name,
                    type(error).__name__,
                )

    async def _hand_to(self, block: BaseMemoryBlock[Any]) -> None:
        """A worker that finds the lock taken leaves its messages to the holder."""
        handle = self._chat.handle
        while await self._next_batch(block):
            is_ours = await in_thread(handle.lock, _HANDING, _LOCK_SECONDS)
            if not is_ours:
                return
            try:
                await self._hand_next_batch(block)
            finally:
                await in_thread(handle.unlock, _HANDING)

    async def _hand_next_batch(self, block: BaseMemoryBlock[Any]) -> None:
        if batch := await self._next_batch(block):  # the lock's last holder may have handed it
            messages = to_chat(item.message for item in batch)
            await block.aput(messages, from_short_term_memory=True, session_id=self.session_id)
            last = next(item.ref for item in reversed(batch) if item.ref)
            handed = await self._handed() | {block.name: last}
            await in_thread(self._chat.handle.set_state, _HANDED, handed)

    async def _next_batch(self, block: BaseMemoryBlock[Any]) -> list[ViewItem]:
        """The oldest folded messages that `block` lacks, with each call's results."""
        after = (await self._handed()).get(block.name)
        folded = await in_thread(self._chat.handle.folded, self.limits, after)
        later = range(_LARGEST_BATCH, len(folded))
        return folded[: next((at for at in later if folded[at].message.role != "tool"), None)]

    async def _handed(self) -> dict[str, str]:
        return await in_thread(self._chat.handle.state, _HANDED) or {}

    # Serialising. A workflow does this between any two runs that share a Context.

    @classmethod
    def class_name(cls) -> str:
        """The name that LlamaIndex saves with the memory."""
        return "TurnkeepMemory"

    @model_serializer(mode="plain")
    def custom_model_dump(self) -> dict[str, Any]:  # type: ignore[override]
        """The memory as JSON data, with no password in it. Its blocks are only named."""
        self._attach_blocks()
        fields = {name: getattr(self, name) for name in _SAVED_FIELDS if hasattr(self, name)}
        return fields | {
            "insert_method": self.insert_method.value,
            "class_name": self.class_name(),
            "memory": self._chat.handle.snapshot(Limits(self._window, model=self.model)),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any], **given: Any) -> Self:
        """Restore a memory.

        Args:
            data: What `to_dict` gave.
            given: What data can't hold: `memory_blocks`, `memory_blocks_template`, `store`,
                `redact`, `summarizer`, `embedder`, `on_fold`, `tokenizer` or `tokenizer_fn`.
        """
        names = ("memory_blocks", "memory_blocks_template")
        attached = {name: given.pop(name) for name in names if name in given}
        handle, saved = cls._restored(data, attached=attached or None, **given)
        fields = {name: data[name] for name in _SAVED_FIELDS if name in data}
        return cls(handle, token_limit=saved.window, model=saved.model, **fields)

    def _attach_blocks(self) -> None:
        if self.memory_blocks:
            template = self.memory_blocks_template
            blocks = {"memory_blocks": self.memory_blocks, "memory_blocks_template": template}
            self._chat.handle.attach(blocks)


def _store_for(uri: str | None) -> str | InMemoryStore | None:
    """With no database, each Memory has its own messages, whatever its session id."""
    if uri is None and "TURNKEEP_STORE" in os.environ:
        return None
    known = isinstance(uri, str) and re.fullmatch(
        r"(sqlite|postgresql)(?:\+\w+)?://(.*)", uri, re.S
    )
    if uri is None or (known and known[1] == "sqlite" and known[2] in ("", "/:memory:")):
        return InMemoryStore()
    if not known:
        raise InputError("async_database_uri must be a SQLite or a PostgreSQL URL")
    return f"{known[1]}://{known[2]}"
