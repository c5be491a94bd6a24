"""A memory as a LangChain chat message history."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage

from langchain_turnkeep.messages import from_langchain, to_langchain
from langchain_turnkeep.wrapped_calls import Reader, current_reader
from turnkeep import Memory, Message, integration
from turnkeep.integration import Handle, in_thread


class TurnkeepChatMessageHistory(BaseChatMessageHistory):
    """`messages` is the memory's view, for the model. `conversation()` is for people.

    Args:
        memory: Any turnkeep memory.
    """

    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.memory = Handle.checked(memory)
        self._view_at_call_start: list[Message] = []

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        return self._read(current_reader())

    async def aget_messages(self) -> list[BaseMessage]:
        return await in_thread(self._read, current_reader())

    def conversation(self, limit: int = 1000) -> list[BaseMessage]:
        """The conversation to show to a person: the latest `limit` requests and answers, whole.

        It has no digest, no system message, no tool call or result, and no task of an agent's.
        """
        shown: list[Message] = []
        page = self.memory.history(limit)
        while page:
            shown[:0] = [item.message for item in page if _is_for_people(item.message)]
            is_done = len(shown) >= limit or len(page) < limit
            page = [] if is_done else self.memory.history(limit, before=page[0].ref)
        return [to_langchain(message) for message in shown[-limit:]]

    async def aconversation(self, limit: int = 1000) -> list[BaseMessage]:
        """The async twin of `conversation`, with the same `limit`."""
        return await in_thread(self.conversation, limit)

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        with self._failure_logged(messages):
            self.memory.add(*map(from_langchain, messages))

    async def aadd_messages(self, messages: Sequence[BaseMessage]) -> None:
        with self._failure_logged(messages):
            await self.memory.aadd(*await in_thread(lambda: [*map(from_langchain, messages)]))

    def clear(self) -> None:
        self.memory.clear()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.memory!r})"

    def _read(self, reader: Reader) -> list[BaseMessage]:
        view = self._view_at_call_start if reader.ends_call else self._view(reader.request or None)
        if reader.starts_call:
            view = self._view_at_call_start = _without_stand_ins(view, reader.answers)
        return [to_langchain(message) for message in view]

    def _view(self, query: str | None) -> list[Message]:
        """`Memory.view` gives new copies, for which `to_langchain` could reuse none of its work."""
        return [item.message for item in integration.view(self.memory, query=query)]

    @contextmanager
    def _failure_logged(self, messages: Sequence[BaseMessage]) -> Iterator[None]:
        """RunnableWithMessageHistory swallows the error, and the call seems to have worked."""
        try:
            yield
        except Exception as error:
            logging.getLogger("turnkeep").error(
                "%d messages were not stored in %r: %s", len(messages), self.memory, error
            )
            raise


def _is_for_people(message: Message) -> bool:
    if message.role == "user":
        return bool(message.extra.get("turnkeep", {}).get("author") != "agent")
    return message.role == "assistant" and bool(message.text) and not message.tool_calls


def _without_stand_ins(view: list[Message], answered: frozenset[str]) -> list[Message]:
    """A view says that open calls were interrupted, but the results of these are on their way."""
    start = len(view)
    while start and view[start - 1].role == "tool":
        start -= 1
    return view[:start] + [each for each in view[start:] if each.tool_call_id not in answered]
