"""Items of the Responses API, in a list or in one of Codex's session logs."""

from collections.abc import Iterable
from typing import Any

from turnkeep._utils.json_data import plain_data
from turnkeep.cli.importers.recording import Recording, Row, as_object, entry, first_of, time_of
from turnkeep.errors import InputError
from turnkeep.formats import responses


def recognises(items: list[Any]) -> bool:
    objects = list(map(as_object, items))
    is_chat = any(item.get("role") == "tool" or "turnkeep" in item for item in objects)
    if is_chat or not any(map(responses.recognises, objects)):
        return False
    # An item of a type that is new to us has an id. Another program's events may have neither.
    unknown = (item for item in objects if item and not responses.recognises(item))
    return all(not item.keys().isdisjoint(["role", "id", "call_id"]) for item in unknown)


def read(items: list[Any]) -> Recording:
    recording = Recording()
    _add_items(recording, ((number, item, item) for number, item in enumerate(items, 1)))
    return recording


def _add_items(recording: Recording, items: Iterable[tuple[int, object, object]]) -> None:
    """Fill an empty recording. Each item comes after its number and the line that holds it."""
    reader = responses.Reader()
    for number, line, item in items:
        with entry(line, number):
            if not isinstance(item, dict):
                raise InputError(f"an item must be an object, not {type(item).__name__}")
            reader.read(plain_data(item))
        recording.times += [time_of(line)] * (reader.count - len(recording.times))
    recording.messages = reader.finish()


def is_codex_log(rows: list[Any]) -> bool:
    """Codex wraps each item in a line, among other events."""
    return any(
        ("payload" in row and row.get("type") in ("session_meta", "response_item"))
        or _is_old_header(row)
        for row in map(as_object, rows)
    )


def read_codex_log(rows: list[Any]) -> list[Recording]:
    sessions: list[tuple[Recording, list[tuple[int, object, object]]]] = [(Recording(), [])]
    for number, row in enumerate(map(as_object, rows), 1):
        payload = as_object(row.get("payload", row))  # early versions wrapped nothing
        if row.get("type") == "session_meta" or _is_old_header(row):
            last, items = sessions[-1]
            if items and payload.get("id") != last.id:
                sessions.append((Recording(), []))
            # A fork's own header comes first, and then a copy of its parent's.
            sessions[-1][0].id = sessions[-1][0].id or payload.get("id")
        recording, items = sessions[-1]
        if (payload is row or row.get("type") == "response_item") and _is_item(payload):
            items.append((number, row, _as_the_api_has_it(payload)))
        else:
            recording.skipped += 1
    for recording, items in sessions:
        _add_items(recording, items)
    return [recording for recording, _ in sessions]


def _is_old_header(row: Row) -> bool:
    return row.keys() >= {"id", "timestamp", "instructions"} and "type" not in row


def _is_item(payload: Row) -> bool:
    return payload.get("type") == "message" or responses.recognises(payload)


def _as_the_api_has_it(item: Row) -> Row:
    """Early versions logged a tool's output with a flag for its success."""
    text = first_of(item.get("output"), "content")
    return item | {"output": text} if isinstance(text, str) else item
