"""The session, and the input filter that sends the model its view."""

import logging
import sys
from typing import Any, cast
from weakref import WeakKeyDictionary, ref

from agents import RunConfig, RunContextWrapper, SessionSettings, TResponseInputItem
from agents.memory.session import await_session_mutation
from agents.run import CallModelData, ModelInputData

from openai_agents_turnkeep.limits import limits_of
from openai_agents_turnkeep.runner import held_by_runner, is_within_an_agent
from openai_agents_turnkeep.runs import Item, Run, beyond, is_same
from turnkeep import Memory, Message, integration
from turnkeep.formats import from_responses, to_responses
from turnkeep.integration import Handle, Limits, in_thread

Wrapper = RunContextWrapper[Any]

logger = logging.getLogger("turnkeep")

_session_of: "WeakKeyDictionary[Wrapper, TurnkeepSession]" = WeakKeyDictionary()


class TurnkeepSession:
    """A `Session` of the OpenAI Agents SDK that is kept in a turnkeep memory.

    The session holds the whole conversation, and its `input_filter` sends each model call the view.
    A run whose `RunConfig` has no `call_model_input_filter` gets that filter from the session.

    Args:
        memory: Any memory.
        session_settings: Its `limit` is the most items that a run reads, and so the most that
            `to_input_list()` and handoff filters get. The model gets the view all the same.
    """

    def __init__(self, memory: Memory, *, session_settings: SessionSettings | None = None) -> None:
        self.memory, self.session_id = Handle.checked(memory), memory.session_id
        self.session_settings = session_settings
        self._runs: WeakKeyDictionary[Wrapper, Run] = WeakKeyDictionary()
        self._starting: ref[Wrapper] | None = None  # a run that has read, and not yet written
        self._has_filter_or_has_warned = False

    async def get_items(
        self, limit: int | None = None, *, wrapper: Wrapper | None = None
    ) -> list[TResponseInputItem]:
        """The conversation as it was said, or its last `limit` items. It is never the digest."""
        if wrapper is not None:
            self._join(wrapper)
        elif limit is None:
            limit = self._limit
        items = await in_thread(self._read, limit)
        # A run also reads the last few items to check a write.
        if wrapper is not None and limit == self._limit:
            self._runs[wrapper] = Run(
                self.memory, wrapper, items, is_delegated=is_within_an_agent()
            )
            self._starting = ref(wrapper)
        return items

    async def add_items(
        self, items: list[TResponseInputItem], *, wrapper: Wrapper | None = None
    ) -> None:
        """Append `items`, all or none."""
        if wrapper is not None:  # a run that is resumed reads nothing first
            self._join(wrapper)
        await await_session_mutation(in_thread(self._add, items, wrapper))

    async def pop_item(self, *, wrapper: Wrapper | None = None) -> TResponseInputItem | None:
        """Take the last item off the conversation, and return it. `transcript()` keeps it."""
        return await await_session_mutation(in_thread(self._pop))

    async def clear_session(self, *, wrapper: Wrapper | None = None) -> None:
        """Delete all that the memory has stored."""
        self._runs.clear()
        await await_session_mutation(self.memory.aclear())

    async def input_filter(self, call: CallModelData[Any]) -> ModelInputData:
        """Give a model call the view, with room for the agent's instructions and schemas.

        Input that is not the conversation, such as a sub-agent's, is made to fit by itself.
        """
        self._has_filter_or_has_warned = True
        limits = await limits_of(self.memory, call)
        view = await in_thread(self._view, call.model_data.input, call.context, limits)
        items = cast(list[TResponseInputItem], to_responses(view))
        return ModelInputData(input=items, instructions=call.model_data.instructions)

    @property
    def _limit(self) -> int | None:
        return self.session_settings.limit if self.session_settings else None

    def _join(self, wrapper: Wrapper) -> None:
        """See that the calling run sends the view, unless it has a filter of its own."""
        _session_of[wrapper] = self
        config = held_by_runner(RunConfig)
        if config and config.call_model_input_filter is None:
            config.call_model_input_filter = _filter_of_the_runs_session

    def _read(self, limit: int | None) -> list[Item]:
        if limit is not None and limit <= 0:
            return []
        # One more message, since a result takes its kind from its call.
        page = self.memory.history(sys.maxsize if limit is None else limit + 1)
        items = to_responses(each.message for each in page)
        return items if limit is None else items[-limit:]

    def _add(self, items: list[Item], wrapper: Wrapper | None) -> None:
        self._starting = None
        if wrapper is None:
            self.memory.add(*from_responses(items))
            return
        run = self._runs.setdefault(wrapper, Run(self.memory, wrapper, None))
        is_a_reply = any(message.role == "assistant" for message in run.add(items)[-1:])
        if is_a_reply and run.items and not self._has_filter_or_has_warned:
            self._has_filter_or_has_warned = True
            logger.warning(
                "The model was sent all of session %r. For it to get the view, your"
                " call_model_input_filter must call session.input_filter.",
                self.session_id,
            )

    def _pop(self) -> Item | None:
        self._runs.clear()
        while page := self.memory.history(1):
            items = to_responses([page[0].message])
            self.memory.rewind(page[0].ref)
            if items[:-1]:  # a reply can be several items
                self.memory.add(*from_responses(items[:-1]))
            if items:
                return items[-1]
        return None

    def _view(self, given: list[Item], context: object, limits: Limits) -> list[Message]:
        runs = [run for wrapper, run in list(self._runs.items()) if wrapper.context is context]
        for run in reversed(runs):
            if run.items and is_same(run.items, given):
                return run.view(limits)
        wrapper = self._starting() if self._starting else None
        starting = self._runs.get(wrapper) if wrapper and wrapper.context is context else None
        if starting and (new := beyond(starting.items or [], given)):
            self._starting = None
            starting.add_early(new)
            return starting.view(limits)
        if self._is_stored(given):
            resumed = [run for run in runs if run.items is None]
            if len(resumed) == 1:
                return resumed[0].view(limits)
            view = integration.view(self.memory, limits, every_system=True)
            return [item.message for item in view]
        alone = integration.view(self.memory, limits, of=from_responses(given))
        return [item.message for item in alone]

    def _is_stored(self, given: list[Item]) -> bool:
        """Whether this is the conversation, as a run that is resumed from its state has it."""
        is_an_end = self._limit is not None and len(given) >= self._limit
        # The SDK has dropped any unanswered calls, so the stored list may be longer.
        return is_same(self._read(len(given) if is_an_end else 2 * len(given) + 16), given)


async def _filter_of_the_runs_session(call: CallModelData[Any]) -> ModelInputData:
    """It belongs to no one session, since an application may use one `RunConfig` for all runs."""
    wrapper = held_by_runner(RunContextWrapper)
    if wrapper is None:
        return call.model_data
    # An agent that is a tool inherits the config, and adds to its caller's usage.
    callers = (each for known, each in list(_session_of.items()) if known.usage is wrapper.usage)
    session = _session_of.get(wrapper) or next(callers, None)
    return await session.input_filter(call) if session else call.model_data
