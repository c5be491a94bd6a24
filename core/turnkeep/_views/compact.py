"""The view of compact memory: a digest, what was brought back, then recent messages verbatim."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from turnkeep._digest.outputs import outline_of
from turnkeep._log.entry import Entry
from turnkeep._log.records import Expansion
from turnkeep._log.tail import Tail
from turnkeep._tokens.meter import CHARACTERS, Meter, Tokenizer
from turnkeep._tokens.models import reads_large_images
from turnkeep._tokens.ratio import ratio_in_force
from turnkeep._views.compact_settings import CompactSettings
from turnkeep._views.draft import Draft
from turnkeep._views.expansions import expansion_of
from turnkeep._views.fitting import fit_to_limit
from turnkeep._views.folding import Plan, fold_due, with_all_folded, with_unstored_fold
from turnkeep._views.large_outputs import summary_chars
from turnkeep._views.policy import NO_LIMITS, Budget, Limits, Policy
from turnkeep._views.shrink import size_of
from turnkeep.errors import BudgetError

_MARK_CHARS = 60  # left for the line that a view puts above an archived output's summary


@dataclass(frozen=True)
class DigestThenRecent(Policy):
    compaction: CompactSettings
    counts_tokens = True

    @property
    def settings(self) -> dict[str, Any]:
        stored = self.compaction.stored
        return stored | {"model": self.model} if self.model else stored

    @property
    def budget(self) -> Budget:
        compaction = self.compaction
        unit = "characters" if compaction.meter is CHARACTERS else "tokens"
        return Budget(compaction.limit, unit, int(compaction.compress_at * compaction.limit))

    def budget_used(self, view: list[Entry]) -> int:
        return size_of([view], self.compaction.meter)

    @property
    def tokenizer(self) -> Tokenizer:
        return self.compaction.tokenizer

    @property
    def token_meter(self) -> Meter:
        return self.compaction.token_meter

    def within(self, limits: Limits) -> Policy:
        if limits == NO_LIMITS:
            return self
        window = limits.window or self.compaction.window
        compaction = replace(self.compaction, window=window, prompt_tokens=limits.reserve)
        return DigestThenRecent(compaction, model=limits.model or self.model)

    def calibrated(self, tail: Tail, provider_margin: int = 0) -> Policy:
        ratio, learned = 1.0, tail.ledger.token_ratio
        if isinstance(self.tokenizer, str):  # a function is taken to be exact
            ratio = ratio_in_force(learned, self.model, self.known_model)
        model = self.known_model or (learned.model if learned else None)
        if ratio == 1 and not provider_margin and not reads_large_images(model):
            return self
        compaction = replace(
            self.compaction, token_ratio=ratio, provider_margin=provider_margin, model=model
        )
        return replace(self, compaction=compaction)

    def fold_due(self, tail: Tail) -> Plan | None:
        return fold_due(self.compaction, tail)

    def expansion(
        self, named: Sequence[Entry], nearby: Sequence[Entry], turns: int
    ) -> Expansion | None:
        return expansion_of(named, nearby, turns, self.compaction)

    def archived_summary(self, entry: Entry) -> str | None:
        compaction = self.compaction
        if compaction.max_tool_chars is None and entry.size(compaction.meter) > compaction.limit:
            compaction = replace(compaction, max_tool_chars=max(1, compaction.limit))
        chars = summary_chars(entry, compaction)
        return outline_of(entry.message.text).write(chars - _MARK_CHARS) if chars else None

    def needs(self, tail: Tail) -> int:
        return tail.folded_to

    def view(self, tail: Tail) -> list[Entry]:
        draft = Draft.of(self.compaction, tail)
        if draft.size > self.compaction.limit:
            draft = with_unstored_fold(draft)
        # The last group may have so many calls, or such long reasoning, that no cut is enough.
        view = fit_to_limit(draft)
        if view is None:
            view = fit_to_limit(with_all_folded(draft))
        if view is None:
            pins = " that has the pinned messages; unpin some" if draft.pins else ""
            limit = self.compaction.limit_in_words
            raise BudgetError(f"{limit} is too small for any valid view{pins}")
        return view


def compaction_of(policy: Policy) -> CompactSettings | None:
    return policy.compaction if isinstance(policy, DigestThenRecent) else None
