"""The words of a text, and its exact values: what a paraphrase would ruin, known by form alone."""

import re

from turnkeep._utils.text import UNSPACED

IDENTIFIER = 1.0
"""The worth of an id, date, path, URL or address. All worths are in this unit."""
NAME = 0.3
"""Of a name in code."""
DETAIL = 0.08
"""Of a short number, a time, or a word that may be a proper name."""

_LONGEST_VALUE = 300
_LEAST_WORD_CHARS = 4

# A URL, or a run of the characters of names that is more than a word in lower case.
_RUN = re.compile(
    r"https?://[!#-&*-;=?-Z_a-z~]+(?<![.,:;?!/-])"
    r"|\b[a-z]*+(?:[A-Z0-9_]|(?<=\w)[@./\\+~-]++\w)(?:[@./\\+~-]*+\w++)*+",
    re.ASCII,
)
_FORMS = [
    (r"\d{4}-\d\d-\d\dT.*", DETAIL),  # a timestamp
    (r"\d{5,}|(?=.{6})\d+(?:[-./]\d+){2,}|\d{3}-\d{4}", IDENTIFIER),  # orders, dates, phones
    (r"[\d.+]+|\d+(?:[a-z]{1,3}|-[a-z]+|\.\d+[A-Za-z]{1,3})", DETAIL),  # 12.50, 3rd, 7.2GB
    (r"(?=.{4})\D*\d.*|[A-Z]{5,}", IDENTIFIER),  # letters with digits, or a code of capitals
    (r"[^@]+@.+|[^/]*/[^/]*/.*|(?:[^\\]{2,}\\){2}.+|.{2,}\.[a-z]{2,4}", IDENTIFIER),  # paths, mail
    (r"(?=.{5})(?:[^_./]*[_./].+|.*[a-z][A-Z].*)", NAME),
    (r"[A-Z][A-Za-z]{2,}|[A-Z]\d+", DETAIL),
]
_FORM = re.compile("|".join(f"({form})" for form, _ in _FORMS))
_DIGITS = re.compile(r"[0-9]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")
# Scripts without spaces are read in pairs of characters, and others in runs of letters.
_WORD = re.compile(
    rf"[{UNSPACED}]{{1,2}}|[^\x00-@\[-`{{-\xbf\u2000-\u206f\u3000-\u303f\uff00-\uff20{UNSPACED}]+"
)


def words_in(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def long_words_in(text: str) -> list[str]:
    """Return its words, without the short ones of scripts with spaces, which are mostly grammar."""
    words = words_in(text)
    return [word for word in words if len(word) >= _LEAST_WORD_CHARS or _UNSPACED.match(word)]


def without_digits(text: str) -> str:
    return _DIGITS.sub("", text)


def runs_in(text: str) -> list[str]:
    """Return all that may be a value. `worth_of` tells which are."""
    return _RUN.findall(text)


def worth_of(run: str) -> float:
    form = _FORM.fullmatch(run) if len(run) <= _LONGEST_VALUE else None
    return _FORMS[(form.lastindex or 1) - 1][1] if form else 0


def identifiers_in(text: str) -> list[str]:
    return [run for run in runs_in(text) if worth_of(run) == IDENTIFIER]


def is_identifier(text: str) -> bool:
    """Tell whether the whole text names one thing. A path may hold spaces, and any letters."""
    if " " in text and not text.startswith(("/", "~/")) and text[1:3] != ":\\":
        return False
    return bool(identifiers_in(text)) or (not text.isascii() and ("/" in text or "." in text[:-1]))
