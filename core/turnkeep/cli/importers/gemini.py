"""Gemini's `contents`, in the REST API's camel case or the Python SDK's snake case."""

import json
from collections import defaultdict, deque
from typing import Any

from pydantic.alias_generators import to_snake

from turnkeep._messages.message import Message, Role
from turnkeep._messages.parts import Attachment, Opaque, Part, Reasoning, Text, ToolCall
from turnkeep._utils.json_data import plain_data
from turnkeep.cli.importers.recording import Recording, Row, as_list, as_object, entry
from turnkeep.errors import InputError

ORIGIN = "gemini"

_ROLES: dict[str, Role] = {
    **dict.fromkeys(["user", "function", "tool"], "user"),
    **dict.fromkeys(["model", "assistant"], "assistant"),
    "system": "system",
}
_FOREIGN_FIELDS = ("type", "kind", "part_kind", "content")
_OWN_FIELD_ENDS = ("data", "call", "response", "code", "result")
_LONGEST_FIELD = 40

Unanswered = defaultdict[str, deque[str]]
"""The ids of the latest calls, by their tool's name, which may be all that a result gives."""


def recognises(contents: list[Any]) -> bool:
    """Other formats have `parts` too, and tag each one with its kind, which Gemini does not."""
    listed = [each for each in map(as_object, contents) if "parts" in each]
    listed = [each for each in listed if each.keys().isdisjoint(["content", "turnkeep"])]
    pieces = [piece for each in listed for piece in as_list(each["parts"])]
    names_speakers_otherwise = any("role" not in each and len(each) > 1 for each in listed)
    is_tagged = any(not as_object(piece).keys().isdisjoint(_FOREIGN_FIELDS) for piece in pieces)
    return bool(listed) and not (names_speakers_otherwise or is_tagged or _are_unknown(pieces))


def _are_unknown(pieces: list[Any]) -> bool:
    """Whether there are parts, and none of them is text, a file, a call or a result."""
    known = (
        not isinstance(piece, dict)
        or isinstance(piece.get("text"), str)
        or any(name.lower().endswith(_OWN_FIELD_ENDS) for name in piece)
        for piece in pieces
    )
    return bool(pieces) and not any(known)


def read(contents: list[Any]) -> Recording:
    recording = Recording()
    unanswered: Unanswered = defaultdict(deque)
    for number, content in enumerate(contents, 1):
        with entry(content, number):
            recording.add(_messages(plain_data(content), number, unanswered), content)
    return recording


def read_system(instruction: object) -> Message:
    """A request's `systemInstruction`."""
    given = as_object(instruction).get("parts", instruction)
    return Message(
        role="system", parts=tuple(map(_part, _pieces(plain_data(given)))), origin=ORIGIN
    )


def _messages(content: object, number: int, unanswered: Unanswered) -> list[Message]:
    if not isinstance(content, dict) or content.get("parts") is None:
        raise InputError("a Gemini content must be an object with parts")
    if (role := _ROLES.get(str(content.get("role") or "user").strip().lower())) is None:
        raise InputError(f"role must be user or model: not {str(content['role'])[:40]!r}")
    results, parts = [], list[Part]()
    for at, piece in enumerate(_pieces(content["parts"]), 1):
        if "function_response" in piece:
            results.append(_result(_fields(piece["function_response"]), unanswered))
        elif "function_call" in piece:
            parts.append(_call(piece, f"call_{number}_{at}"))
        else:
            parts.append(_part(piece))
    if not parts:
        return results
    message = Message(role=role, parts=tuple(parts), origin=ORIGIN)
    if recent := message.tool_calls:
        unanswered.clear()
        for call in recent:
            unanswered[call.name].append(call.id)
    return [*results, message]


def _pieces(parts: object) -> list[Row]:
    listed = parts if isinstance(parts, list) else [parts]
    return [{"text": each} if isinstance(each, str) else _fields(each) for each in listed]


def _fields(value: object) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"parts: expected an object, not {type(value).__name__}")
    return {
        to_snake(key) if len(key) < _LONGEST_FIELD else key: item
        for key, item in value.items()
        if item is not None
    }


def _part(piece: Row) -> Part:
    if isinstance(piece.get("text"), str):
        text, is_thought = piece.pop("text"), piece.pop("thought", False)
        return Reasoning(text=text, extra=piece) if is_thought else Text(text=text, extra=piece)
    media = _fields(piece.get("inline_data", piece.get("file_data", {})))
    data, url, media_type = (media.get(field) for field in ("data", "file_uri", "mime_type"))
    if not (data or url) or not all(
        isinstance(each, str | None) for each in (data, url, media_type)
    ):
        return Opaque(extra={"block": piece})
    kind: Any = str(media_type).partition("/")[0]
    kind = kind if kind in ("image", "audio", "video") else "file"
    # The Python SDK writes bytes in base64's URL-safe alphabet, which data URLs do not take.
    data = data and data.replace("-", "+").replace("_", "/")
    return Attachment(kind=kind, data=data, url=url, media_type=media_type)


def _call(piece: Row, made_up_id: str) -> ToolCall:
    call = _fields(piece.pop("function_call"))
    if not isinstance(name := call.get("name"), str):
        raise InputError("parts: a functionCall needs a name")
    arguments = json.dumps(call.get("args", {}), ensure_ascii=False)
    return ToolCall(
        id=str(call.get("id") or made_up_id), name=name, arguments=arguments, extra=piece
    )


def _result(response: Row, unanswered: Unanswered) -> Message:
    name = str(response.get("name", ""))
    by_order = unanswered[name].popleft() if unanswered[name] else name
    text = Text(text=json.dumps(response.get("response", {}), ensure_ascii=False))
    return Message(
        role="tool",
        tool_call_id=str(response.get("id") or by_order),
        name=name or None,
        parts=(text, *map(_part, _pieces(response.get("parts", [])))),
        origin=ORIGIN,
    )
