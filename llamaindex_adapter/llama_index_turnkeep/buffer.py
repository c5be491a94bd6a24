"""A turnkeep memory behind the interface of LlamaIndex's ChatMemoryBuffer."""

import json
import sys
from dataclasses import replace
from typing import Any, NoReturn, Self

from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.memory.chat_memory_buffer import (
    DEFAULT_TOKEN_LIMIT,
    DEFAULT_TOKEN_LIMIT_RATIO,
)
from llama_index.core.memory.types import DEFAULT_CHAT_STORE_KEY
from llama_index.core.storage.chat_store import BaseChatStore
from pydantic import ConfigDict, Field, PrivateAttr, model_serializer

from llama_index_turnkeep.chat import Chat
from llama_index_turnkeep.tokens import CountOf, TokenizerFn, TokensOf, whole_number
from turnkeep import CompactMemory, InputError, Memory, integration
from turnkeep.integration import Handle, Limits, in_thread

_NO_CHAT_STORE = (
    "chat_store: turnkeep keeps its own log. Pass memory=CompactMemory(session_id, store=...),"
    " and bring old messages over once with chat_history=chat_store.get_messages(key)"
)


class _NoChatStore:
    """Stands in the inherited field, where an empty store would let `persist()` save nothing."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(_NO_CHAT_STORE)


class TurnkeepChatMemoryBuffer(ChatMemoryBuffer):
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
    chat_store: Any = Field(default=_NoChatStore(), frozen=True, repr=False)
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
            counting: Any = {} if tokenizer_fn is None else {"tokenizer": CountOf(tokenizer_fn)}
            token_limit = DEFAULT_TOKEN_LIMIT if token_limit is None else token_limit
            limits = Limits(whole_number("token_limit", token_limit))
            memory = integration.with_limits(CompactMemory(session_id, **counting), limits)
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
            "token_limit": _limited(memory, token_limit),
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
            value, self._window = _limited(self.memory, value), value
        super().__setattr__(name, value)

    @property
    def limits(self) -> Limits:
        """This buffer's own limit and model, which other buffers on the same memory don't share."""
        return Limits(self._window, model=self.model)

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
        if not isinstance(data, dict):
            raise InputError(f"a serialised buffer must be a dict, not {type(data).__name__}")
        if "memory" not in data and "token_limit" in data:
            stock = ChatMemoryBuffer.from_dict(dict(data))
            return cls.from_defaults(stock.get_all(), token_limit=stock.token_limit, **given)
        if tokenizer_fn := given.pop("tokenizer_fn", None):
            given["tokenizer"] = CountOf(tokenizer_fn)
        handle, saved = Handle.restore(data.get("memory", {}), **given)
        cache = data.get("cache", False)
        return cls(memory=handle, token_limit=saved.window, model=saved.model, cache=cache)

    @classmethod
    def from_string(cls, json_str: str, **given: Any) -> Self:
        """Like `from_dict`, with the same `given`, for the `json_str` that `to_string` gave."""
        try:
            data = json.loads(json_str)
        except ValueError as error:
            raise InputError(f"a serialised buffer must be JSON: {error}") from None
        return cls.from_dict(data, **given)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self  # a workflow's copy of its state must go on with the same session

    def __reduce__(self) -> tuple[Any, ...]:
        # The inherited pickling deletes from the live object whatever it can't pickle.
        return type(self).from_dict, (self.to_dict(),)


def _limited(memory: Memory, token_limit: int | None) -> int:
    """The limit that holds for a buffer with this `token_limit`."""
    if token_limit is not None:
        if not isinstance(memory, CompactMemory):
            raise InputError(f"token_limit: a {type(memory).__name__} counts no tokens")
        whole_number("token_limit", token_limit)
    return integration.token_limit(memory, Limits(token_limit), stated=True) or sys.maxsize
