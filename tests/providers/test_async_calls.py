"""A call that stays open gets its result later, where the model reads it."""

import pytest

from tests.support.chat import assistant, dicts, feed, small_talk, user
from tests.support.provider_rules import check_anthropic, check_openai, check_responses
from turnkeep import CompactMemory
from turnkeep.formats import from_anthropic, from_responses, to_anthropic, to_openai, to_responses


def use(call_id, name):
    return assistant([{"type": "tool_use", "id": call_id, "name": name, "input": {}}])


def found(call_id, text, **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": text, **fields}


STARTED = [user("Build it."), use("t1", "build"), user([found("t1", "started", status="running")])]
CALL = {"type": "function_call", "call_id": "t1", "name": "build", "arguments": "{}", "async": True}
OUTPUT = {"type": "function_call_output", "call_id": "t1", "output": "PASSED"}


def for_claude(memory):
    request = to_anthropic(memory.view())
    check_anthropic({"model": "claude-opus-5-5", **request}, {})
    return request["messages"]


def test_progress_and_the_outcome_stay_where_they_came(make_memory):
    chat = [*STARTED, assistant("Wait."), user([found("t1", "half", status="running")])]
    chat += [use("t2", "wait"), user([found("t2", "ready"), found("t1", "no", status="failed")])]
    memory = feed(make_memory(), from_anthropic(chat))
    assert for_claude(memory) == chat
    assert memory.transcript()[-1].is_error


def test_claudes_open_call_outlasts_any_number_of_turns(make_memory):
    memory = feed(make_memory(), [*from_anthropic(STARTED), assistant("Wait."), *small_talk(40)])
    memory.add(*from_anthropic(outcome := user([found("t1", "PASSED")])))
    sent = for_claude(type(memory)(memory.session_id, **make_memory.keywords))
    assert sent[1] == STARTED[1]
    assert sent[-1] == outcome
    feed(memory, [assistant("It passed."), *small_talk(40), user("Thanks")])
    assert "tool_use" not in str(for_claude(memory))


def test_openais_async_call_stays_unanswered_until_its_output_comes(make_memory):
    memory = feed(make_memory(), [*from_responses([user("Build it."), CALL]), *small_talk(40)])
    items = to_responses(memory.view())
    assert [item for item in items if "call_id" in item] == [CALL]
    memory.add(*from_responses(OUTPUT))
    check_responses(items := to_responses(memory.view()), {})
    assert CALL in items
    assert items[-1] == OUTPUT


def test_a_late_result_is_text_once_its_call_is_no_longer_open(make_memory):
    memory = make_memory()
    *_, running = memory.add(*from_anthropic(STARTED))
    memory.add(assistant("Wait."), *from_anthropic(user([found("t1", "PASSED")])))
    memory.erase(running)
    assert "PASSED" in for_claude(memory)[-1]["content"][-1]["text"]


@pytest.mark.parametrize(
    "messages",
    [
        from_anthropic([*STARTED, assistant("Wait."), user([found("t1", "PASSED")])]),
        from_responses([user("Build it."), CALL, user("Well?"), assistant("Wait."), OUTPUT]),
    ],
    ids=["claude", "responses"],
)
def test_another_provider_gets_an_ordinary_call_and_the_late_result_as_text(messages):
    memory = feed(CompactMemory(), messages)
    declared = dicts(feed(CompactMemory(tokenizer="qwen3"), messages).view())
    for sent in (to_openai(memory.view()), declared):
        check_openai(sent)
        assert sent[-1]["content"].endswith("PASSED")
    check_responses(to_responses(memory.view()), {})
    for_claude(memory)
