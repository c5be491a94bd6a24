"""What Mistral's chat templates and its validator demand."""

import re
from collections import deque
from collections.abc import Sequence
from functools import partial
from hashlib import sha256

from turnkeep._log.entry import Entry
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Part, ToolCall
from turnkeep._views.groups import adapted
from turnkeep._views.providers.reasoning import turn_break

_ID_LENGTH = 9
_VALID_ID = re.compile(f"[A-Za-z0-9]{{{_ID_LENGTH}}}")


def for_mistral(view: list[Entry]) -> list[Entry]:
    return _alternating(_with_short_ids(view))


def _alternating(view: list[Entry]) -> list[Entry]:
    """The templates pass over calls and results, and want the rest to alternate from a user."""
    pause, go_on = turn_break()
    shown, is_open = [], False
    for entry in view:
        if entry.role == "user" and is_open:
            shown.append(pause)
        elif entry.role == "assistant" and not is_open:
            shown.append(go_on)
        if entry.role != "system":
            is_open = not entry.is_answer
        shown.append(entry)
    return shown


def _with_short_ids(view: list[Entry]) -> list[Entry]:
    shown, used = [], set[str]()
    waiting: dict[str | None, deque[str]] = {}
    for entry in view:
        if entry.calls:
            waiting, ids = {}, []
            for number, call in enumerate(entry.calls):
                is_valid = _VALID_ID.fullmatch(call.id) and call.id not in used
                ids.append(call.id if is_valid else _new_id(entry, number))
                used.add(ids[-1])
                waiting.setdefault(call.id, deque()).append(ids[-1])
            if ids != [call.id for call in entry.calls]:
                entry = adapted(entry, "ids", ids, partial(_with_call_ids, ids))
        elif answered := waiting.get(entry.message.tool_call_id):
            call_id = answered.popleft()
            if call_id != entry.message.tool_call_id:
                entry = adapted(entry, "ids", call_id, partial(_answering, call_id))
        shown.append(entry)
    return shown


def _new_id(entry: Entry, number: int) -> str:
    return sha256(f"{entry.position} {number}".encode()).hexdigest()[:_ID_LENGTH]


def _with_call_ids(ids: Sequence[str], reply: Message) -> Message:
    """A framework's other spellings of a call hold its old id, so they go."""
    left = iter(ids)

    def renamed(part: Part) -> Part:
        if not isinstance(part, ToolCall):
            return part
        extra = {"parsed": True} if "parsed" in part.extra else {}
        return ToolCall(id=next(left), name=part.name, arguments=part.arguments, extra=extra)

    return reply.with_parts(map(renamed, reply.parts))


def _answering(call_id: str, result: Message) -> Message:
    spellings = ("role", "type", "call_id")  # of results that name no call
    extra = {key: value for key, value in result.extra.items() if key not in spellings}
    return result.model_copy(update={"tool_call_id": call_id, "extra": extra})
