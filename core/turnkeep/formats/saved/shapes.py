"""Tells which shape a file's values have, and reads them with that shape's module."""

from typing import Any

from turnkeep._messages.message import Message
from turnkeep._utils.json_data import parsed_if_json
from turnkeep.errors import InputError
from turnkeep.formats import anthropic, recorded
from turnkeep.formats.saved import chatgpt, claude_code, codex, dumpd, gemini, messages, n8n
from turnkeep.formats.saved.recording import Recording, Row, as_list, as_object, first_of, id_of

KNOWN = (
    'a list of messages, or an object with one under "messages" (OpenAI, Anthropic, LangChain or'
    " LlamaIndex); Responses items; Gemini contents; a ChatGPT export; ShareGPT; a Claude Code or"
    " Codex log; LangChain's dumpd; a LlamaIndex chat store; n8n's chat rows; a turnkeep export"
)

_LIST_FIELDS = ("messages", "conversations", "conversation", "contents", "items", "input", "data")


def read_log(rows: list[Any]) -> list[Recording] | None:
    """The sessions in lines that each wrap a message. None if these are not such lines."""
    if any(map(is_record, rows[:1])):
        return None
    for shape in (claude_code, codex, n8n):
        if shape.recognises(rows):
            found: list[Recording] = shape.read(rows)
            return found
    return None


def records_in(value: Any) -> list[Any]:
    """The conversations in one JSON value, each as an object."""
    value = parsed_if_json(value)  # older versions of LlamaIndex encode a chat store twice
    if isinstance(value, dict) and "messages" not in value:
        holder = as_object(value.get("chat_store", value))
        if isinstance(holder.get("store"), dict):
            return [{"id": key, "messages": each} for key, each in holder["store"].items()]
        if any(map(is_record, as_list(value.get("conversations"))[:1])):
            value = value["conversations"]
    several = any(isinstance(first, list) or is_record(first) for first in as_list(value)[:1])
    return [
        {"messages": each} if isinstance(each, list) else each
        for each in (value if several else [value])
    ]


def is_record(value: object) -> bool:
    """Whether this holds a whole conversation, and is not one message of it."""
    return isinstance(value, dict) and (chatgpt.recognises(value) or _listed(value) is not None)


def read_record(record: object) -> Recording:
    if isinstance(record, dict) and chatgpt.recognises(record):
        return chatgpt.read(record)
    values = _listed(as_object(record))
    if values is None or (values and not messages.recognises(values)):
        raise InputError(f"this is not a shape that turnkeep reads. It reads {KNOWN}")
    is_export = recorded.MARK in as_object(record)
    recording = messages.read_each(values) if is_export else messages.read(values)
    recording.id = id_of(record, "id", *messages.SESSION_FIELDS)
    recording.name(first_of(record, "title"))
    if system := _system(as_object(record)):
        recording.messages.insert(0, system)
        recording.times.insert(0, None)
    return recording


def _listed(record: Row) -> list[Any] | None:
    if dumpd.recognises(record):  # of a prompt or a chat history
        record = as_object(record.get("kwargs"))
    if isinstance(record.get("messages"), list):
        return list(record["messages"])
    if not record.keys().isdisjoint(["role", "type", "from", "message"]):
        return None
    return next((record[name] for name in _LIST_FIELDS if isinstance(record.get(name), list)), None)


def _system(record: Row) -> Message | None:
    if instruction := first_of(record, "systemInstruction", "system_instruction"):
        return gemini.read_system(instruction)
    system = record.get("system") or ("input" in record and record.get("instructions"))
    return anthropic.read_system(system) if system else None
