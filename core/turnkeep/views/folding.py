"""What is not yet folded, when to fold it, and the fold that results."""

from dataclasses import dataclass
from functools import cached_property

from turnkeep.digest.build import PROSE_SHARE, body_room, gathered, written
from turnkeep.digest.notes import Digest
from turnkeep.log.records import Entry, Fold
from turnkeep.log.tail import Tail
from turnkeep.message import Message
from turnkeep.parts import Text
from turnkeep.tool_names import MEMORY_TOOLS
from turnkeep.views.compaction import Compaction
from turnkeep.views.groups import Group, group_entries, system_of
from turnkeep.views.shrink import output_summary, size_of

_LEAST_NOTES_TOKENS = 1500


@dataclass
class Draft:
    """A compact view before it is made to fit: a digest, then the groups that it leaves."""

    compaction: Compaction
    tail: Tail
    fold: Fold | None
    groups: list[Group]

    @classmethod
    def of(cls, compaction: Compaction, tail: Tail) -> "Draft":
        fold = tail.fold
        request = tail.entry(fold.request) if fold else None
        entries = tail.since(tail.ledger.folded_to)
        return cls(
            compaction, tail, fold, group_entries((request, *entries) if request else entries)
        )

    @cached_property
    def shown(self) -> list[Group]:
        """The groups, with each large output summarised."""
        return [self._summarised(group) if len(group) > 1 else group for group in self.groups]

    @cached_property
    def system_size(self) -> int:
        return size_of([system_of(self.tail)], self.compaction.meter)

    @cached_property
    def room(self) -> int:
        """What the system message leaves. One that takes most of the limit may yet be cut."""
        return max(self.compaction.limit - self.system_size, self.compaction.limit // 4, 0)

    @cached_property
    def request_at(self) -> int | None:
        """Which group is the latest request."""
        places = reversed(range(len(self.groups)))
        return next((at for at in places if self.groups[at][0].role == "user"), None)

    @cached_property
    def digest_entry(self) -> Entry | None:
        return entry_for(self.fold.digest) if self.fold else None

    @cached_property
    def size(self) -> int:
        digest = [[self.digest_entry]] if self.digest_entry else []
        return self.system_size + size_of(digest + self.shown, self.compaction.meter)

    def _summarised(self, group: Group) -> Group:
        lead, *results = group
        # What the agent brought back on purpose must not be put away again at once.
        spared = {call.id for call in lead.calls if call.name in MEMORY_TOOLS}
        return [lead] + [
            result
            if result.message.tool_call_id in spared and not result.archived
            else summarised(result, self.compaction)
            for result in results
        ]

    def plan(self, keep: int) -> "Plan | None":
        """To fold all but the last group, the request and a size of `keep`. None if that is all."""
        cut, meter = len(self.groups) - 1, self.compaction.meter
        keep -= size_of(self.shown[-1:], meter)
        while cut > 0 and (keep := keep - size_of([self.shown[cut - 1]], meter)) >= 0:
            cut -= 1
        return self.plan_to(cut)

    def plan_to(self, cut: int) -> "Plan | None":
        old = [at for at in range(cut) if at != self.request_at]
        return Plan(self, cut, old) if old else None

    def due(self) -> "Plan | None":
        """The fold that `add` should make now, if any."""
        compaction = self.compaction
        if self.size <= compaction.compress_at * compaction.limit or compaction.limit <= 0:
            return None
        if self.tail.ledger.messages < compaction.min_messages:
            return None
        keep, last_two = (
            compaction.recent_size(self.room),
            size_of(self.shown[-2:], compaction.meter),
        )
        if last_two <= self.room - compaction.digest_size(self.room):
            keep = max(keep, last_two)  # a reply makes little sense without its question
        plan = self.plan(keep)
        if plan is None or self.size > compaction.limit:
            return plan
        freed = size_of(plan.shown, compaction.meter)
        # If even this fold would leave the view past the threshold, the limit alone decides.
        in_vain = self.size - freed > compaction.compress_at * compaction.limit
        return None if in_vain or freed < compaction.least_fold_size(self.room) else plan


@dataclass
class Plan:
    """A fold of the groups before `cut`. The latest request is passed over."""

    draft: Draft
    cut: int
    old: list[int]

    @property
    def shown(self) -> list[Group]:
        return [self.draft.shown[at] for at in self.old]

    @cached_property
    def digest(self) -> Digest:
        draft, compaction = self.draft, self.draft.compaction
        tokens = max(_LEAST_NOTES_TOKENS, int(1.2 * self._size))
        previous = draft.fold.digest if draft.fold else None
        groups = [draft.groups[at] for at in self.old]
        return gathered(previous, groups, self._staying(draft.shown), compaction.meter, tokens)

    @property
    def prose_size(self) -> int:
        compaction = self.draft.compaction
        room = body_room(self.digest, compaction.meter, self._size, compaction.preserve_ratio)
        return int(PROSE_SHARE * room)

    def fold(self, prose: str | None = None) -> Fold:
        draft, compaction = self.draft, self.draft.compaction
        digest = self.digest if prose is None else self.digest._replace(prose=prose)
        usual = compaction.usual_digest_size(draft.room)
        digest = written(digest, compaction.meter, self._size, compaction.preserve_ratio, usual)
        later = draft.groups[self.cut :]
        stop = later[0][0].position if later else draft.tail.head.length
        passed = (draft.groups[at][0].position for at in range(self.cut) if at == draft.request_at)
        return Fold(draft.tail.ledger.start, stop, next(passed, None), digest)

    def carried_out(self) -> Draft:
        """The draft after this fold, which is not stored."""
        draft = self.draft
        return Draft(draft.compaction, draft.tail, self.fold(), self._staying(draft.groups))

    @property
    def _size(self) -> int:
        return self.draft.compaction.digest_size(self.draft.room)

    def _staying(self, groups: list[Group]) -> list[Group]:
        request_at = self.draft.request_at
        return [group for at, group in enumerate(groups) if at >= self.cut or at == request_at]


def entry_for(digest: Digest) -> Entry | None:
    return Entry(Message(role="user", parts=(Text(text=digest.text),))) if digest.text else None


def summary_chars(entry: Entry, compaction: Compaction) -> int | None:
    """How long this tool output's summary may be. None if it is shown whole."""
    length = entry.archived.chars if entry.archived else len(entry.message.text)
    most = compaction.max_tool_chars
    if not entry.archived and (most is None or length <= most):
        return None
    return min(most or length, int(compaction.preserve_ratio * length))


def summarised(entry: Entry, compaction: Compaction) -> Entry:
    chars = summary_chars(entry, compaction)
    if chars is None:
        return entry

    def summarise() -> Entry:
        summary = entry.shown_as(entry.message.with_text(output_summary(entry, chars)))
        summary.source = entry
        return summary

    return entry.derive("summary", chars, summarise)
