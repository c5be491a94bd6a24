"""Groups, the units that stay in a view or leave it whole, and the repairs that make them valid."""

from collections.abc import Iterable
from functools import cache, partial

from turnkeep._log.entry import Entry
from turnkeep._log.tail import Tail
from turnkeep._messages.async_calls import opened_by
from turnkeep._messages.message import Message, Role
from turnkeep._messages.openai import result_fields
from turnkeep._messages.parts import Text, ToolCall
from turnkeep._views.providers.reasoning import without_stale_reasoning

Group = list[Entry]
"""An assistant message with the results of its calls, or one other message. Late results follow."""

_INTERRUPTED = "[No result: the call was interrupted.]"
_EMPTY_RESULT = "[Empty result]"
_EMPTY_MESSAGE = "[Empty message]"
_GAP = "[Messages left out]"


def group_entries(entries: Iterable[Entry], async_ids: Iterable[str] = ()) -> list[Group]:
    """Put each result with the nearest unanswered call of its id, and leave out one that has none.

    The late result of an async call ends the group after which it came, as the model read it there.

    Args:
        entries: Consecutive messages.
        async_ids: The async calls that may have been made before them.
    """
    groups: list[Group] = []
    unanswered: dict[str | None, list[tuple[Group, ToolCall]]] = {}
    opened: set[str | None] = {*async_ids}
    late: list[tuple[Group, Entry]] = []
    for entry in entries:
        if entry.blank:
            entry = _filled(entry)
        if entry.role != "tool":
            groups.append(group := [entry])
            for call in entry.calls:
                if entry.has_extra and call.id in opens(entry):
                    opened.add(call.id)
                else:
                    unanswered.setdefault(call.id, []).append((group, call))
        elif waiting := unanswered.get(call_id := entry.message.tool_call_id):
            waiting.pop()[0].append(entry)
            if entry.has_extra:
                opened.update(opens(entry))
        elif call_id in opened and groups:
            late.append((groups[-1], entry))
    for waiting in unanswered.values():
        for group, call in waiting:
            group.append(
                Entry.made_up(Message(**result_fields(call), parts=(Text(text=_INTERRUPTED),)))
            )
    for group, entry in late:
        group.append(entry)
    return groups


def opens(entry: Entry) -> list[str]:
    """Return the ids of the calls that this message leaves open."""
    return entry.cached("opens", None, partial(opened_by, entry.message))


def flatten(groups: Iterable[Group]) -> list[Entry]:
    return [entry for group in groups for entry in group]


def system_of(tail: Tail) -> list[Entry]:
    """The latest system message, led by any earlier ones that are pinned."""
    system = tail.system
    if system is None:
        return []
    for pin in sorted(tail.ledger.pins, reverse=True):
        earlier = tail.older.get(pin.position)
        if not isinstance(earlier, Entry) or earlier.role != "system":
            continue
        if earlier.message.text not in system.message.text:
            system = system.cached("after a pin", earlier, partial(system.led_by, earlier))
    return [] if system.blank else [system]


def leaves_out_start(tail: Tail, groups: list[Group]) -> bool:
    return bool(groups) and groups[0][0].position != tail.ledger.opening


def after_break(groups: list[Group]) -> list[Group]:
    """Without the reasoning that a view leaves out after a break, so that it takes no room."""
    if not any(group[0].has_reasoning for group in groups):
        return groups
    leads = without_stale_reasoning([group[0] for group in groups])
    return [[lead, *group[1:]] for lead, group in zip(leads, groups, strict=True)]


def assemble(tail: Tail, groups: list[Group]) -> list[Entry]:
    """The view that shows these last groups of a tail."""
    if leaves_out_start(tail, groups) and groups[0][0].role != "user":
        groups = [[gap("user")], *groups]
    return system_of(tail) + flatten(groups)


@cache
def gap(role: Role) -> Entry:
    """Stands where messages are missing, so that a view opens with a user and roles alternate."""
    return Entry.made_up(Message(role=role, parts=(Text(text=_GAP),)))


def _filled(entry: Entry) -> Entry:
    """Providers refuse a blank message, and would go on refusing while it stayed in the view."""
    text = _EMPTY_RESULT if entry.role == "tool" else _EMPTY_MESSAGE
    return entry.cached(
        "filled", None, lambda: entry.shown_as(entry.message.with_text(text), "placeholder")
    )
