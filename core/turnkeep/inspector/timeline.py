"""The views of a session, from one pass over its log. Only stored text is read."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from turnkeep._log.entry import Entry
from turnkeep._log.log import retrying
from turnkeep._log.records import Erasure, Fold, Forgotten, Record, Restart, Rewind, ViewSettings
from turnkeep._log.replay import head_after, moments
from turnkeep._log.tail import EMPTY_TAIL, Tail
from turnkeep._session.reading import policy_at
from turnkeep._tokens.meter import Meter
from turnkeep._views.policy import Policy
from turnkeep.errors import BudgetError
from turnkeep.inspector.breaks import cached_cards, causes_of_break
from turnkeep.inspector.cards import Deck
from turnkeep.inspector.moment import Moment, Situation
from turnkeep.inspector.profile import ProfileHistory
from turnkeep.inspector.reasons import branch_changes, exceptions, limits_of
from turnkeep.memories.base import Memory, session_of

# Inside one large `add` nothing is folded yet, so each view there costs a digest of its own, and
# no model ever saw it. Once such digests have gone through this many messages, we pass them over.
_MOST_MESSAGES_REDIGESTED = 20_000


class Timeline:
    def __init__(self, memory: Memory, meter: Meter | None = None) -> None:
        self._session = session_of(memory)
        log = self._session.log
        head, self._records = retrying(lambda: (head := log.head(), list(log.scan(head))))
        self._empty = EMPTY_TAIL._replace(head=head._replace(length=0))  # items' ids need the head
        self._entries = [record for record in self._records if isinstance(record, Entry)]
        self._deck = deck = Deck(self._entries, meter or self._session.policy.token_meter)
        self._erasures = [
            (position, range(record.start, record.stop))
            for position, record in enumerate(self._records)
            if isinstance(record, Erasure)
        ]
        self._forgotten_notes = [
            range(record.position + 1, position + 1)
            for position, record in enumerate(self._records)
            if isinstance(record, Forgotten) and not record.stop
        ]
        """The lengths of the log at which views showed a note whose text is now gone."""
        self.transcript = deck.cards.copy()
        self.cards = deck.cards
        """Grows as the moments are gone through."""
        self.profile = ProfileHistory(deck)
        """So does this."""
        self.exceptions = exceptions(self._entries)
        self.rewinds: dict[int, list[int]] = {}
        """For a message, where the rewinds are that abandoned it and put it back, in turn."""
        for position, start, stop in branch_changes(self._records):
            for index in range(deck.index_of(start), deck.index_of(stop)):
                self.rewinds.setdefault(index, []).append(position)

    def calls(self) -> list[int]:
        """The log's length at each call of a model, which is before each reply, and at its end."""
        lengths = [
            entry.position
            for before, entry in pairwise([None, *self._entries])
            if entry and entry.role == "assistant" and not self._awaits_results(before, entry)
        ]
        return [*lengths, len(self._records)]

    def after_each_message(self) -> list[int]:
        """The log's length while it had 0, 1, 2… messages."""
        return list(accumulate(map(len, moments(self._records))))

    def moments(self, lengths: Iterable[int]) -> Iterator[Moment]:
        """The moment at which the log had each of these lengths, which must be in order."""
        tail, policy, settings = self._empty, self._session.policy, None
        seen, before = 0, None
        redigested, passing_over = 0, False
        for length in lengths:
            is_latest = length == len(self._records)
            if is_latest or any(map(_shortens_the_tail, self._records[seen:length])):
                passing_over = False
            seen = length
            if passing_over:
                continue
            unread = self._records[tail.head.length : length]
            tail = tail.extended(unread, head_after(tail.head, unread))
            if is_latest or tail.ledger.settings != settings:
                settings = tail.ledger.settings
                policy = policy_at(self._session, tail, is_latest=is_latest)
            tail, start = tail.completed(policy.needs, lambda a, b: self._records[a:b])
            tail = tail.trimmed(start)
            moment = self._moment(tail, policy)
            yield self._compared(before, moment) if before else moment
            before = moment
            if moment.messages < len(tail.entries) and policy.calibrated(tail).fold_due(tail):
                redigested += len(tail.entries)
                passing_over = redigested > _MOST_MESSAGES_REDIGESTED

    def fate_outside_view(self, index: int, moment: Moment) -> str:
        """What had become of a message that the moment's view does not hold."""
        if bisect_left(self.rewinds.get(index, []), moment.length) % 2:
            return "abandoned"
        if index < moment.situation.start:
            return "restart"
        return self.exceptions.get(index) or next(fate for to, fate in moment.cuts if index < to)

    def _awaits_results(self, before: Entry | None, entry: Entry) -> bool:
        """No model is called between a tool call and its results."""
        if not before or not before.calls:
            return False
        between = self._records[before.position : entry.position]
        return not any(isinstance(record, Rewind | Restart) for record in between)

    def _moment(self, tail: Tail, policy: Policy) -> Moment:
        is_latest = tail.head.length == len(self._records)
        deck, tail = self._deck, self._session.prepared(tail, policy, is_latest=is_latest)
        try:
            view, error = policy.view_for_provider(tail), ""
        except BudgetError as refusal:
            view, error = [], str(refusal)
        numbers = deck.numbers(view, tail.recalls)
        calibrated = policy.calibrated(tail)
        self.profile.observe(tail, calibrated, numbers)
        gauges, cuts = limits_of(calibrated, tail, view)
        return Moment(
            length=tail.head.length,
            at=deck.index_of(tail.head.length),
            view=numbers,
            messages=len(view),
            tokens=deck.size_of(numbers),
            digest_tokens=deck.size_of([each for each in numbers if deck.cards[each].covers]),
            gauges=gauges,
            folds_past=calibrated.budget.folds_past,
            cuts=[(deck.index_of(position), fate) for position, fate in cuts],
            situation=self._situation(tail, policy, view, error),
        )

    def _situation(self, tail: Tail, policy: Policy, view: list[Entry], error: str) -> Situation:
        index_of, ledger = self._deck.index_of, tail.ledger
        erased_later = [erased for at, erased in self._erasures if at >= tail.head.length]
        return Situation(
            settings=tuple(self._session.stored_settings(policy).items()),
            folds=ledger.folds,
            model_limit=policy.budget.limit,
            start=index_of(ledger.start),
            pinned=tuple(index_of(pin.position) for pin in ledger.pins),
            expanded=tuple((index_of(it.start), index_of(it.stop)) for it in ledger.expansions),
            remade=any(tail.head.length in lengths for lengths in self._forgotten_notes)
            or any(
                tail.fold_position != ledger.fold or any(each.position in erased for each in view)
                for erased in erased_later
            ),
            error=error,
        )

    def _compared(self, before: Moment, moment: Moment) -> Moment:
        """The moment with what a provider could have cached, and why that is not more."""
        records = self._records[before.length : moment.length]
        count = cached_cards(before, moment, self._deck, records)
        moment = moment._replace(
            cached_cards=count, cached_tokens=self._deck.size_of(moment.view[:count])
        )
        if count == len(before.view):
            return moment
        return moment._replace(causes=causes_of_break(before, moment, self.cards, records))


def _shortens_the_tail(record: Record) -> bool:
    if isinstance(record, Fold):
        return not record.erased
    return isinstance(record, Restart | Rewind | ViewSettings)
