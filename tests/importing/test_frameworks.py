import json

import pytest

from turnkeep.cli.importers import conversations

CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": '{"q": 1}'}}
EXPECTED = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Looking", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "found"},
]


def read(text):
    found = conversations.read(text.encode())
    return {each.id: [message.to_openai() for message in each.messages] for each in found}


def test_langchain_messages_are_read_as_either_of_its_functions_dumps_them():
    lc = pytest.importorskip("langchain_core.messages")
    messages = [
        lc.ChatMessage("Hi", role="user"),
        lc.AIMessage("Looking", tool_calls=[{"name": "look", "args": {"q": 1}, "id": "c"}]),
        lc.ToolMessage("found", tool_call_id="c"),
    ]
    assert read(json.dumps(lc.messages_to_dict(messages))) == {None: EXPECTED}
    assert read(json.dumps([message.model_dump() for message in messages])) == {None: EXPECTED}


def test_each_key_of_a_llamaindex_chat_store_is_a_conversation():
    li = pytest.importorskip("llama_index.core.base.llms.types")
    call = li.ToolCallBlock(tool_call_id="c", tool_name="look", tool_kwargs={"q": 1})
    messages = [
        li.ChatMessage(role="user", content="Hi"),
        li.ChatMessage(role="assistant", blocks=[li.TextBlock(text="Looking"), call]),
        li.ChatMessage(role="tool", content="found"),  # names no call
    ]
    # What SimpleChatStore.persist writes. It can't be called: it raises under pydantic 2.14.
    dumped = [message.model_dump(mode="json") for message in messages]
    store = {"store": {"ann": dumped, "bo": dumped[:1]}, "class_name": "SimpleChatStore"}
    for saved in (store, {"chat_store": store}):
        assert read(json.dumps(saved)) == {"ann": EXPECTED, "bo": EXPECTED[:1]}


def test_an_older_llamaindex_chat_store_is_read():
    store = {"store": {"ann": [{"role": "user", "content": "Hi", "additional_kwargs": {}}]}}
    assert read(json.dumps(json.dumps(store))) == {"ann": EXPECTED[:1]}
