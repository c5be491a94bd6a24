import pytest

from tests.support.chat import (
    all_text,
    assert_valid,
    assistant,
    calls,
    feed,
    result,
    small_talk,
    system,
    user,
)
from tests.support.counting import Counting
from turnkeep import BufferMemory, TurnMemory
from turnkeep.stores import InMemoryStore

RULE = "Answer in French, whatever I write."


def test_a_pinned_message_is_in_every_view_until_it_is_unpinned(make_memory):
    store = InMemoryStore()
    memory = feed(make_memory("s", store=store), small_talk(2))
    [ref] = memory.add(user(RULE), pin=True)
    for message in [assistant("Bien."), *small_talk(60)]:
        memory.add(message)
        assert any(part.text == RULE for each in memory.view() for part in each.parts)
        assert_valid(memory.view(), cut=True)
    assert make_memory("s", store=Counting(store)).view() == memory.view()
    assert RULE in memory.text()
    memory.unpin(ref)
    assert not any(part.text == RULE for each in memory.view() for part in each.parts)


@pytest.mark.parametrize("which", ["call", "result", "result as it is added", "open call"])
def test_a_call_and_its_results_are_pinned_together(make_memory, which):
    memory = make_memory()
    memory.add(user("Look it up"))
    [call] = memory.add(calls("a", "b"), pin=which == "open call")
    [first] = memory.add(result("a", "alpha"), pin=which == "result as it is added")
    memory.add(result("b", "beta"))
    if which in ("call", "result"):
        memory.pin(call if which == "call" else first)
    view = feed(memory, small_talk(40)).view()
    assert [each.text for each in view if each.role == "tool"] == ["alpha", "beta"]
    assert_valid(view, cut=True)


def test_a_pin_takes_the_place_of_an_exchange_or_a_turn():
    buffer, turns = BufferMemory(pairs=3), TurnMemory(turns=5)
    for memory in (buffer, turns):
        memory.add(user(RULE), pin=True)
        memory.add(assistant("Bien."), *small_talk(10))
        assert all_text(memory.view()).count("This is question") == 2


def test_a_pin_outlasts_a_rewind_of_later_messages_but_not_its_own(make_memory):
    memory = make_memory()
    first, second, third = memory.add(user("One"), assistant("Two"), user("Three"))
    memory.pin(first)
    memory.pin(third)
    memory.rewind(second)
    assert [(item.ref, item.pinned) for item in memory.history()] == [(first, True)]
    assert all_text(memory.view()) == "One"


def test_the_request_comes_before_any_pin():
    memory = TurnMemory(turns=2)
    memory.add(user("One"), assistant("Two"), pin=True)
    memory.add(user("Three"))
    assert memory.text() == "assistant: Two\nuser: Three"
    assert [message.text for message in memory.view()][-2:] == ["Two", "Three"]


def test_a_pin_takes_a_round_of_any_size():
    memory, ids = BufferMemory(pairs=2), [f"c{n}" for n in range(300)]
    *_, last = memory.add(user("Go"), calls(*ids), *(result(each, "ok") for each in ids))
    memory.pin(last)
    view = feed(memory, small_talk(5)).view()
    assert [each.text for each in view if each.role == "tool"] == ["ok"] * 300


def test_a_pinned_system_message_outlasts_a_new_version_of_it(make_memory):
    memory = make_memory()
    [ref] = memory.add(system("Never give legal advice."), pin=True)
    memory.add(*small_talk(40), system("Never give medical advice."), *small_talk(1))
    head, *rest = memory.view()
    assert head.text.split("\n") == ["Never give legal advice.", "Never give medical advice."]
    assert "system" not in [message.role for message in rest]
    memory.unpin(ref)
    assert memory.view()[0].text == "Never give medical advice."
