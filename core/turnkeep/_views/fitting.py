"""Makes a draft fit its limit, giving up first what matters least.

Expansions give way first, then recalled passages, the digest, the profile, the latest calls and
their results, pins, and last the request and the system message.
"""

from collections.abc import Mapping
from functools import partial

from turnkeep._digest.build import Builder, Sizes
from turnkeep._digest.stored import digest_of, records_of
from turnkeep._log.entry import UNSTORED, Entry, digest_entry
from turnkeep._views.allocator import CUT_SHARE, Room
from turnkeep._views.draft import Draft
from turnkeep._views.expansions import with_brought_back, within_room
from turnkeep._views.groups import Group, after_break, flatten, gap, leaves_out_start
from turnkeep._views.pins import pins_after_break
from turnkeep._views.shrink import capped, shrunk, size_of

# What the digest holds on to beside results that have to be cut anyway.
_DIGEST_BASE = 300
_DIGEST_SHARE = 0.05
# A call is cut no further than this for the sake of the digest.
_LEAST_CALL_CHARS = 200
# The model has read the request. A very long one gives up this much, so that results are whole.
_BESIDE_A_READ_REQUEST = 0.6


def fit_to_limit(draft: Draft) -> list[Entry] | None:
    """Return the view of a draft, cut as far as its limit demands. None if no cut is enough."""
    view = _view(draft, draft.body, draft.recalled)
    if view is None:
        view = _with_less_brought_back(draft)
    return _with_parts_cut(draft) if view is None else view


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
    return _view(draft, body, blocks)


def _with_parts_cut(draft: Draft) -> list[Entry] | None:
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
    results, pinned = size_of(_with_short_calls(steps), meter), size_of(pins, meter)

    room, wanted = Room(limit), size_of(essential, meter)
    if request and shown[-1][0].calls and pinned + results <= _BESIDE_A_READ_REQUEST * limit:
        shortest = size_of([draft.system, *capped(request, 0)], meter)
        wanted = min(wanted, max(shortest, limit - pinned - results))
    room.take(wanted, least=size_of(capped(essential, 0), meter), sparing=least_steps + least_pins)
    room.take(pinned, least=least_pins, sparing=least_steps)
    for_the_rest = room.left
    if not room.fits(results):  # they have to be cut anyway, and then leave room for the record
        room = Room(min(room.left - least_steps, int(CUT_SHARE * room.left)))
        for_digest = int(_DIGEST_BASE + _DIGEST_SHARE * for_the_rest)
    else:
        room.take(results)
        long_calls = size_of(steps, meter) - results
        for_digest = max(room.left - long_calls, int(_DIGEST_BASE + _DIGEST_SHARE * for_the_rest))
    profile = draft.profile.within(room.left)
    room.take(profile.size(meter) if profile else 0, if_cut=0)
    digest = _shorter_digest(draft, room.take(for_digest, if_cut=0))

    taken = size_of([[*filter(None, [profile, digest])]], meter)
    smaller = _shrunk_results_last(draft, steps, for_the_rest - taken)
    if smaller is None:
        return None
    limit -= taken + size_of(smaller, meter)
    kept_pins = shrunk(pins, max(least_pins, limit - size_of(essential, meter)), meter) or []
    kept = shrunk(essential, limit - size_of(kept_pins, meter), meter)
    if kept is None:
        return None
    cut = {group[0].position: group for group in (*kept[1:], *kept_pins, *smaller)}
    groups = [cut.get(each[0].position, each) for each in body]
    return _assembled(draft, kept[0], profile, digest, groups, [])


def _with_short_calls(steps: list[Group]) -> list[Group]:
    calls = capped([group[:1] for group in steps], _LEAST_CALL_CHARS)
    return [lead + group[1:] for lead, group in zip(calls, steps, strict=True)]


def _shrunk_results_last(draft: Draft, steps: list[Group], room: int) -> list[Group] | None:
    """The model wrote its calls, but has yet to read what they returned."""
    results = size_of([group[1:] for group in steps], draft.meter)
    if calls := shrunk([group[:1] for group in steps], room - results, draft.meter):
        return [lead + group[1:] for lead, group in zip(calls, steps, strict=True)]
    return shrunk(steps, room, draft.meter)


def _shorter_digest(draft: Draft, size: int) -> Entry | None:
    fold, whole, meter = draft.fold, draft.digest, draft.meter
    if fold is None or whole is None or whole.size(meter) <= size:
        return whole

    def shorter() -> Entry | None:
        digest = digest_of(fold)
        sizes = Sizes(meter, size - meter.per_message, draft.compaction.preserve_ratio, talk=size)
        text = Builder.again(digest, draft.groups, fold.request, sizes).text(sizes)
        entry = digest_entry(text, digest.first, digest.last)
        return entry if entry and entry.size(meter) <= size else None

    return whole.cached("shorter", (size, draft.compaction, draft.groups), shorter)


def _view(draft: Draft, groups: list[Group], recalled: Mapping[int, Entry]) -> list[Entry] | None:
    """The view with the whole profile and digest. None if it is over the limit."""
    profile, beside = draft.profile.head.entry, [recalled, draft.profile.beside]
    return _assembled(draft, draft.system, profile, draft.digest, groups, beside)


def _assembled(
    draft: Draft,
    system: list[Entry],
    profile: Entry | None,
    digest: Entry | None,
    groups: list[Group],
    beside_requests: list[Mapping[int, Entry]],
) -> list[Entry] | None:
    """The parts in the order in which things happened. None if they are over the limit."""
    request = draft.fold.request if draft.fold else None
    earlier, work = records_of(digest, request) if digest else (None, None)
    leads, entries = [*filter(None, [profile, earlier])], flatten(groups)
    if work and all(entry.position != request for entry in entries):
        leads, work = [*leads, work], None
    is_cut = bool(draft.fold) or leaves_out_start(draft.tail, groups)
    if is_cut and not leads and entries and entries[0].role != "user":
        entries.insert(0, gap("user"))
    blocks = [block for each in beside_requests for block in each.values()]
    records = [*filter(None, [profile, digest])]
    if size_of([system, records, blocks, entries], draft.meter) > draft.compaction.limit:
        return None
    if work:
        at = next(at for at, entry in enumerate(entries) if entry.position == request)
        entries[at] = work.cached("following", entries[at], partial(entries[at].followed_by, work))
    for each in filter(None, beside_requests):
        entries = [_led_by(each.get(entry.position), entry) for entry in entries]
    for lead in reversed(leads):
        opens_with_user = bool(entries) and entries[0].role == "user"
        entries[:opens_with_user] = [_led_by(lead, entries[0]) if opens_with_user else lead]
    return [*system, *entries]


def _led_by(lead: Entry | None, entry: Entry) -> Entry:
    """In one message, so that two user messages never stand in a row."""
    return lead.cached("leading", entry, partial(entry.led_by, lead)) if lead else entry
