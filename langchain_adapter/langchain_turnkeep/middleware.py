"""A memory for `create_agent` and deepagents."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, hook_config
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import Runtime
from langgraph.types import Command

from langchain_turnkeep import deep_agents
from langchain_turnkeep.following import trimmed
from langchain_turnkeep.limits import limits_of
from langchain_turnkeep.placement import is_nested, thread_of
from langchain_turnkeep.runs import OpenRuns, Run, State, starting_state
from langchain_turnkeep.scopes import checked_marks, without
from langchain_turnkeep.tools import agent_memory_tools
from turnkeep import CompactMemory, InputError, Memory
from turnkeep.integration import Limits, in_thread

_ToolResult = ToolMessage | Command[Any]


class _Call(NamedTuple):
    request: ModelRequest
    digest: str | None
    limits: Limits


class TurnkeepMiddleware(AgentMiddleware[State, Any]):
    """Records an agent's messages, and gives the model the memory's view at every call.

    Args:
        memory: A function from a `Run` to the memory for it.
        tools: Whether an agent with a compact memory gets the memory tools.
        remember: Adds `remember` and `forget` to those, for the agent's own notes in the profile.
        keep_in_state: Stops a checkpointer's state from growing. After each run it keeps only this
            many of the latest messages, rounded up to whole turns. The memory keeps them all.
    """

    state_schema = State

    def __init__(
        self,
        memory: Callable[[Run], Memory],
        *,
        tools: bool = True,
        remember: bool = False,
        keep_in_state: int | None = None,
    ) -> None:
        if not callable(memory):
            raise InputError(
                "memory must be a function such as `lambda run: CompactMemory(run.thread_id)`,"
                f" not {type(memory).__name__}"
            )
        if keep_in_state is not None and (type(keep_in_state) is not int or keep_in_state < 1):
            raise InputError("keep_in_state must be a whole number, at least 1")
        if remember and not tools:
            raise InputError("remember=True adds to the memory tools, so it needs tools=True")
        super().__init__()
        runs = self._runs = OpenRuns(memory)
        self._keep_in_state = keep_in_state
        self.tools = agent_memory_tools(runs.get, remember=remember) if tools else []

    @hook_config(can_jump_to=["end"])
    def before_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any]:
        # Nothing is recorded yet: other middleware may still redact or replace the input.
        update = starting_state(state)
        self._runs.close(update["turnkeep_lineage"])
        if thread_of(config := get_config()) and not is_nested(config):
            memory = self._runs.get(cast(State, {**state, **update})).memory
            try:
                update["turnkeep_scope"] = checked_marks(state.get("turnkeep_scope", {}), memory)
            except InputError:
                # The checkpointer has this input already. It goes first, and `after_agent` raises.
                return {"messages": _without_input(state), "jump_to": "end"}
            update["turnkeep_request"] = state["messages"][-1].id if state["messages"] else None
        return update | deep_agents.before_first_call(state) if deep_agents.is_in_use() else update

    @hook_config(can_jump_to=["end"])
    async def abefore_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any]:
        return await in_thread(self.before_agent, state, runtime)

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        # The reply is recorded by the next hook, once it is sure to be no discarded draft.
        call = self._prepared(request)
        return _finished(call, handler(call.request))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        call = await in_thread(self._prepared, request)
        return _finished(call, await handler(call.request))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        self._record_call(request.state)
        return handler(request)

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]],
    ) -> _ToolResult:
        await in_thread(self._record_call, request.state)
        return await handler(request)

    def after_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any]:
        run = self._runs.get(state)
        cursor = run.record(state, ends_turn=True).synced.cursor
        self._runs.close(state.get("turnkeep_lineage", ""))
        update: dict[str, Any] = {"turnkeep_recorded": cursor}
        if run.source.thread and not is_nested(get_config()):
            update["turnkeep_lineage"] = cursor["source"]
            if self._keep_in_state and (kept := trimmed(state["messages"], self._keep_in_state)):
                update["messages"] = kept
        return update

    async def aafter_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any]:
        return await in_thread(self.after_agent, state, runtime)

    def _prepared(self, request: ModelRequest) -> _Call:
        run = self._runs.get(cast(State, request.state))
        request = deep_agents.with_skipped_messages(request)
        if not isinstance(run.memory, CompactMemory):
            ours = set(map(id, self.tools))
            request = request.override(
                tools=[each for each in request.tools if id(each) not in ours]
            )
        limits = run.limits = limits_of(run.memory, request)
        wanted = without(run.refused, request.messages)
        view = run.record(cast(State, request.state)).model_input(wanted)
        return _Call(request.override(messages=cast(Any, view.messages)), view.digest, limits)

    def _record_call(self, state: State) -> None:
        """Before a tool runs, so that a run which is cancelled or crashes leaves its call."""
        self._runs.get(state).record(state)


def _without_input(state: State) -> list[BaseMessage]:
    """The update that takes back what came after the last run's messages."""
    ends = {state.get("turnkeep_request"), state.get("turnkeep_recorded", {}).get("message")}
    messages = state["messages"]
    count = max((at for at, m in enumerate(messages, 1) if m.id and m.id in ends), default=0)
    return [RemoveMessage(id=REMOVE_ALL_MESSAGES), *messages[:count]]


def _finished(call: _Call, response: ModelResponse) -> ModelResponse:
    if not deep_agents.is_in_use():
        return response
    return deep_agents.after_call(call.request, response, call.digest, call.limits)
