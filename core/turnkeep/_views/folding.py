"""When to fold, what a fold leaves in the view, and the fold that results."""

from dataclasses import dataclass
from typing import NamedTuple

from turnkeep._digest.build import PROSE_SHARE, Builder, Sizes
from turnkeep._digest.stored import digest_of, notes_data
from turnkeep._log.entry import UNSTORED, Entry, digest_entry
from turnkeep._log.records import Fold
from turnkeep._log.tail import Tail
from turnkeep._profile import Item
from turnkeep._utils.lazy import lazy
from turnkeep._views.allocator import CUT_SHARE, Room
from turnkeep._views.compact_settings import CompactSettings
from turnkeep._views.draft import RECALL_SHARE, Draft, recalled_block, unfolded
from turnkeep._views.groups import Group, flatten, opens
from turnkeep._views.large_outputs import with_summaries
from turnkeep._views.profile import Profile, after_fold, for_digest
from turnkeep._views.providers.compaction import is_compaction
from turnkeep._views.providers.reasoning import turn_break

_MOST_UNREAD_GROUPS = 3
_LATEST_GROUPS = 20
_FRAME_SIZE = 40
_RECALL_ROOM = 1200
_DIGEST_SHARE_IN_CHAT = 0.5
# Every reader makes the summaries that stay in a view again, so only this much stays as such.
_MOST_SUMMARISED_CHARS = 16_000


class Split(NamedTuple):
    """Where a fold divides a draft's groups. Each place is an index among them."""

    cut: int
    """The groups before it are folded, but for the request."""
    whole_from: int
    """Those before it that stay have their large outputs summarised."""
    stop: int
    """Those from here on were added after the fold."""
    request: int | None
    digest_size: int
    size: int
    """Of all the groups that stay."""


def fold_due(compaction: CompactSettings, tail: Tail) -> "Plan | None":
    """The fold that `add` should make now, if any."""
    threshold = compaction.compress_at * compaction.limit
    if tail.ledger.messages < compaction.min_messages or threshold <= 0 or _awaits_results(tail):
        return None
    if any(map(is_compaction, tail.since(tail.folded_to))) and (
        plan := _up_to_compaction(compaction, tail)
    ):
        return plan
    if _is_plainly_within(threshold, tail, compaction):
        return None
    draft = Draft.of(compaction, tail)
    if draft.size <= threshold or not draft.groups:
        return None
    split = _split(draft, _first_unfolded(draft), len(draft.groups), draft.request_at)
    if split is None:
        return None
    # Past the limit even a fold of nothing is due: what the view must then cut changes at a fold.
    if draft.size + _added_for_provider(draft) > compaction.limit:
        return Plan(draft, split)
    freed = sum(draft.sizes) - split.size
    # Recalled passages alone bring on a fold only when the next ones would find no room.
    if compaction.limit - draft.size >= min(_RECALL_ROOM, RECALL_SHARE * compaction.limit):
        recalled = draft.size_of([*draft.recalled.values()])
        if draft.size - recalled <= threshold:
            return None
        freed -= recalled
    uses_tools = _uses_tools(draft.groups[-_LATEST_GROUPS:])
    least = compaction.least_fold_size(draft.room, uses_tools=uses_tools)
    return Plan(draft, split) if freed >= least else None


def with_unstored_fold(draft: Draft) -> Draft:
    """For a view with less room than `add` knew of: folded as if each time that it outgrew it.

    So the fold stays where it is while the view grows, and is made only once.
    """
    compaction, start, request, split = draft.compaction, _first_unfolded(draft), None, None
    size = draft.size - sum(draft.sizes)
    fixed = size - (draft.digest.size(draft.meter) if draft.digest else 0)
    for at, group in enumerate(draft.shown):
        size += draft.sizes[at]
        request = at if group[0].is_request else request
        if size > compaction.limit and (later := _split(draft, start, at + 1, request)):
            split, start = later, later.cut
            size = fixed + split.digest_size + split.size
    return Plan(draft, split).draft_after() if split else draft


def with_all_folded(draft: Draft) -> Draft:
    count, request = len(draft.groups), draft.request_at
    if request == count - 1 or not count:
        return draft
    size = draft.compaction.digest_size(draft.room)
    return Plan(draft, Split(count, count, count, request, size, 0)).draft_after()


def _up_to_compaction(compaction: CompactSettings, tail: Tail) -> "Plan | None":
    """A provider ignores what came before its own summary, so the digest has to cover that."""
    draft = Draft.of(compaction, tail)
    cut = max(at for at, group in enumerate(draft.groups) if is_compaction(group[0]))
    if cut <= _first_unfolded(draft):
        return None
    size = compaction.digest_size(draft.room)
    return Plan(draft, Split(cut, cut, len(draft.groups), draft.request_at, size, 0))


def _is_plainly_within(size: float, tail: Tail, compaction: CompactSettings) -> bool:
    """Most adds end here, on the sizes at hand."""
    if tail.ledger.kept_spans():
        return False
    meter, fold = compaction.meter, tail.fold
    profile = Profile(compaction.profile_budget if compaction.profile else None, tail, fold)
    requests = (
        each for each in map(tail.entry, tail.recalls) if each and each.position >= tail.folded_to
    )
    blocks = [fold and fold.entry, *(recalled_block(compaction, tail, each) for each in requests)]
    entries = (*tail.systems, *profile.entries, *filter(None, blocks), *unfolded(tail))
    return sum([entry.whole_size(meter) for entry in entries]) <= size


def _added_for_provider(draft: Draft) -> int:
    """The last fold may have cost a turn its thinking, so that the view has to end that turn."""
    is_bound = draft.fold and any(group[0].prefix for group in draft.groups)
    return draft.size_of(list(turn_break())) if is_bound else 0


def _awaits_results(tail: Tail) -> bool:
    """No model is called before the last result is in, and only then is the room needed known."""
    lead = tail.entry(tail.ledger.lead)
    if lead is None or not lead.calls:
        return False
    return len(tail.since(lead.position + 1)) < len(lead.calls) - len(opens(lead))


def _uses_tools(latest: list[Group]) -> bool:
    return any(group[0].calls for group in latest)


def _is_at_work(latest: list[Group]) -> bool:
    """Whether these groups are mostly an agent's steps, and not a chat."""
    are_steps = [bool(group[0].calls) for group in latest]
    return are_steps[-1] or 2 * sum(are_steps) > len(latest)


def _first_unfolded(draft: Draft) -> int:
    """0, or 1 if the first group is a request that the last fold passed over."""
    return int(bool(draft.fold and draft.groups and draft.groups[0][0].position < draft.fold.stop))


def _split(draft: Draft, start: int, stop: int, request: int | None) -> Split | None:
    """Choose which of the groups from `start` up to `stop` are folded, and which stay in view.

    The first always goes and the last stays. None if no such split can be made.

    The request takes its room first, then what the model has yet to read, the digest, the latest
    groups whole, and the ones before those with their outputs summarised.
    """
    if stop - start < 2:
        return None
    compaction, shown = draft.compaction, draft.shown
    sizes = [0 if at == request else size for at, size in enumerate(draft.sizes_after_fold[:stop])]
    room, asked = Room(draft.room), 0 if request is None else draft.sizes_after_fold[request]
    asked = room.take(asked, least=asked if request == stop - 1 else 0)
    free, usual = room.left, max(room.left, int((1 - CUT_SHARE) * draft.room))
    latest = shown[max(start, stop - _LATEST_GROUPS) : stop]
    is_at_work, digest_size = _is_at_work(latest), compaction.digest_size(usual)
    # A plain chat has no values of tools to keep, and needs some of a small room for recall.
    if not (_uses_tools(latest) or draft.extent.has_calls):
        digest_size = min(digest_size, int(_DIGEST_SHARE_IN_CHAT * usual))
    # The rest stays free, for the view to grow into until the next fold.
    growth = max(0, free - digest_size - compaction.recent_size(usual, in_tool_loop=is_at_work))

    def spared(cut: int) -> int:
        """In a tool loop, what the digest can't use goes to the latest steps."""
        usable = int(compaction.preserve_ratio * max(0, draft.size_before[cut] - asked))
        return growth + (min(digest_size, usable + _FRAME_SIZE) if is_at_work else digest_size)

    def stays(size: int, sparing: int) -> bool:
        return room.fits(size, sparing=sparing) and room.take(size) == size

    cut = stop - 1
    room.take(sizes[cut], least=sizes[cut])
    # What came just before a request is unread, or is the reply that the request answers.
    while cut > max(start, stop - _MOST_UNREAD_GROUPS) and shown[cut][0].role == "user":
        if not stays(sizes[cut - 1], digest_size if shown[cut - 1][0].is_answer else 0):
            break
        cut -= 1
    if cut <= start:
        return None
    while cut > start + 1 and stays(sizes[cut - 1], spared(cut - 1)):
        cut -= 1
    whole_from = cut
    summarised_chars = 0
    while cut > start + 1:
        summarised_chars += sum([len(result.message.text) for result in shown[cut - 1][1:]])
        if summarised_chars > _MOST_SUMMARISED_CHARS:
            break
        summarised = draft.size_of(with_summaries(draft.groups[cut - 1], compaction))
        if not stays(min(summarised, sizes[cut - 1]), spared(cut - 1)):
            break
        cut -= 1
    if is_at_work:  # and what the steps leave goes to the digest
        digest_size = max(digest_size, room.left - growth)
    if request is not None and request >= cut:  # its recalled passages stay
        asked += draft.sizes[request] - draft.sizes_after_fold[request]
    return Split(cut, whole_from, stop, request, digest_size, asked + free - room.left)


@dataclass
class Plan:
    """A fold that is yet to be made."""

    draft: Draft
    split: Split

    @lazy
    def profile(self) -> tuple[tuple[Item, ...] | None, set[str]]:
        """The fold's items, and the ids of the sentences that the digest can therefore spare."""
        draft, compaction = self.draft, self.draft.compaction
        if not compaction.profile:
            return None, set()
        folding = {group[0].position for group in self._folded}
        groups = draft.groups[: self.split.stop]
        return after_fold(compaction.profile_budget, draft.tail, draft.fold, groups, folding)

    @lazy
    def builder(self) -> Builder:
        draft, split = self.draft, self.split
        groups = for_digest(draft.groups[: split.cut], self.profile[1], draft.tail)
        staying = draft.groups[split.cut : split.stop]
        # The notes are sized for all the room, so that one long request costs none of them.
        usual = self._sizes(max(split.digest_size, draft.compaction.digest_size(draft.room)))
        return Builder.after(digest_of(draft.fold), groups, staying, self._passed_over, usual)

    @property
    def prose_size(self) -> int:
        return int(PROSE_SHARE * self.builder.room(self._sizes(self._digest_size)))

    def fold(self, prose: str | None = None, prose_until: int | None = None) -> Fold:
        """Make the fold. New prose covers all that is folded, unless `prose_until` says less."""
        draft, split, builder = self.draft, self.split, self.builder
        if prose is not None:
            until = builder.digest.last if prose_until is None else prose_until
            builder.digest = builder.digest._replace(prose=prose, prose_until=until)
        text = builder.text(self._sizes(self._digest_size))
        digest = builder.worth_keeping()._replace(
            whole_from=max(builder.digest.whole_from, self._position(split.whole_from)),
            made_at=self._position(split.stop - 1),
        )
        if entry := digest_entry(text, digest.first, digest.last):
            entry.measure_for_storing(draft.meter)
        start, stop = draft.tail.ledger.start, self._position(split.cut)
        notes = notes_data(digest)
        return Fold(start, stop, self._passed_over, entry, notes, profile=self.profile[0])

    def draft_after(self) -> Draft:
        """The draft after this fold, which is not stored."""
        draft, split = self.draft, self.split
        read: list[Entry] = flatten(draft.groups[: split.stop])
        stored = [each.whole or each for each in read if each.position != UNSTORED]
        inputs = (
            draft.compaction,
            draft.fold,
            draft.room,
            split,
            stored,
            draft.tail.ledger.forgotten,
        )
        fold = stored[-1].cached("fold", inputs, self.fold)
        return Draft(draft.compaction, draft.tail, fold, self._staying(len(draft.groups)))

    @lazy
    def _profile_size(self) -> int:
        draft, budget = self.draft, self.draft.compaction.profile_budget
        block = budget.block(self.profile[0] or (), budget.room).entry
        return block.size(draft.meter) if block else 0

    @property
    def _digest_size(self) -> int:
        """What the profile gains depends on the split, so it comes out of the digest's room."""
        draft = self.draft
        gained = max(0, self._profile_size - draft.size_of(draft.profile.entries))
        return self.split.digest_size * max(0, draft.room - gained) // max(1, draft.room)

    @property
    def _passed_over(self) -> int | None:
        """The position of the request, if it stays although later groups are folded."""
        at = self.split.request
        return self._position(at) if at is not None and at < self.split.cut else None

    @property
    def _folded(self) -> list[Group]:
        groups = self.draft.groups[: self.split.cut]
        return [group for at, group in enumerate(groups) if at != self.split.request]

    def _staying(self, stop: int) -> list[Group]:
        split, groups = self.split, self.draft.groups[:stop]
        return [group for at, group in enumerate(groups) if at >= split.cut or at == split.request]

    def _position(self, at: int) -> int:
        groups = self.draft.groups
        return groups[at][0].position if at < len(groups) else self.draft.tail.head.length

    def _sizes(self, most: int) -> Sizes:
        compaction = self.draft.compaction
        talk = compaction.talk_size(self.draft.room, self._profile_size)
        return Sizes(compaction.meter, most, compaction.preserve_ratio, talk)
