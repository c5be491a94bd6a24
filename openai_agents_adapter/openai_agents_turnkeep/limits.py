"""What an agent says about the room that a view has."""

import json
from collections.abc import Iterator
from typing import Any

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    FunctionTool,
    RunConfig,
    RunContextWrapper,
    Tool,
    handoff,
)
from agents.run import CallModelData

from openai_agents_turnkeep.runner import held_by_runner
from turnkeep import Memory
from turnkeep.integration import Limits, count_tokens, in_thread


async def limits_of(memory: Memory, call: CallModelData[Any]) -> Limits:
    """The model's name, and the tokens that the instructions and schemas take."""
    agent, config = call.agent, held_by_runner(RunConfig)
    served = await agent.get_mcp_tools(RunContextWrapper(call.context)) if agent.mcp_servers else []
    texts = [call.model_data.instructions or "", *_schemas(agent, [*agent.tools, *served])]
    reserve = await in_thread(lambda: sum(count_tokens(memory, text) for text in texts))
    model = (config and config.model) or agent.model
    name = getattr(model, "model", model)
    return Limits(reserve=reserve, model=name if isinstance(name, str) else None)


def _schemas(agent: Agent[Any], tools: list[Tool]) -> Iterator[str]:
    for tool in tools:
        if isinstance(tool, FunctionTool) and tool.is_enabled and not tool.defer_loading:
            yield _function(tool.name, tool.description, tool.params_json_schema)
    for each in agent.handoffs:
        way = handoff(each) if isinstance(each, Agent) else each
        yield _function(way.tool_name, way.tool_description, way.input_json_schema)
    if (output := agent.output_type) not in (None, str):
        schema = output if isinstance(output, AgentOutputSchemaBase) else AgentOutputSchema(output)
        if not schema.is_plain_text():
            yield json.dumps(schema.json_schema(), ensure_ascii=False)


def _function(name: str, description: str, parameters: object) -> str:
    function = {"name": name, "description": description, "parameters": parameters, "strict": True}
    return json.dumps({"type": "function", "function": function}, ensure_ascii=False)
