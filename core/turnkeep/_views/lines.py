"""A view as text: one `role: …` line for each thing that was said."""

from collections.abc import Iterable
from typing import NamedTuple

from turnkeep._log.entry import Entry
from turnkeep._messages.parts import Attachment
from turnkeep._utils.quoting import speaker_label
from turnkeep._utils.text import one_line


class Utterance(NamedTuple):
    role: str
    speaker: str
    """The role, with the speaker's name if the message gave one."""
    text: str


def is_utterance(entry: Entry) -> bool:
    """System messages, tool traffic and a framework's retry prompts are not said to anyone."""
    if entry.role == "assistant":
        return not entry.calls or bool(spoken(entry).strip())
    return entry.is_request


def spoken(entry: Entry) -> str:
    """Its text, with a label in place of each attachment."""
    parts = entry.message.parts
    labels = [f"[{part.label}]" for part in parts if isinstance(part, Attachment)]
    return " ".join(filter(None, [entry.message.text, *labels]))


def speaker_of(entry: Entry) -> str:
    return speaker_label(entry.role, entry.message.name or "")


def utterances(entries: Iterable[Entry]) -> list[Utterance]:
    said = filter(is_utterance, entries)
    return [Utterance(entry.role, speaker_of(entry), spoken(entry)) for entry in said]


def as_text(said: Iterable[Utterance]) -> str:
    return "\n".join(f"{each.speaker}: {one_line(each.text)}" for each in said)
