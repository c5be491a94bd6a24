"""What each kind of view provides. The defaults are those of a view that counts no tokens."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from turnkeep._log.entry import Entry
from turnkeep._log.records import Expansion
from turnkeep._log.tail import Tail
from turnkeep._tokens.encodings import DEFAULT_ENCODING
from turnkeep._tokens.meter import Meter, Tokenizer, meter_for
from turnkeep._tokens.models import is_known_model
from turnkeep._utils.checks import whole_number
from turnkeep._views.providers.passes import for_provider
from turnkeep._views.providers.reasoning import turn_break
from turnkeep.errors import InputError

if TYPE_CHECKING:
    from turnkeep._views.folding import Plan


@dataclass(frozen=True)
class Limits:
    """What is known only when a model is about to be called. Only compact memory has a window.

    Attributes:
        window: The most tokens that the model takes. The smaller of this and `max_tokens` holds.
        reserve: Tokens that the rest of the request takes, such as its prompt and tool schemas.
        model: The model's name. It tells how that model counts tokens and treats its reasoning.
    """

    window: int | None = None
    reserve: int = 0
    model: str | None = None

    def __post_init__(self) -> None:
        if self.window is not None:
            whole_number("window", self.window)
        whole_number("reserve", self.reserve, minimum=0)
        if not isinstance(self.model, str | None):
            raise InputError(f"model must be a name, not {type(self.model).__name__}")


NO_LIMITS = Limits()


class Budget(NamedTuple):
    """What a kind of view limits."""

    limit: int
    unit: str
    folds_past: int | None = None


@dataclass(frozen=True)
class Policy(ABC):
    """A kind of view with its settings. It is immutable, and does no I/O."""

    model: str | None = field(default=None, kw_only=True)
    """The model that is being called, if an adapter knows."""

    counts_tokens = False

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The settings as JSON data, from which the same view can be made again."""

    @abstractmethod
    def needs(self, tail: Tail) -> int:
        """The position from which the view needs every message. It may be before the tail."""

    @abstractmethod
    def view(self, tail: Tail) -> list[Entry]:
        """Pick and shorten the messages, before any provider's rules are applied."""

    def view_for_provider(self, tail: Tail) -> list[Entry]:
        """Return the view as its provider accepts it, and within the limit as that counts."""
        policy, margin = self.calibrated(tail), 0
        view = for_provider(policy.view(tail), tail, self.known_model)
        while self.counts_tokens and _may_have_grown(view):
            if (excess := policy.budget_used(view) - policy.budget.limit) <= 0:
                break
            # In whole steps, so that the view stays as it is from one call to the next.
            step = policy.budget_used(list(turn_break()))
            margin += step * math.ceil(excess / step)
            view = for_provider(self.calibrated(tail, margin).view(tail), tail, self.known_model)
        return view

    def calibrated(self, tail: Tail, provider_margin: int = 0) -> "Policy":
        """The policy whose limit is this one's in the model's own tokens, less the margin."""
        return self

    @property
    def known_model(self) -> str | None:
        """The model's name, from an adapter or from `tokenizer`, if its family is a known one."""
        names = self.model, self.tokenizer
        return next(
            (name for name in names if isinstance(name, str) and is_known_model(name)), None
        )

    @property
    @abstractmethod
    def budget(self) -> Budget: ...

    @abstractmethod
    def budget_used(self, view: list[Entry]) -> int: ...

    @property
    def tokenizer(self) -> Tokenizer:
        return DEFAULT_ENCODING

    @property
    def token_meter(self) -> Meter:
        return meter_for(DEFAULT_ENCODING)

    def within(self, limits: Limits) -> "Policy":
        return self if limits.model in (None, self.model) else replace(self, model=limits.model)

    def fold_due(self, tail: Tail) -> "Plan | None":
        """The fold that `add` should make now, if any."""
        return None

    def expansion(
        self, named: Sequence[Entry], nearby: Sequence[Entry], turns: int
    ) -> Expansion | None:
        """The record that brings the named messages back into views, if these can hold them."""
        return None

    def archived_summary(self, entry: Entry) -> str | None:
        """The text to store for an output that goes to an archive. None if it is stored whole."""
        return None


def _may_have_grown(view: list[Entry]) -> bool:
    return any(
        "placeholder" in entry.changes or "adapted" in entry.changes
        for entry in view
        if entry.changes
    )
