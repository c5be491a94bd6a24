"""A compact view before it is made to fit."""

from functools import partial
from itertools import accumulate

from turnkeep._digest.stored import extent_of
from turnkeep._log.entry import Entry
from turnkeep._log.records import Fold
from turnkeep._log.tail import Tail
from turnkeep._utils.lazy import lazy
from turnkeep._views.allocator import CUT_SHARE
from turnkeep._views.compact_settings import CompactSettings
from turnkeep._views.expansions import expanded_groups, with_brought_back, within_room
from turnkeep._views.groups import Group, after_break, async_groups, flatten, groups_of, system_of
from turnkeep._views.large_outputs import with_summaries, with_whole_outputs
from turnkeep._views.pins import pinned_groups, pins_after_break
from turnkeep._views.profile import Profile
from turnkeep._views.recalled import recalled_entry
from turnkeep._views.shrink import shrunk, size_of

RECALL_SHARE = 0.3
"""The most that the passages recalled for one request take of the limit."""

_ROOM_PER_OPEN_CALL = 200


class Draft:
    """A digest, the groups that its fold leaves, and what was pinned, expanded or recalled."""

    def __init__(
        self, compaction: CompactSettings, tail: Tail, fold: Fold | None, groups: list[Group]
    ) -> None:
        self.compaction, self.tail, self.fold, self.groups = compaction, tail, fold, groups
        self.meter, limit = compaction.meter, compaction.limit
        self.extent = extent_of(fold)
        self.digest = fold.entry if fold else None
        [self.system] = self._cut_if_over([system_of(tail, self.meter, limit)], limit)
        self.profile = Profile(
            compaction.profile_budget if compaction.profile else None, tail, fold
        )
        room = limit - self.size_of(self.system)
        self.pins = {group[0].position: group for group in self._pinned(room)}
        room -= size_of([*self.pins.values(), self.profile.entries], self.meter)
        self.room = max(room, limit // 4, 0)
        """What is left for the conversation. Whatever leaves less than this may yet be cut."""
        self.shown = self._shown()
        """Each of the groups as the view shows it."""
        self.expanded = self._expanded()
        self.body = with_brought_back(self.shown, self.expanded, [*self.pins.values()])
        self.recalled = self._recalled()
        """The block of passages for each request that shows one, by the request's position."""
        head = [
            *self.system,
            *self.profile.entries,
            *filter(None, [self.digest]),
            *self.recalled.values(),
        ]
        self.size = size_of([head, *self.body], self.meter)

    @classmethod
    def of(cls, compaction: CompactSettings, tail: Tail) -> "Draft":
        """One draft serves the check for a fold, recall and the view."""

        def make(tail: Tail) -> "Draft":
            return cls(compaction, tail, tail.fold, groups_of(tail, unfolded(tail)))

        return tail.cached("draft", compaction, make)

    @lazy
    def request_at(self) -> int | None:
        """Which group is the latest request."""
        places = reversed(range(len(self.groups)))
        return next((at for at in places if self.groups[at][0].is_request), None)

    @lazy
    def sizes(self) -> list[int]:
        """What each group takes of the room now, with its recalled passages."""
        blocks = {at: block.size(self.meter) for at, block in self.recalled.items()}
        return [self._unless_pinned(each) + blocks.get(each[0].position, 0) for each in self.shown]

    @lazy
    def sizes_after_fold(self) -> list[int]:
        return list(map(self._unless_pinned, after_break(self.shown)))

    @lazy
    def size_before(self) -> list[int]:
        """For each group, the size of all that a digest would stand for if it ended there."""
        return list(accumulate(self.sizes_after_fold, initial=self.extent.source_size))

    def size_of(self, group: Group) -> int:
        return size_of([group], self.meter)

    def recalled_for(self, request: Entry, size: int) -> Entry | None:
        passages = self.tail.recalls[request.position].passages
        return recalled_entry(passages, self.meter, size)

    def _unless_pinned(self, group: Group) -> int:
        return 0 if group[0].position in self.pins else self.size_of(group)

    def _pinned(self, room: int) -> list[Group]:
        """Their reasoning goes at a fold, and before any of their words are cut."""
        # Nobody can unpin an open call, so only as many stay as surely fit.
        open_calls = async_groups(self.tail, self.groups)[-max(1, room // _ROOM_PER_OPEN_CALL) :]
        held = [*pinned_groups(self.tail), *open_calls]
        by_position = {group[0].position: with_whole_outputs(group) for group in held}
        if not (pins := [by_position[at] for at in sorted(by_position)]):
            return []
        pins = [[self.profile.with_corrections(lead), *results] for lead, *results in pins]
        older = sum([group[0].position <= self.extent.made_at for group in pins])
        pins[:older] = pins_after_break(pins[:older], self.tail)
        if size_of(pins, self.meter) <= room:
            return pins
        return self._cut_if_over(pins_after_break(pins, self.tail), room)

    def _shown(self) -> list[Group]:
        shown = [group if len(group) == 1 else self._with_outputs(group) for group in self.groups]
        if self.fold and shown:
            if shown[0][0].position == self.fold.request and self.fold.request not in self.pins:
                shown[:1] = self._cut_if_over(shown[:1], self.room)
            older = sum([group[0].position <= self.extent.made_at for group in shown])
            shown[:older] = after_break(shown[:older])
        if self.pins:
            return [self.pins.get(group[0].position, group) for group in shown]
        return shown

    def _with_outputs(self, group: Group) -> Group:
        at_once = self.compaction.summarize_outputs == "at_once"
        if at_once or group[0].position < self.extent.whole_from:
            return with_summaries(group, self.compaction)
        return with_whole_outputs(group)

    def _expanded(self) -> list[Group]:
        """Their room is fixed until the next fold, so that they are not cut anew at each step."""
        if not self.tail.ledger.expansions:
            return []
        verbatim = self.pins.keys() | {
            group[0].position
            for group in self.shown
            if not any("summarised" in entry.changes for entry in group)
        }
        groups = [each for each in expanded_groups(self.tail) if each[0].position not in verbatim]
        digest = self.digest.size(self.meter) if self.digest else 0
        room = self.room - digest - 2 * self.compaction.recent_size(self.room)
        return within_room(after_break(groups), room, self.meter)

    def _recalled(self) -> dict[int, Entry]:
        """A fold ends every block but that of a request which it leaves among the latest groups."""
        if not self.tail.recalls:
            return {}
        requests = [group[0] for group in self.groups if group[0].is_request]
        older = sum([request.position <= self.extent.made_at for request in requests])
        blocks = {
            request.position: recalled_block(self.compaction, self.tail, request)
            for request in requests[max(0, older - 1) :]
            if request.position in self.tail.recalls
            and not (self.fold and request.position == self.fold.request)
        }
        return {position: block for position, block in blocks.items() if block}

    def _cut_if_over(self, groups: list[Group], room: int) -> list[Group]:
        """Cut once to a fixed size, where cutting to fit would change the view at every step."""
        if size_of(groups, self.meter) <= room or not flatten(groups):
            return groups
        return shrunk(groups, int(CUT_SHARE * room), self.meter) or groups


def recalled_block(compaction: CompactSettings, tail: Tail, request: Entry) -> Entry | None:
    """Return the passages that were recalled for a request, within their share of the limit."""
    recall, size = tail.recalls[request.position], int(RECALL_SHARE * compaction.limit)
    make = partial(recalled_entry, recall.passages, compaction.meter, size)
    return request.cached("recalled", (recall, size, compaction.meter), make)


def unfolded(tail: Tail) -> tuple[Entry, ...]:
    fold, entries = tail.fold, tail.since(tail.folded_to)
    request = tail.entry(fold.request) if fold else None
    return (request, *entries) if request else entries
