"""Text as the index and its queries see it: a set of terms.

A term is a hash of a word's stem, with its kind in the two lowest bits. Scripts without spaces give
each character and each pair of characters, which needs no dictionary and also finds new words.
"""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from zlib import crc32

import regex
from Stemmer import Stemmer

from turnkeep._log.holders import call_after_any_removal
from turnkeep._search.vocabulary import (
    BASE_FORMS,
    COMMON_UNSPACED,
    COMMON_WORDS,
    KOREAN_PARTICLES,
    PLEASANTRIES,
)
from turnkeep._utils.text import UNSPACED

Term = int

WORD, CHARACTER, NUMBER, ID = range(4)
"""The kinds of term. An id is one word with a digit, too long to come up twice by chance."""

_LEAST_ID_CHARS = 4
_LONGEST_WORD = 80
_LONGEST_CACHED, _MOST_CACHED = 48, 1 << 15

# Many languages share a script, and most inflect at the end. So a word goes through the stemmer of
# its script's most common language, and is then cut to this length.
_STEMMERS = {
    "LATIN": ("english", 7),
    "CYRILLIC": ("russian", 5),
    "GREEK": ("greek", 5),
    "ARABIC": ("arabic", 5),
    "DEVANAGARI": ("hindi", 5),
    "TAMIL": ("tamil", 5),
    "ARMENIAN": ("armenian", 5),
}
_OTHER_SCRIPTS = None, 5
_ENDING = re.compile(r"(?<=....)e[nr]$|(?<=...)[aeioyаеийоуыьюяαεηιοσωتهة]+$")
_SPELT_UMLAUT = re.compile("(?<=[aou])e(?=.)")
# Hebrew and Arabic write articles and prepositions as a part of the next word.
_PREFIX = re.compile("^(?:[והבלמשכ]+(?=...)|[וה](?=..)|[وبف]?ال(?=...))")

# Accents, vowel marks of Hebrew and Arabic, the Arabic filler, and emoji styles.
_ACCENTS = re.compile(
    "(?!(?<=и)\u0306)[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f\u0640\ufe0f]"
)
# Letters that keyboards put in each other's place, and that Unicode does not decompose.
_LOOKALIKES = str.maketrans(
    "ıłđøیىکۀךםןףץ٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹", "ildoييكهכמנפצ01234567890123456789"
) | str.maketrans({"œ": "oe", "æ": "ae"})
_KATAKANA_AS_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+|\p{Extended_Pictographic}")
_UNSPACED_RUN = re.compile(f"([{UNSPACED}]+)")
_HAN = regex.compile(r"\p{Han}")
_HANGUL_STEM = regex.compile(rf"(\p{{Hangul}}+?)(?:{'|'.join(KOREAN_PARTICLES)})?")
_COMMON_UNSPACED = re.compile("|".join(sorted(COMMON_UNSPACED, key=len, reverse=True)))

_terms_by_word: dict[str, tuple[Term, ...]] = {}
call_after_any_removal(_terms_by_word.clear)


def terms_in(text: str) -> set[Term]:
    """Every term under which the text is found. The most common words give none."""
    terms: set[Term] = set()
    for at, stretch in enumerate(_by_script(text)):
        if at % 2:
            terms.update([_term(each, CHARACTER) for each in set(stretch)], _pairs(stretch))
        else:
            terms.update(_word_terms(stretch))
    return terms


def key_terms(query: str) -> list[Term]:
    """The terms of a query that say what it is about, in order."""
    terms: list[Term] = []
    for at, stretch in enumerate(_by_script(query)):
        if at % 2:
            terms += [term for run in _COMMON_UNSPACED.split(stretch) for term in _run_terms(run)]
        else:
            terms += _word_terms(stretch)
    return list(dict.fromkeys(terms))


def kind_of(term: Term) -> int:
    return term & 3


def words_in(text: str) -> list[str]:
    """All the words, without the differences of case, accent and width."""
    words: list[str] = _WORD.findall(_folded(text))
    return words


def is_small_talk(text: str) -> bool:
    return _PLEASANTRIES.issuperset(key_terms(text))


def _by_script(text: str) -> list[str]:
    """Stretches with spaces and stretches without, in turn."""
    return [text] if text.isascii() else _UNSPACED_RUN.split(unicodedata.normalize("NFKC", text))


def _word_terms(text: str) -> list[Term]:
    terms: list[Term] = []
    if len(_terms_by_word) > _MOST_CACHED:
        _terms_by_word.clear()
    for chunk in text.split():
        if (found := _terms_by_word.get(chunk)) is None:
            found = _chunk_terms(chunk)
            if len(chunk) <= _LONGEST_CACHED:  # base64 is large, and seldom comes again
                _terms_by_word[chunk] = found
        terms += found
    return terms


def _chunk_terms(chunk: str) -> tuple[Term, ...]:
    """Each word, and each two that only punctuation parts, so that `ORD-77-B` prefers its like."""
    words = [chunk.lower()] if chunk.isascii() and chunk.isalnum() else words_in(chunk)
    terms = [_word_term(word[:_LONGEST_WORD]) for word in words if word not in _COMMON]
    if terms and len(words) > 1 and "'" not in chunk and "’" not in chunk:
        compounds = map(" ".join, pairwise(words))
        terms += [_term(each, NUMBER if _has_digit(each) else WORD) for each in compounds]
    return tuple(terms)


def _word_term(word: str) -> Term:
    if _has_digit(word):
        return _term(word, ID if len(word) >= _LEAST_ID_CHARS else NUMBER)
    script = "LATIN" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]
    language, length = _STEMMERS.get(script, _OTHER_SCRIPTS)
    stem = BASE_FORMS.get(word, word) if word.isascii() else _PREFIX.sub("", word)
    if language:  # one stemmer must not serve two threads, and its own cache would keep words
        stem = Stemmer(language, 0).stemWord(stem)
    return _term(_ENDING.sub("", _SPELT_UMLAUT.sub("", stem)[:length]), WORD)


def _run_terms(run: str) -> Iterable[Term]:
    """The pairs in a query's run, and the characters that may be words by themselves."""
    if korean := _HANGUL_STEM.fullmatch(run):
        run = korean[1]
    characters = [run] if len(run) == 1 else _HAN.findall(run)
    return [*_pairs(run), *(_term(each, CHARACTER) for each in characters)]


def _pairs(run: str) -> list[Term]:
    run = run.translate(_KATAKANA_AS_HIRAGANA)
    return [_term(run[at : at + 2], WORD) for at in range(len(run) - 1)]


def _term(text: str, kind: int) -> Term:
    return crc32(text.encode()) & ~3 | kind


def _has_digit(text: str) -> bool:
    return not text.isalpha() and any(map(str.isdigit, text))


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return unicodedata.normalize("NFC", bare).translate(_LOOKALIKES)


_COMMON = frozenset(map(_folded, COMMON_WORDS))
_PLEASANTRIES = frozenset(key_terms(" ".join(PLEASANTRIES)))
