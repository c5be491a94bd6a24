"""One run of the SDK, beside its memory.

The SDK tells a session which run reads or writes, but does not tell an input filter which run it
serves: a sub-agent inherits the filter, and a handoff may have cut the history. So a run notes what
it has read and written, and a model call is that run's if its input is just that.
"""

from collections.abc import Sequence
from typing import Any

from agents import RunContextWrapper

from turnkeep import Memory, Message, integration
from turnkeep.formats import from_responses
from turnkeep.integration import Limits, Synced

Item = Any
"""An item of the Responses API, as a dict."""


class Run:
    """Keeps the memory in line with what one run adds.

    Args:
        memory: The session's memory.
        wrapper: The run's context.
        history: What the run read when it began. None for one that was resumed.
        is_delegated: Whether a tool began this run, so that an agent wrote its input.

    Attributes:
        items: The conversation as the run has it, if that is known.
    """

    def __init__(
        self,
        memory: Memory,
        wrapper: RunContextWrapper[Any],
        history: list[Item] | None,
        *,
        is_delegated: bool = False,
    ) -> None:
        self._memory, self._usage = memory, wrapper.usage
        self._is_delegated = is_delegated
        self.items = None if history is None else list(history)
        self._said: list[Message] = []
        self._stored_early: list[Item] = []
        self._limits = Limits()
        self._synced: Synced | None = None
        self._call: int | None = None  # where the usage of the latest model call will be listed

    def add(self, items: list[Item]) -> list[Message]:
        """Store `items`, and return them as messages."""
        early, self._stored_early = self._stored_early, []
        items = [item for item in items if item not in early]
        messages = list(map(self._with_author, self._converted(items)))
        self._sync([*self._said, *messages])
        if self.items is not None:
            self.items += items
        return messages

    def add_early(self, items: list[Item]) -> None:
        """Store the input of a streamed run, which the SDK adds only after the filter."""
        self.add(items)
        self._stored_early = items

    def view(self, limits: Limits) -> list[Message]:
        """The messages for the run's next model call."""
        self._limits, self._call = limits, len(self._usage.request_usage_entries)
        return [item.message for item in self._sync(self._said).view()]

    def _sync(self, messages: list[Message]) -> Synced:
        cursor = self._synced.cursor if self._synced else None
        self._synced = integration.sync(
            self._memory, messages, self._limits, cursor=cursor, every_system=True
        )
        self._said = messages
        return self._synced

    def _converted(self, items: list[Item]) -> list[Message]:
        """A reply is read as a whole response, so that it keeps its model and its usage."""
        call, self._call = self._call, None
        entries = [] if call is None else self._usage.request_usage_entries[call:]
        if not entries:
            return from_responses(items)
        usage = integration.plain_data(vars(entries[0]))
        return from_responses([{"output": items, "model": self._limits.model, "usage": usage}])

    def _with_author(self, message: Message) -> Message:
        if message.role != "user" or not self._is_delegated:
            return message
        return message.model_copy(
            update={"extra": message.extra | {"turnkeep": {"author": "agent"}}}
        )


def beyond(known: Sequence[Item], given: Sequence[Item]) -> list[Item] | None:
    """The items of `given` that follow the conversation `known`. None if it begins otherwise."""
    expected, found = _stable_items(known), _stable_items(given)
    if [mark for _, mark in found[: len(expected)]] != [mark for _, mark in expected]:
        return None
    return list(given[found[len(expected) - 1][0] + 1 if expected else 0 :])


def is_same(known: Sequence[Item], given: Sequence[Item]) -> bool:
    """Whether two lists are one conversation."""
    return [mark for _, mark in _stable_items(known)] == [mark for _, mark in _stable_items(given)]


def _stable_items(items: Sequence[Item]) -> list[tuple[int, object]]:
    """The messages and the results of calls, with their places.

    The SDK leaves these as they are, while it drops unanswered calls, their reasoning and some ids.
    """
    calls, marks = set(), list[tuple[int, object]]()
    for at, item in enumerate(items):
        if "role" in item:
            marks.append((at, (item["role"], item.get("content"))))
        elif not str(item.get("type")).endswith("_output"):
            calls.add(item.get("call_id"))
        elif item.get("call_id") in calls:
            marks.append((at, (item.get("call_id"), item.get("output"))))
    return marks
