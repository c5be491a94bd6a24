"""A caller keeps its own list of messages with no ids, and edits it while the memory erases some.

The same moves go through LlamaIndex's `set` and LangChain's `view_of`. Set TURNKEEP_SEEDS for more.
"""

import os
import random

import pytest
from langchain_core.messages import convert_to_messages
from llama_index.core.llms import ChatMessage

from langchain_turnkeep import view_of
from llama_index_turnkeep import TurnkeepChatMemoryBuffer as Buffer
from tests.support.differential import Notes, erase_text, hide_pins, words_in
from turnkeep import CompactMemory, InputError

SEEDS = range(5 * int(os.environ.get("TURNKEEP_SEEDS", "1")))
MOVES = ["none", "edit", "edit", "insert", "remove", "instruct", "prompt", "erase", "erase", "pin"]
ROLES = {"human": "user", "ai": "assistant", "system": "system"}


def through_llamaindex(memory, history):
    buffer = Buffer(memory)
    buffer.set([ChatMessage(role=role, content=text) for role, text in history])
    return [(each.role.value, each.content) for each in buffer.get()]


def through_langchain(memory, history):
    view = view_of(memory, convert_to_messages(history))
    return [(ROLES[each.type], each.text) for each in view]


@pytest.fixture(params=[through_llamaindex, through_langchain])
def send(request):
    """Hands over a whole history, and returns what the model would get."""
    return request.param


@pytest.fixture
def memory():
    return CompactMemory(max_tokens=100_000, redact=hide_pins)


def turns(*names):
    return [each for name in names for each in (("user", f"{name}?"), ("assistant", f"{name}."))]


def stored(memory):
    return " ".join(message.text for message in memory.transcript())


@pytest.mark.parametrize("seed", SEEDS)
def test_the_model_gets_the_list_but_for_what_must_be_hidden(send, memory, seed):
    chance, notes, erased = random.Random(seed), Notes(pins=True), set()
    history = [("system", "Rule w0rule."), ("user", "w0ask"), ("assistant", "w0answer")]
    send(memory, history)
    for step in range(1, 16):
        move, where = chance.choice(MOVES), f"seed {seed}, step {step}"
        asked = [at for at, (role, _) in enumerate(history) if role == "user"]
        at, request = chance.choice(asked), f"w{step}ask PIN {step}"
        intact = [at for at in range(1, len(history)) if not words_in(history[at][1]) & erased]
        # Nothing tells a new message from an erased one whose place it takes.
        if move == "edit" and (later := [each for each in intact if each > 1]):
            at = chance.choice(later)
            history[at] = history[at][0], f"w{step}edit"
        elif move == "insert" and at > 1 and {at, at - 1} <= set(intact):
            history[at:at] = [("user", f"w{step}put"), ("assistant", f"w{step}reply")]
        elif move == "remove" and at > 1 and {at, at + 1} <= set(intact):
            del history[at : at + 2]
        elif move == "instruct":
            history.append(("system", f"Rule w{step}rule."))
        elif move == "prompt":
            history[0] = "system", f"Rule w{step}rule."
        elif move == "erase" and intact:
            text = history[chance.choice(intact)][1]
            erased |= words_in(text)
            erase_text(memory, hide_pins(text))
        elif move == "pin" and asked[-1] in intact:
            history, request = history[: asked[-1]], f"{history[asked[-1]][1]}0"
        shown = [
            (role, "[Erased]" if words_in(text) & erased else hide_pins(text))
            for role, text in history
        ]
        before = memory.stats().messages
        history.append(("user", request))
        assert send(memory, history) == [*shown, history[-1]], where
        history.append(("assistant", f"w{step}answer"))
        send(memory, history)
        if move in ("none", "remove", "prompt", "erase"):
            assert memory.stats().messages <= before + 2 + (move == "prompt"), where
        assert not words_in(stored(memory)) & erased, where
        notes.check_and_add(memory, where)


@pytest.mark.parametrize("count", [1, 2])
def test_an_edit_above_an_erased_last_turn_does_not_bring_it_back(send, memory, count):
    send(memory, history := turns("One", "Two", "Secret"))
    for item in memory.history(count):
        memory.erase(item.ref)
    history[2] = "user", "Changed?"
    view = send(memory, [*history, ("user", "Next?")])
    assert [text for _, text in view[-1 - count :]] == [*["[Erased]"] * count, "Next?"]
    assert "Secret." not in stored(memory)


def test_a_request_in_the_place_of_an_erased_one_is_new(send, memory):
    send(memory, [*turns("One"), ("user", "Secret?")])
    memory.erase(memory.history()[-1].ref)
    assert send(memory, history := [*turns("One"), ("user", "Other?")]) == history


def test_a_turn_with_another_answer_is_not_the_erased_request(send, memory):
    send(memory, turns("One", "Secret"))
    memory.erase(memory.history()[2].ref)
    assert send(memory, turns("One", "Other")) == turns("One", "Other")


def test_an_erased_turn_that_the_list_has_dropped_stands_for_no_later_one(send, memory):
    send(memory, turns("One", "Secret"))
    for item in memory.history(2):
        memory.erase(item.ref)
    send(memory, turns("One"))
    assert send(memory, turns("One", "Other")) == turns("One", "Other")


def test_a_turn_inserted_beside_an_erased_turn_is_refused(send, memory):
    send(memory, turns("One", "Secret", "Three"))
    for item in memory.history()[2:4]:
        memory.erase(item.ref)
    with pytest.raises(InputError, match="Take the erased messages out"):
        send(memory, turns("One", "Other", "Secret", "Three"))
    assert len(memory.transcript()) == len(memory.history()) == 6
    assert send(memory, turns("One", "Three")) == turns("One", "Three")


@pytest.mark.parametrize("is_old_ref", [True, False])
def test_either_ref_of_a_moved_message_erases_both_copies(send, memory, is_old_ref):
    send(memory, turns("One", "Secret"))
    old = memory.history()[2].ref
    send(memory, turns("One", "Inserted", "Secret"))
    memory.erase(old if is_old_ref else memory.history()[4].ref)
    assert "Secret?" not in stored(memory) and stored(memory).count("[Erased]") == 2
