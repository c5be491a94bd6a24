"""Encoded data inside text, which means nothing to a reader and would crowd out what does."""

import re

_LEAST_CHARS = 120
_LEAST_RUN_CHARS = 60
# One run, or the equal lines of MIME and PEM, whose breaks may be escaped as in JSON.
_ENCODED = re.compile(
    r"(?<![\w+/=-])(?:data:(?P<type>[\w.+-]{1,40}/[\w.+-]{1,80});base64,)?"
    r"(?P<data>[\w+/-]{60,}+(?:(?:\r?\n|\\n)[\w+/-]{60,}+)*+(?:(?:\r?\n|\\n)[\w+/]*+(?==))?=*+)",
    re.ASCII,
)
_BINARY = re.compile(
    r"(?:\\x[0-9a-f]{2}|[\x00-\x08\x0e-\x1a\ufffd])"
    r"(?:[^\s]{0,8}?(?:\\x[0-9a-f]{2}|[\x00-\x08\x0e-\x1a\ufffd])){15,}+"
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\ufffd]")
_HEXADECIMAL = re.compile(r"(?:0x)?[0-9a-fA-F\s]+")
_SAMPLE_CHARS = 400


def without_blobs(text: str) -> str:
    """With its kind and size in place of each run of base64, hexadecimal or binary data."""
    if len(text) < _LEAST_CHARS:
        return text
    # Most texts hold neither, and these tests are far quicker than the patterns.
    if max(map(len, text.split()), default=0) >= _LEAST_RUN_CHARS:
        text = _ENCODED.sub(_described, text)
    if "\\x" not in text and not _CONTROL.search(text):
        return text
    return _BINARY.sub(lambda match: _label("binary data", match[0]), text)


def _described(match: re.Match[str]) -> str:
    sample = match["data"][:_SAMPLE_CHARS]
    if len(match["data"]) < _LEAST_CHARS:
        return match[0]
    if match["type"]:
        return _label(f"base64 {match['type']}", match["data"])
    if _HEXADECIMAL.fullmatch(sample):
        is_list_of_hashes = "\n" in sample and len(match["data"]) < 10 * _SAMPLE_CHARS
        return match[0] if is_list_of_hashes else _label("hexadecimal", match["data"])
    # Paths and rules are long runs too, but words have few capitals.
    is_encoded = sum(map(str.isupper, sample)) > len(sample) / 5
    return _label("base64", match["data"]) if is_encoded else match[0]


def _label(kind: str, data: str) -> str:
    return f"[{kind}, {len(data):,} characters]"
