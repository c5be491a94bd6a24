"""turnkeep's own notes on a message. They hold no text, and outlast an erasure."""

from typing import Any

from turnkeep._messages.message import Message

NOTES = "turnkeep"
"""Their name in `Message.extra`."""

NAMES_IN_FORMAT_2 = "lineage", "copy_of"


def notes_of(message: Message) -> dict[str, Any]:
    """The notes under their present names, whichever format stored them."""
    extra = message.extra
    notes: dict[str, Any] = extra.get(NOTES, {})
    if isinstance(lineage := extra.get("lineage"), str):
        prompt = {"prompt": lineage} if lineage.startswith("prompt-") else {}
        notes = {"source": lineage, "given": True} | prompt | notes
    return {"copy_of": extra["copy_of"]} | notes if "copy_of" in extra else notes


def with_notes(message: Message, **notes: object) -> Message:
    """A copy of `message` with those of `notes` that have a value."""
    if not (added := {name: value for name, value in notes.items() if value}):
        return message
    extra = message.extra | {NOTES: message.extra.get(NOTES, {}) | added}
    return message.model_copy(update={"extra": extra})
