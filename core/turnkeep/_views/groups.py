"""Groups, the units that stay in a view or leave it whole, and the repairs that make them valid."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce

from turnkeep._log.entry import Entry
from turnkeep._log.tail import Tail
from turnkeep._messages.async_calls import opened_by
from turnkeep._messages.message import Message, Role
from turnkeep._messages.metadata import is_directive
from turnkeep._messages.openai import result_fields
from turnkeep._messages.parts import Text, ToolCall
from turnkeep._tokens.meter import Meter
from turnkeep._views.providers.reasoning import without_stale_reasoning

Group = list[Entry]
"""An assistant message with the results of its calls, or one other message. Late results follow."""

_ADDITIONS_SHARE = 0.4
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
            if entry.erased or (entry.has_extra and opens(entry)):  # it may have said "running"
                opened.add(call_id)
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


def groups_of(tail: Tail, entries: Iterable[Entry]) -> list[Group]:
    """Group some of a tail's entries, among which may be late results of earlier calls."""
    return group_entries(entries, [call.id for call in tail.ledger.async_calls])


def async_groups(tail: Tail, groups: Sequence[Group]) -> list[Group]:
    """Return the earlier groups that stay beside these, for a call that is open or ends in them."""
    if not tail.ledger.async_calls:
        return []
    shown = {entry.position for entry in flatten(groups)}
    spans = {
        (call.start, call.stop)
        for call in tail.ledger.async_calls
        if call.start not in shown and (call.ended is None or call.ended in shown)
    }
    return [group for span in sorted(spans) for group in groups_of(tail, tail.between(*span))]


def opens(entry: Entry) -> list[str]:
    """Return the ids of the calls that this message leaves open."""
    return entry.cached("opens", None, partial(opened_by, entry.message))


def flatten(groups: Iterable[Group]) -> list[Entry]:
    return [entry for group in groups for entry in group]


def system_of(tail: Tail, meter: Meter | None = None, limit: int = 0) -> list[Entry]:
    """Return the system messages in force, after any replaced ones that are pinned.

    With a meter, the oldest additions give way once they take too much of what the prompt leaves of
    `limit`. The latest stays, and so do pins and changes to the tools.
    """
    in_force, pinned = tail.systems, sorted(pin.position for pin in tail.ledger.pins)
    if len(in_force) < 2 and not pinned:
        return [entry for entry in in_force if not entry.blank]
    replaced = [
        entry
        for entry in filter(None, map(tail.entry, pinned))
        if entry.role == "system" and entry not in in_force
        if not any(entry.message.text in each.message.text for each in in_force)
    ]
    shown = [entry for entry in (*replaced, *in_force) if not entry.blank]
    if meter is None or not in_force:
        return shown
    latest = max(entry.position for entry in in_force)
    additions = [entry for entry in in_force[1:] if not entry.is_changed_prompt]
    added = sum(entry.size(meter) for entry in additions)
    room = _ADDITIONS_SHARE * (limit - sum(entry.size(meter) for entry in shown) + added)
    for entry in sorted(additions, key=lambda each: each.position):
        must_stay = entry.position in (latest, *pinned) or is_directive(entry.message)
        if added > room and entry in shown and not must_stay:
            shown.remove(entry)
            added -= entry.size(meter)
    return shown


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


def adapted(entry: Entry, name: str, inputs: object, edit: Callable[[Message], Message]) -> Entry:
    """Return the entry with its message edited for a provider, and with what is joined to it.

    The result is remembered under `name`, for as long as `inputs` stay equal.
    """

    def make() -> Entry:
        pieces = entry.joined or (entry,)
        at = next(at for at, piece in enumerate(pieces) if piece.position == entry.position)
        own = pieces[at].shown_as(edit(pieces[at].message), "adapted")
        led = reduce(Entry.led_by, reversed(pieces[:at]), own)
        return reduce(Entry.followed_by, pieces[at + 1 :], led)

    return entry.cached(name, inputs, make)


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
