"""The parts of a history that stay in force when their messages have left the view.

Pydantic AI records a change of instructions, state or tools once, and then counts on the history.
"""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai.messages import (
    CapabilityLoadDeltaPart,
    InstructionDeltaPart,
    LoadCapabilityCallPart,
    LoadCapabilityReturnPart,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    StatePart,
    ToolAvailabilityDeltaPart,
)


def standing_parts(messages: Sequence[ModelMessage]) -> dict[object, ModelRequestPart]:
    """The latest word on each instruction, state, tool and capability, oldest first."""
    latest: dict[object, ModelRequestPart] = {}
    asked_for: dict[str, str | None] = {}  # the capability that each call loads
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, InstructionDeltaPart):
            latest["instruction", str(part.id)] = part
        elif isinstance(part, StatePart):
            latest[part.kind, part.capability_id, part.key] = part
        elif isinstance(part, ToolAvailabilityDeltaPart):
            for name in part.tools_added:
                latest["tool", name] = ToolAvailabilityDeltaPart(tools_added=[name])
            for name in part.tools_removed:
                latest["tool", name] = ToolAvailabilityDeltaPart(tools_removed=[name])
        elif isinstance(part, LoadCapabilityCallPart):
            asked_for[part.tool_call_id] = part.capability_id
        elif isinstance(part, LoadCapabilityReturnPart) and part.outcome == "success":
            if loaded := asked_for.get(part.tool_call_id):
                latest["capability", loaded] = CapabilityLoadDeltaPart(loaded=[loaded])
        elif isinstance(part, CapabilityLoadDeltaPart):
            for name in part.loaded:
                latest["capability", name] = CapabilityLoadDeltaPart(loaded=[name])
            for name in part.unloaded:
                latest["capability", name] = CapabilityLoadDeltaPart(unloaded=[name])
    return latest


def with_standing_parts(
    view: list[ModelMessage], standing: dict[object, ModelRequestPart]
) -> list[ModelMessage]:
    """The view, with those of `standing` that it says nothing of in its first request."""
    shown, first = standing_parts(view), view[0]
    missing = [part for subject, part in standing.items() if subject not in shown]
    if not missing or not isinstance(first, ModelRequest):
        return view
    return [replace(first, parts=[*first.parts, *missing]), *view[1:]]
