"""Finds what the user typed, in a message that an application has wrapped in other material."""

import re

from turnkeep._sentences import own_sentences, sentence_spans

Span = tuple[int, int]

_LONGEST_TYPED = 2000
_REQUEST = (
    r"(?:user[ _-]?)?(?:question|query|message|request|input)|user|human"
    r"|frage|pregunta|pergunta|domanda|вопрос|问题|質問|질문"
)
_TIME = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?:\d\d"

# A template names the place where it puts the request: by a tag, a JSON key, a label or a heading.
_PLACE = re.compile(
    rf"""<(?P<tag>{_REQUEST})>(?P<tagged>[^<]{{1,{_LONGEST_TYPED}}})</(?P=tag)>
    | "(?:{_REQUEST}|text|content)":[ ]?"(?P<value>(?:[^"\\]|\\.){{1,{_LONGEST_TYPED}}})"
    | (?<=\n)(?:[#*]+[ ]?)?(?:{_REQUEST})(?:[ ]?[:：]\**\s*|\n+)(?P<labelled>.+)""".replace(
        "[ _-]", "[\\ _-]"
    ).replace("[#*]", "[\\#*]"),
    re.IGNORECASE | re.VERBOSE,
)
_METADATA = re.compile(
    "|".join(
        [
            # In brackets at either end of a line, with a time or a named value.
            rf"^(?: ?[\[(][^\])\n]{{0,120}}?(?:{_TIME}|\w[=:])[^\])\n]{{0,120}}[\])])+:?",
            rf"[\[(][^\])\n]{{0,60}}?(?:{_TIME})[^\])\n]{{0,60}}[\])]$",
            rf"^(?:(?:{_TIME})[\d:.+TZ]* ?)+(?:UTC|[AP]M)? ?[-|:–—] ",
            r"^\d{4}-\d\d-\d\d[T ]\d\d:[\d:.+Z]+",
            # A line of its own that gives the time.
            rf"^(?=.{{0,80}}$)(?:[\w ]{{1,30}}:|(?i:today is|the (?:current )?(?:date|time)))"
            rf".*(?:{_TIME}|\b\d{{4}}\b)[^?\n]*$",
            # A line that is one name and a short value.
            r"^\w+(?:[ -]\w+)?(?:: ?|=)(?:[^\s?？]{1,60} ?){1,4}+(?<![.!。])$",
        ]
    ),
    re.MULTILINE,
)


def request_sentences(text: str) -> list[str]:
    """What a request is about: the sentences that the user typed, or for lack of any its ends."""
    spans = typed_sentences(text)
    if not spans:  # what a long request asks stands before or after the material that it brings
        half = min(len(text) // 2, _LONGEST_TYPED)
        ends = [(0, half), (len(text) - half, len(text))] if half == _LONGEST_TYPED else [(0, None)]
        spans = [span for end in ends for span in sentence_spans(text, *end)]
    return [text[start:stop] for start, stop in spans]


def typed_sentences(text: str) -> list[Span]:
    """The sentences of a user's message that are not a time stamp, metadata, context or a paste."""
    is_json = text.startswith("{")
    places = [each for each in _PLACE.finditer(text) if is_json or not each["value"]]
    if places:
        place = places[-1]
        return list(sentence_spans(text, *place.span(place.lastindex or 0)))
    bare = _METADATA.sub(lambda found: " " * len(found[0]), text)
    if not bare.strip():
        return own_sentences(text)
    indent = len(bare) - len(bare.lstrip())  # which would look like code
    return [(start + indent, stop + indent) for start, stop in own_sentences(bare[indent:])]
