import base64
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.chat import assistant, calls, feed, result, small_talk, system, user
from tests.support.strategies import batch, limits, seeded
from turnkeep import BudgetError, BufferMemory, CompactMemory, TurnMemory
from turnkeep._log.entry import Change
from turnkeep.inspector.glossary import FATES, MARKS
from turnkeep.inspector.timeline import Timeline
from turnkeep.memories._catalog import MEMORY_KINDS
from turnkeep.memories.base import session_of

memories = st.sampled_from(sorted(limits)).flatmap(
    lambda kind: limits[kind].map(lambda settings: MEMORY_KINDS[kind](**settings))
)


@seeded(20)
@given(memories, st.lists(batch, min_size=2, max_size=8))
def test_one_pass_finds_the_views_that_the_memory_gives(memory, batches):
    for messages in batches:
        memory.add(*messages)
    timeline = Timeline(memory)
    for moment in timeline.moments(timeline.after_each_message()):
        try:
            view = memory.view(at=moment.at)
        except BudgetError:
            view = []
        blocks = [block for number in moment.view for block in timeline.cards[number].blocks]
        said = [part.text for message in view for part in message.parts if part.type == "text"]
        assert [block.text for block in blocks if block.kind == "text"] == said
        assert moment.messages == len(view)
        assert moment.tokens == sum(map(session_of(memory).policy.token_meter.message, view))
        assert all(gauge.used <= gauge.limit for gauge in moment.gauges)
        assert all(timeline.fate_outside_view(index, moment) in FATES for index in range(moment.at))


def fates(memory):
    """Of each message, in the latest view."""
    timeline = Timeline(memory)
    *_, moment = timeline.moments(timeline.calls())
    cards = [timeline.cards[number] for number in moment.view]
    shown = {card.ref for card in cards if not card.covers}
    return [
        "shown" if card.ref in shown else timeline.fate_outside_view(index, moment)
        for index, card in enumerate(timeline.transcript)
    ], [gauge.unit for gauge in moment.gauges if gauge.binds]


@pytest.mark.parametrize(
    ("memory", "left_out", "binding"),
    [
        (lambda: BufferMemory(pairs=1), ["pairs"] * 4, []),
        (lambda: TurnMemory(turns=2), ["turns"] * 4, ["turns"]),
        (lambda: TurnMemory(turns=3), ["turns"] * 3 + ["opening"], ["turns"]),
        (
            lambda: TurnMemory(turns=4, chars_per_turn=50),
            ["turns"] * 2 + ["characters"] * 2,
            ["characters"],
        ),
        (TurnMemory, [], []),
        (lambda: CompactMemory(max_tokens=5), ["no room"] * 6, []),
    ],
)
def test_each_limit_is_named_as_the_reason(memory, left_out, binding):
    expected = left_out + ["shown"] * (6 - len(left_out))
    assert fates(feed(memory(), small_talk(3))) == (expected, binding)


def test_the_rules_of_a_view_are_named_as_the_reason():
    memory = feed(BufferMemory(), [user("Before")])
    memory.restart(
        system("Answer in 10 words."),
        user("Hi"),
        result("nobody", "An orphan"),
        system("Answer in 20 words."),
    )
    memory.rewind(memory.add(assistant("First try"))[0])
    assert fates(memory)[0] == ["restart", "system", "shown", "no call", "shown", "abandoned"]


def test_requests_without_an_answer_are_not_blamed_on_the_limit():
    assert fates(feed(BufferMemory(), [user("Hello?")] * 60))[0][0] == "unanswered"


def test_no_step_falls_between_a_call_and_its_results():
    chat = [user("Go"), calls("a", "b"), result("a", "1"), result("b", "2"), calls("c")]
    timeline = Timeline(feed(BufferMemory(), [*chat, result("c", "3"), assistant("Done.")]))
    assert [moment.at for moment in timeline.moments(timeline.calls())] == [1, 4, 6, 7]
    assert not any("placeholder" in card.marks for card in timeline.cards)


def test_every_change_that_a_view_makes_is_explained():
    # Live text and an adapter's revisions are in no view that is made from the log alone.
    assert set(get_args(Change)) - MARKS.keys() == {"profile", "digest", "live", "revised"}


def test_a_text_file_is_read():
    data = "data:text/plain;base64," + base64.b64encode(b"Gate B7").decode()
    attached = user([{"type": "file", "file": {"filename": "notes.txt", "file_data": data}}])
    (card,) = Timeline(feed(BufferMemory(), [attached])).transcript
    assert card.blocks[-1].text == "Gate B7"


def test_the_gauge_has_the_limit_that_the_view_was_fitted_to():
    timeline = Timeline(
        feed(CompactMemory(max_tokens=3000, tokenizer="claude-opus-5-5"), small_talk(1))
    )
    *_, moment = timeline.moments(timeline.calls())
    assert moment.gauges[0].limit < moment.situation.model_limit == 3000
