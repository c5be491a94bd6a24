"""Pydantic AI's saved messages, as `all_messages_json()` gives them."""

from typing import Any

from turnkeep._utils.json_data import plain_data
from turnkeep.cli.importers.recording import Recording, entry
from turnkeep.formats import pydantic_ai


def recognises(values: list[Any]) -> bool:
    return any(map(pydantic_ai.recognises, values))


def read(values: list[Any]) -> Recording:
    recording = Recording()
    for number, value in enumerate(values, 1):
        with entry(value, number):
            recording.add(pydantic_ai.read_message(plain_data(value)), value)
    return recording
