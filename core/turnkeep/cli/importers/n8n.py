"""Rows of n8n's chat memory table: an `id`, a `session_id` and a LangChain `message`."""

from typing import Any

from turnkeep._utils.json_data import parsed_if_json
from turnkeep.cli.importers import one_message
from turnkeep.cli.importers.recording import Recording, Row, as_object, entry, first_of
from turnkeep.errors import InputError


def recognises(rows: list[Any]) -> bool:
    return any(
        _is_row(row)
        and "role" not in row
        and one_message.is_message(parsed_if_json(row["message"]))
        for row in map(_unwrapped, rows)
    )


def read(rows: list[Any]) -> list[Recording]:
    """The sessions, whose rows may be mixed and in any order."""
    numbered = [(number, given, _unwrapped(given)) for number, given in enumerate(rows, 1)]
    if all(_serial(row) is not None for _, _, row in numbered):
        numbered.sort(key=lambda each: _serial(each[2]) or 0)
    sessions: dict[str, Recording] = {}
    for number, given, row in numbered:
        with entry(given, number):
            if not _is_row(row):
                raise InputError("a row needs a session_id and a message")
            session_id = _session_id(row)
            recording = sessions.setdefault(str(session_id), Recording(id=session_id))
            recording.add(one_message.read(_message(row)), row)
    return list(sessions.values())


def _unwrapped(row: object) -> Row:
    """A workflow's output has each row under `json`."""
    return as_object(as_object(row).get("json", row))


def _is_row(row: Row) -> bool:
    return _session_id(row) is not None and isinstance(row.get("message"), dict | str)


def _session_id(row: Row) -> Any:
    return first_of(row, "session_id", "sessionId")


def _serial(row: Row) -> int | None:
    text = str(row.get("id"))
    return int(text) if text.isdecimal() and len(text) < 20 else None


def _message(row: Row) -> object:
    """Some database clients export a JSON column as text."""
    if isinstance(message := parsed_if_json(row["message"]), str):
        raise InputError("message must be a LangChain message, as an object or as JSON")
    return message
