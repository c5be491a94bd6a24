"""Claude Code's session logs: Anthropic's messages, each wrapped in a line, among other events."""

from dataclasses import dataclass, field
from typing import Any

from turnkeep.cli.importers.recording import Recording, Row, as_list, as_object, entry, first_of
from turnkeep.formats import anthropic

# Lines that the program wrote, in the user's or the assistant's name.
_ASIDES = ("isMeta", "isCompactSummary", "isApiErrorMessage")
_TITLE_FIELDS = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}

_Numbered = tuple[int, Row]


@dataclass
class _Session:
    recording: Recording = field(default_factory=Recording)
    rows: list[_Numbered] = field(default_factory=list)


def recognises(rows: list[Any]) -> bool:
    return any(_is_message(row) and "role" not in row for row in rows)


def read(rows: list[Any]) -> list[Recording]:
    rows = list(map(_with_queued_prompt, rows))
    # A subagent's lines are left out of its parent's log, but it has a log of its own too.
    all_subagent = all(_is_subagents(row) for row in rows if _is_message(row))
    recordings = []
    for session in _sessions(rows):
        said = [
            (number, row)
            for number, row in session.rows
            if _is_message(row)
            and not any(map(row.get, _ASIDES))
            and (all_subagent or not _is_subagents(row))
        ]
        said = _current_branch(said)
        session.recording.skipped += len(session.rows) - len(said)
        session.recording.name(_title([row for _, row in session.rows]))
        for number, row, message in _joined(said):
            with entry(row, number):
                session.recording.add(anthropic.read(message), row)
        recordings.append(session.recording)
    return recordings


def _with_queued_prompt(row: object) -> object:
    """What the user types while a tool runs is logged as an attachment. It is their message."""
    queued = as_object(first_of(row, "attachment"))
    is_typed = queued.get("commandMode", "prompt") == "prompt" and not queued.get("isMeta")
    if queued.get("type") != "queued_command" or not is_typed or not queued.get("prompt"):
        return row
    return as_object(row) | {"type": "user", "message": {"content": queued["prompt"]}}


def _is_message(row: object) -> bool:
    message = as_object(as_object(row).get("message"))
    return first_of(row, "type") in ("user", "assistant") and "content" in message


def _is_subagents(row: Row) -> bool:
    return bool(row.get("isSidechain") or row.get("parent_tool_use_id"))


def _sessions(rows: list[Any]) -> list[_Session]:
    """A resumed session goes on under another id, so a line belongs where its parent does."""
    sessions = [current := _Session()]
    by_id: dict[str, _Session] = {}
    by_line: dict[str, _Session] = {}
    for number, row in enumerate(map(as_object, rows), 1):
        if "uuid" in row and str(row["uuid"]) in by_line:
            current.recording.skipped += 1  # copied on resuming
            continue
        if (session_id := first_of(row, "sessionId", "session_id")) is not None:
            known = by_line.get(str(row.get("parentUuid"))) or by_id.get(str(session_id))
            if not known and current.recording.id is not None:
                sessions.append(current := _Session())
            by_id[str(session_id)] = current = known or current
            current.recording.id = session_id
        if row.get("uuid") is not None:
            by_line[str(row["uuid"])] = current
        current.rows.append((number, row))
    return sessions


def _current_branch(rows: list[_Numbered]) -> list[_Numbered]:
    """A request with the parent of an earlier request takes its place: the user went back."""
    kept: list[_Numbered] = []
    requests: dict[str, int] = {}
    for number, row in rows:
        blocks = as_list(row["message"]["content"])
        has_results = any(first_of(block, "type") == "tool_result" for block in blocks)
        parent = row.get("parentUuid")
        if row["type"] == "user" and not has_results and isinstance(parent, str):
            while parent in requests:
                del kept[requests.popitem()[1] :]
            requests[parent] = len(kept)
        kept.append((number, row))
    return kept


def _joined(rows: list[_Numbered]) -> list[tuple[int, Row, Row]]:
    """Each block of a reply has a line of its own, with the reply's id."""
    joined = []
    replies: dict[str, Row] = {}
    for number, row in rows:
        message = {"role": row["type"]} | row["message"]
        reply_id, blocks = message.get("id"), message["content"]
        if not isinstance(reply_id, str) or not isinstance(blocks, list):
            joined.append((number, row, message))
        elif reply := replies.get(reply_id):
            reply["content"] += blocks
            reply |= {key: value for key, value in message.items() if key != "content"}
        else:
            replies[reply_id] = message | {"content": list(blocks)}
            joined.append((number, row, replies[reply_id]))
    return joined


def _title(rows: list[Row]) -> object:
    """The latest title, one that the user chose before any other."""
    latest = {str(row.get("type")): row for row in rows}
    titles = [latest[kind].get(name) for kind, name in _TITLE_FIELDS.items() if kind in latest]
    return titles[-1] if titles else None
