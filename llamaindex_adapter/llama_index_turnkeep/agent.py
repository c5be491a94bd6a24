"""An agent whose tool calls and results go through the memory as they happen."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from llama_index.core.agent.workflow import AgentOutput, FunctionAgent, ToolCallResult
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.memory import BaseMemory
from llama_index.core.tools import AsyncBaseTool

from llama_index_turnkeep.chat import ChatHolder, holder

_ADDED_BY_CLIENTS = {"strict": False, "additionalProperties": False}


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
        """Send `llm_input` and `tools` to the model, and move its calls from `ctx` to `memory`."""
        if own := holder(memory):
            llm_input = await self._for_own_model(llm_input, tools, own)
        output = await super().take_step(ctx, llm_input, tools, memory)
        if own:
            own._chat.note_usage(output.raw)
        if output.tool_calls:  # on record before they run, in case the run dies with them
            await self._store_scratchpad(ctx, memory)
        return output

    async def handle_tool_call_results(
        self, ctx: Any, results: list[ToolCallResult], memory: BaseMemory
    ) -> None:
        """Store `results` in `memory`, and not in `ctx`."""
        await super().handle_tool_call_results(ctx, results, memory)
        await self._store_scratchpad(ctx, memory)

    async def finalize(self, ctx: Any, output: AgentOutput, memory: BaseMemory) -> AgentOutput:
        """Move what is left in `ctx` to `memory`, and return `output`."""
        await self._store_scratchpad(ctx, memory)  # the stock Memory fails on an empty list
        return output

    async def _for_own_model(
        self, llm_input: list[ChatMessage], tools: Sequence[AsyncBaseTool], memory: ChatHolder
    ) -> list[ChatMessage]:
        """The workflow reads the memory before this agent can tell it of its model and tools."""
        schemas = [tool.metadata.to_openai_tool(skip_length_check=True) for tool in tools]
        sent = (json.dumps(each | _ADDED_BY_CLIENTS) for each in schemas)
        fixed = "\n".join(["role: system, content:", self.system_prompt or "", *sent])
        if memory.serves_agent(model := self.llm.metadata.model_name, fixed):
            return llm_input
        old = await memory.aget()
        memory.serve_agent(model, fixed)
        new, prompt = await memory.aget(), llm_input[: 1 if self.system_prompt else 0]
        if new == old or len(llm_input) != len(prompt) + len(old):
            return llm_input
        # The workflow may have written its state into the last message.
        return [*prompt, *new[:-1], llm_input[-1] if new[-1] == old[-1] else new[-1]]

    async def _store_scratchpad(self, ctx: Any, memory: BaseMemory) -> None:
        async def move() -> None:
            if steps := await ctx.store.get(self.scratchpad_key, default=[]):
                await memory.aput_messages(steps)
                await ctx.store.set(self.scratchpad_key, [])

        # Cancelled halfway, this would leave stored steps in the context, to be stored again.
        await asyncio.shield(move())
