"""Stores a fold when one is due, and reports it."""

import time
from collections.abc import Awaitable, Hashable
from contextlib import suppress
from dataclasses import astuple

from turnkeep._digest.stored import prose_of
from turnkeep._log.log import LogEnded
from turnkeep._log.refs import ref_to
from turnkeep._log.tail import Tail
from turnkeep._session.reports import FoldReport, span
from turnkeep._session.session import Session, after_storing, logger
from turnkeep._session.summarizing import summarize_later, summary_for
from turnkeep._utils.forking import PerProcess
from turnkeep._utils.threads import call_with_timeout
from turnkeep._views.compact import compaction_of
from turnkeep._views.folding import Plan
from turnkeep._views.policy import Policy

# The logs that this process is folding now. Adds that come meanwhile need not fold them too.
_in_progress = PerProcess(dict[Hashable, Plan])


def fold_if_due(session: Session, policy: Policy, tail: Tail) -> Tail:
    """Returns the tail after the fold, or else the one given, with all that a view needs."""
    log, in_progress = session.log, _in_progress.get()
    with suppress(LogEnded):
        if tail.start > tail.folded_to or tail.missing():
            tail = log.completed(tail, policy.needs)
        whole = session.prepared(tail, policy)
        plan = policy.calibrated(tail).fold_due(whole)
        if plan and in_progress.setdefault(log.cache_key, plan) is plan:
            try:
                return _fold(session, policy, tail, plan) or tail
            finally:
                del in_progress[log.cache_key]
        if (fold := tail.fold) and fold.profile is None and _keeps_profile(policy):
            # An earlier release made it. With its items stored, no reader has to find them again.
            fold = fold._replace(profile=whole.profile.folded, replaces=tail.ledger.fold)
            return log.append_derived(tail, fold, policy.needs) or tail
    return tail


def _keeps_profile(policy: Policy) -> bool:
    compaction = compaction_of(policy)
    return bool(compaction and compaction.profile)


def _fold(session: Session, policy: Policy, tail: Tail, plan: Plan) -> Tail | None:
    started = time.monotonic()
    with span("fold") as attributes:
        summary = summary_for(session, tail, plan)
        summarized = summary.until > prose_of(tail.fold)[1]
        previous, in_force = tail.fold_position, tail.ledger.fold
        fold = plan.fold(summary.prose, summary.until)._replace(
            previous=previous, replaces=None if previous == in_force else in_force
        )
        if (after := session.log.append_derived(tail, fold, policy.needs)) is None:
            return None
        covered = fold.entry.covers if fold.entry else range(fold.start, max(fold.stop, 1))
        before, now = (_size(policy, each) for each in (tail, after))
        attributes.update(tokens_before=before, tokens_after=now, summarized=summarized)
    if session.settings.background and session.settings.summarizer:
        summarize_later(session, plan)
    refs, seconds = ref_to(covered[0], covered[-1]), time.monotonic() - started
    report = FoldReport(session.address.session_id, refs, before, now, seconds, summarized)
    logger.info("Session %r folded %s: %d to %d tokens in %.3f s.", *astuple(report)[:5])
    if on_fold := session.settings.on_fold:
        with after_storing("call on_fold"):
            if isinstance(result := on_fold(report), Awaitable):
                call_with_timeout(lambda: result, session.settings.summarizer_timeout)
    return after


def _size(policy: Policy, tail: Tail) -> int:
    """Of all that a view of this tail has to hold, before anything is cut to fit."""
    fold = tail.fold
    older = [*tail.systems, fold and fold.entry, fold and tail.entry(fold.request)]
    entries = [*filter(None, older), *tail.since(tail.folded_to)]
    return sum(entry.whole_size(policy.token_meter) for entry in entries)
