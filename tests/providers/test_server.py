"""The scripted provider refuses what the real ones do, or the other tests here prove nothing."""

import pytest

from tests.support.chat import assistant, calls, result, system, user
from tests.support.provider import Reply, call
from tests.support.provider_apis import ChatCompletions, Gemini, Messages, Responses
from tests.support.provider_rules import Refusal


def claude_loop(model, thoughts=("one", "two", "three"), searched=""):
    api, body = Messages(), {"model": model, "system": "Audit.", "messages": [user("Go")]}
    for thinking in thoughts:
        reply = Reply(calls=[made := call("read")], thinking=thinking, searched=searched)
        found = {"type": "tool_result", "tool_use_id": made["id"], "content": "found"}
        said = {"role": "assistant", "content": api.answer(body, reply, 1)["content"]}
        body["messages"] += [said, user([found])]
    api.check(body)
    return api, body


def refuses(api, body, rule):
    with pytest.raises(Refusal, match=rule):
        api.check(body)


def test_newer_claude_refuses_thinking_after_a_change_even_in_the_open_turn():
    api, body = claude_loop("claude-opus-5-5")
    refuses(api, body | {"system": "Other."}, "past changed")
    refuses(api, body | {"tools": [{"name": "new"}]}, "past changed")
    refuses(api, body | {"messages": [user("Stop"), *body["messages"][1:]]}, "past changed")


def test_newer_claude_refuses_a_gap_in_its_thinking_but_not_a_later_start():
    api, body = claude_loop("claude-opus-5-5")
    del body["messages"][3]["content"][0]
    refuses(api, body, "between others")
    del body["messages"][1]["content"][0]
    api.check(body)


def test_earlier_claude_refuses_an_open_turn_without_its_thinking():
    api, body = claude_loop("claude-sonnet-4-5", thoughts=("one", "", ""))
    refuses(api, body | {"messages": [user("Go"), *body["messages"][3:]]}, "lost its thinking")
    del body["messages"][1]["content"][0]
    refuses(api, body, "changed or dropped")


def test_claude_refuses_half_of_a_server_tools_pair():
    api, body = claude_loop("claude-opus-5-5", thoughts=[""], searched="news")
    del body["messages"][1]["content"][0]
    refuses(api, body, "parted")


def test_claude_refuses_five_cache_marks():
    mark = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
    refuses(Messages(), {"model": "claude-opus-5-5", "messages": [user([mark] * 5)]}, "four")


def test_deepseek_refuses_a_call_without_its_reasoning():
    api, body = ChatCompletions(), {"model": "deepseek-v4-pro", "tools": [{}]}
    reply = Reply(calls=[made := call("read")], thinking="look")
    said = api.answer(body, reply, 1)["choices"][0]["message"]
    api.check(body := body | {"messages": [user("Go"), said, result(made["id"], "found")]})
    del said["reasoning_content"]
    refuses(api, body, "not passed back")


def test_responses_refuses_an_item_and_its_reasoning_apart():
    api, body = Responses(), {"model": "gpt-5", "input": "Go"}
    reasoning, said = api.answer(body, Reply("Done.", thinking="so"), 1)["output"]
    api.check(body | {"input": [user("Go"), reasoning, said, user("More")]})
    refuses(api, body | {"input": [user("Go"), said, user("More")]}, "without its reasoning")
    refuses(api, body | {"input": [user("Go"), reasoning, user("More")]}, "item that follows")


def test_gemini_refuses_an_open_call_without_its_signature():
    api = Gemini()
    said = api.answer({}, Reply(calls=[call("read")]), 1)["candidates"][0]["content"]
    found = {"role": "user", "parts": [{"functionResponse": {"name": "read"}}]}
    api.check(body := {"contents": [{"role": "user", "parts": [{"text": "Go"}]}, said, found]})
    del said["parts"][0]["thoughtSignature"]
    refuses(api, body, "lost its signature")


_USE = {"type": "tool_use", "id": "t", "name": "read", "input": {}}
_FOUND = {"type": "tool_result", "tool_use_id": "t", "content": "found"}
_CITED = {"type": "text", "text": "So.", "citations": [{"document_index": 0, "cited_text": "x"}]}
_IMAGE = {"type": "image", "source": {}}


@pytest.mark.parametrize(
    ("rest", "rule"),
    [
        ([assistant([_USE]), user([_FOUND]), assistant("Hm"), user([_FOUND])], "no open call"),
        ([assistant([_USE | {"caller": {"tool_id": "s"}}]), user([_FOUND])], "a caller"),
        ([assistant([_USE | {"toolset_name": "shop"}]), user([_FOUND])], "a toolset"),
        ([assistant([_USE | {"type": "server_tool_use"}]), user("Stop")], "parted"),
        ([assistant([_CITED]), user("Why?")], "a citation"),
        ([assistant([{"type": "compaction", "content": "All."}]), user("Go")], "not first"),
        ([assistant("Hm"), system("Be terse."), user("Go")], "follows no user"),
        ([assistant("Hm"), user([_IMAGE] * 601)], "too many images"),
    ],
)
def test_claude_refuses_what_dangles_or_is_out_of_place(rest, rule):
    refuses(Messages(), {"model": "claude-opus-5-5", "messages": [user("Go"), *rest]}, rule)


@pytest.mark.parametrize(("call_id", "rule"), [("call_1", "nine"), ("abcdefghi", "alternate")])
def test_mistral_refuses_other_ids_and_a_user_after_a_result(call_id, rule):
    messages = [user("Go"), calls(call_id), result(call_id, "found"), user("Well?")]
    refuses(ChatCompletions(), {"model": "mistral-small", "messages": messages}, rule)
