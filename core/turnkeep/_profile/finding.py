"""Finds the sentences of a user's message that lay something down."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from turnkeep._messages.blocks import is_document
from turnkeep._messages.message import Message
from turnkeep._messages.parts import Text
from turnkeep._profile import wording
from turnkeep._profile.items import FOR_TASK, MANNERS, SLIGHT, WEAK, Item
from turnkeep._sentences import Reading, classify, own_sentences, sentence_spans
from turnkeep._sentences.model import KINDS

_LIKELY = 0.5
_PROBABLE = 0.75
_LIKING = 0.8
_SURE = 0.85
_CERTAIN = 0.95
_POSSIBLE = 0.25
_UNLIKELY = 0.2
_TASK_ODDS_BESIDE_A_JOB, _TASK_ODDS_ALONE = 12, 0.4
_LONGEST_FRAGMENT = 4  # words, as in "Allergic to nuts"
_LONGEST = 400  # characters that an item quotes
_MOST_SENTENCES = 120
_OPENING_SENTENCES = 2
_LONGEST_ABOUT = 160
_LONGEST_ANSWER = 40
# Beside a rule. To overlook somebody's health does harm.
_WORTH_OF_FACTS = {"health": 1, "diet": 0.95, **dict.fromkeys(SLIGHT, 0.7)}
_WORTH_OF_OTHER_FACTS = 0.8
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
    if not sentences or any(wording.PLAYING.search(each.text) for each in sentences):
        return []
    text = message.text
    jobs = list(filter(_sets_job, sentences))
    items: list[Item] = []
    for at, sentence in enumerate(sentences):
        item = _item(sentence, position, has_job=any(job != sentence for job in jobs))
        if at == 0 and (item is None or item.strength < WEAK):
            item = _follow_up(sentence, position, before) or item
        if item is None or len(item.text) > _LONGEST:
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
    found = [_read(text, *span) for span in own_sentences(text)[:_MOST_SENTENCES]]
    known = [each for each in found if each.reading.is_known]
    # Among sentences of another language, one that seems familiar is most probably a mistake.
    is_known = 2 * sum(len(each.text) for each in known) >= sum(len(each.text) for each in found)
    return known if is_known else []


def _read(text: str, start: int, stop: int) -> _Sentence:
    """A sentence, read as its clause if that states a fact in passing or the whole is too long."""
    whole = _Sentence(start, stop, text[start:stop], classify(text[start:stop]))
    is_long = stop - start > _LONGEST
    is_settled = whole.reading.standing >= _SURE or whole.reading.chat >= _SURE
    if is_settled and not is_long:
        return whole
    ends = [found.span() for found in _CLAUSE_END.finditer(text, start, stop)]
    spans = zip([start, *(end for _, end in ends)], [*(at for at, _ in ends), stop], strict=True)
    clauses = [
        _Sentence(first, first + len(clause), clause, classify(clause))
        for first, last in (spans if ends else ())
        if _may_state(clause := text[first:last].rstrip("?？"), whole.reading.language)
    ]
    best = max(clauses, key=_in_passing, default=None)
    is_vital = best is not None and _is_on_health_or_diet(best.text)
    if best is None or _in_passing(best) < (_LIKELY if is_vital else _PROBABLE):
        return whole
    if is_long:
        return best
    if is_vital:
        return whole._replace(reading=best.reading)
    # A clause alone is read more surely than it deserves.
    mixed = [(3 * getattr(best.reading, kind) + getattr(whole.reading, kind)) / 4 for kind in KINDS]
    return whole._replace(reading=Reading._make([*mixed, *best.reading[len(KINDS) :]]))


def _may_state(clause: str, language: str) -> bool:
    first_person = wording.FIRST_PERSON.get(language)
    is_personal = not first_person or first_person.search(clause) or wording.FOR_GOOD.search(clause)
    return bool(is_personal and wording.terms(clause))


def _in_passing(clause: _Sentence) -> float:
    """How probably it lays something down. Half a sentence too often looks like an order."""
    reading = clause.reading
    return (
        reading.standing if wording.FOR_GOOD.search(clause.text) else reading.fact + reading.change
    )


def _sets_job(sentence: _Sentence) -> bool:
    """Whether it asks for a piece of work, to which the instructions beside it may be confined."""
    is_question = sentence.text.endswith(_QUESTION_MARKS)
    return sentence.reading.task + (0 if is_question else sentence.reading.ask) > _PROBABLE


def _item(sentence: _Sentence, position: int, *, has_job: bool) -> Item | None:
    text = sentence.text
    for_good = wording.FOR_GOOD.search(text)
    reading = _corrected(sentence, for_good)
    if not for_good:
        reading = _in_context(reading, has_job=has_job)
    item = Item("", text, position, sentence.start, sentence.stop, topic=reading.topic)
    is_order = reading.rule + reading.task > reading.fact + reading.change
    if is_order and not for_good and wording.FOR_NOW.search(text):
        return _for_task(item, reading._replace(rule=0, task=reading.rule + reading.task))

    takes_back = bool(wording.TAKING_BACK.search(text)) and reading.ask + reading.back < _LIKELY
    is_change = takes_back or reading.change > max(reading.rule, reading.fact)
    if wording.VITAL.search(text) and reading.standing >= _POSSIBLE:
        return item._replace(strength=1, topic="health", is_change=is_change)
    if reading.standing >= _LIKELY:
        if is_change and not takes_back and reading.change < _SURE and _names_nobody(sentence):
            return item._replace(is_change=True)  # "Black is fine" may be just a choice
        is_rule = is_order or (is_change and reading.topic in (*MANNERS, "code"))
        worth = 1 if is_rule else _WORTH_OF_FACTS.get(reading.topic, _WORTH_OF_OTHER_FACTS)
        # To waver between a rule and a fact is a sign of neither.
        belief = reading.standing - min(reading.rule, reading.fact) / 2
        item = item._replace(strength=round(belief * worth, 2), is_change=is_change)
        # "Always" and "never" are also said of one story, game or translation.
        is_of_job = for_good and sentence.reading.task + sentence.reading.ask > _LIKELY
        if is_order and (is_of_job or wording.IN_THIS_ONE.search(text)):
            return item._replace(lasting=False)
        if not is_order or for_good or is_change:
            return item
        # In doubt, an instruction holds in this conversation, and does not reach another.
        if wording.ONE_PIECE.search(text) and sentence.reading.rule < _CERTAIN:
            return item._replace(strength=round(item.strength / 2, 2), lasting=False)
        return item._replace(lasting=reading.standing >= _SURE)
    if takes_back or reading.change >= _POSSIBLE:
        return item._replace(is_change=True)
    if _is_second_thought(text, reading):
        return item._replace(is_change=reading.is_on_topic and reading.topic in MANNERS)
    if reading.change + reading.revise >= _POSSIBLE:
        return item._replace(lasting=False)
    return _for_task(item, reading)


def _is_second_thought(text: str, reading: Reading) -> bool:
    if reading.ask + reading.back >= _LIKELY or len(text) > 2 * _LONGEST_ANSWER:
        return False
    denies = wording.DENYING.match(text) and reading.chat < _SURE  # but not "No, that's all"
    return bool(denies or wording.PREFERRING.search(text))


def _for_task(item: Item, reading: Reading) -> Item | None:
    """A constraint on the job at hand. A plain request is left to the digest.

    It may still be a rule that was misread, and is the stronger the more it looks like one.
    """
    is_constraint = reading.rule >= _POSSIBLE or wording.RESTRICTING.search(item.text)
    if reading.rule + reading.task < _LIKELY or not is_constraint:
        return None
    return item._replace(strength=round(FOR_TASK + reading.rule / 2, 2), lasting=False)


def _corrected(sentence: _Sentence, for_good: re.Match[str] | None) -> Reading:
    """Its reading, put right where one word outweighs all others, which a linear model misses."""
    reading = sentence.reading
    if for_good:
        rule = reading.rule + reading.task
        if for_good.start() == 0 and rule >= _POSSIBLE:
            reading, rule = reading._replace(chat=0), rule + reading.chat
        reading = reading._replace(rule=rule, task=0)
    if reading.standing < _LIKING and wording.LIKING.search(sentence.text):
        fact = _LIKING - reading.change
        reading = reading._replace(rule=0, task=0, fact=fact, topic="taste")
    if _only_describes(sentence):
        reading = reading._replace(rule=reading.rule * _UNLIKELY)
    if _is_of_others(sentence) or _only_asks(sentence.text):
        reading = reading._replace(fact=reading.fact * _UNLIKELY)
    return reading


def _in_context(reading: Reading, *, has_job: bool) -> Reading:
    """An order beside a job, such as "No dialogue", is for that job. Alone, it more often lasts."""
    if not (order := reading.rule + reading.task):
        return reading
    task = reading.task * (_TASK_ODDS_BESIDE_A_JOB if has_job else _TASK_ODDS_ALONE)
    share = task / (task + reading.rule)
    return reading._replace(rule=order * (1 - share), task=order * share)


def _only_describes(sentence: _Sentence) -> bool:
    """Whether it has a third person as its subject and orders nothing: "It keeps the code tidy"."""
    text = sentence.text
    is_english = sentence.reading.language == "en"
    return (
        is_english and bool(wording.DESCRIBING.match(text)) and not wording.DIRECTING.search(text)
    )


def _only_asks(text: str) -> bool:
    """Whether it is a question of one clause, which has no room for a fact in passing."""
    is_question = text.endswith(_QUESTION_MARKS)
    return is_question and not (_is_on_health_or_diet(text) or _CLAUSE_END.search(text))


def _is_on_health_or_diet(text: str) -> bool:
    return bool(wording.VITAL.search(text) or wording.DIET.search(text))


def _names_nobody(sentence: _Sentence) -> bool:
    """Whether it is English, and speaks neither of the user nor to the assistant."""
    return sentence.reading.language == "en" and not wording.EITHER_OF_US.search(sentence.text)


def _is_of_others(sentence: _Sentence) -> bool:
    first_person = wording.FIRST_PERSON.get(sentence.reading.language)
    is_fragment = len(sentence.text.split()) <= _LONGEST_FRAGMENT
    return bool(first_person and not is_fragment and not first_person.search(sentence.text))


def _follow_up(
    sentence: _Sentence, position: int, before: Sequence[tuple[int, Message]]
) -> Item | None:
    """A few words that answer "Any allergies?" or "Shall I always do that?"."""
    if len(sentence.text) > _LONGEST_ANSWER or sentence.reading.ask + sentence.reading.back > 0.5:
        return None
    if not before or not before[-1][1].text.rstrip().endswith(_QUESTION_MARKS):
        return None
    item = Item("", sentence.text, position, sentence.start, sentence.stop, topic="other")
    item = _with_earlier_message(item, before)
    question = item.about_text
    if item.about_role != "assistant" or not question.endswith(_QUESTION_MARKS):
        return None
    if wording.VITAL.search(question):
        return item._replace(strength=_SURE, topic="health")
    is_offer = wording.FOR_GOOD.search(question) and classify(question[:-1]).rule > _SURE
    return item._replace(strength=_SURE) if is_offer else None


def _leans_on_context(text: str) -> bool:
    """Whether it points at something, and has too few words of its own to say at what."""
    own = len(wording.terms(text))
    return own == 0 or (own <= 2 and bool(wording.POINTING.search(text)))


def _with_context(
    item: Item, text: str, earlier: Sequence[_Sentence], before: Sequence[tuple[int, Message]]
) -> Item:
    """With the sentence before it, in its own message or else in an earlier one."""
    if not earlier or not wording.terms(earlier[-1].text):
        return _with_earlier_message(item, before) if len(earlier) <= _OPENING_SENTENCES else item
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
            quote, about = text[start:stop], (position, start, stop)
            says_something = quote.endswith(_QUESTION_MARKS) or len(wording.terms(quote)) > 1
            if says_something and len(quote) <= _LONGEST_ABOUT:
                return item._replace(about=about, about_text=quote, about_role=message.role)
    return item
