import json

import pytest

from turnkeep import BufferMemory, InputError
from turnkeep.cli.importers import conversations

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": "R0lG"}}
CACHED = {"cache_control": {"type": "ephemeral"}}
REQUEST = {
    "system": [{"type": "text", "text": "Be brief", **CACHED}],
    "messages": [
        {"role": "user", "content": [IMAGE, {"type": "text", "text": "Where?"}]},
        {
            "role": "assistant",
            "stop_reason": "tool_use",
            "content": [
                {"type": "thinking", "thinking": "A tower", "signature": "c2ln"},
                {"type": "redacted_thinking", "data": "c2VjcmV0"},
                {"type": "tool_use", "id": "a", "name": "find", "input": {"q": "tour é"}},
                {"type": "tool_use", "id": "b", "name": "map", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": "Paris", **CACHED},
                {"type": "tool_result", "tool_use_id": "b", "is_error": True},
                {"type": "text", "text": "Hurry"},
            ],
        },
        {"role": "assistant", "content": "Paris."},
    ],
}


def read(value):
    [conversation] = conversations.read(json.dumps(value).encode())
    return conversation.messages


def test_a_request_becomes_a_view_that_any_provider_takes():
    def call(call_id, name, arguments):
        return {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }

    memory = BufferMemory()
    memory.add(*read(REQUEST))
    image = {"type": "image_url", "image_url": {"url": "data:image/gif;base64,R0lG"}}
    calls = [call("a", "find", '{"q": "tour é"}'), call("b", "map", "{}")]
    assert [message.to_openai() for message in memory.transcript()] == [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": [image, {"type": "text", "text": "Where?"}]},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": "Paris"},
        {"role": "tool", "tool_call_id": "b", "content": ""},
        {"role": "user", "content": "Hurry"},
        {"role": "assistant", "content": "Paris."},
    ]
    assert [message.role for message in memory.view()][2:5] == ["assistant", "tool", "tool"]


def test_what_only_anthropic_reads_is_kept():
    messages = read(REQUEST)
    exported = json.dumps(conversations.write(conversations.Conversation(messages)))
    assert all(each in exported for each in ("A tower", "c2ln", "c2VjcmV0", "stop_reason"))
    assert exported.count("ephemeral") == 2
    assert [message.is_error for message in messages[3:5]] == [False, True]
    assert read(json.loads(exported)) == messages


def test_results_alone_make_no_user_turn():
    result = {"type": "tool_result", "tool_use_id": "a", "content": [IMAGE]}
    [message] = read([{"role": "user", "content": [result], "sent": "noon"}])
    assert (message.role, message.parts[0].data) == ("tool", "R0lG")
    assert message.extra == {"fields": {"sent": "noon"}}


@pytest.mark.parametrize(
    ("role", "block", "cause"),
    [
        ("assistant", {"type": "tool_use", "name": "f"}, "needs a string under 'id'"),
        ("user", {"type": "tool_use", "id": "a", "name": "f"}, "can't call tools"),
        ("user", {"type": "tool_result"}, "'tool_use_id'"),
        ("user", {"type": "tool_result", "tool_use_id": "a", "content": 1}, "must be text or"),
        ("assistant", {"type": "tool_result", "tool_use_id": "a"}, "belong in a user message"),
    ],
)
def test_a_malformed_block_is_named(role, block, cause):
    with pytest.raises(InputError, match=f"line 1, message 1: .*{cause}"):
        read([{"role": role, "content": [block]}])
