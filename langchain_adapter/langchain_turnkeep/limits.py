"""What an agent's request says about the room that a view has."""

import json
from collections.abc import Iterator
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import ToolStrategy
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_turnkeep.following import not_in_state, with_room_for
from langchain_turnkeep.per_object import once_per_object
from turnkeep import Memory
from turnkeep.integration import Limits, count_tokens


def limits_of(memory: Memory, request: ModelRequest) -> Limits:
    """The model's name and window, and how much of that the rest of the request takes."""
    schemas = sum(count_tokens(memory, schema) for schema in _schemas(request))
    prompt = [request.system_message] if request.system_message else []
    injected = not_in_state(request.messages, request.state["messages"])
    return with_room_for(memory, limits_for(request.model, schemas), prompt + injected)


def limits_for(model: object, reserve: int) -> Limits:
    """`model` is a chat model, with tools or options bound to it or without."""
    while (bound := getattr(model, "bound", None)) is not None:
        model = bound
    profile = getattr(model, "profile", None) or {}
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    name = next((each for each in names if isinstance(each, str)), None)
    return Limits(profile.get("max_input_tokens") or None, reserve, name)


def _schemas(request: ModelRequest) -> Iterator[str]:
    for tool in request.tools:
        yield _as_json(tool) if isinstance(tool, dict) else _tool_schema(tool)
    if request.response_format:
        yield _response_schema(request.response_format)


@once_per_object
def _tool_schema(tool: Any) -> str:
    return _as_json(convert_to_openai_tool(tool))


def _response_schema(strategy: Any) -> str:
    """A ToolStrategy lists each schema of a union, so any strategy's schema is counted as one."""
    specs = ToolStrategy(getattr(strategy, "schema", strategy)).schema_specs
    return _as_json([spec.json_schema for spec in specs])


def _as_json(schema: object) -> str:
    return json.dumps(schema, ensure_ascii=False, default=str)
