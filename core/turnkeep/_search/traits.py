"""What the index notes of a passage besides its terms, such as that it takes something back."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from turnkeep._search.passages import spans
from turnkeep._search.terms import words_in
from turnkeep._search.vocabulary import CHANGING, REVISING
from turnkeep._search.wrapping import unwrapped
from turnkeep._sentences import classify, sentence_spans
from turnkeep._sentences.model import TOPICS
from turnkeep._utils.text import UNSPACED

ASKS = 1
"""It ends with a question mark."""
LISTS = 2
"""It has an item of a list in a reply."""
WRAPPING = 4
"""It is in a user's message, but an application put it there."""
OPENS = 8
"""It is the first that the user typed in its message. The traits below are also only theirs."""
CURT, SHORT = 16, 32
REVISES = 64
"""It corrects something, lasting or not."""
LASTS = 128
"""It lays down or changes a rule or a lasting fact."""
CHANGES = 256
"""It takes such a thing back."""

_CURT_CHARS, SHORT_CHARS = 70, 160
_MOST_PASSAGES_READ, _MOST_SENTENCES_READ = 4, 6  # by the model, of a message and of a passage
_PROBABLE, _ALL_BUT_SURE = 0.5, 0.85
_QUESTION_MARKS = ("?", "？", "؟")
_LIST_ITEM = re.compile(r"^[ *#]{0,6}(?:\d{1,3}[.)、]|[-*•] |\|)", re.MULTILINE)
_UNSPACED = re.compile(f"[{UNSPACED}]")


class Traits(NamedTuple):
    start: int
    stop: int
    traits: int = 0
    topics: int = 0
    """A bit for each topic on which it says something lasting."""


def passages_of(text: str, role: str) -> list[Traits]:
    """The passages of a message, of which there is at least one."""
    if role == "user":
        return list(_users_passages(text)) or [Traits(0, 0)]
    passages = []
    for start, stop in spans(text):
        traits = ASKS * text.endswith(_QUESTION_MARKS, start, stop)
        if role == "assistant" and _LIST_ITEM.search(text[start:stop]):
            traits |= LISTS
        passages.append(Traits(start, stop, traits))
    return passages or [Traits(0, 0)]


def _users_passages(text: str) -> Iterator[Traits]:
    typed, cuts = unwrapped(text), list(spans(text))
    if len(cuts) > 1:  # much wrapping shares no passage with what the user typed
        start = typed[0][0] if typed[0][0] > SHORT_CHARS else 0
        stop = typed[-1][1] if len(text) - typed[-1][1] > SHORT_CHARS else len(text)
        cuts = [*spans(text, 0, start), *spans(text, start, stop), *spans(text, stop)]
    first = 0
    for number, (start, stop) in enumerate(cuts):
        while first < len(typed) and typed[first][1] <= start:
            first += 1
        own = typed[first : bisect_left(typed, (stop, 0))]
        words = "\n".join(text[max(a, start) : min(b, stop)] for a, b in own)
        if not words:
            yield Traits(start, stop, WRAPPING)
            continue
        opens = start <= typed[0][0]
        traits, topics = _by_model(words) if opens or number < _MOST_PASSAGES_READ else (0, 0)
        traits |= OPENS * opens | ASKS * words.endswith(_QUESTION_MARKS) | _by_phrases(words)
        traits |= CURT * (len(words) <= _CURT_CHARS) | SHORT * (len(words) <= SHORT_CHARS)
        yield Traits(start, stop, traits, topics)


def _by_model(text: str) -> tuple[int, int]:
    """The traits and topics that the model finds. Much talk gives it many chances to err."""
    sentences = [text[start:stop] for start, stop in sentence_spans(text)]
    least = _PROBABLE if len(text) <= SHORT_CHARS and len(sentences) <= 2 else _ALL_BUT_SURE
    traits = topics = 0
    for sentence in sentences[:_MOST_SENTENCES_READ]:
        if sentence.endswith(_QUESTION_MARKS) or not (reading := classify(sentence)).is_known:
            continue
        if reading.revise + reading.change > least:
            traits |= REVISES
        if reading.standing > _PROBABLE:
            traits |= LASTS | CHANGES * (reading.change > least)
            topics |= (reading.topic != "other") << TOPICS.index(reading.topic)
    return traits, topics


def _by_phrases(text: str) -> int:
    """The traits that a phrase such as "instead" shows, also in languages that the model lacks."""
    words = _words(text)
    traits, spaced = 0, f" {' '.join(words)} "
    for word in _PHRASES.keys() & words:
        for phrase, more in _PHRASES[word]:
            traits |= more * (phrase in spaced)
    return traits


def _words(text: str) -> list[str]:
    """In scripts without spaces, each character counts as one."""
    return words_in(text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text))


def _by_longest_word() -> dict[str, list[tuple[str, int]]]:
    found: dict[str, list[tuple[str, int]]] = {}
    for phrases, traits in (REVISING, REVISES), (CHANGING, REVISES | LASTS | CHANGES):
        for words in map(_words, phrases):
            found.setdefault(max(words, key=len), []).append((f" {' '.join(words)} ", traits))
    return found


_PHRASES = _by_longest_word()
