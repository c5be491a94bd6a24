"""What a request says about the room that a view has."""

import json
from collections.abc import Iterator

from pydantic_ai import ModelRequestContext

from turnkeep import Memory, Message
from turnkeep.integration import Limits, count_tokens


def limits_of(memory: Memory, request: ModelRequestContext, added: list[Message]) -> Limits:
    """The model's name and window, and how much of that the rest of the request takes."""
    rest: list[str | Message] = [*_prompts_and_schemas(request), *added]
    reserve = sum(count_tokens(memory, each) for each in rest)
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
