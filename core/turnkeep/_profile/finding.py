"""Finds the sentences of a user's message that lay something down."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from turnkeep._messages.blocks import is_document
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Text
from turnkeep._profile import wording
from turnkeep._profile.items import FOR_TASK, Item
from turnkeep._sentences import Reading, classify, own_sentences, sentence_spans

_LIKELY = 0.5
_SURE = 0.85
_POSSIBLE = 0.25
_LONGEST = 400  # characters that an item quotes
_LONGEST_ABOUT = 160
_LONGEST_ANSWER = 40
_CLAUSE_END = re.compile(r"[,;:]\s|\s[-–]\s|[，、；—]|\s(?=(?:but|because|since|and I|so) )")
_QUESTION_MARKS = ("?", "？")


class _Sentence(NamedTuple):
    start: int
    stop: int
    text: str
    reading: Reading


def statements(
    message: Message, position: int, before: Sequence[tuple[int, Message]]
) -> list[Item]:
    """The items in one message, without `id` and `created_at`.

    `before` are the few messages before it, with their positions. An item of strength 0 is only a
    possible correction: it counts if `linked` finds something that it corrects.
    """
    sentences = _sentences(message)
    if not sentences:
        return []
    text = message.text
    is_play = any(wording.PLAYING.search(each.text) for each in sentences)
    has_job = any(map(_sets_job, sentences))
    items: list[Item] = []
    for at, sentence in enumerate(sentences):
        item = _item(sentence, position, has_job=has_job, is_play=is_play)
        if item is None and at == 0:
            item = _follow_up(sentence, position, before)
        if item is None:
            continue
        if _leans_on_context(item.text) and not item.about:
            item = _with_context(item, text, sentences[:at], before)
        if items and item.start < items[-1].stop:  # it took in the item before it
            other = items.pop()
            stronger = max(item, other, key=lambda each: each.strength)
            start = min(item.start, other.start)
            item = stronger._replace(start=start, stop=item.stop, text=text[start : item.stop])
        items.append(item._replace(speaker=message.name or ""))
    return [item for item in items if not wording.holds_secret(f"{item.about_text} {item.text}")]


def _sentences(message: Message) -> list[_Sentence]:
    """The user's own sentences, in the languages that can be read."""
    ours = message.extra.get("turnkeep")
    if message.role != "user" or (isinstance(ours, dict) and ours.get("author") == "agent"):
        return []
    text = "\n".join(
        " " * len(part.text) if is_document(part) else part.text
        for part in message.parts
        if isinstance(part, Text)
    )
    found = [_read(text, *span) for span in own_sentences(text)]
    known = [each for each in found if each.reading.is_known]
    # Among sentences of another language, one that seems familiar is most probably a mistake.
    is_known = 2 * sum(len(each.text) for each in known) >= sum(len(each.text) for each in found)
    return known if is_known else []


def _read(text: str, start: int, stop: int) -> _Sentence:
    """A sentence, read as its clause if that states a fact in passing or the whole is too long."""
    whole = _Sentence(start, stop, text[start:stop], classify(text[start:stop]))
    is_long = stop - start > _LONGEST
    ends = [found.span() for found in _CLAUSE_END.finditer(text, start, stop)]
    if not ends or (whole.reading.standing >= _SURE and not is_long):
        return whole
    spans = zip([start, *(end for _, end in ends)], [*(at for at, _ in ends), stop], strict=True)
    clauses = [_Sentence(a, b, text[a:b], classify(text[a:b])) for a, b in spans]
    best = max(clauses, key=_in_passing)
    if _in_passing(best) < _SURE or not wording.terms(best.text):
        return whole
    if is_long:
        return best
    # A clause alone is read more surely than it deserves.
    pairs = zip(best.reading[:-2], whole.reading[:-2], strict=True)
    mixed = [round((2 * part + all_) / 3, 3) for part, all_ in pairs]  # type: ignore[operator]
    return whole._replace(reading=Reading._make([*mixed, best.reading.topic, whole.reading[-1]]))


def _in_passing(clause: _Sentence) -> float:
    """How probably it lays something down. Half a sentence too often looks like an order."""
    reading = clause.reading
    return (
        reading.standing if wording.FOR_GOOD.search(clause.text) else reading.fact + reading.change
    )


def _sets_job(sentence: _Sentence) -> bool:
    """Whether it asks for a piece of work, to which the instructions beside it may be confined."""
    is_question = sentence.text.endswith(_QUESTION_MARKS)
    return sentence.reading.task + (0 if is_question else sentence.reading.ask) > _SURE


def _item(sentence: _Sentence, position: int, *, has_job: bool, is_play: bool) -> Item | None:
    reading, text = sentence.reading, sentence.text
    if len(text) > _LONGEST:
        return None
    item = Item("", text, position, sentence.start, sentence.stop, topic=reading.topic)
    for_good = bool(wording.FOR_GOOD.search(text))
    # "Always" settles how long an instruction holds, however much it looks like one for a task.
    rule = reading.rule + (reading.task if for_good else 0)
    standing = rule + reading.fact + reading.change
    is_vital = wording.VITAL.search(text) and standing >= _POSSIBLE
    is_change = reading.change > max(rule, reading.fact)
    if standing + reading.task < _LIKELY and not is_vital:
        is_possible = reading.change + reading.revise >= _POSSIBLE and not is_play
        return item._replace(is_change=reading.change >= _POSSIBLE) if is_possible else None
    if is_play:
        return None
    if is_vital:
        return item._replace(strength=max(standing, _SURE), topic="health", is_change=is_change)

    is_order = rule + reading.task > reading.fact + reading.change
    doubt = 0 if for_good else reading.task * (4 if has_job else 2)
    is_for_now = is_order and not for_good and wording.FOR_NOW.search(text)
    if is_for_now or standing < max(_LIKELY, doubt):
        # It may still be a rule that was misread, so it stays in this session while there is room.
        strength = FOR_TASK + (0 if is_for_now else rule / 2)
        return item._replace(strength=round(strength, 2), lasting=False) if is_order else item
    worth = 1 if is_order else _worth_of_fact(reading.topic)
    return item._replace(strength=round(min(1, standing) * worth, 2), is_change=is_change)


def _worth_of_fact(topic: str) -> float:
    """Beside a rule. To overlook somebody's health does harm; to overlook a taste does little."""
    return {"health": 1, "diet": 0.95, "taste": 0.7, "other": 0.7}.get(topic, 0.8)


def _follow_up(
    sentence: _Sentence, position: int, before: Sequence[tuple[int, Message]]
) -> Item | None:
    """A few words that answer "Any allergies?" or "Shall I always do that?"."""
    if len(sentence.text) > _LONGEST_ANSWER or sentence.reading.ask + sentence.reading.back > 0.5:
        return None
    item = Item("", sentence.text, position, sentence.start, sentence.stop, topic="other")
    item = _with_earlier_message(item, before)
    question = item.about_text
    if item.about_role != "assistant" or not question.endswith(_QUESTION_MARKS):
        return None
    if wording.VITAL.search(question):
        return item._replace(strength=_SURE, topic="health")
    is_offer = wording.FOR_GOOD.search(question) and classify(question[:-1]).rule > _SURE
    return item._replace(strength=_LIKELY) if is_offer else None


def _leans_on_context(text: str) -> bool:
    """Whether it points at something, and has too few words of its own to say at what."""
    own = len(wording.terms(text))
    return own == 0 or (own <= 2 and bool(wording.POINTING.search(text)))


def _with_context(
    item: Item, text: str, earlier: Sequence[_Sentence], before: Sequence[tuple[int, Message]]
) -> Item:
    """With the sentence before it, in its own message or else in an earlier one."""
    if not earlier or not wording.terms(earlier[-1].text):
        return _with_earlier_message(item, before)
    start, stop = earlier[-1][:2]
    if text[stop : item.start].strip() or item.stop - start > _LONGEST:
        return item
    return item._replace(start=start, text=text[start : item.stop])


def _with_earlier_message(item: Item, before: Sequence[tuple[int, Message]]) -> Item:
    """With the last sentence that says something, of the assistant's or of a user's own."""
    for position, message in reversed(before):
        text = message.text
        if message.role == "assistant":
            spans = list(sentence_spans(text, max(0, len(text) - _LONGEST)))
        else:
            spans = [each[:2] for each in _sentences(message)]
        for start, stop in reversed(spans):
            if stop - start <= _LONGEST_ABOUT and len(wording.terms(text[start:stop])) > 1:
                about = position, start, stop
                quote = text[start:stop]
                return item._replace(about=about, about_text=quote, about_role=message.role)
    return item
