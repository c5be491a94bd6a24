"""The capability: stores each run's messages, and sends the model the view."""

import inspect
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import anyio
from pydantic_ai import AgentRunResult, FunctionToolset, ModelRequestContext, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, WrapRunHandler
from pydantic_ai.messages import ModelMessage

from pydantic_ai_turnkeep.runs import Run
from turnkeep import InputError, Memory
from turnkeep.integration import Handle, MemoryTools, in_thread


@dataclass
class TurnkeepCapability(AbstractCapability[Any]):
    """Gives an agent a memory: `Agent(model, capabilities=[TurnkeepCapability(memory)])`.

    A run needs no `message_history`. What it gives the application is never the digest.

    Args:
        memory: Any memory, or a sync or async function from the run's context to one.
        tools: Offers the agent `inspect_memory`, `search_memory` and `expand_memory`.
        remember: Offers those, and `remember` and `forget` for its own notes in the profile.
    """

    memory: Memory | Callable[[RunContext[Any]], Memory | Awaitable[Memory]]
    _: KW_ONLY
    tools: bool = False
    remember: bool = False

    def __post_init__(self) -> None:
        if not callable(self.memory):
            Handle.checked(self.memory)
        if not isinstance(self.tools, bool) or not isinstance(self.remember, bool):
            raise InputError("tools and remember must be True or False")

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # an agent's spec can't hold a memory

    def get_ordering(self) -> CapabilityOrdering:
        # Last before the model, so that what other capabilities add to a request counts too.
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        memory = self.memory(ctx) if callable(self.memory) else self.memory
        memory = await memory if inspect.isawaitable(memory) else memory
        run = Run(Handle.checked(memory), ctx.prompt, is_delegated=_is_within_a_tool())
        return _InOneRun(run.memory, run, tools=self.tools, remember=self.remember, id=self.id)


@dataclass
class _InOneRun(TurnkeepCapability):
    run: Run

    def __post_init__(self) -> None:
        # The run changes this list in place. Only a step's context is sure to have it.
        self._messages: list[ModelMessage] = []

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        return self

    def get_toolset(self) -> FunctionToolset[Any] | None:
        if not (self.tools or self.remember):
            return None
        tools = MemoryTools(self.run.memory, remember=self.remember)
        return FunctionToolset(
            [Tool(each, description=tools.descriptions[each.__name__]) for each in tools.all()]
        )

    async def before_run(self, ctx: RunContext[Any]) -> None:
        if ctx.messages:
            await in_thread(self.run.recognise, list(ctx.messages))
        else:
            ctx.messages[:] = await in_thread(self.run.load)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._messages = ctx.messages
        view = await in_thread(self.run.view, list(ctx.messages), request_context)
        return replace(request_context, messages=view)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, args: Any, handler: Callable[[Any], Any], **details: Any
    ) -> Any:
        self._messages = ctx.messages
        return await handler(args)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        try:
            result = await handler()
            self._messages = result.all_messages()
            return result
        finally:
            with anyio.CancelScope(shield=True):  # a cancelled run keeps what it has done
                await in_thread(self.run.store, list(self._messages))


def _is_within_a_tool() -> bool:
    """Pydantic AI keeps a running tool's context in a context variable, whose name is private."""
    held = copy_context().values()
    return any(isinstance(each, RunContext) and each.tool_call_id for each in held)
