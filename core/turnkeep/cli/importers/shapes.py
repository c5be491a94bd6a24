"""Tells which shape a file's values have, and reads them with that shape's module."""

from collections.abc import Callable
from functools import partial
from typing import Any

from turnkeep._messages.message import Message
from turnkeep._utils.json_data import parsed_if_json, plain_data
from turnkeep.cli.importers import (
    chatgpt,
    claude_code,
    gemini,
    n8n,
    one_message,
    responses_items,
    sharegpt,
)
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
from turnkeep.formats import anthropic, llamaindex, pydantic_ai

KNOWN = (
    'a list of messages, or an object with one under "messages" (OpenAI, Anthropic, LangChain or'
    " LlamaIndex); Responses items; Gemini contents; a ChatGPT export; ShareGPT; a Claude Code or"
    " Codex log; Pydantic AI's messages; LangChain's dumpd; a LlamaIndex chat store; n8n's chat"
    " rows; a turnkeep export"
)

_SHAPES_OF_LISTS = sharegpt, gemini, responses_items
_SESSION_FIELDS = ("session_id", "conversation_id", "thread_id")
_LIST_FIELDS = ("messages", "conversations", "conversation", "contents", "items", "input", "data")


def read_log(rows: list[Any]) -> list[Recording] | None:
    """The sessions in lines that each wrap a message. None if these are not such lines."""
    if any(map(is_record, rows[:1])):
        return None
    if claude_code.recognises(rows):
        return claude_code.read(rows)
    if responses_items.is_codex_log(rows):
        return responses_items.read_codex_log(rows)
    return n8n.read(rows) if n8n.recognises(rows) else None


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
    if values is None or (values and not are_messages(values)):
        raise InputError(f"this is not a shape that turnkeep reads. It reads {KNOWN}")
    if one_message.MARK in as_object(record):
        recording = _read_each(values, partial(one_message.read, is_export=True))
    else:
        recording = read_messages(values)
    recording.id = id_of(as_object(record), "id", *_SESSION_FIELDS)
    recording.name(first_of(record, "title"))
    if system := _system(as_object(record)):
        recording.messages.insert(0, system)
        recording.times.insert(0, None)
    return recording


def are_messages(values: list[Any]) -> bool:
    if any(one_message.is_message(each) or pydantic_ai.recognises(each) for each in values):
        return True
    return any(shape.recognises(values) for shape in _SHAPES_OF_LISTS)


def read_messages(values: list[Any]) -> Recording:
    """Read a list of messages, in whichever format its entries show."""
    if any(map(pydantic_ai.recognises, values)):  # its runs each have their own conversation id
        return _read_each(values, lambda value: pydantic_ai.read_message(plain_data(value)))
    _check_one_session(values)
    for shape in _SHAPES_OF_LISTS:
        if shape.recognises(values):
            found: Recording = shape.read(values)
            return found
    return _read_each(values, one_message.read)


def _read_each(values: list[Any], read: Callable[[Any], list[Message]]) -> Recording:
    recording = Recording()
    for number, value in enumerate(values, 1):
        with entry(value, number):
            recording.add(read(value), value)
    recording.messages = llamaindex.with_results_matched(recording.messages)
    return recording


def _check_one_session(values: list[Any]) -> None:
    first = None
    for number, value in enumerate(values, 1):
        session = first_of(value, *_SESSION_FIELDS)
        first = first or session
        if session and session != first:
            with entry(value, number):
                raise InputError(
                    "this message is of another session than those before it;"
                    ' write each session as {"id": …, "messages": […]}'
                )


def _listed(record: Row) -> list[Any] | None:
    if one_message.is_dumpd(record):  # of a prompt or a chat history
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
