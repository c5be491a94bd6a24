"""One session: its log, its settings, and the tail that its views are made from."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from turnkeep._log.address import Address
from turnkeep._log.archiving import restored
from turnkeep._log.log import SessionLog
from turnkeep._log.records import Record
from turnkeep._log.tail import RecordHashes, Tail
from turnkeep._messages.incoming import Redact
from turnkeep._messages.summary_request import Summarizer
from turnkeep._search import Embedder
from turnkeep._search.sources import with_recalled_text
from turnkeep._session.last_view import LastView
from turnkeep._session.live_text import LiveText
from turnkeep._session.reports import FoldReport
from turnkeep._session.sharing import with_profile
from turnkeep._tokens.meter import Meter
from turnkeep._utils.checks import (
    MAX_TTL_SECONDS,
    optional_function,
    optional_model_function,
    positive_number,
    show,
)
from turnkeep._views.policy import Policy
from turnkeep.errors import InputError, StoreError, TurnkeepError
from turnkeep.stores.protocol import Head

logger = logging.getLogger("turnkeep")


@dataclass(frozen=True)
class Settings:
    kind: str
    policy: Policy
    ttl: float | None = None
    """None keeps the session's own, and False removes that."""
    redact: Redact | None = None
    summarizer: Summarizer | None = None
    summarizer_timeout: float = 30
    archive: str | None = None
    redact_roles: tuple[str, ...] = ("user",)
    recall: bool | Literal["scope"] = False
    embedder: Embedder | None = None
    background: bool = False
    on_fold: Callable[[FoldReport], object] | None = None

    def __post_init__(self) -> None:
        if self.ttl is not None and self.ttl is not False:
            positive_number("ttl", self.ttl, MAX_TTL_SECONDS)
        optional_function("redact", self.redact)
        optional_function("on_fold", self.on_fold)
        optional_model_function("summarizer", self.summarizer)
        optional_model_function("embedder", self.embedder)
        if not isinstance(self.recall, bool) and self.recall != "scope":
            raise InputError('recall must be True, False or "scope"')
        if not isinstance(self.background, bool):
            raise InputError(f"background must be True or False, not {show(self.background)}")
        positive_number("summarizer_timeout", self.summarizer_timeout)


class TokenTotal:
    """The size of all of a log's messages. Each call reads only those that came since the last."""

    def __init__(self) -> None:
        self._counted: tuple[Head, RecordHashes, int, int] | None = None

    def of(self, log: SessionLog, tail: Tail, meter: Meter) -> int:
        start = total = 0
        if self._counted:
            head, hashes, erasure, total_then = self._counted
            is_same = hashes == tail.hashes or log.still_holds(head, hashes)
            if is_same and erasure == tail.ledger.erasure:
                start, total = head.length, total_then
        total += sum(entry.whole_size(meter) for entry in log.entries(tail.head, start))
        self._counted = tail.head, tail.hashes, tail.ledger.erasure, total
        return total


@dataclass(frozen=True, eq=False, repr=False)
class Session:
    address: Address
    log: SessionLog
    settings: Settings
    live_text: LiveText = field(default_factory=LiveText)
    last_view: LastView = field(default_factory=LastView)
    token_total: TokenTotal = field(default_factory=TokenTotal)

    def __post_init__(self) -> None:
        self.log.holders.add(self.live_text, self.last_view)

    def with_settings(self, **changes: Any) -> "Session":
        return replace(self, settings=replace(self.settings, **changes))

    @property
    def policy(self) -> Policy:
        return self.settings.policy

    def stored_settings(self, policy: Policy | None = None) -> dict[str, Any]:
        """What the log records of the settings: all that is needed to make the same views."""
        return {"memory": self.settings.kind, **(policy or self.policy).settings}

    def stored_tail(self) -> Tail:
        return self.log.tail(self.policy.needs)

    def append(self, tail: Tail, record: Record) -> Head:
        """Store a record that is no message. It sets no expiry, unless it begins the log."""
        needs = self.policy.needs
        if tail.head.generation:
            return self.log.append(tail, [record], needs)[0]
        return self.log.append(tail, [record], needs, self.stored_settings(), self.settings.ttl)[0]

    def tail(self) -> Tail:
        """All that a view needs, with the live text of a request that is still open."""
        return self.live_text.shown_in(self.prepared(self.stored_tail(), self.policy))

    def prepared(
        self, tail: Tail, policy: Policy, *, is_latest: bool = True, recheck: bool = False
    ) -> Tail:
        """The tail with all else that its view shows, since a view does no I/O of its own.

        The keywords are those of `with_profile`.
        """
        tail = with_profile(self.log, policy, tail, is_latest=is_latest, recheck=recheck)
        return with_recalled_text(self.log, _with_archived(tail, policy))


def _with_archived(tail: Tail, policy: Policy) -> Tail:
    """Fetch the archived outputs that a view may show whole."""
    wanted = [
        entry for span in tail.ledger.kept_spans() for entry in tail.between(span.start, span.stop)
    ]
    if policy.settings.get("summarize_outputs") == "at_fold":
        wanted += tail.since(tail.folded_to)
    for entry in wanted:
        if entry.archived and not entry.whole:
            try:
                entry.whole = restored(entry)
                if tail.derived:
                    tail.derived.clear()
            except StoreError as error:  # an archive that is down must not stop the chat
                logger.warning("An archived output is shown abridged: %s", error)
    return tail


@contextmanager
def after_storing(action: str, done: str = "stored") -> Iterator[None]:
    """For work after an append. An error here would make the caller add the messages twice."""
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, TurnkeepError) else type(error).__name__
        logger.warning("The messages are %s, but turnkeep could not %s: %s", done, action, cause)
