"""An agent whose tool calls and results go through the memory as they happen."""

from collections.abc import Sequence
from typing import Any

from llama_index.core.agent.workflow import AgentOutput, FunctionAgent, ToolCallResult
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import BaseMemory
from llama_index.core.tools import AsyncBaseTool


class TurnkeepFunctionAgent(FunctionAgent):
    """A FunctionAgent that stores each step at once, so every model call gets a view that fits.

    The stock agent keeps a run's steps in a scratchpad, which it sends whole and loses on an error.
    """

    async def take_step(
        self,
        ctx: Any,
        llm_input: list[ChatMessage],
        tools: Sequence[AsyncBaseTool],
        memory: BaseMemory,
    ) -> AgentOutput:
        output = await super().take_step(ctx, llm_input, tools, memory)
        if output.tool_calls:  # on record before they run, in case the run dies with them
            await self._store_scratchpad(ctx, memory)
        return output

    async def handle_tool_call_results(
        self, ctx: Any, results: list[ToolCallResult], memory: BaseMemory
    ) -> None:
        await super().handle_tool_call_results(ctx, results, memory)
        await self._store_scratchpad(ctx, memory)

    async def _store_scratchpad(self, ctx: Any, memory: BaseMemory) -> None:
        await memory.aput_messages(await ctx.store.get(self.scratchpad_key, default=[]))
        await ctx.store.set(self.scratchpad_key, [])
