"""Finds the user's message inside what an application has wrapped it in.

What is in doubt stays, unlike for the profile: a pasted error is what the user asks about.
"""

import re
from collections.abc import Sequence

from turnkeep._sentences import sentence_spans

Span = tuple[int, int]

_END_CHARS = 2000
_MOST_BLOCKS = 50

_REQUEST = (
    r"(?:user[ _-]?)?(?:question|query|message|request|input)|user"
    r"|frage|pregunta|pergunta|domanda|вопрос|问题|質問|질문"
)
_MATERIAL = (
    r"context|documents|sources|passages|excerpts|search results|knowledge|memories|metadata"
    r"|retrieved|kontext|contexte|contexto|контекст|上下文|参考资料|コンテキスト|컨텍스트"
)
_TIME = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?:\d\d|\d{4}[年년] ?\d\d?[月월])"
)
_FIELD = (
    r"\w{1,30}_\w{1,30}|user|sender|channel|locale|language|platform|device|session|time ?zone"
    r"|location"
)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.MULTILINE)


# A template may name the place of the request: by a tag, a key of JSON, a label or a heading.
_PLACE = _any_of(
    rf"<(?:{_REQUEST})(?: [^<>\n]{{0,300}})?>([^<]+)</",
    rf'\A\{{[^\n]*?"(?:{_REQUEST}|text)": ?"((?:[^"\\]|\\.){{12,}}+)"',
    rf"^[#*\[ ]{{0,4}}(?:{_REQUEST})(?:[\]* ]{{0,3}}[:：]\**+\s*+|[\]*]*+\n++)"
    r"(\S++ .+|[^\x00-\x7f].+)",
)
_BLOCK = _any_of(
    r"(?:^ *|(?<=[>.?!]) ?)(?:<([a-z][\w:-]{0,40})(?: [^<>\n]{0,300})?>|\[(\w{1,40})\]$)"
)
_HEADING = _any_of(
    rf"^[#*\[ ]{{0,4}}(?:\(?\w+ ){{0,3}}(?:{_MATERIAL})(?: \w+){{0,2}}(?:[)*]*[:：]|[\]*]*$)",
    rf"\A(?:use|using|given|answer)\b[^\n]{{0,60}}\b(?:{_MATERIAL})\b[^\n?]*$",
    rf"\A(?:the )?(?:{_MATERIAL})\b[\w ]{{0,30}}\b(?:below|follows?)\b.?$",
)
_METADATA = _any_of(
    # In brackets at either end of a line, with a time or a named value.
    rf"^(?: ?[\[(【](?=[^\]\n]{{0,120}}?(?:{_TIME}|\w[=:]))"
    rf"(?:[^\]】\n]{{1,200}}[\]】]|[^)\n]{{1,200}}\)))+:?",
    rf"[\[(](?=[^\[\]()\n]{{1,80}}+[\])]$).*?{_TIME}.*",
    rf"^(?:{_TIME}[\d:.+TZ]*+ ?){{1,2}}(?:UTC|[AP]M)? ?[-|:–—] ",
    r"^\d{4}-\d\d-\d\d[T ]\d\d:[\d:.+Z]+",
    # On a line of its own.
    r"^(?:today is|(?:the )?(?:current )?(?:date|time\w*|sent|now)[\w ]{0,12}(?::| is))"
    r"(?=.*\d)[^?\n]{1,50}$",
    rf"^(?:{_FIELD}) ?[:=] ?[^\n?]{{1,60}}$",
    r'\A\{"[^\n]{0,300}\}$',
    r"\A---\n(?:[\w -]{1,40}:.*\n){1,20}---$",
    r"^-{3,}$",
)
# This could be the user's own, as in "Meeting at 9:30: who comes?", unless every request has it.
_HEADER = re.compile(rf"[^\n]{{0,80}}?(?:{_TIME}|\b1\d{{9}}\b)[^\n]{{0,40}}?(?:[\])]:?|:| [-|]) ")


def request_sentences(text: str, earlier: Sequence[str] = ()) -> list[str]:
    """What a request is about, in sentences.

    A line, or an opening with a time, is also taken for wrapping if each of several `earlier`
    requests has it, but for numbers.
    """
    own = "\n".join(text[start:stop] for start, stop in unwrapped(text))
    if len(own) > 2 * _END_CHARS:  # what it asks stands before or after the material that it brings
        own = f"{own[:_END_CHARS]}\n{own[-_END_CHARS:]}"
    if len(earlier) > 1 and "\n" in own:
        usual = set.intersection(*({*map(_shape, each.splitlines())} for each in earlier))
        own = "\n".join(line for line in own.splitlines() if _shape(line) not in usual) or own
    if len(earlier) > 1 and (header := _HEADER.match(own)):
        shape = _shape(header[0])
        if all(shape in _shape(each) for each in earlier):
            own = own[header.end() :]
    return [own[start:stop] for start, stop in sentence_spans(own)]


def unwrapped(text: str) -> list[Span]:
    """The stretches of a user's message that are no time stamp, metadata or retrieved context."""
    for place in [*_PLACE.finditer(text)][-1:]:
        if place[0][0] in "<{" or _HEADING.search(text):  # a label alone may be the user's own
            return [place.span(place.lastindex or 0)]
    bare = _METADATA.sub(lambda found: " " * len(found[0]), _without_blocks(text))
    if heading := _HEADING.search(bare):
        # The material runs to the end, unless the request is the last paragraph.
        start, last = heading.start(), bare.rstrip().rfind("\n\n")
        is_first = not bare[:start].strip()
        if last > start and (is_first or bare.rstrip().endswith(("?", "？"))):
            bare = bare[:start] + " " * (last - start) + bare[last:]
        elif not is_first:
            bare = bare[:start]
    return [line.span() for line in re.finditer(r"\S(?:.*\S)?", bare if bare.strip() else text)]


def _without_blocks(text: str) -> str:
    """With spaces in place of each `<tag>…</tag>` or `[Tag]…[/Tag]` that stands by itself."""
    at = 0
    for _ in range(_MOST_BLOCKS):
        if not (opening := _BLOCK.search(text, at)):
            break
        closing = f"</{opening[1]}>" if opening[1] else f"[/{opening[2]}]"
        start, at = opening.span()
        if (found := text.find(closing, at)) >= 0:
            at = found + len(closing)
            text = text[:start] + "\n".rjust(at - start) + text[at:]
    return text


def _shape(line: str) -> str:
    return re.sub(r"\d+", "0", line.strip())
