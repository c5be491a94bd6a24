"""What TurnkeepMiddleware sends to the model: within the limit, and with others' changes."""

import json
import re

import pytest
import tiktoken
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    dynamic_prompt,
    wrap_model_call,
)
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from langchain_turnkeep.messages import to_langchain
from tests.support.langchain_agents import agent_with, asks_weather, says, sent, stored, thread
from tests.support.provider import Reply, call
from turnkeep import BufferMemory, CompactMemory


@tool
def read_page(number: int) -> str:
    """One page of a long report."""
    return f"Page {number}. " + "The figures were much as expected. " * 30


def tokens(body):
    """Of a whole Chat Completions request: messages, calls and tool schemas."""
    count = tiktoken.get_encoding("o200k_base").encode_ordinary
    texts = [json.dumps(schema) for schema in body.get("tools", [])]
    for message in body["messages"]:
        texts.append(message["content"] or "")
        texts += [
            text for call in message.get("tool_calls", []) for text in call["function"].values()
        ]
    return sum(len(count(text)) for text in texts) + 4 * len(body["messages"])


def reads_pages(count):
    return [Reply(calls=[call("read_page", number=n)], thinking=f"Page {n}") for n in range(count)]


def test_a_long_tool_loop_fits_beside_the_prompt_and_the_schemas(gpt, provider):
    memory = CompactMemory(max_tokens=2000)
    provider.script(*reads_pages(80))
    agent = agent_with(gpt, memory, [read_page], system_prompt="Read with care. " * 200)
    agent.invoke(says("Read the report."), {"recursion_limit": 1000})
    assert max(map(tokens, provider.requests)) <= 2000
    assert all("Read the report." in sent(provider, n)[1] for n in range(81))
    assert sent(provider)[-1].startswith("Page 79.")
    assert len(stored(memory)) == 162


@pytest.mark.parametrize("limit", [700, 900, 1100])
def test_parallel_calls_stay_with_all_their_results(limit, model, provider):
    agent = agent_with(model, CompactMemory(max_tokens=limit), [read_page])
    for turn in range(3):
        calls = [call("read_page", number=n) for n in range(3)]
        provider.script(Reply(calls=calls), "Read.")
        agent.invoke(says(f"Read part {turn}."))
        ids = re.findall(
            r'"(?:tool_call_id|tool_use_id)": "(\w+)"', json.dumps(provider.messages())
        )
        assert ids[-3:] == [each["id"] for each in calls]


def test_a_folded_image_keeps_its_url_and_comes_back_whole(model, provider):
    memory, url = CompactMemory(max_tokens=3000), "https://example.com/receipt.png"
    agent = agent_with(model, memory)
    image = HumanMessage([{"type": "text", "text": "See this."}, {"type": "image", "url": url}])
    agent.invoke({"messages": [image]})
    while not memory.stats().folds:
        agent.invoke(says("More words. " * 100))
    agent.invoke(says("And the picture?"))
    assert url in sent(provider)[0]
    assert to_langchain(memory.expand(memory.search("receipt.png")[0].ref)[0]) == image


async def test_the_open_rounds_thinking_survives_its_folds(claude, run, provider):
    memory = CompactMemory(max_tokens=1500)
    agent = agent_with(claude, memory, [read_page])
    provider.script(*reads_pages(8), Reply("Done.", thinking="That was all."))
    await run(agent, says("Read the report."))
    assert provider.messages()[-2]["content"][0]["thinking"] == "Page 7"
    await run(agent, says("Thanks"))
    assert memory.stats().folds


def test_the_window_comes_from_the_models_profile(provider):
    memory = CompactMemory()
    model = ChatOpenAI(model="gpt-4o", profile={"max_input_tokens": 1200})
    provider.script(*reads_pages(12))
    agent_with(model, memory, [read_page]).invoke(says("Read."), {"recursion_limit": 100})
    assert max(map(tokens, provider.requests)) <= 1200
    assert memory.stats().folds


def test_a_huge_request_is_cut_to_fit(gpt, provider):
    memory, pasted = CompactMemory(max_tokens=1000), "Start " + "word " * 50_000 + "end"
    agent_with(gpt, memory).invoke(says(pasted))
    assert tokens(provider.requests[0]) <= 1000
    assert re.fullmatch(r"Start .* ref m\d+.* end", sent(provider)[0], re.DOTALL)
    assert stored(memory)[0] == pasted


def test_huge_arguments_are_cut_to_valid_json(model, provider):
    memory = CompactMemory(max_tokens=1000)
    provider.script(Reply(calls=[call("read_page", number=1, note="word " * 5000)]))
    agent_with(model, memory, [read_page]).invoke(says("Read."))
    reply = provider.messages()[1]
    if "tool_calls" in reply:
        arguments = json.loads(reply["tool_calls"][0]["function"]["arguments"])
    else:
        arguments = reply["content"][0]["input"]
    assert arguments["number"] == 1
    assert 0 < json.dumps(provider.messages()).count("word") < 1000
    assert memory.transcript()[1].tool_calls[0].arguments.count("word") == 5000


@pytest.mark.parametrize("checkpointed", [False, True])
def test_private_text_is_shown_for_its_own_turn_only(kind, checkpointed, gpt, provider, tmp_path):
    memory = kind(store=tmp_path / "chat.db", redact=lambda text: text.replace("SECRET", "***"))
    agent = agent_with(gpt, memory, checkpointer=InMemorySaver() if checkpointed else None)
    provider.script(asks_weather("Oslo"))
    agent.invoke(says("My SECRET"), thread())
    assert sent(provider) == ["My SECRET", "", "Rain in Oslo"]
    private = HumanMessage("PRIVATE", additional_kwargs={"stored_as": "[x]"})
    agent.invoke({"messages": [private]}, thread())
    assert sent(provider)[::4] == ["My ***", "PRIVATE"]
    agent.invoke(says("Bye"), thread())
    assert sent(provider)[::4] == ["My ***", "[x]"]
    on_disk = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"My ***" in on_disk
    assert b"SECRET" not in on_disk
    assert b"PRIVATE" not in on_disk


@pytest.mark.parametrize("place", ["before", "after"])
def test_what_pii_middleware_removes_is_never_stored(place, gpt, provider):
    memory, pii = BufferMemory(), PIIMiddleware("email", apply_to_output=True)
    provider.script("I wrote to ada@example.com")
    agent_with(gpt, memory, **{place: [pii]}).invoke(says("Mail ada@example.com"))
    assert stored(memory) == ["Mail [REDACTED_EMAIL]", "I wrote to [REDACTED_EMAIL]"]


def test_injected_context_is_sent_and_budgeted_but_not_stored(gpt, provider):
    context = "Retrieved text. " * 150

    @wrap_model_call
    def inject(request, handler):
        messages = [SystemMessage("Today is Monday."), *request.messages, HumanMessage(context)]
        return handler(request.override(messages=messages))

    @dynamic_prompt
    def prompt(request):
        return "Be careful. " * 100

    memory = CompactMemory(max_tokens=1500)
    agent = agent_with(gpt, memory, before=[inject, prompt])
    asked = [f"Question {n}. " + "More words. " * 40 for n in range(8)]
    for text in asked:
        agent.invoke(says(text))
    assert sent(provider)[1] == "Today is Monday."
    assert asked[-1] in sent(provider)[-2]
    assert sent(provider)[-1] == context
    assert max(map(tokens, provider.requests)) <= 1500
    assert stored(memory)[::2] == asked


def test_a_request_that_other_middleware_replaces_is_stored_as_it_came(kind, gpt, provider):
    @wrap_model_call
    def rewrite(request, handler):
        first, *rest = request.messages
        return handler(request.override(messages=[HumanMessage(first.text.upper()), *rest]))

    memory = kind()
    agent = agent_with(gpt, memory, before=[rewrite])
    provider.script("1", asks_weather("Oslo"))
    agent.invoke(says("One"))
    agent.invoke(says("Two"))
    assert sent(provider, 0) == ["ONE"]
    assert sent(provider) == ["One", "1", "TWO", "", "Rain in Oslo"]
    assert stored(memory)[:3] == ["One", "1", "Two"]


def test_a_discarded_draft_is_not_stored(gpt, provider):
    @wrap_model_call
    def second_draft(request, handler):
        handler(request)
        return handler(request)

    memory = BufferMemory()
    provider.script("Draft", "Final")
    agent_with(gpt, memory, before=[second_draft]).invoke(says("Write"))
    assert stored(memory) == ["Write", "Final"]


def test_context_editing_changes_the_view_only(gpt, provider):
    memory = BufferMemory()
    editing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1)])
    provider.script(asks_weather("Oslo"), asks_weather("Rome"))
    agent_with(gpt, memory, before=[editing]).invoke(says("Weather?"))
    assert sent(provider)[2::2] == ["[cleared]", "Rain in Rome"]
    assert stored(memory)[2] == "Rain in Oslo"


def test_summarization_middleware_changes_the_view_only(gpt, provider):
    writer = FakeListChatModel(responses=["They counted."])
    summarizing = SummarizationMiddleware(writer, trigger=("messages", 5), keep=("messages", 3))
    memory = BufferMemory()
    agent = agent_with(gpt, memory, before=[summarizing], checkpointer=InMemorySaver())
    for text in "1234":
        agent.invoke(says(text), thread())
    assert "They counted." in sent(provider)[0]
    assert sent(provider)[1:] == ["3", "Noted.", "4"]
    assert stored(memory)[::2] == list("1234")
