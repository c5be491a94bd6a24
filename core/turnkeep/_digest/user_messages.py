"""Which user messages are requests, and the order in which they stay.

A harness may speak as the user, to give its status or what a command printed. Such a message comes
in the middle of the work and begins as others did.

No list of phrases can tell a correction in every language. So any later message is taken for a
possible one: a message is shown only if every later one that says something new is shown too.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple
from zlib import crc32

from turnkeep._digest.notes import Note, Piece, Turns
from turnkeep._digest.outputs.outline import edge_worth
from turnkeep._digest.terms import identifiers_in, words_in

_RECENT_REQUESTS = 3
_RECENT_OPENINGS = 12
_COMMAND_CHARS = 2000
_INTERJECTED = "+"  # marks the opening of a request that came right after a call
_OPENING_WORDS = 3
_FORMULA_TIMES = 4  # how often an opening must be used
_FORMULAS_KEPT = 2
_VARIED_SHARE = 0.25

_MARKUP = re.compile(r"<[\w-]+|[\[{]|```|#+ \w+|\w[\w -]{0,30}:(?!//)")
_COMMAND = re.compile(
    r"```\w*\n(?P<fenced>[^`]+)```\Z|^Action ?\d*: *(?P<labelled>.+)\Z"
    r"|(?P<tagged><(?P<tag>[\w-]+)[ >].+</(?P=tag)>)\Z",
    re.DOTALL | re.MULTILINE,
)
_SENTENCE = re.compile(r"\b(?:[^\W\d_]++[,']? ){5}|\b(?:[^\W\d_]++,? ){2}\S+[.!?]|[。！？]")

Sender = Literal["user", "status", "observation"]


def after_reply(turns: Turns, position: int, text: str, *, has_calls: bool) -> Turns:
    text = text.rstrip()[-_COMMAND_CHARS:]
    may_command = not has_calls and (text.endswith(("`", ">")) or "Action" in text)
    found = _COMMAND.search(text) if may_command else None
    command = found["fenced"] or found["labelled"] or found["tagged"] if found else ""
    return turns._replace(seen=position, after_call=has_calls, command=command.strip())


def after_user(turns: Turns, position: int, text: str) -> tuple[Sender, Turns]:
    """Return who most likely sent a user message, and what is known of the turns after it."""
    markup = _MARKUP.match(text := text.lstrip())
    if position <= turns.seen:  # it stayed in the view when the work after it was folded
        return "status" if markup and position not in turns.requests else "user", turns
    is_output = not markup and text.count("\n") > 1 and not prose_in(text)
    start = markup[0] if markup else "" if is_output else words_in(text[:100])[:_OPENING_WORDS]
    opening = f"{crc32(repr(start).encode()):x}"  # so that no words are stored
    if turns.requests and (turns.after_call or turns.command):
        is_repeated = opening in turns.openings
        if is_repeated and turns.opening == _INTERJECTED + opening:  # that was no request either
            turns = turns._replace(requests=turns.requests[:-1], opening="")
        turns = turns._replace(openings=(*turns.openings, opening)[-_RECENT_OPENINGS:])
        # What the request began with too is the application's wrapping of the user's own words.
        is_machine = (markup or is_output) and (turns.after_call or opening != turns.opening)
        if is_machine and turns.command and is_repeated:
            return "observation", turns._replace(seen=position)
        if is_machine or (is_repeated and turns.after_call):
            is_status = is_machine and turns.after_call and (is_repeated or text[0] == "<")
            return "status" if is_status else "user", turns._replace(seen=position)
        opening = _INTERJECTED * turns.after_call + opening
    requests = (*turns.requests, position)[-_RECENT_REQUESTS:]
    return "user", Turns(position, requests, opening, turns.openings)


def prose_in(text: str) -> str:
    """Return the lines that hold a sentence. In a status block, these may be the user's own."""
    return "\n".join(
        [line for line in text.splitlines() if _SENTENCE.search(line[:_COMMAND_CHARS])]
    )


class UserMessage(NamedTuple):
    note: int
    """Its index among the notes."""
    pieces: list[Piece]
    """What is shown of it at least: all, unless it is very long."""
    is_repetition: bool


def in_order_of_keeping(notes: Sequence[Note], most_chars: int) -> list[UserMessage]:
    """Those that say something new, latest first, and then the others, latest first.

    The message right after a new one never counts as a repetition, since that is where "no, the
    other one" stands.
    """
    places = [at for at, note in enumerate(notes) if note.kind == "user"]
    texts = [" ".join([piece.text for piece in notes[at].pieces]) for at in places]
    words = list(map(words_in, texts))
    is_new = _which_are_new(texts, words)
    messages, said_before = [], set[str]()
    for nth, at in enumerate(places):
        pieces = list(notes[at].pieces)
        if len(texts[nth]) > most_chars:
            pieces = _main_pieces(notes[at], said_before, most_chars)
        messages.append(UserMessage(at, pieces, not any(is_new[max(0, nth - 1) : nth + 1])))
        said_before.update(words[nth])
    return sorted(messages, key=lambda message: (message.is_repetition, -message.note))


def _which_are_new(texts: list[str], words: list[list[str]]) -> list[bool]:
    """For each message, whether it does more than vary a formula that later ones go on using.

    That they hold all its words is not enough: "No, don't do that" has none of its own.
    """
    openings = [tuple(each[:_OPENING_WORDS]) for each in words]
    times, is_new = Counter(openings), [True] * len(texts)
    later_terms, later_alike = set[str](), dict[tuple[str, ...], list[set[str]]]()
    for at in reversed(range(len(texts))):
        identifiers = identifiers_in(texts[at])
        terms, alike = {*words[at], *identifiers}, later_alike.setdefault(openings[at], [])
        if terms and times[openings[at]] >= _FORMULA_TIMES and len(alike) >= _FORMULAS_KEPT:
            varied = max(len(terms - each) for each in alike[-_FORMULAS_KEPT:]) / len(terms)
            is_close = varied <= _VARIED_SHARE and later_terms.issuperset(identifiers)
            is_new[at] = not (is_close or terms <= later_terms)
        later_terms |= terms
        alike.append(terms)
    return is_new


def _main_pieces(note: Note, said_before: set[str], most_chars: int) -> list[Piece]:
    """Of a long message: its start, its end, and the sentences that go back to earlier ones."""

    def importance(piece: Piece) -> float:
        terms = set(words_in(piece.text))
        going_back = len(terms & said_before) / (1 + len(terms))
        return edge_worth(piece.order, note.sent, end=1) + going_back / 2

    pieces = []
    for piece in sorted(note.pieces, key=importance, reverse=True):
        pieces.append(piece)
        if (most_chars := most_chars - len(piece.text)) <= 0:
            break
    return pieces
