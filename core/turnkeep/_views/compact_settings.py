"""The settings of compact memory, and the sizes that follow from them."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from turnkeep._tokens.encodings import DEFAULT_ENCODING, encoding_name
from turnkeep._tokens.meter import CHARACTERS, ESTIMATE, Meter, Tokenizer, meter_for
from turnkeep._utils.checks import positive_number, show, whole_number
from turnkeep._utils.lazy import lazy
from turnkeep._views.profile import ProfileBudget
from turnkeep.errors import InputError

DEFAULT_MAX_TOKENS = 32_000

SummarizeOutputs = Literal["at_fold", "at_once"]

# Shares of the size at which a view is folded.
_DIGEST_SHARE = 0.46
_RECENT_SHARE = 0.15
_STEPS_SHARE = 0.21  # more in a tool loop, up to _STEPS
_LEAST_FOLD, _LEAST_FOLD_WITH_TOOLS = 0.5, 0.68
_STEPS = 3000  # in tokens: an agent's steps are no larger where the room is
_LEAST_DIGEST = 1500  # in tokens, as the digest's share of a small room
_TALK_SHARE, _LEAST_TALK = 0.55, 950  # of a digest, and in tokens

# The fields that a settings record holds under their own names. It also has `prompt_tokens`.
_STORED = (
    *("max_tokens", "reserve", "compress_at", "min_messages", "preserve_ratio", "max_tool_chars"),
    *("summarize_outputs", "count_tokens", "fallback_chars", "tokenizer", "profile", "window"),
)
_STORED_PROMPT_TOKENS = "spoken_for"


@dataclass(frozen=True)
class CompactSettings:
    max_tokens: int | None = None
    reserve: int = 0
    compress_at: float = 0.7
    min_messages: int = 5
    preserve_ratio: float = 0.3
    max_tool_chars: int | None = 2000
    summarize_outputs: SummarizeOutputs = "at_fold"
    count_tokens: bool = True
    fallback_chars: int = 1000
    tokenizer: Tokenizer = DEFAULT_ENCODING
    profile: bool | Literal["scope"] = True
    window: int | None = None
    """The model's window, known only at run time."""
    prompt_tokens: int = 0
    """Tokens taken by the prompt around the view, known only at run time."""
    token_ratio: float = 1
    """How many tokens the model counts for each that is counted here."""
    provider_margin: int = 0
    """Room kept for what a provider's rules add to the view."""
    model: str | None = None
    """The model, if it counts attachments in a way of its own."""

    def __post_init__(self) -> None:
        for field in ("max_tokens", "max_tool_chars", "window"):
            if getattr(self, field) is not None:
                whole_number(field, getattr(self, field))
        whole_number("reserve", self.reserve, minimum=0)
        whole_number("reserve", self.prompt_tokens, minimum=0)
        whole_number("min_messages", self.min_messages, minimum=0)
        whole_number("fallback_chars", self.fallback_chars)
        positive_number("compress_at", self.compress_at, maximum=1)
        positive_number("preserve_ratio", self.preserve_ratio, maximum=1)
        if self.summarize_outputs not in get_args(SummarizeOutputs):
            given = show(self.summarize_outputs)
            raise InputError(f'summarize_outputs must be "at_fold" or "at_once", not {given}')
        if not isinstance(self.count_tokens, bool):
            raise InputError(f"count_tokens must be True or False, not {show(self.count_tokens)}")
        if not isinstance(self.profile, bool) and self.profile != "scope":
            raise InputError('profile must be True, False or "scope"')
        if self.max_tokens is not None and self.reserve >= self.max_tokens:
            raise InputError(f"reserve ({self.reserve}) must be less than max_tokens")
        if isinstance(self.tokenizer, str):
            encoding_name(self.tokenizer)
        elif not callable(self.tokenizer):
            raise InputError(f"tokenizer must be a name or a function, not {show(self.tokenizer)}")

    @classmethod
    def from_stored(cls, values: dict[str, Any]) -> "CompactSettings":
        values = {"summarize_outputs": "at_once", "profile": False, **values}  # as in older formats
        fields = {name: values[name] for name in _STORED if name in values}
        return cls(**fields, prompt_tokens=values.get(_STORED_PROMPT_TOKENS, 0))

    @lazy
    def stored(self) -> dict[str, Any]:
        """A tokenizer function can't be stored, and is written as None."""
        values = {name: getattr(self, name) for name in _STORED}
        values[_STORED_PROMPT_TOKENS] = self.prompt_tokens
        return values | {"tokenizer": self.tokenizer if isinstance(self.tokenizer, str) else None}

    @lazy
    def token_meter(self) -> Meter:
        tokenizer, meter = self.tokenizer, ESTIMATE
        if self.count_tokens:
            meter = meter_for(encoding_name(tokenizer) if isinstance(tokenizer, str) else tokenizer)
        return meter.for_model(self.model, self.token_ratio)

    @lazy
    def meter(self) -> Meter:
        """What `limit` is measured with."""
        return CHARACTERS if self._is_in_characters else self.token_meter

    @lazy
    def limit(self) -> int:
        if self._is_in_characters:
            return self.fallback_chars - self.provider_margin
        given = [size for size in (self.max_tokens, self.window) if size is not None]
        allowed = min(given, default=DEFAULT_MAX_TOKENS) - self.reserve
        return int(allowed / self.token_ratio) - self.prompt_tokens - self.provider_margin

    @lazy
    def profile_budget(self) -> ProfileBudget:
        """Chooses the profile's items."""
        return ProfileBudget(self.meter, self.limit)

    @property
    def limit_in_words(self) -> str:
        if self._is_in_characters:
            return f"a limit of {self.limit:,} characters"
        taken = self.reserve + self.prompt_tokens
        less = f", less {taken:,} for the prompt, tool schemas and reserve," if taken else ""
        given = min(filter(None, (self.max_tokens, self.window)), default=DEFAULT_MAX_TOKENS)
        return f"a limit of {given:,} tokens{less}"

    def digest_size(self, room: int) -> int:
        """The most that a digest takes of the room for the conversation.

        A task needs some values in any window, so a small one goes largely to the digest.
        """
        return int(self.compress_at * min(room, max(_LEAST_DIGEST, _DIGEST_SHARE * room)))

    def talk_size(self, room: int, profile: int) -> int:
        """The most that earlier talk takes of a digest. What the profile holds counts as such."""
        least = _LEAST_TALK * (3 if self.meter is CHARACTERS else 1)
        size = max(least, int(_TALK_SHARE * self.digest_size(room)))
        return max(size // 4, size - profile)

    def recent_size(self, room: int, *, in_tool_loop: bool = False) -> int:
        """How much a fold leaves verbatim. An agent works from its latest steps, and needs more."""
        steps = min(_STEPS_SHARE * room, _STEPS) if in_tool_loop else 0
        return int(self.compress_at * (_RECENT_SHARE * room + steps))

    def least_fold_size(self, room: int, *, uses_tools: bool) -> int:
        """A fold breaks the provider's cache and may call a model, so it must free this much."""
        return int(
            self.compress_at * room * (_LEAST_FOLD_WITH_TOOLS if uses_tools else _LEAST_FOLD)
        )

    @property
    def _is_in_characters(self) -> bool:
        return not self.count_tokens and self.max_tokens is None and self.window is None
