"""The policy for the settings that a log records."""

from typing import Any

from turnkeep.errors import StoreError
from turnkeep.tokens.meter import Tokenizer
from turnkeep.views.compact import DigestThenRecent
from turnkeep.views.compaction import Compaction
from turnkeep.views.exchanges import LastExchanges
from turnkeep.views.policy import Policy
from turnkeep.views.turns import LastTurns


def policy_from(settings: dict[str, Any], own_tokenizer: Tokenizer) -> Policy:
    """`own_tokenizer` stands in for a tokenizer function, which the log can't hold."""
    values = dict(settings)
    match values.pop("memory"):
        case "buffer" | "window":
            return LastExchanges(**values)
        case "turns":
            return LastTurns(**values)
        case "compact":
            values["tokenizer"] = values["tokenizer"] or own_tokenizer
            return DigestThenRecent(Compaction(**values))
    raise StoreError("this session is of an unknown kind of memory; upgrade turnkeep")
