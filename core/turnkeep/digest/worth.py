"""What a piece is worth: the exact values and the words in it, by who said it and how long ago."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from turnkeep.digest.notes import Note, Piece
from turnkeep.text import UNSPACED
from turnkeep.tokens.estimate import estimate_tokens
from turnkeep.values import DEFINITE, exact_values


class _Weights(NamedTuple):
    value: float
    """Of an identifier. Less exact values get their share of it."""
    word: float
    piece: float
    """Of being said at all, new or not."""


_USER = _Weights(value=12, word=2, piece=1.5)
_ASSISTANT = _Weights(value=7, word=0.12, piece=0.1)
_ARGUMENT = _Weights(value=8, word=0.2, piece=0.5)
_RESULT = _Weights(value=7, word=0.15, piece=0.15)

_LASTING_WORTH = 10.0  # of the opening request, a condition or an attachment
_LAST_SAID_BOOST = 2  # it is what the user's "yes" or "the second one" refers to
_ERROR_WORTH = 6.0
_OUTCOME_WORTH = 2.0
_OUTCOME_KEYS = {"status", "state", "result", "success", "ok", "exit_code", "returncode"}

_FADES_AFTER_MESSAGES = 60
_FADES_AFTER_REQUESTS = 12
_LASTING = 0.5  # the least freshness of what lasts

_FIELD_EXACTNESS = 0.22  # a short string in JSON is a value whatever it looks like
_AMOUNT_EXACTNESS = 0.25
_NUMBER_EXACTNESS = 0.08
# That a known value is in this list, or is true of this record too, is still news.
_PER_LIST_SHARE = 0.5
_PER_RECORD_SHARE = 0.3

_NUMBER = re.compile(r"-?(?:\d{1,4}|\d+\.\d+)")
_AMOUNT_KEY = re.compile("amount|balance|cost|price|total", re.IGNORECASE)
_WORD = re.compile(
    rf"[{UNSPACED}]{{2}}|[^\x00-@\[-`{{-\xbf\u2000-\u206f\u3000-\u303f{UNSPACED}]{{4,}}"
)
# Cues of insistence. In a language not listed, a condition ranks as the user's other words do.
_CONDITION = re.compile(
    r"\b(?:must|never|always|only|(?<!\bi )(?:do not|don['’]t|remember)|important|make sure|at most"
    r"|no more than|allergic|nunca|siempre|sempre|jamais|toujours|niemals|immer|unbedingt|никогда"
    r"|всегда|обязательно)\b|必须|不要|不能|一定|务必|记住|必ず|絶対|ないで|반드시|절대|ห้าม|ต้อง(?!การ)"
)


class Worth(NamedTuple):
    piece: Piece
    cost: int
    base: float
    terms: dict[str, float]
    """Each counts only for the first piece that has it."""


class Appraiser:
    """Values notes in the light of what the conversation is about now."""

    def __init__(self, notes: Sequence[Note]) -> None:
        self._now = max((note.last for note in notes), default=0)
        self._requests = sorted(note.last for note in notes if note.speaker == "user")
        said = (note for note in notes if note.speaker == "assistant")
        self._last_said = max(said, key=lambda note: note.last, default=None)
        self._parameters: set[str] = set()
        self._spoken_of: dict[str, float] = {}
        for note in notes:
            attention = self._freshness(note) / (2 if note.speaker == "tool" else 1)
            for piece in note.pieces:
                if piece.kind == "argument":
                    self._parameters.add(piece.name)
                elif note.speaker == "tool":
                    break
                for value, exactness in _content(piece.text, piece.name).values.items():
                    if exactness > DEFINITE and attention > self._spoken_of.get(value, 0):
                        self._spoken_of[value] = attention

    def appraise(self, note: Note) -> Iterator[Worth]:
        return self._of_user(note) if note.speaker == "user" else self._of_agent(note)

    def _of_user(self, note: Note) -> Iterator[Worth]:
        """The user's words fade with their later requests. What they stated exactly lasts."""
        later = len(self._requests) - bisect_right(self._requests, note.last)
        freshness = self._freshness(note)
        wording = max(freshness / 4, 1 / (1 + (later / _FADES_AFTER_REQUESTS) ** 4))
        lasting = _LASTING + freshness
        for piece in note.pieces:
            content = _content(piece.text, piece.name)
            terms = dict.fromkeys(content.words, _USER.word * wording)
            for value, exactness in content.values.items():
                fading = lasting if exactness >= DEFINITE else freshness
                terms["=" + value] = _USER.value * exactness * fading
            opens = note.last == self._requests[0] and piece.order < 3 and len(content.words) > 3
            if opens or content.is_condition or piece.kind == "attachment":
                terms["!" + piece.text] = _LASTING_WORTH * max(freshness, _LASTING)
            yield Worth(piece, content.cost, _USER.piece * freshness, terms)

    def _of_agent(self, note: Note) -> Iterator[Worth]:
        freshness, outcome = self._freshness(note), _outcome(note)
        if note is self._last_said:
            freshness *= _LAST_SAID_BOOST
        repeats = Counter([piece.name for piece in note.pieces])
        texts: dict[int | None, str] = {piece.order: piece.text for piece in note.pieces}
        asked = {piece.text for piece in note.pieces if piece.kind == "argument"}
        interest: dict[int | None, float] = {}
        for piece in note.pieces:
            content = _content(piece.text, piece.name)
            of_call = _ARGUMENT if piece.kind == "argument" else _RESULT
            weights = of_call if note.speaker == "tool" else _ASSISTANT
            # A record that the conversation speaks of makes all of its fields matter more.
            spoken_of = [self._spoken_of.get(value, 0) for value in content.values]
            interest[piece.order] = max([interest.get(piece.parent, 0), *spoken_of])
            weight = weights.value * (1 + interest[piece.order])
            if piece.name:
                # So does a key that tools take as a parameter; one of many alike matters less.
                weight *= (1 + (piece.name in self._parameters)) / repeats[piece.name] ** 0.4
            in_record = piece.name and piece.parent is not None
            terms = dict.fromkeys(content.words, weights.word * freshness)
            for value, exactness in content.values.items():
                worth = terms["=" + value] = weight * exactness * freshness
                if piece.kind == "field" and piece.text.startswith("["):
                    terms[f"{piece.name}[{value}]"] = _PER_LIST_SHARE * worth
                elif in_record and exactness <= DEFINITE and value not in asked:
                    terms[f"{texts[piece.parent]}={value}"] = _PER_RECORD_SHARE * worth
            if piece.kind == "attachment":
                terms["!" + piece.text] = _LASTING_WORTH * max(freshness, _LASTING)
            elif piece.kind == "error":
                terms["!" + piece.text] = _ERROR_WORTH * freshness
            base = weights.piece + _OUTCOME_WORTH * (piece is outcome)
            yield Worth(piece, content.cost, base * freshness, terms)

    def _freshness(self, note: Note) -> float:
        return 1 / (1 + ((self._now - note.last) / _FADES_AFTER_MESSAGES) ** 2)


def value_terms(notes: Sequence[Note]) -> set[str]:
    pieces = (piece for note in notes for piece in note.pieces)
    return {"=" + value for piece in pieces for value in _content(piece.text, piece.name).values}


def is_definite(piece: Piece) -> bool:
    """Whether the whole piece is one date or identifier."""
    return _content(piece.text, piece.name).values.get(piece.text, 0) >= DEFINITE


def _outcome(note: Note) -> Piece | None:
    """The piece that best says what came of a call."""
    result = [piece for piece in note.pieces if note.speaker == "tool" and piece.kind != "argument"]
    named = (piece for piece in result if piece.name in _OUTCOME_KEYS and not piece.path)
    return next(named, result[0] if result else None)


class _Content(NamedTuple):
    values: dict[str, float]
    words: tuple[str, ...]
    is_condition: bool
    cost: int


@lru_cache(maxsize=4096)
def _content(text: str, name: str) -> _Content:
    values, lowered = dict(exact_values(text)), text.lower()
    if name and _NUMBER.fullmatch(text):
        values = {text: _AMOUNT_EXACTNESS if _AMOUNT_KEY.search(name) else _NUMBER_EXACTNESS}
    elif name and len(text) < 40 and len(values) < 2 and text[:1].isalpha():
        value, exactness = next(iter(values.items()), (text, 0.0))
        if text not in ("true", "false", "null"):
            values = {value: max(exactness, _FIELD_EXACTNESS)}
    words = tuple(dict.fromkeys(_WORD.findall(lowered)))
    cost = 1 + estimate_tokens(name + text) * 2 // 3  # the estimate runs high
    return _Content(values, words, bool(_CONDITION.search(lowered)), cost)
