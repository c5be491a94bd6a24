"""A linear model that tells a sentence's kind and topic. `training/train.py` makes its weights."""

import math
import re
import zlib
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from turnkeep._sentences.features import LONGEST, SLOT_BITS, features

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

KINDS = ("rule", "fact", "change", "task", "revise", "ask", "back", "chat")
TOPICS = (
    *("language", "format", "tone", "name", "contact", "diet", "health", "home", "work"),
    *("family", "pet", "schedule", "money", "travel", "tech", "code", "taste", "other"),
)
LANGUAGES = ("en", "de", "es", "fr", "pt", "ru", "zh", "ja", "ko", "other")
COLUMNS = len(KINDS) + len(TOPICS) + len(LANGUAGES)
UNIT = 10
"""The stored weight that stands for 1."""

_LEAST_FAMILIAR = 0.15  # of a sentence's features
_CLEAR_LEAD = 1.5  # of a topic over the next
_LEAST_LEAD = 1  # of a learnt language over `other`
# Not a name, and with a letter that none of the learnt languages has.
_FOREIGN_WORD = re.compile(r"\b[a-zа-я]*+[іїєґўјљњћђżłąęśźőűșțăığşåøčřěžšơưđ]")


class Reading(NamedTuple):
    """How probable each kind of sentence is. They add up to 1."""

    rule: float
    """A standing instruction to the assistant."""
    fact: float
    """A lasting fact or preference of the user's."""
    change: float
    """Takes back or alters a rule, a fact or a taste."""
    task: float
    """An instruction or constraint for the job at hand only."""
    revise: float
    """Corrects a one-off: "Make it Thursday"."""
    ask: float
    """A question or a request."""
    back: float
    """Asks about what was said earlier."""
    chat: float
    """Small talk, passing states, opinions, and statements about others or the world."""
    topic: str
    """One of `TOPICS`. It means something only for a rule, a fact or a change."""
    is_on_topic: bool
    """Whether its words point clearly to that topic."""
    language: str
    """One of `LANGUAGES`."""

    @property
    def is_known(self) -> bool:
        """Whether it seems to be in a language that was learnt. If not, the rest is a guess."""
        return self.language != "other"

    @property
    def kind(self) -> str:
        """The most probable kind."""
        return max(KINDS, key=lambda kind: getattr(self, kind))

    @property
    def standing(self) -> float:
        """How probably it lays down or changes something that lasts."""
        return self.rule + self.fact + self.change


def classify(sentence: str) -> Reading:
    """Reads one sentence, or the start of a very long one. Every machine gives the same answer."""
    row_of, weights = _model()
    slots, tokens, _ = features(sentence)
    rows = row_of[slots]
    sums: list[int] = weights.take(rows, axis=0).sum(axis=0, dtype="int32").tolist()
    kinds, topics = sums[: len(KINDS)], sums[len(KINDS) : -len(LANGUAGES)]
    languages = sums[-len(LANGUAGES) :]

    scale, top = UNIT * spread(tokens), max(kinds)
    odds = [math.exp((each - top) / scale) for each in kinds]
    total = sum(odds)
    *_, second, best = sorted(topics)
    language = max(languages[:-1])
    is_learnt = (
        language - languages[-1] >= _LEAST_LEAD * scale
        and len(rows.nonzero()[0]) >= _LEAST_FAMILIAR * len(rows)
        and (sentence.isascii() or not _FOREIGN_WORD.search(sentence, 0, LONGEST))
    )
    return Reading._make(
        [
            *[round(each / total, 3) for each in odds],
            TOPICS[topics.index(best)],
            best - second >= _CLEAR_LEAD * scale,
            LANGUAGES[languages.index(language)] if is_learnt else "other",
        ]
    )


def spread(tokens: int) -> float:
    """What a sentence's sums are divided by, so that length alone does not make the model sure."""
    return math.sqrt(tokens + 4)


@cache
def _model() -> "tuple[NDArray[np.uint32], NDArray[np.int8]]":
    """Each slot's row, and the rows of weights. Row 0 is all zeros, for what was never seen.

    The file holds the gaps between the slots in use, and then the weights, column by column.
    """
    import numpy as np

    data = zlib.decompress(files(__package__).joinpath("weights.bin").read_bytes())
    count = len(data) // (2 + COLUMNS)
    row_of = np.zeros(2**SLOT_BITS, np.uint32)
    row_of[np.frombuffer(data, "<u2", count).cumsum()] = np.arange(1, count + 1)
    weights = np.zeros((count + 1, COLUMNS), np.int8)
    weights[1:] = np.frombuffer(data, np.int8, offset=2 * count).reshape(COLUMNS, count).T
    return row_of, weights
