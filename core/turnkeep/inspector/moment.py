"""A session at one length of its log."""

from typing import Any, NamedTuple

from turnkeep.inspector.reasons import Cut, Gauge


class Situation(NamedTuple):
    """What holds for many moments in a row. Messages go by their index in the transcript."""

    settings: tuple[tuple[str, Any], ...]
    folds: int
    model_limit: int
    """The limit as the model counts. A gauge has a lower one where it counts more than we do."""
    start: int
    """The first message since the last restart."""
    pinned: tuple[int, ...]
    expanded: tuple[tuple[int, int], ...]
    """The ranges that `expand` brought back."""
    remade: bool
    """Whether erasing or forgetting has since changed the view from what it was."""
    error: str


class Moment(NamedTuple):
    length: int
    """How many records the log had."""
    at: int
    """How many of them were messages."""
    view: list[int]
    """The numbers of its cards."""
    messages: int
    tokens: int
    digest_tokens: int
    gauges: list[Gauge]
    folds_past: int | None
    cuts: list[Cut]
    """By index in the transcript."""
    situation: Situation
    cached_cards: int = 0
    cached_tokens: int = 0
    """How much of the view's start is as it was at the moment before."""
    causes: tuple[str, ...] = ()
    """If the view before is not all there, the keys of `glossary.CAUSES` that say why."""
