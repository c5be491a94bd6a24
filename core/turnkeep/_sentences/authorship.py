"""Tells the user's own words from what they pasted, or a program put in their message.

What is in doubt is not the user's: a pasted "From now on, always…" must never become their rule.
"""

import re
from collections.abc import Iterable, Iterator

from turnkeep._sentences import cues
from turnkeep._sentences.model import classify
from turnkeep._sentences.splitting import QUOTATION, Span, sentence_spans

_LONGEST_TYPED = 3000  # characters; a longer text was most probably pasted
_LONGEST_REMARK = 500  # before or after such a text
_LONGEST_HEADING = 30
_LONGEST_BARE_QUESTION = 30
_MOST_BLOCKS = 100

_OPENING = re.compile(
    r"(?P<users_tag></?user[_-]?(?:query|message|input|request|prompt)>)"
    r"|(?P<fence>`{3,}+|~{3,}+|\"\"\"|''')"
    r"|(?<!\w)<(?P<tag>[A-Za-z][\w:-]{0,40})(?: [^<>\n]{0,300})?>"
    r"|(?P<comment><!--)|(?P<frame>\[(?:Quoted record|Profile))"
    r"|(?P<note>\[(?i:system|note|context|reminder|memory|tool|image|attach\w*)\b)"
    r"|(?P<quote>[“«「]|(?<![^\s:：(])\")"
)
_CLOSINGS = {"“": "”", "«": "»", "「": "」", '"': '"', "<!--": "-->"}
_LINE = re.compile(r"[^\n]*\S[^\n]*")
_NOT_PROSE = re.compile(
    r"\s*(?:[>|$@{}]|//|/\*|--\s|#\S|(?:def|class) \w+[(:]|(?:from \S+ )?import \S+$|[\w.]+ = )"
    r"|(?: {4}|\t)(?!\s*(?:[-*•]|\d+\.) )|.*(?:[{}]|\);)\s*$"
    r"|\s*[a-z_]\w*: \S+,\s*$"
)
_COLON = re.compile(r":(?!//|\d)|：")
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d{1,2}[.)])\s")


def own_sentences(text: str) -> list[Span]:
    """The sentences that the user wrote, each with any short quotation that stands inside it.

    Pasted mail and pages, code, retrieved context and tagged blocks are left out.
    """
    return [span for line in _own_lines(text) for span in sentence_spans(text, *line)]


def _without(whole: Span, holes: Iterable[Span]) -> Iterator[Span]:
    start, stop = whole
    for hole in [*holes, (stop, stop)]:
        if start < hole[0]:
            yield start, hole[0]
        start = hole[1]


def _own_lines(text: str) -> list[Span]:
    if not (stretches := list(_without((0, len(text)), _blocks(text)))):
        return []
    if sum(stop - start for start, stop in stretches) > _LONGEST_TYPED:
        return _remarks_on_long_text(text, stretches[0][0], stretches[-1][1], stretches)
    own: list[Span] = []
    for start, stop in stretches:
        typed, is_cut = _before_pasted_text(text, start, stop)
        own += typed
        if is_cut:
            return _after_pasted_text(text, own, stretches[-1])
    return _after_pasted_text(text, own, stretches[-1])


def _blocks(text: str) -> Iterator[Span]:
    """What is set off by marks at both ends. One that is never closed runs to the end."""
    at = 0
    for _ in range(_MOST_BLOCKS):
        if not (opening := _OPENING.search(text, at, at + _LONGEST_TYPED)):
            return
        start, at = opening.span()
        if opening["quote"] and (short := QUOTATION.match(text, start)):
            at = short.end()
        elif opening["users_tag"]:
            yield start, at
        elif (stop := _end_of_block(text, opening)) is not None:
            yield start, (at := stop)
    yield at, len(text)


def _end_of_block(text: str, opening: re.Match[str]) -> int | None:
    """None for a tag that is only spoken of, as in "Never use <br>"."""
    start, after = opening.span()
    if tag := opening["tag"]:
        # The last one, since a page can hold the closing tag too.
        closing, found = f"</{tag}>", text.rfind(f"</{tag}>", after)
        if found < 0 and start and text[start - 1] != "\n":
            return None
    elif opening["frame"]:
        closing, found = "]", text.rfind("[End of ", after)
        found = found if found < 0 else text.find("]", found)
    else:
        closing = "]" if opening["note"] else _CLOSINGS.get(opening[0], opening[0])
        found = text.find(closing, after)
    return len(text) if found < 0 else found + len(closing)


def _before_pasted_text(text: str, start: int, stop: int) -> tuple[list[Span], bool]:
    """The lines of prose up to where pasted text begins, and whether it does."""
    own: list[Span] = []
    for line in _LINE.finditer(text, start, stop):
        is_own_heading = len(line[0]) <= _LONGEST_HEADING and _announces_own_list(line[0])
        if cues.START_OF_DOCUMENT.match(line[0]) and not is_own_heading:
            return own, True
        if cues.GREETING.fullmatch(line[0]) and (own or cues.SIGN_OFF.search(text, start, stop)):
            return own, True
        if _NOT_PROSE.match(line[0]):
            continue
        cut = _end_of_introduction(text, *line.span())
        # Where nothing follows here, it introduced a block, and the user goes on after that.
        if cut is not None and text[cut:stop].strip():
            return [*own, (line.start(), cut)], True
        own.append(line.span())
    return own, False


def _end_of_introduction(text: str, start: int, stop: int) -> int | None:
    """Where, in this line, the user hands over to a text that is not addressed to the assistant."""
    for first, last in sentence_spans(text, start, stop):
        colon = _COLON.search(text, first, last)
        if colon and QUOTATION.fullmatch(text[colon.end() : last].strip(" .")):
            continue
        end = colon.end() if colon else last
        words, ends_line = text[first:end], not text[end:stop].strip()
        if end == len(text):
            return None
        if colon:
            is_open = ends_line and not _LIST_ITEM.match(text, stop)
            names_text = _has(words, cues.TEXT) and not _has(words, cues.CHANGED)
            introduces = is_open or names_text or _has(words, cues.WORK_ON_TEXT, cues.REPORTING)
        elif ends_line:
            introduces = _has(words, cues.WORK_ON_TEXT, cues.PASTING) or _points_at_text(words)
        else:
            introduces = _has(words, cues.THIS) and _has(words, cues.WORK_ON_TEXT, cues.PASTING)
        if introduces and not _announces_own_list(words) and classify(words).rule < 0.5:
            return end
    return None


def _has(words: str, *any_cue: re.Pattern[str]) -> bool:
    return any(cue.search(words) for cue in any_cue)


def _announces_own_list(words: str) -> bool:
    return _has(words, cues.OWN_LIST) and not _has(words, cues.TEXT)


def _points_at_text(words: str) -> bool:
    """As "Look at this mail" and "Is this real?" do."""
    is_bare = len(words) <= _LONGEST_BARE_QUESTION and words.isascii() and words.endswith("?")
    return _has(words, cues.THIS) and (is_bare or _has(words, cues.TEXT))


def _after_pasted_text(text: str, own: list[Span], last_stretch: Span) -> list[Span]:
    """`own`, unless the last line asks about a text before it: then that line is the user's."""
    start, stop = last_stretch
    stop = start + len(text[start:stop].rstrip())
    first = text.rfind("\n", start, stop) + 1
    if first <= start or stop - first > _LONGEST_REMARK:
        return own
    line = text[first:stop]
    if (label := cues.QUESTION_LABEL.match(line)) and (first, stop) not in own:
        return [*own, (first + label.end(), stop)]
    if own and own[-1][0] == first and (_points_at_text(line) or _has(line, cues.WORK_ON_TEXT)):
        return own if classify(line).standing > 0.5 else own[-1:]
    return own


def _remarks_on_long_text(text: str, start: int, stop: int, stretches: list[Span]) -> list[Span]:
    """Its first line if that is addressed to the assistant, and a labelled question at its end."""
    head = min(stretches[0][1], start + _LONGEST_REMARK)
    own, is_cut = _before_pasted_text(text, start, head)
    if not is_cut:
        own = [line for line in own[:1] if line[1] < head and _is_request(text, line)]
    tail = max(stretches[-1][0], stop - _LONGEST_REMARK), stop
    return _after_pasted_text(text, own, tail)


def _is_request(text: str, line: Span) -> bool:
    readings = (classify(text[start:stop]) for start, stop in sentence_spans(text, *line))
    return any(reading.kind == "ask" for reading in readings)
