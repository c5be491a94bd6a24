"""One run of an agent, beside its memory."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile, pairwise, takewhile
from typing import Any

from pydantic_ai import ModelRequestContext
from pydantic_ai.messages import ModelMessage, ModelRequest

from pydantic_ai_turnkeep.limits import limits_of
from pydantic_ai_turnkeep.messages import as_history, from_framework, is_native, to_framework
from pydantic_ai_turnkeep.stamps import cursor_of, stamp
from pydantic_ai_turnkeep.standing import standing_parts, with_standing_parts
from turnkeep import Memory, Message, integration
from turnkeep.formats.pydantic_ai import is_dynamic_prompt
from turnkeep.integration import Limits, Synced

_MOST_DROPPED = 50  # stored messages that may follow a history, and still let its start be found


class Run:
    """Keeps the memory in line with a run's messages.

    Args:
        memory: The run's memory.
        prompt: What the run was asked.
        is_delegated: Whether a tool began this run, so that an agent wrote its prompt.
    """

    def __init__(self, memory: Memory, prompt: object, *, is_delegated: bool) -> None:
        self.memory, self._prompt, self._is_delegated = memory, prompt, is_delegated
        self._limits = Limits()
        self._cursor_of_history: Any = None
        self._synced: Synced | None = None
        self._loaded: list[tuple[Message, str | None]] = []  # stored before, with their refs
        self._converted: dict[int, tuple[ModelMessage, list[Message]]] = {}
        self._ids_before: dict[str | None, str | None] = {}

    def load(self) -> list[ModelMessage]:
        """A history for a run that was given none: the messages still in view, whole.

        From these Pydantic AI tells which calls await approval, which tools and capabilities were
        loaded, and whether the system prompt was said. Other frameworks' messages tell it nothing.
        """
        view = integration.view(self.memory)
        newest_first = reversed(self.memory.history(len(view) + 1))
        own = list(takewhile(is_native, newest_first))
        recent = dropwhile(lambda item: item.message.role == "tool", reversed(own))
        loaded: list[tuple[Message, str | None]] = [(item.message, item.ref) for item in recent]
        if self._prompt is not None:  # Pydantic AI would refuse it while calls are unanswered
            loaded = loaded[: _start_of_open_calls([message for message, _ in loaded])]
        if loaded and loaded[0][0].role != "system":
            loaded[:0] = [
                (each.message, each.ref) for each in view if is_dynamic_prompt(each.message)
            ]
        self._loaded = loaded
        return to_framework(message for message, _ in loaded)

    def recognise(self, history: Sequence[ModelMessage]) -> None:
        """Note where the history that the run was given stands in the stored conversation."""
        self._cursor_of_history = cursor_of(history)
        page = self.memory.history(len(self._convert(history)) + _MOST_DROPPED)
        ids = [item.message.id for item in page if item.message.role != "system"]
        self._ids_before = {one: before for before, one in pairwise(ids)}
        if not all(map(is_native, page)):  # `history` gave the others times, and so other ids
            native = {item.message.id for item in page if is_native(item)}
            read = (message for each in as_history(page) for message in from_framework(each))
            self._loaded = [(message, None) for message in read if message.id not in native]

    def store(self, messages: Sequence[ModelMessage]) -> None:
        """Store what is new in the run's messages."""
        if own := self._without_loaded(self._convert(messages)):
            self._sync(own)

    def view(
        self, messages: Sequence[ModelMessage], request: ModelRequestContext
    ) -> list[ModelMessage]:
        """Store what is new in the run's messages, and return what to send in `request`.

        What other capabilities have changed in this request alone is sent, and not stored.
        """
        # Before it is stored, so that `history` has the stamp too. An empty list writes nothing.
        stamp(messages[-1], (self._synced or integration.sync(self.memory, [])).cursor)
        kept, outgoing = self._convert(messages), self._convert(request.messages)
        own = self._without_loaded(kept)
        known = {message.id for message in kept}
        added = [message for message in outgoing if message.id not in known]
        standing = standing_parts(request.messages)
        added += from_framework(ModelRequest(list(standing.values())))
        self._limits = limits_of(self.memory, request, added)
        synced = self._sync(own)
        stamp(messages[-1], synced.cursor)
        # Pydantic AI adds its system prompt only to a new history, so a cleared one's must stay.
        if prompt := _cleared_system_messages(own, synced):
            self._limits = limits_of(self.memory, request, [*prompt, *added])
            synced = self._sync(own)

        stored = [*self._loaded, *zip(own, synced.refs, strict=True)]
        refs = {message.id: ref for message, ref in stored}
        inserted = [
            (message, next(filter(None, (refs.get(later.id) for later in outgoing[at:])), None))
            for at, message in enumerate(outgoing)
            if message.id not in known
        ]
        revised = _revised([each for each in stored if each[0].id in known], outgoing)
        items = synced.view(
            revised=revised, inserted=[*((each, None) for each in prompt), *inserted]
        )
        view = with_standing_parts(to_framework(item.message for item in items), standing)

        last = request.messages[-1]
        if isinstance(last, ModelRequest) and isinstance(view[-1], ModelRequest):
            view[-1] = replace(last, parts=view[-1].parts)  # it has this step's instructions
        return view

    def _sync(self, messages: list[Message]) -> Synced:
        cursor = self._synced.cursor if self._synced else self._cursor_of_history
        # A history may begin in the middle of the conversation. What comes before it stays.
        first = next((each.id for each in messages if each.role != "system"), None)
        after = self._ids_before.get(first) if first else None
        self._synced = integration.sync(
            self.memory, messages, self._limits, cursor=cursor, after=after
        )
        return self._synced

    def _convert(self, messages: Sequence[ModelMessage]) -> list[Message]:
        for at, each in enumerate(messages):
            # The latest two may still be completed in place.
            if id(each) not in self._converted or at >= len(messages) - 2:
                self._converted[id(each)] = each, list(map(self._with_author, from_framework(each)))
        return [message for each in messages for message in self._converted[id(each)][1]]

    def _without_loaded(self, messages: list[Message]) -> list[Message]:
        known = {message.id for message, _ in self._loaded}
        return [message for message in messages if message.id not in known]

    def _with_author(self, message: Message) -> Message:
        """The run's prompt is the user's even beside tool results, unless a tool began the run."""
        if message.role != "user" or not (self._is_delegated or message.text == self._prompt):
            return message
        extra = {name: value for name, value in message.extra.items() if name != "turnkeep"}
        if self._is_delegated:
            extra["turnkeep"] = {"author": "agent"}
        return message.model_copy(update={"extra": extra})


def _cleared_system_messages(messages: list[Message], synced: Synced) -> list[Message]:
    pairs = zip(messages, synced.refs, strict=True) if synced.cursor.get("cleared") else ()
    return [message for message, ref in pairs if message.role == "system" and not ref]


def _start_of_open_calls(messages: list[Message]) -> int:
    """Where the last reply is, if some of its calls have no result. Else the end."""
    last = max((at for at, each in enumerate(messages) if each.role == "assistant"), default=0)
    calls = {call.id for each in messages[last:] for call in each.tool_calls}
    return last if calls - {each.tool_call_id for each in messages[last:]} else len(messages)


def _revised(
    stored: list[tuple[Message, str | None]], outgoing: list[Message]
) -> dict[str, Message | None]:
    """By ref, what a request has in place of the stored messages that it has changed or lacks.

    A dynamic system prompt is among them, as it is stored only in its first form.
    """
    versions: dict[str | None, list[Message]] = {}
    for message in outgoing:
        versions.setdefault(message.id, []).append(message)
    revised: dict[str, Message | None] = {}
    for message, ref in stored:
        sent = versions.get(message.id, [])
        if ref and all(_content(each) != _content(message) for each in sent):
            revised[ref] = sent[0] if sent else None
    return revised


def _content(message: Message) -> object:
    return message.text, len(message.parts), [call.arguments for call in message.tool_calls]
