"""The rules hold for blocks as LangChain respells them."""

import json
import os
from functools import partial

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from langchain_turnkeep import TurnkeepChatMessageHistory, TurnkeepMiddleware
from tests.support.chat import feed, small_talk
from tests.support.clients import NEWER, chat_anthropic, chat_responses, langchain_agent
from tests.support.provider import Reply, call
from turnkeep import CompactMemory, WindowMemory

CODE = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "code_execution", "input": {}}
VERSIONS = pytest.mark.parametrize("version", ["v0", "v1"])


def read(page: int) -> str:
    """One page of the ledger."""
    return f"Page {page} is settled. " * 40


def ask(model, memory, *messages):
    history = TurnkeepChatMessageHistory(memory)
    history.add_messages(messages)
    history.add_messages([model.invoke(history.messages)])


@VERSIONS
def test_calls_made_from_code_outlive_it(provider, version):
    fields = {"caller": {"type": "code_execution_20260120", "tool_id": CODE["id"]}}
    for page in range(12):
        made = call("read", page=page) | {"fields": fields}
        provider.script(Reply(calls=[made], blocks=[CODE] * (page == 0)))
    open_memory = partial(CompactMemory, os.urandom(6).hex(), max_tokens=3000)
    langchain_agent(chat_anthropic(NEWER, output_version=version), open_memory, read, "Add up.")
    named = ["tool_id" in json.dumps(request) for request in provider.requests]
    assert named[1:3] == [True, True]
    assert not named[-1]


@VERSIONS
def test_a_citation_goes_with_its_document(provider, version):
    model, memory = chat_anthropic(NEWER, output_version=version)(), WindowMemory(pairs=2)
    for number, words in enumerate(["At nine.", "At ten."]):
        place = {"document_index": number, "start_char_index": 0, "end_char_index": len(words)}
        cited = {"type": "char_location", "cited_text": words, "document_title": None, **place}
        provider.script(Reply(blocks=[{"type": "text", "text": "Then.", "citations": [cited]}]))
        source = {"type": "text", "media_type": "text/plain", "data": words}
        ask(model, memory, HumanMessage([{"type": "document", "source": source}, "When?"]))
    for _ in range(2):
        ask(model, memory, HumanMessage("Thanks."))
    assert [json.dumps(each).count("cited_text") for each in provider.requests] == [0, 1, 2, 0]


@VERSIONS
def test_claudes_compaction_comes_first(provider, version):
    model = chat_anthropic(NEWER, output_version=version, betas=["compact-2026-01-12"])()
    memory = CompactMemory()
    provider.script(Reply("Noted.", blocks=[{"type": "compaction", "content": "All so far."}]))
    ask(model, feed(memory, small_talk(3)), HumanMessage("Order 4711."))
    ask(model, memory, HumanMessage("Has it shipped?"))
    assert provider.messages()[0]["content"][0]["type"] == "compaction"
    assert "garden" not in json.dumps(provider.messages())


@pytest.mark.parametrize("in_agent", [False, True])
def test_a_change_of_tools_is_sent_in_place(provider, in_agent):
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "refund"}}
    said = SystemMessage("Be kind."), HumanMessage("Hi"), SystemMessage([removal])
    model, memory = chat_anthropic(NEWER)(), CompactMemory()
    if in_agent:
        agent = create_agent(model, middleware=[TurnkeepMiddleware(lambda run: memory)])
        agent.invoke({"messages": list(said)})
    else:
        ask(model, memory, *said)
    assert provider.messages()[-1] == {"role": "system", "content": [removal]}


@pytest.mark.parametrize("version", ["responses/v1", "v1"])
def test_an_async_call_waits_for_its_output(provider, version):
    model, memory = chat_responses(output_version=version)(), WindowMemory(pairs=1)
    provider.script(Reply(calls=[made := call("build") | {"fields": {"async": True}}]))
    for words in ("Build it.", "Well?", "And now?", "Still?"):
        ask(model, memory, HumanMessage(words))
    assert "function_call_output" not in json.dumps(provider.requests)
    ask(model, memory, ToolMessage("PASSED", tool_call_id=made["id"]))
    assert provider.requests[-1]["input"][-1]["output"] == "PASSED"
