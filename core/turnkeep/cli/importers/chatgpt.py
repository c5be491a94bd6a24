"""ChatGPT's data export. Each conversation is a tree, of which the current branch is read."""

import json
from typing import Any

from turnkeep._messages.message import Message
from turnkeep._messages.parts import Attachment, Part, Reasoning, Text, ToolCall
from turnkeep._utils.json_data import json_object
from turnkeep.cli.importers.recording import (
    Recording,
    Row,
    as_list,
    as_object,
    entry,
    first_of,
    id_of,
)
from turnkeep.errors import InputError

ORIGIN = "chatgpt"

_TEXT_FIELDS = ("title", "url", "text", "result")
_MEDIA_KINDS = ("image", "audio", "video")


def recognises(record: Row) -> bool:
    return isinstance(record.get("mapping"), dict)


def read(record: Row) -> Recording:
    recording = Recording(id=id_of(record, "conversation_id", "id"))
    recording.name(record.get("title"))
    thoughts: list[Part] = []
    for number, node in enumerate(_current_branch(record), 1):
        if not (saved := as_object(node.get("message"))):
            continue
        role = first_of(saved.get("author"), "role")
        content = as_object(saved.get("content"))
        hidden = as_object(saved.get("metadata")).get("is_visually_hidden_from_conversation")
        parts = _parts(content)
        with entry(saved, number):
            if content.get("content_type") == "thoughts":
                thoughts += _thoughts(content)
            elif role == "tool" and (parts or _awaits_result(recording)):
                _add_result(recording, saved, parts or [Text(text="")])
            elif hidden or not parts:
                recording.skipped += 1
            elif role == "assistant":
                recording.add([_reply(saved, thoughts, parts, len(recording.messages))], saved)
                thoughts = []
            else:
                recording.add([Message(role=role, parts=tuple(parts), origin=ORIGIN)], saved)
    return recording


def _current_branch(record: Row) -> list[Row]:
    nodes: Row = record["mapping"]
    name = record.get("current_node")
    if name is None:  # then the newest leaf, as nodes are listed in the order they were made
        parents = {str(as_object(node).get("parent")) for node in nodes.values()}
        name = next((name for name in reversed(nodes) if name not in parents), None)
    branch: dict[str, Row] = {}
    while name is not None:
        if not isinstance(name, str) or not isinstance(nodes.get(name), dict) or name in branch:
            raise InputError("mapping: the nodes from current_node do not lead back to a root")
        branch[name] = nodes[name]
        name = nodes[name].get("parent")
    return list(reversed(branch.values()))


def _thoughts(content: Row) -> list[Part]:
    texts = (first_of(each, "content", "summary") for each in as_list(content.get("thoughts")))
    return [Reasoning(text=text) for text in texts if isinstance(text, str)]


def _parts(content: Row) -> list[Part]:
    pieces = as_list(content.get("parts")) or [_text_of(content)]
    return [part for piece in pieces if (part := _part(piece))]


def _part(piece: object) -> Part | None:
    if text := piece if isinstance(piece, str) else _text_of(as_object(piece)):
        return Text(text=text)
    pointer, described = first_of(piece, "asset_pointer"), str(first_of(piece, "content_type"))
    if not isinstance(pointer, str):
        return None
    # The file itself is elsewhere in the export, so only its name is known.
    kind: Any = next((kind for kind in _MEDIA_KINDS if described.startswith(kind)), "file")
    return Attachment(kind=kind, name=pointer)


def _text_of(content: Row) -> str:
    values = (content.get(field) for field in _TEXT_FIELDS)
    return "\n".join(value for value in values if value and isinstance(value, str))


def _reply(saved: Row, thoughts: list[Part], parts: list[Part], position: int) -> Message:
    """A reply addressed to a tool is a call to it."""
    if (tool := saved.get("recipient")) not in (None, "all"):
        text = "\n".join(part.text for part in parts if isinstance(part, Text))
        arguments = text if json_object(text) else json.dumps({"input": text}, ensure_ascii=False)
        parts = [_call(tool, arguments, position)]
    return Message(role="assistant", parts=(*thoughts, *parts), origin=ORIGIN)


def _awaits_result(recording: Recording) -> bool:
    return bool(recording.messages and recording.messages[-1].tool_calls)


def _add_result(recording: Recording, saved: Row, parts: list[Part]) -> None:
    """Some tools speak unasked, or several times. Each such result is given a call."""
    if not _awaits_result(recording):
        call = _call(first_of(saved["author"], "name") or "tool", "{}", len(recording.messages))
        recording.add([Message(role="assistant", parts=(call,), origin=ORIGIN)], saved)
    call_id = recording.messages[-1].tool_calls[0].id
    result = Message(role="tool", tool_call_id=call_id, parts=tuple(parts), origin=ORIGIN)
    recording.add([result], saved)


def _call(tool: object, arguments: str, position: int) -> ToolCall:
    return ToolCall(id=f"call_{position}", name=str(tool).replace(".", "_"), arguments=arguments)
