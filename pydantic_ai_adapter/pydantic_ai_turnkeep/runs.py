"""One run of an agent, beside its memory."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from pydantic_ai import ModelRequestContext
from pydantic_ai.messages import ModelMessage, ModelRequest

from pydantic_ai_turnkeep.messages import from_framework, to_framework
from turnkeep import Memory, Message, Text, integration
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
        self._synced: Synced | None = None
        self._converted: dict[int, tuple[ModelMessage, list[Message]]] = {}
        self._ids_before: dict[str, str | None] = {}
        self._repeats_system_prompt: bool | None = None

    def store(self, messages: Sequence[ModelMessage]) -> None:
        """Store what is new in the run's messages."""
        if messages:
            self._sync(self._convert(messages))

    def view(
        self, messages: Sequence[ModelMessage], request: ModelRequestContext
    ) -> list[ModelMessage]:
        """Store what is new in the run's messages, and return what to send in `request`.

        What other capabilities have changed in this request alone is sent, and not stored.
        """
        kept, outgoing = self._convert(messages), self._convert(request.messages)
        copies = _copies(kept, outgoing)
        added = [each for each, at in zip(outgoing, copies, strict=True) if at is None]
        self._limits = _limits(self.memory, request, added)
        synced = self._sync(kept)

        refs = [None if at is None else synced.refs[at] for at in copies]
        revised: dict[str, Message | None] = dict.fromkeys(filter(None, synced.refs))
        inserted = []
        for number, (message, at, ref) in enumerate(zip(outgoing, copies, refs, strict=True)):
            if at is None:
                inserted.append((message, next(filter(None, refs[number:]), None)))
            elif ref and message.parts == kept[at].parts:
                del revised[ref]
            elif ref:
                revised[ref] = message
        view = to_framework(
            item.message for item in synced.view(revised=revised, inserted=inserted)
        )

        last = request.messages[-1]
        if isinstance(last, ModelRequest) and isinstance(view[-1], ModelRequest):
            view[-1] = replace(last, parts=view[-1].parts)  # it has this step's instructions
        return view

    def _sync(self, messages: list[Message]) -> Synced:
        cursor = self._synced.cursor if self._synced else None
        after = self._id_before(messages)
        self._synced = integration.sync(
            self.memory, messages, self._limits, cursor=cursor, after=after
        )
        return self._synced

    def _id_before(self, messages: list[Message]) -> str | None:
        """A history may begin in the middle of the conversation. What comes before it stays."""
        if not messages or not (first := messages[0].id):
            return None
        if not any(each.role == "assistant" for each in messages):  # it is no history
            self._ids_before[first] = None
        elif first not in self._ids_before:
            ids = [item.message.id for item in self.memory.history(len(messages) + _MOST_DROPPED)]
            self._ids_before[first] = {one: before for before, one in pairwise(ids)}.get(first)
        return self._ids_before[first]

    def _convert(self, messages: Sequence[ModelMessage]) -> list[Message]:
        for each in messages:
            # The latest two may still be completed in place.
            if id(each) not in self._converted or any(each is last for last in messages[-2:]):
                self._converted[id(each)] = each, list(map(self._with_author, from_framework(each)))
        converted = [message for each in messages for message in self._converted[id(each)][1]]
        if self._repeats_system_prompt is None:
            self._repeats_system_prompt = len(messages) == 1 and self._is_in_force(converted[:1])
        is_repeat = self._repeats_system_prompt and converted[0].role == "system"
        return converted[1:] if is_repeat else converted

    def _is_in_force(self, opening: list[Message]) -> bool:
        """A run that is given no history begins with the agent's system prompt, every time."""
        if not opening or opening[0].role != "system":
            return False
        shown = (item.message for item in integration.view(self.memory))
        system = [text for each in shown if each.role == "system" for text in _texts(each)]
        return all(text in system for text in _texts(opening[0]))

    def _with_author(self, message: Message) -> Message:
        """The run's prompt is the user's even beside tool results, unless a tool began the run."""
        if message.role != "user" or not (self._is_delegated or message.text == self._prompt):
            return message
        extra = {name: value for name, value in message.extra.items() if name != "turnkeep"}
        if self._is_delegated:
            extra["turnkeep"] = {"author": "agent"}
        return message.model_copy(update={"extra": extra})


def _copies(kept: list[Message], outgoing: list[Message]) -> list[int | None]:
    """For each outgoing message, where the run's own list has it or the one it was made from."""
    places: dict[str | None, list[int]] = {}
    for at, message in reversed(list(enumerate(kept))):
        places.setdefault(message.id, []).append(at)
    return [found.pop() if (found := places.get(each.id)) else None for each in outgoing]


def _texts(message: Message) -> list[str]:
    return [part.text for part in message.parts if isinstance(part, Text)]


def _limits(memory: Memory, request: ModelRequestContext, added: list[Message]) -> Limits:
    """The model's name and window, and how much of that the rest of the request takes."""
    rest = [*_prompts_and_schemas(request), *added]
    reserve = sum(integration.count_tokens(memory, each) for each in rest)
    if window := request.model.context_window:
        reply = (request.model_settings or {}).get("max_tokens") or 0
        window -= min(reply, window // 2)
    return Limits(window or None, reserve, request.model.model_name)


def _prompts_and_schemas(request: ModelRequestContext) -> Iterator[str]:
    parameters = request.model_request_parameters
    yield from (part.content for part in parameters.instruction_parts or ())
    for tool in (*parameters.function_tools, *parameters.output_tools):
        if not tool.defer_loading or tool.name in parameters.revealed_tool_names:
            named = {"name": tool.name, "description": tool.description}
            function = named | {"parameters": tool.parameters_json_schema, "strict": True}
            yield json.dumps({"type": "function", "function": function}, ensure_ascii=False)
    if output := parameters.output_object:
        yield json.dumps(output.json_schema, ensure_ascii=False)
