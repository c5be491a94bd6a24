"""Makes a draft fit its limit, giving up first what matters least.

Expansions give way first, then recalled passages, the digest, the profile, the latest calls and
their results, pins, and last the request and the system message.
"""

from collections.abc import Mapping
from functools import partial

from turnkeep._digest.build import Sizes, written
from turnkeep._digest.stored import digest_of
from turnkeep._log.entry import UNSTORED, Entry, digest_entry
from turnkeep._views.draft import CUT_SHARE, Draft
from turnkeep._views.expansions import with_brought_back, within_room
from turnkeep._views.groups import Group, after_break, flatten, gap, leaves_out_start
from turnkeep._views.pins import pins_after_break
from turnkeep._views.shrink import capped, shrunk, size_of

# What the digest holds on to beside results that have to be cut anyway.
_DIGEST_BASE = 300
_DIGEST_SHARE = 0.05
_MOST_DIGEST_SHARE = 0.7
# A call is cut no further than this for the sake of the digest.
_LEAST_CALL_CHARS = 200
# The model has read the request. A very long one gives up this much, so that results are whole.
_BESIDE_A_READ_REQUEST = 0.6


def fitted(draft: Draft) -> list[Entry] | None:
    """None if no cut is enough."""
    view = _view(draft, draft.system, draft.digest, draft.body, draft.recalled)
    if view is None:
        view = _with_less_brought_back(draft)
    return _squeezed(draft) if view is None else view


def _with_less_brought_back(draft: Draft) -> list[Entry] | None:
    meter, pins, shown = draft.meter, [*draft.pins.values()], after_break(draft.shown)
    head = [*draft.system, *draft.profile.entries, draft.digest or gap("user")]
    spare = draft.compaction.limit - size_of([head, *with_brought_back(shown, [], pins)], meter)
    blocks = {}
    for request in (group[0] for group in reversed(shown) if group[0].position in draft.recalled):
        block: Entry | None = draft.recalled[request.position]
        if block and block.size(meter) > spare:
            block = draft.recalled_for(request, spare)
        if block:
            blocks[request.position], spare = block, spare - block.size(meter)
    body = with_brought_back(shown, within_room(draft.expanded, spare, meter), pins)
    return _view(draft, draft.system, draft.digest, body, blocks)


def _squeezed(draft: Draft) -> list[Entry] | None:
    meter, at, shown = draft.meter, draft.request_at, after_break(draft.shown)
    request = [] if at is None else [shown[at]]
    essential, asked = [draft.system, *request], [group[0].position for group in request]
    pins = [group for position, group in draft.pins.items() if position not in asked]
    pins = pins_after_break(pins, draft.tail)
    steps = [each for each in shown if each[0].position not in (*asked, *draft.pins)]
    body = with_brought_back(shown, [], pins)
    gaps = size_of([group for group in body if group[0].position == UNSTORED], meter)
    opener = gap("user").size(meter) if body and body[0][0].role != "user" else 0
    limit = draft.compaction.limit - gaps - opener

    least_steps, least_pins = (size_of(capped(each, 0), meter) for each in (steps, pins))
    room = _room_beside(draft, essential, limit, least_steps + least_pins)
    needed = size_of([*pins, *_with_short_calls(steps)], meter)
    if request and shown[-1][0].calls and room < needed <= _BESIDE_A_READ_REQUEST * limit:
        room = min(needed, limit - size_of([draft.system, *capped(request, 0)], meter))
    room = _room_beside(draft, pins, room, least_steps)
    profile = draft.profile.within(
        opener + min(room - least_steps, _profile_room(draft, steps, room))
    )
    left = room - (profile.size(meter) if profile else 0)
    digest = _digest(draft, opener + min(left - least_steps, _digest_room(draft, steps, left)))
    taken = max(0, size_of([[*filter(None, [profile, digest])]], meter) - opener)
    smaller = _shrunk_results_last(draft, steps, room - taken)
    if smaller is None:
        return None
    limit -= taken + size_of(smaller, meter)
    kept_pins = shrunk(pins, max(least_pins, limit - size_of(essential, meter)), meter) or []
    kept = shrunk(essential, limit - size_of(kept_pins, meter), meter)
    if kept is None:
        return None
    cut = {group[0].position: group for group in (*kept[1:], *kept_pins, *smaller)}
    groups = [cut.get(each[0].position, each) for each in body]
    return _assembled(draft, kept[0], [*filter(None, [profile, digest])], groups, [])


def _room_beside(draft: Draft, groups: list[Group], room: int, least: int) -> int:
    """If the groups leave less than `least`, they have to be cut anyway, and so leave a share."""
    if (left := room - size_of(groups, draft.meter)) >= least:
        return left
    most = room - size_of(capped(groups, 0), draft.meter)
    return min(most, max(least, int((1 - CUT_SHARE) * room)))


def _profile_room(draft: Draft, steps: list[Group], room: int) -> int:
    """It gives way only to results that can be read whole."""
    beside_results = room - size_of(_with_short_calls(steps), draft.meter)
    return beside_results if beside_results >= 0 else int(_MOST_DIGEST_SHARE * room)


def _digest_room(draft: Draft, steps: list[Group], room: int) -> int:
    """It gives way entirely to results that can be read whole."""
    usual = int(min(_MOST_DIGEST_SHARE * room, _DIGEST_BASE + _DIGEST_SHARE * room))
    beside_results = room - size_of(_with_short_calls(steps), draft.meter)
    if beside_results < 0:
        return usual
    return max(room - size_of(steps, draft.meter), min(usual, beside_results))


def _with_short_calls(steps: list[Group]) -> list[Group]:
    calls = capped([group[:1] for group in steps], _LEAST_CALL_CHARS)
    return [lead + group[1:] for lead, group in zip(calls, steps, strict=True)]


def _shrunk_results_last(draft: Draft, steps: list[Group], room: int) -> list[Group] | None:
    """The model wrote its calls, but has yet to read what they returned."""
    results = size_of([group[1:] for group in steps], draft.meter)
    if calls := shrunk([group[:1] for group in steps], room - results, draft.meter):
        return [lead + group[1:] for lead, group in zip(calls, steps, strict=True)]
    return shrunk(steps, room, draft.meter)


def _digest(draft: Draft, size: int) -> Entry | None:
    whole, meter = draft.digest, draft.meter
    if whole is None or whole.size(meter) <= size:
        return whole

    def shorter() -> Entry | None:
        digest = digest_of(draft.fold)
        sizes = Sizes(meter, size - meter.per_message, draft.compaction.preserve_ratio)
        entry = digest_entry(written(digest, sizes), digest.first, digest.last)
        return entry if entry and entry.size(meter) <= size else None

    return whole.cached("shorter", (size, draft.compaction), shorter)


def _view(
    draft: Draft,
    system: list[Entry],
    digest: Entry | None,
    groups: list[Group],
    recalled: Mapping[int, Entry],
) -> list[Entry] | None:
    """The view with the whole profile. None if it is over the limit."""
    leads = [*filter(None, [draft.profile.head.entry, digest])]
    return _assembled(draft, system, leads, groups, [recalled, draft.profile.beside])


def _assembled(
    draft: Draft,
    system: list[Entry],
    leads: list[Entry],
    groups: list[Group],
    beside_requests: list[Mapping[int, Entry]],
) -> list[Entry] | None:
    """`leads` share the first user message. None if the view is over the limit."""
    is_cut = bool(draft.fold) or leaves_out_start(draft.tail, groups)
    entries = flatten(groups)
    blocks = [block for each in beside_requests for block in each.values()]
    if is_cut and not leads and entries and entries[0].role != "user":
        entries.insert(0, gap("user"))
    if size_of([system, leads, blocks, entries], draft.meter) > draft.compaction.limit:
        return None
    for each in filter(None, beside_requests):
        entries = [_led_by(each.get(entry.position), entry) for entry in entries]
    for lead in reversed(leads):
        opens_with_user = bool(entries) and entries[0].role == "user"
        entries[:opens_with_user] = [_led_by(lead, entries[0]) if opens_with_user else lead]
    return [*system, *entries]


def _led_by(lead: Entry | None, entry: Entry) -> Entry:
    """In one message, so that two user messages never stand in a row."""
    return lead.cached("leading", entry, partial(entry.led_by, lead)) if lead else entry
