"""A turnkeep memory in ChatMessages: what LlamaIndex's memory classes have in common."""

import json
from collections import deque
from typing import Any, NamedTuple, NoReturn, Protocol, Self
from weakref import ref

from llama_index.core.base.llms.types import CacheControl, CachePoint, ChatMessage

from llama_index_turnkeep.messages import from_chat, to_chat
from llama_index_turnkeep.tokens import CountOf
from llama_index_turnkeep.within_tools import is_within_a_tool
from turnkeep import InputError, Memory, Message, integration
from turnkeep.integration import Handle, Limits, ViewItem

_LISTS_REMEMBERED = 16
_CACHE_MARK = CachePoint(cache_control=CacheControl(type="ephemeral"))
_MARKABLE_BLOCKS = ("text", "image", "document", "tool_call")


class _Read(NamedTuple):
    revision: object
    limits: Limits
    view: list[ViewItem]


class Chat:
    """Reads and writes one memory, and remembers what the next model call or `set` must know."""

    def __init__(self, handle: Handle) -> None:
        self.handle, self.memory = handle, handle.memory
        self._request: int | None = None  # a hash, since the words may be private
        self._last: _Read | None = None
        self._usage: dict[str, Any] = {}
        # Lists that were given out may come back to `set`.
        self._starts: deque[tuple[int, list[ref[ChatMessage]]]] = deque(maxlen=_LISTS_REMEMBERED)
        self._recalled: deque[int] = deque(maxlen=_LISTS_REMEMBERED)

    def view(self, limits: Limits, request: str | None, *, cache: bool) -> list[ChatMessage]:
        """The messages to send. With `cache`, their end is marked for Claude's prompt cache."""
        revision = self.handle.revision(cached=True)
        items = self._view(limits, request, revision)
        view = self._given_out(to_chat(item.message for item in items), revision.erasure)
        # What was recalled for a request that is not stored will not be sent again.
        is_passing = bool(items) and not items[-1].ref and items[-1].changes == ("recalled",)
        if is_passing:
            self._recalled.append(hash(items[-1].message.text))
        if cache:
            _mark_for_cache(view[:-1] if is_passing else view)
        return view

    def conversation(self) -> list[ChatMessage]:
        """The current branch, whole."""
        erasure = self.handle.revision().erasure
        return self._given_out(to_chat(self.handle.conversation()), erasure)

    def add(self, messages: list[ChatMessage], limits: Limits, *, cache: bool) -> None:
        """Append `messages`, all or none."""
        new = _converted(messages, cache=cache)
        usage, self._usage = self._usage, {}
        if usage and new and new[0].role == "assistant":  # it tells how the model counts tokens
            extra = new[0].extra | {"fields": {"model": limits.model, "usage": usage}}
            new[0] = new[0].model_copy(update={"extra": extra})
        integration.add(self.memory, new, limits, every_system=True)
        self._note_request(new)

    def set(self, messages: list[ChatMessage], limits: Limits, *, cache: bool) -> None:
        """Make `messages`, a conversation or a view of it, the branch."""
        given = _converted(messages, cache=cache)
        given = [each for each in given if hash(each.text) not in self._recalled]
        seen = self._erasure_seen_by(messages)
        is_fresh = seen is not None and seen == self.handle.revision().erasure
        integration.sync(self.memory, given, limits, holds="all", may_hold_erased=not is_fresh)
        self._note_request(given)

    def note_usage(self, response: object) -> None:
        """`response` is the provider's own, for the reply that is about to be stored."""
        usage = response.get("usage") if isinstance(response, dict) else None
        fields = usage if isinstance(usage, dict) else getattr(usage, "__dict__", {})
        self._usage = {name: count for name, count in fields.items() if isinstance(count, int)}

    def _view(self, limits: Limits, request: str | None, revision: object) -> list[ViewItem]:
        """A chat engine passes a request that is not stored yet, and an agent one that is."""
        if isinstance(request, str) and hash(request) == self._request:
            # A stock agent's steps wait in its scratchpad, with reasoning that is signed over the
            # view. So no expansion or late summary may change that view until they are stored.
            last = self._last
            if last:
                revision = self.handle.revision()
                if (last.revision, last.limits) == (revision, limits):
                    return last.view
            request = None
        view = integration.view(self.memory, limits, query=request, every_system=True)
        self._last = None if request else _Read(revision, limits, view)
        return view

    def _note_request(self, messages: list[Message]) -> None:
        """Keep track of the request that is still to be answered."""
        self._last = None
        for message in messages:
            if message.role == "user":
                self._request = hash(message.text)
            elif message.role == "assistant" and not message.tool_calls:
                self._request = None

    def _given_out(self, messages: list[ChatMessage], erasure: int) -> list[ChatMessage]:
        """Note that `erasure` was the latest one before this list was read."""
        if erasure >= 0:
            alive = [each for each in list(self._starts) if any(one() for one in each[1])]
            alive.append((erasure, [ref(each) for each in messages[:2]]))
            self._starts = deque(alive, _LISTS_REMEMBERED)
        return messages

    def _erasure_seen_by(self, messages: list[ChatMessage]) -> int | None:
        """If the list begins with objects that were given out, the latest erasure by then."""
        for erasure, start in reversed(list(self._starts)):
            if any(own() is each for own in start for each in messages[:2]):
                return erasure
        return None


class SavedWithAWorkflow:
    """Copying and saving, for a class that has `to_dict` and `from_dict`."""

    @classmethod
    def from_string(cls, json_str: str, **given: Any) -> Self:
        """Like `from_dict`, with the same `given`, for the `json_str` that `to_string` gave."""
        try:
            data = json.loads(json_str)
        except ValueError as error:
            raise InputError(f"a serialised memory must be JSON: {error}") from None
        restored: Self = cls.from_dict(data, **given)  # type: ignore[attr-defined]
        return restored

    @staticmethod
    def _restored(data: dict[str, Any], **given: Any) -> tuple[Handle, Limits]:
        if not isinstance(data, dict):
            raise InputError(f"a serialised memory must be a dict, not {type(data).__name__}")
        if tokenizer_fn := given.pop("tokenizer_fn", None):
            given["tokenizer"] = CountOf(tokenizer_fn)
        return Handle.restore(data.get("memory", {}), **given)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self  # a workflow's copy of its state must go on with the same session

    def __reduce__(self) -> tuple[Any, ...]:
        # The inherited pickling deletes from the live object whatever it can't pickle.
        return type(self).from_dict, (self.to_dict(),)  # type: ignore[attr-defined]


class NoChatStore:
    """Stands in an inherited field, where an empty store would seem to hold no messages."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(vars(self).get("_reason", name))


class ChatHolder(Protocol):
    """One of this package's memory classes, as the agent and the tools need it."""

    memory: Memory
    _chat: Chat

    @property
    def limits(self) -> Limits: ...

    def serves_agent(self, model: str, prompt: str) -> bool: ...

    def serve_agent(self, model: str, prompt: str) -> None: ...

    async def aget(self) -> list[ChatMessage]: ...


def holder(memory: Any) -> ChatHolder | None:
    """`memory`, if it is one of this package's classes. This imports none of them."""
    return memory if isinstance(getattr(memory, "_chat", None), Chat) else None


def _converted(messages: list[ChatMessage], *, cache: bool) -> list[Message]:
    converted = from_chat(map(_without_mark, messages) if cache else messages)
    if not is_within_a_tool():
        return converted
    mark = {"turnkeep": {"author": "agent"}}
    return [
        each.model_copy(update={"extra": each.extra | mark}) if each.role == "user" else each
        for each in converted
    ]


def _mark_for_cache(view: list[ChatMessage]) -> None:
    """Mark the last message that can be. The client would misplace the mark in a tool result."""
    for message in reversed(view):
        last = message.blocks[-1].block_type if message.blocks else None
        if message.role in ("user", "assistant") and last in _MARKABLE_BLOCKS:
            message.blocks.append(_CACHE_MARK.model_copy(deep=True))
            return


def _without_mark(message: ChatMessage) -> ChatMessage:
    """A message from a view, as it was before it was marked."""
    if isinstance(message, ChatMessage) and message.blocks[-1:] == [_CACHE_MARK]:
        return message.model_copy(update={"blocks": message.blocks[:-1]})
    return message
