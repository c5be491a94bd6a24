"""The body of a message's record. Later formats only add marks to that of format 1."""

from typing import Any

from turnkeep._log.entry import ArchiveLink, Entry
from turnkeep._messages.message import Message
from turnkeep._tokens.ratio import TokenRatio

ROLES = ("system", "user", "assistant", "tool")

# The stored fields. A message's are left out while they have these values, and a part's if empty.
_MESSAGE_FIELDS: dict[str, Any] = {
    "name": None,
    "id": None,
    "tool_call_id": None,
    "is_error": False,
    "origin": "openai",
    "extra": {},
}
_PART_FIELDS = {
    "text": ("type", "text", "extra"),
    "attachment": ("type", "kind", "url", "data", "file_id", "media_type", "name", "extra"),
    "tool_call": ("type", "id", "name", "arguments", "extra"),
    "reasoning": ("type", "text", "extra"),
    "opaque": ("type", "extra"),
}
# What a record says of its message, each with the attribute of `Entry` that it holds.
_MARKS = {
    "archived": "archived",
    "redacted": "redacted",
    "pinned": "pinned",
    "key": "batch_key",
    "prefix": "prefix",
    "model": "model",
    "token_ratio": "token_ratio",
    "erased": "erased",
}
_LINK_FIELDS = ("archive", "name", "chars", "tokens")


def write_body(entry: Entry) -> dict[str, Any]:
    message, parts = entry.message, entry.message.parts
    body = {
        field: value
        for field, default in _MESSAGE_FIELDS.items()
        if (value := getattr(message, field)) != default
    }
    for name, attribute in _MARKS.items():
        if value := getattr(entry, attribute):
            is_link = isinstance(value, ArchiveLink)
            body[name] = dict(zip(_LINK_FIELDS, value, strict=True)) if is_link else value
    if entry.supersedes is not None:
        body["supersedes"] = entry.supersedes
    if entry.with_previous:
        body["with_previous"] = True
    if len(parts) == 1 and parts[0].type == "text" and not parts[0].extra:
        return {"text": parts[0].text, **body}
    body["parts"] = [
        {
            field: value
            for field in _PART_FIELDS[part.type]
            if (value := getattr(part, field)) not in (None, {})
        }
        for part in parts
    ]
    return body


def read_body(role: Any, body: dict[str, Any], position: int) -> Entry:
    fields = {field: body[field] for field in _MESSAGE_FIELDS if field in body}
    parts: Any = [
        {field: part[field] for field in _PART_FIELDS[part["type"]] if field in part}
        for part in ([{"type": "text", "text": body["text"]}] if "text" in body else body["parts"])
    ]
    entry = Entry(Message(role=role, parts=parts, **fields), position)
    for name in _MARKS.keys() & body.keys():
        value = body[name]
        if isinstance(value, dict):
            value = ArchiveLink(*(value[field] for field in _LINK_FIELDS))
        elif name == "token_ratio":
            value = TokenRatio(*value[:4])
        setattr(entry, _MARKS[name], value)
    if "supersedes" in body:
        entry.supersedes = tuple(body["supersedes"])
        entry.with_previous = body.get("with_previous", False)
    if entry.archived:
        entry.changes = ("summarised",)
    return entry
