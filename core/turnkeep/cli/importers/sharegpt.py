"""ShareGPT's turns, each `from` a speaker with a `value`, and the tool calls of training sets."""

import json
from collections import deque
from typing import Any

from turnkeep._messages.message import Message, Role
from turnkeep._messages.parts import Text, ToolCall
from turnkeep._utils.json_data import parsed_if_json, plain_data
from turnkeep.cli.importers.recording import Recording, as_object, entry
from turnkeep.errors import InputError

_CALLERS = ("function_call", "tool_call")
_ROLES: dict[str, Role] = {
    "system": "system",
    **dict.fromkeys(["human", "user"], "user"),
    **dict.fromkeys(["gpt", "chatgpt", "assistant", "bard", "bing", "model"], "assistant"),
    **dict.fromkeys(["observation", "tool", "function", "function_response"], "tool"),
}


def recognises(turns: list[Any]) -> bool:
    return any("from" in as_object(turn) and "role" not in turn for turn in turns)


def read(turns: list[Any]) -> Recording:
    recording = Recording()
    unanswered: deque[str] = deque()
    for number, turn in enumerate(turns, 1):
        with entry(turn, number):
            speaker = str(as_object(turn).get("from")).strip().lower()
            value = as_object(turn).get("value")
            if speaker in _CALLERS:
                calls = _calls(value, number)
                unanswered = deque(call.id for call in calls)
                recording.add([Message(role="assistant", parts=tuple(calls))], turn)
                continue
            if speaker not in _ROLES:
                known = ", ".join([*_ROLES, *_CALLERS])
                raise InputError(f"from must be one of {known}: not {speaker[:40]!r}")
            if not isinstance(value, str):
                raise InputError(f"value must be text, not {type(value).__name__}")
            if _ROLES[speaker] == "tool" and unanswered:
                recording.add(_results(value, unanswered), turn)
            else:
                # Where calls are written into the replies' text, results come back as text too.
                role = "user" if _ROLES[speaker] == "tool" else _ROLES[speaker]
                recording.add([Message(role=role, parts=(Text(text=value),))], turn)
                unanswered.clear()
    return recording


def _calls(value: object, number: int) -> list[ToolCall]:
    parsed = parsed_if_json(value)
    calls = []
    for at, call in enumerate(parsed if parsed and isinstance(parsed, list) else [parsed], 1):
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            raise InputError('value: a call must be JSON, as {"name": …, "arguments": …}')
        arguments = _as_text(call.get("arguments", {}))
        calls.append(ToolCall(id=f"call_{number}_{at}", name=call["name"], arguments=arguments))
    return calls


def _results(value: str, unanswered: deque[str]) -> list[Message]:
    """Parallel calls are answered by a turn each, or by one turn that lists their results."""
    listed = parsed_if_json(value) if len(unanswered) > 1 else None
    answers_all = isinstance(listed, list) and len(listed) == len(unanswered)
    return [
        Message(role="tool", tool_call_id=unanswered.popleft(), parts=(Text(text=text),))
        for text in (map(_as_text, listed) if answers_all and listed else [value])
    ]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(plain_data(value), ensure_ascii=False)
