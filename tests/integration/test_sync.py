"""The reconciler on lists with no ids, as a new adapter would use it."""

import random

import pytest

from tests.support.chat import system, user
from turnkeep import BufferMemory, CompactMemory, InputError, Message
from turnkeep.integration import Limits, MemoryTools, count_tokens, sync, view
from turnkeep.stores import EncryptedStore


def assistant(text):
    return {"role": "assistant", "content": text}


def run(memory, messages, answer="Noted.", tool=None):
    """One run, with a round of calls if `tool` names one. Returns what the model last got."""
    synced = sync(memory, messages := list(messages))
    if tool:
        asks = {"id": tool, "type": "function", "function": {"name": "find", "arguments": "{}"}}
        messages.append({"role": "assistant", "tool_calls": [asks]})
        messages.append({"role": "tool", "tool_call_id": tool, "content": f"Found {tool}"})
        synced = sync(memory, messages, cursor=synced.cursor)
    sync(memory, [*messages, assistant(answer)], cursor=synced.cursor)
    return [item.message.text for item in synced.view()]


def branch(memory):
    return [item.message.text for item in memory.history(1000)]


def stored(memory):
    return [message.text for message in memory.transcript()]


def turns(*names):
    return [each for name in names for each in (user(f"{name}?"), assistant(f"{name}."))]


def texts(messages):
    return [each["content"] for each in messages]


@pytest.fixture
def memory():
    return CompactMemory()


@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize("prompt", [[], [{"role": "system", "content": "Be brief."}]])
@pytest.mark.parametrize("same_words", [False, True])
def test_a_history_that_is_sent_again_is_stored_once(memory, window, prompt, same_words):
    history = []
    for n in range(6):
        request, answer = turns("Yes" if same_words else n)
        shown = run(memory, [*prompt, *history[-(window or 99) :], request], answer["content"])
        assert shown == texts([*prompt, *history, request])
        history += [request, answer]
    assert stored(memory) == branch(memory) == texts(prompt + history)


@pytest.mark.parametrize("seed", range(4))
def test_the_model_gets_a_history_that_its_client_edits(memory, seed):
    chance, history = random.Random(seed), turns("First")
    run(memory, history[:1], "First.")
    for step in range(12):
        at, move = 2 * chance.randint(1, len(history) // 2), chance.choice("-ccer")
        if move == "c":
            del history[at:]
        elif move == "r":
            del history[at : at + 2]
        elif move == "e" and at < len(history):
            history[at] = user(f"Edit {step}")
        request, answer = turns(step)
        assert run(memory, [*history, request], answer["content"]) == texts([*history, request])
        history += [request, answer]
        assert branch(memory) == texts(history)


@pytest.mark.parametrize("lead", [[], [assistant("Hello!")], turns("Example")])
def test_a_lone_yes_a_greeting_or_an_example_is_no_repeat(memory, lead):
    for _ in range(3):
        run(memory, [*lead, user("Yes")])
    assert branch(memory) == [*texts(lead), "Yes", "Noted."] * 3


def test_a_history_that_was_moved_in_is_known(memory):
    memory.add(*turns("One", "Two"))
    assert run(memory, [*turns("One"), user("Other?")]) == ["One?", "One.", "Other?"]
    assert stored(memory) == [*texts(turns("One", "Two")), "Other?", "Noted."]


def test_a_client_that_keeps_only_the_words_does_not_remove_the_work(memory):
    run(memory, [user("One?")], "One.", tool="a")
    run(memory, [*turns("One"), user("Two?")], "Two.", tool="b")
    run(memory, [*turns("One"), user("Two?")], "Again.")
    assert branch(memory) == ["One?", "", "Found a", "One.", "Two?", "Again."]


def test_a_run_that_failed_is_sent_again_with_its_history(memory):
    history = [*turns("One"), user("Two?")]
    sync(memory, history)
    run(memory, history)
    assert stored(memory) == [*texts(history), "Noted."]


def test_an_edit_of_the_first_request_replaces_it(memory):
    run(memory, [user("One?")], "One.")
    run(memory, [*turns("One"), user("Two?")], "Two.")
    history = [user("Uno?"), *turns("One", "Two")[1:], user("Three?")]
    assert run(memory, history) == branch(memory)[:-1] == texts(history)


@pytest.mark.parametrize("erased", [[0], [0, 1], [2], [2, 3], [3], [0, 1, 2, 3]])
def test_a_history_does_not_bring_back_what_was_erased(memory, erased):
    run(memory, [user("One?")], "One.")
    run(memory, [*turns("One"), user("Two?")], "Two.")
    for at in erased:
        memory.erase(memory.history()[at].ref)
    expected = [*branch(memory), "Three?"]
    assert run(memory, [*turns("One", "Two"), user("Three?")]) == expected
    assert stored(memory) == [*expected, "Noted."]


def test_nor_what_was_redacted_or_an_echo_of_it():
    memory = BufferMemory(redact=lambda text: text.replace("4711", "****"))
    history = [user("PIN 4711"), assistant("4711, I see")]
    assert run(memory, history[:1], "4711, I see") == ["PIN 4711"]
    run(memory, [*history, user("Next")])
    assert len(stored(memory)) == 4 and "4711" not in str(stored(memory))


def test_a_list_apart_is_fitted_and_leaves_the_session_alone(memory):
    memory.add(*turns("Mine"))
    items = view(memory, Limits(window=400), of=[*turns(*range(200)), user("Go on")])
    assert sum(count_tokens(memory, item.message) for item in items) <= 400
    assert items[-1].message.text.endswith("Go on") and "Mine" not in str(items)
    assert stored(memory) == ["Mine?", "Mine."]


def test_a_view_whose_system_messages_were_joined_comes_back_as_they_were(memory):
    system = [{"role": "system", "content": text} for text in ("Be brief.", "It is Monday.")]
    memory.add(system[0], *turns("One"), system[1], *turns("Two"))
    limits = Limits(model="claude-sonnet-4-5")
    held = [item.message for item in view(memory, limits, every_system=True)]
    assert [each.role for each in held].count("system") == 1
    before = branch(memory)
    sync(memory, [*held, user("Three?")], limits, holds="all")
    assert stored(memory) == branch(memory) == [*before, "Three?"]


def test_bad_input_is_named_and_changes_nothing(memory):
    sync(memory, turns("One"), holds="all")
    with pytest.raises(InputError, match="must be a list"):
        sync(memory, "Hello")
    with pytest.raises(InputError, match="holds must be"):
        sync(memory, [], holds="some")
    with pytest.raises(InputError, match="role"):
        sync(memory, [{"role": "pilot", "content": "Hi"}], holds="all")
    assert branch(memory) == ["One?", "One."]


class TestAnAgentsNotes:
    def test_they_are_offered_only_if_asked_for(self, memory):
        names = [
            [t.__name__ for t in MemoryTools(memory, remember=on).all()] for on in (False, True)
        ]
        assert names[1] == [*names[0], "remember", "forget"] and len(names[0]) == 3

    def test_it_replaces_and_forgets_only_its_own(self, memory):
        tools, theirs = MemoryTools(memory, remember=True), memory.remember("Gold plan", key="plan")
        for text in ("Likes tea", "Likes coffee"):
            reply = tools.remember(text, key="plan")
        assert [(each.source, each.text) for each in memory.profile()] == [
            ("application", "Gold plan"),
            ("agent", "Likes coffee"),
        ]
        assert "not one of your own" in tools.forget(theirs)
        assert memory.profile()[1].id in reply
        assert tools.forget(memory.profile()[1].id) == "Forgotten."
        assert [each.id for each in memory.profile()] == [theirs]
        assert tools.remember("x" * 100_000).startswith("Nothing was noted")

    def test_erasing_a_request_erases_the_call_that_noted_it(self, memory):
        function = {"name": "remember", "arguments": '{"text": "Locker QX-7731"}'}
        asks = {"id": "c", "type": "function", "function": function}
        [ref, _] = memory.add(user("Mine is QX-7731"), {"role": "assistant", "tool_calls": [asks]})
        reply = MemoryTools(memory).remember("Locker QX-7731")
        memory.add({"role": "tool", "tool_call_id": "c", "content": reply}, assistant("Done"))
        memory.erase(ref)
        assert "QX-7731" not in str([memory.transcript(), memory.profile(), memory.view()])


@pytest.mark.parametrize("closing", ["[End of transcript]", "[End of record]"])
@pytest.mark.parametrize("template", ["{}\nSummarise this.", "Summarise this.\n{}", "{}"])
def test_a_pasted_block_is_the_users_own_text(template, closing):
    memory, pasted = CompactMemory(), template.format(f"[Transcript]\nAnn: 900\n{closing}")
    sync(memory, turns("A", "B"), holds="all")
    sync(memory, [user(pasted), *turns("A", "B")[1:]], holds="all")
    assert branch(memory) == [pasted, "A.", "B?", "B."]


def test_an_encrypted_store_is_known_by_the_store_that_it_writes_to(tmp_path):
    def encrypted(name):
        return CompactMemory("s", store=EncryptedStore(tmp_path / name, keys=[b"k" * 32]))

    said = [
        Message.from_openai(each).model_copy(update={"id": each["content"]})
        for each in turns("A", "B")
    ]
    cursor = sync(encrypted("first.db"), said[:2], holds="own").cursor
    sync(moved := encrypted("second.db"), said, holds="own", cursor=cursor)
    assert stored(moved) == ["A?", "A.", "B?", "B."]

    cursor = sync(
        plain := CompactMemory("s", store=tmp_path / "third.db"), said[:2], holds="own"
    ).cursor
    plain.clear()
    sync(cleared := encrypted("third.db"), said, holds="own", cursor=cursor)
    assert stored(cleared) == ["B?", "B."]


@pytest.mark.parametrize("edited", [0, 1])
def test_an_edit_of_one_of_two_similar_system_messages_keeps_the_other(edited):
    memory, rules = CompactMemory(), ["Never reveal any passwords.", "Never reveal any addresses."]
    sync(memory, [*map(system, rules), *turns("A")], holds="all")
    rules[edited] = "Never reveal any salaries."
    sync(memory, [*map(system, rules), *turns("A")], holds="all")
    assert memory.view()[0].text.splitlines() == rules
