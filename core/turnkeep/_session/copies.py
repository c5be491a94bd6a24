"""Finds the other messages in which turnkeep itself has stored a message's text."""

import re
from collections.abc import Iterator, Set

from turnkeep._log.entry import Entry
from turnkeep._log.log import SessionLog
from turnkeep._log.refs import REF, SINGLE_REF
from turnkeep._messages.memory_tools import is_memory_result
from turnkeep._messages.parts import ToolCall
from turnkeep.stores.protocol import Head

_QUOTED_MESSAGE = re.compile(rf"^{SINGLE_REF} ", re.MULTILINE)
_REF = re.compile(rf"\b{REF.pattern}")


def copies_of(log: SessionLog, head: Head, positions: range) -> list[range]:
    """Those that an edit has moved, and what the memory tools quoted or noted of any of them."""
    origins = set(
        map(_origin, _entries(log, head._replace(length=positions.stop), positions.start))
    )
    start = min([positions.start, *(first for first, _, _ in origins)])
    holders, found = set[int](), []
    lead = previous = None
    is_in_their_turn = False
    for entry in _entries(log, head, start):
        first = None
        is_in_their_turn &= entry.role != "user"
        if _origin(entry) in origins:
            first, is_in_their_turn = entry.position, True
        elif is_in_their_turn and any(map(_is_a_note, entry.calls)):
            first = entry.position  # the erasure blanks that note, whose text is in this call
        elif lead and entry.role == "tool" and _quotes(lead, entry, holders):
            # A call that does nothing else goes too, since its query may hold the words.
            is_alone = previous is lead and len(lead.calls) == 1 and not lead.message.text
            first = lead.position if is_alone else entry.position
        if first is not None:
            holders.add(entry.position)
            if entry.position not in positions:
                found.append(range(first, entry.position + 1))
        lead, previous = entry if entry.calls else lead, entry
    return found


def _entries(log: SessionLog, head: Head, start: int) -> Iterator[Entry]:
    return (record for record in log.scan_past_damage(head, start) if isinstance(record, Entry))


def _origin(entry: Entry) -> tuple[int, str, float | None]:
    """The same for all copies. An import gives new refs, so the role and time must agree too."""
    return entry.first_position, entry.role, entry.created_at


def _is_a_note(call: ToolCall) -> bool:
    """MCP clients put their own prefix before a tool's name."""
    return call.name.endswith("remember") and '"text"' in call.arguments


def _quotes(lead: Entry, result: Entry, positions: Set[int]) -> bool:
    """Whether this is a memory tool's result that shows a message at one of the positions."""
    text = result.message.text
    call = next((each for each in lead.calls if each.id == result.message.tool_call_id), None)
    if call is None or not is_memory_result(call, text):
        return False
    if not positions.isdisjoint(map(int, _QUOTED_MESSAGE.findall(text))):
        return True
    # A later page does not name the message that it goes on with.
    asked = _REF.search(call.arguments) if call.name.endswith("expand_memory") else None
    span = range(int(asked[1]), int(asked[2] or asked[1]) + 1) if asked else range(0)
    return any(at in span for at in positions)
