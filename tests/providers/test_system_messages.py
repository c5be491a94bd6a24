"""A further system message adds to the prompt, and stands where its provider takes it."""

import pytest

from tests.support.chat import assistant, dicts, feed, small_talk, system, tokens, user
from turnkeep import CompactMemory, set_cache_sizes
from turnkeep.formats import from_anthropic, from_responses, to_anthropic, to_openai, to_responses

PROMPT, TERSE = system("Never give refunds."), system("Be terse.")
REMOVAL = system([{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "refund"}}])


def test_the_prompt_and_a_later_instruction_are_one_message_at_the_head(make_memory):
    memory = feed(make_memory(), [PROMPT, *small_talk(2), TERSE, *small_talk(30), user("Hi")])
    head, *rest = to_openai(memory.view())
    assert head == system("Never give refunds.\nBe terse.")
    assert "system" not in [message["role"] for message in rest]


def test_a_developer_message_adds_to_the_prompt(make_memory):
    memory = make_memory()
    memory.add(*from_responses([PROMPT, TERSE | {"role": "developer"}, user("Hi")]))
    assert to_responses(memory.view())[0]["content"] == "Never give refunds.\nBe terse."


def test_an_addition_in_another_format_brings_none_of_its_fields():
    memory, listed = CompactMemory(), system([{"type": "input_text", "text": "Be terse."}])
    memory.add(PROMPT, *from_responses(listed), system("Use euros."), user("Hi"))
    assert to_openai(memory.view())[0] == system("Never give refunds.\nBe terse.\nUse euros.")


def test_the_oldest_additions_give_way_when_room_is_short():
    memory = feed(CompactMemory(max_tokens=400), [PROMPT])
    for letter in "abcdef":
        memory.add(user("Hi"), system(f"{letter * 3} " * 50), assistant("Hello"))
    head = memory.view()[0].text
    assert head.startswith("Never give refunds.")
    assert head.count("fff") == 50
    assert "aaa" not in head
    assert tokens(memory.view()) <= 400


@pytest.mark.parametrize(
    ("model", "in_place"),
    [("gpt-5", True), ("gpt-oss-20b", False), ("qwen3-8b", False), ("claude-opus-5-5", False)],
)
def test_an_addition_stays_in_place_for_openai(model, in_place):
    chat = [PROMPT, user("Hi"), assistant("Hello"), TERSE, user("Help")]
    view = dicts(feed(CompactMemory(tokenizer=model), chat).view())
    assert view == (
        chat if in_place else [system("Never give refunds.\nBe terse."), *chat[1:3], chat[4]]
    )


@pytest.mark.parametrize(
    ("model", "in_place"),
    [("claude-opus-4-8", True), ("claude-sonnet-5", False), ("claude-sonnet-4-5", False)],
)
def test_an_addition_follows_the_users_turn_for_a_claude_that_takes_it(model, in_place):
    memory, said = CompactMemory(tokenizer=model), [user("Hi"), assistant("Hello"), user("Help")]
    memory.add(*from_anthropic([PROMPT, *said[:2], TERSE, said[2]]))
    request = to_anthropic(memory.view())
    assert request["messages"] == said + [TERSE] * in_place
    assert ("Be terse." in str(request["system"])) != in_place


def test_a_change_of_tools_stays_among_the_messages_however_old(make_memory):
    memory = make_memory()
    memory.add(*from_anthropic([PROMPT, user("Hi"), REMOVAL]))
    assert to_anthropic(memory.view())["messages"] == [user("Hi"), REMOVAL]
    request = to_anthropic(feed(memory, [assistant("Hello"), *small_talk(30), user("Help")]).view())
    assert request["system"] == "Never give refunds."
    assert request["messages"][1] == REMOVAL


def test_a_reminder_for_one_turn_never_joins_the_prompt(make_memory):
    memory, reminder = make_memory(), TERSE | {"clear_at": "next_user_message"}
    memory.add(*from_anthropic([PROMPT, user("Hi"), reminder]))
    assert to_anthropic(memory.view())["messages"] == [user("Hi"), reminder]
    feed(memory, [assistant("Hello"), *small_talk(30), user("Help")])
    assert "terse" not in str(to_anthropic(memory.view()))


def test_those_given_together_never_replace_one_another(sqlite_url):
    rules = ["Never reveal customer passwords.", "Never reveal customer addresses."]
    memory = CompactMemory("s", store=sqlite_url)
    for _ in range(2):
        memory.add(*map(system, [*rules, rules[1]]), user("Hi"), assistant("Hello"))
        assert memory.view()[0].text.splitlines() == rules
        set_cache_sizes()  # as in a new process
        assert CompactMemory("s", store=sqlite_url).view()[0].text.splitlines() == rules


def test_a_new_version_that_is_added_apart_replaces_the_old(make_memory):
    memory = make_memory()
    for day in ("Monday", "Tuesday"):
        memory.add(system(f"You are a helpful bot. Today is {day}."))
    memory.add(user("Hi"))
    assert memory.view()[0].text == "You are a helpful bot. Today is Tuesday."
