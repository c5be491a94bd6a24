"""Where sentences and quotations begin and end."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

QUOTATION = re.compile(
    r'"[^"\n]{1,200}"|“[^“”\n]{1,200}”|„[^“”"\n]{1,200}[“”"]|«[^«»\n]{1,200}»'
    r"|「[^「」\n]{1,200}」|『[^『』\n]{1,200}』|`[^`\n]{1,200}`"
    r"|(?<![A-Za-zÀ-ӿ0-9])['‘](?:[^'‘’\n]|(?<=\w)['’](?=[a-z])){1,200}+['’](?![A-Za-zÀ-ӿ])"
)
_ABBREVIATION = r"(?<![\w'’])(?i:e\.g|i\.e|z\. ?b|d\.h|vs|mrs?|ms|dr|prof|st|sra?|bzw|ca|т\.е)\."
_INITIAL = r"(?<![\w'’])[A-Z]\.(?= ?[A-Z]\.)|(?<=\.)[A-Z]\.|(?<=[A-Z]\. )[A-Z]\."
_END = re.compile(
    rf"{QUOTATION.pattern}|{_ABBREVIATION}|{_INITIAL}|(?m:^ *\d+\.)"
    r"|(?P<end>(?<!\.)[.!?؟।]+(?<!\.\.)\)?(?=\s)|[。！？]+|\n)"
)
_BULLET = re.compile(r"\s*(?:[-*•]\s+|\d{1,2}[.)]\s+|\[\d[^\]\n]{0,30}\]\s*)?")


def sentence_spans(text: str, start: int = 0, stop: int | None = None) -> Iterator[Span]:
    """The sentences of `text[start:stop]`, without bullets. None ends inside a short quotation."""
    stop = len(text) if stop is None else stop
    ends = [found.end() for found in _END.finditer(text, start, stop) if _ends(found)]
    for end in [*ends, stop]:
        if bullet := _BULLET.match(text, start, end):
            start = bullet.end()
        if sentence := text[start:end].rstrip():
            yield start, start + len(sentence)
        start = end


def _ends(found: re.Match[str]) -> bool:
    """Whether this is an end mark, or a quotation that closes with one before a new sentence."""
    after = found.string[found.end() : found.end() + 2]
    return bool(found["end"]) or (found[0][-2] in ".!?" and after[:1] == " " and after.isupper())
