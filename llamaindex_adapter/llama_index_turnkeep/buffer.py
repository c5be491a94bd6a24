"""A turnkeep memory behind the interface of LlamaIndex's ChatMemoryBuffer."""

from dataclasses import replace
from typing import Any, Self

from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.memory.chat_memory_buffer import (
    DEFAULT_TOKEN_LIMIT,
    DEFAULT_TOKEN_LIMIT_RATIO,
)
from llama_index.core.memory.types import DEFAULT_CHAT_STORE_KEY
from llama_index.core.storage.chat_store import BaseChatStore
from pydantic import ConfigDict, Field, PrivateAttr, model_serializer

from llama_index_turnkeep.chat import Chat, NoChatStore, SavedWithAWorkflow
from llama_index_turnkeep.tokens import (
    TokenizerFn,
    TokensOf,
    default_memory,
    limit_for,
    whole_number,
)
from turnkeep import CompactMemory, InputError, Memory
from turnkeep.integration import Handle, Limits, in_thread

_NO_CHAT_STORE = (
    "chat_store: turnkeep keeps its own log. Pass memory=CompactMemory(session_id, store=...),"
    " and bring old messages over once with chat_history=chat_store.get_messages(key)"
)


class TurnkeepChatMemoryBuffer(SavedWithAWorkflow, ChatMemoryBuffer):
    """A ChatMemoryBuffer whose `get()` is a turnkeep memory's view of the conversation.

    Args:
        memory: Any of the four memories. The default is a new `CompactMemory`.
        token_limit: The most tokens in a view: 3,000 for the default memory, unless given.
        tokenizer_fn: A function from text to its tokens, for the default memory.
        chat_store: Refused, since a session is kept in the memory's own store.
        chat_store_key: The session id of the default memory.
        model: The name of the model that gets the views. It tells how that model counts tokens
            and treats its reasoning. `from_defaults(llm=...)` and TurnkeepFunctionAgent set it.
        cache: Marks the end of each view for Claude's prompt cache.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    memory: Memory = Field(frozen=True)
    chat_store: Any = Field(default=NoChatStore(_NO_CHAT_STORE), frozen=True, repr=False)
    chat_store_key: str = Field(frozen=True)
    tokenizer_fn: TokenizerFn = Field(frozen=True, repr=False)
    model: str | None = None
    cache: bool = False
    _window: int | None = PrivateAttr(None)
    _chat: Chat = PrivateAttr()

    def __init__(
        self,
        memory: Memory | Handle | dict[str, Any] | None = None,
        *,
        token_limit: int | None = None,
        tokenizer_fn: TokenizerFn | None = None,
        chat_store: BaseChatStore | None = None,
        chat_store_key: str = DEFAULT_CHAT_STORE_KEY,
        model: str | None = None,
        cache: bool = False,
        **others: Any,
    ) -> None:
        if unknown := sorted(others.keys() - {"class_name"}):
            raise InputError(f"unknown arguments {unknown}; a memory's settings go in memory=")
        if not isinstance(cache, bool):
            raise InputError(f"cache must be True or False, not {type(cache).__name__}")
        if chat_store is not None:
            raise InputError(_NO_CHAT_STORE)
        session_id = None if chat_store_key == DEFAULT_CHAT_STORE_KEY else chat_store_key
        if memory is None:
            token_limit = DEFAULT_TOKEN_LIMIT if token_limit is None else token_limit
            memory = default_memory(session_id, token_limit, tokenizer_fn)
        elif tokenizer_fn is not None:
            raise InputError("tokenizer_fn: with memory=, give CompactMemory(tokenizer=...)")
        elif isinstance(memory, dict):  # pydantic is validating what `model_dump` gave
            memory, saved = Handle.restore(memory)
            token_limit, model = token_limit or saved.window, model or saved.model
        handle = memory if isinstance(memory, Handle) else Handle(memory)
        memory = handle.memory
        if session_id is not None and str(session_id) != memory.session_id:
            raise InputError("chat_store_key is the session id, and memory= has another")
        fields: dict[str, Any] = {
            "memory": memory,
            "token_limit": limit_for(memory, token_limit),
            "tokenizer_fn": tokenizer_fn or TokensOf(memory),
            "chat_store_key": memory.session_id,
            "model": Limits(model=model).model,
            "cache": cache,
        }
        super().__init__(**fields)
        self._window, self._chat = token_limit, Chat(handle)

    @classmethod
    def from_defaults(
        cls,
        chat_history: list[ChatMessage] | None = None,
        llm: LLM | None = None,
        chat_store: BaseChatStore | None = None,
        chat_store_key: str = DEFAULT_CHAT_STORE_KEY,
        token_limit: int | None = None,
        tokenizer_fn: TokenizerFn | None = None,
        memory: Memory | None = None,
        **kwargs: Any,
    ) -> Self:
        """Make a buffer, as ChatMemoryBuffer's `from_defaults` does.

        Args:
            chat_history: Passed to `set`.
            llm: The model that gets the views. Without `token_limit`, a view takes at most three
                quarters of its window.
            chat_store: As for the class.
            chat_store_key: As for the class.
            token_limit: As for the class.
            tokenizer_fn: As for the class.
            memory: As for the class.
            kwargs: The class's `model` and `cache`.
        """
        if isinstance(chat_history, Memory):
            raise InputError("the first argument is chat_history; pass a memory as memory=")
        if llm is not None and not token_limit and isinstance(memory, CompactMemory | None):
            token_limit = int(llm.metadata.context_window * DEFAULT_TOKEN_LIMIT_RATIO)
        if llm is not None:
            kwargs.setdefault("model", llm.metadata.model_name)
        buffer = cls(
            memory=memory,
            token_limit=token_limit,
            tokenizer_fn=tokenizer_fn,
            chat_store=chat_store,
            chat_store_key=chat_store_key,
            **kwargs,
        )
        if chat_history:
            buffer.set(chat_history)
        return buffer

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "token_limit":
            value, self._window = limit_for(self.memory, value), value
        super().__setattr__(name, value)

    @property
    def limits(self) -> Limits:
        """This buffer's own limit and model, which other buffers on the same memory don't share."""
        return Limits(self._window, model=self.model)

    def serves_agent(self, model: str, prompt: str) -> bool:
        """Whether views are for this `model`. The limit is for the history alone, not `prompt`."""
        return self.model == model

    def serve_agent(self, model: str, prompt: str) -> None:
        """Make views for an agent with this `model`, whatever its `prompt`."""
        self.model = model

    # Reading and writing. The inherited async methods would go to `chat_store`.

    def get(
        self, input: str | None = None, initial_token_count: int = 0, **kwargs: Any
    ) -> list[ChatMessage]:
        """The messages to send to the model.

        Args:
            input: The request. If it is not stored yet, passages that bear on it end the view.
            initial_token_count: Tokens of the limit to leave for the prompt.
            kwargs: Ignored, as by ChatMemoryBuffer.
        """
        reserve = whole_number("initial_token_count", initial_token_count, minimum=0)
        if reserve > self.token_limit:
            raise InputError(f"initial_token_count ({reserve:,}) exceeds the token limit")
        return self._chat.view(replace(self.limits, reserve=reserve), input, cache=self.cache)

    def get_all(self) -> list[ChatMessage]:
        """The conversation's current branch, whole. `memory.transcript()` has the others too."""
        return self._chat.conversation()

    def put(self, message: ChatMessage) -> None:
        """Append `message`."""
        self.put_messages([message])

    def put_messages(self, messages: list[ChatMessage]) -> None:
        """Append `messages`, all or none."""
        self._chat.add(messages, self.limits, cache=self.cache)

    def set(self, messages: list[ChatMessage]) -> None:
        """Make `messages` the conversation, and store only what is new or has moved.

        They may come from `get_all()` or from `get()`, with some removed, edited or added.
        """
        self._chat.set(messages, self.limits, cache=self.cache)

    def reset(self) -> None:
        """Delete the session, with every branch."""
        self.memory.clear()
        self._chat = Chat(self._chat.handle)

    async def aget(
        self, input: str | None = None, initial_token_count: int = 0, **kwargs: Any
    ) -> list[ChatMessage]:
        """The async twin of `get`, with the same `input`, `initial_token_count` and `kwargs`."""
        return await in_thread(self.get, input, initial_token_count, **kwargs)

    async def aget_all(self) -> list[ChatMessage]:
        """The async twin of `get_all`."""
        return await in_thread(self.get_all)

    async def aput(self, message: ChatMessage) -> None:
        """The async twin of `put`, with the same `message`."""
        await self.aput_messages([message])

    async def aput_messages(self, messages: list[ChatMessage]) -> None:
        """The async twin of `put_messages`, with the same `messages`."""
        if messages:
            await in_thread(self.put_messages, messages)

    async def aset(self, messages: list[ChatMessage]) -> None:
        """The async twin of `set`, with the same `messages`."""
        await in_thread(self.set, messages)

    async def areset(self) -> None:
        """The async twin of `reset`."""
        await in_thread(self.reset)

    # Serialising. A workflow does this between any two runs that share a Context.

    @classmethod
    def class_name(cls) -> str:
        """The name that LlamaIndex saves with the buffer."""
        return "TurnkeepChatMemoryBuffer"

    @model_serializer(mode="plain")
    def custom_model_dump(self) -> dict[str, Any]:  # type: ignore[override]
        """The buffer as JSON data, with no password in it."""
        return {
            "class_name": self.class_name(),
            "memory": self._chat.handle.snapshot(self.limits),
            "cache": self.cache,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any], **given: Any) -> Self:
        """Restore a buffer.

        Args:
            data: What `to_dict` gave, this class's or a stock ChatMemoryBuffer's.
            given: What data can't hold: `store`, `redact`, `summarizer`, `embedder`, `on_fold`,
                `tokenizer` or `tokenizer_fn`.
        """
        if isinstance(data, dict) and "memory" not in data and "token_limit" in data:
            stock = ChatMemoryBuffer.from_dict(dict(data))
            return cls.from_defaults(stock.get_all(), token_limit=stock.token_limit, **given)
        handle, saved = cls._restored(data, **given)
        cache = data.get("cache", False)
        return cls(memory=handle, token_limit=saved.window, model=saved.model, cache=cache)
