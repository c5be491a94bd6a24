"""`from_anthropic` and `to_anthropic`."""

import json
from base64 import b64encode

import anthropic
import pytest
from langchain_core.messages import AIMessage, HumanMessage, message_to_dict
from llama_index.core.base.llms import types as li

from llama_index_turnkeep.messages import from_chat
from tests.importing.samples import (
    ANTHROPIC,
    CACHED,
    CLAUDE_REPLY,
    IMAGE,
    PNG,
    RESPONSES,
    THINKING,
    WEB_SEARCH,
    text,
)
from tests.importing.schemas import assert_anthropic, assert_chat_completions
from tests.support.chat import assistant, calls, result, user
from turnkeep import BufferMemory, InputError, Message
from turnkeep._messages.parts import Text
from turnkeep._messages.readable import readable_text
from turnkeep._messages.references import linked_parts, replace_linked
from turnkeep.formats import from_anthropic, from_responses, langchain, to_anthropic, to_openai

USAGE = {"input_tokens": 11, "output_tokens": 7}


def sdk_reply(content):
    fields = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-x"}
    return anthropic.types.Message(**fields, content=content, usage=USAGE, stop_reason="end_turn")


def written(*messages, **options):
    return to_anthropic(map(Message.from_openai, messages), **options)


def marks(request):
    return json.dumps(request).count("cache_control")


def test_a_request_comes_back_equal_from_a_file(tmp_path):
    assert_anthropic(ANTHROPIC)
    BufferMemory("s", store=tmp_path / "chat.db").add(*from_anthropic(ANTHROPIC))
    assert to_anthropic(BufferMemory("s", store=tmp_path / "chat.db").transcript()) == ANTHROPIC


def test_neighbours_of_one_role_are_joined_unless_they_were_given_apart():
    two = [user("One"), user("Two")]
    assert to_anthropic(from_anthropic(two)) == {"messages": two}
    assert written(*two) == {"messages": [user([text("One"), text("Two")])]}


def test_a_reply_keeps_its_model_and_usage_and_does_not_send_them_back():
    reply = sdk_reply(CLAUDE_REPLY)
    [message] = from_anthropic(reply)
    assert message.extra["fields"].items() >= {"model": "claude-x", "usage": USAGE}.items()
    for given in ([reply], [assistant(reply.content)]):
        assert to_anthropic(from_anthropic(given)) == {"messages": [assistant(CLAUDE_REPLY)]}


def test_what_claude_wrote_and_would_refuse_is_not_sent():
    reply = assistant([text(""), text("Hi", parsed_output=None)])
    assert to_anthropic(from_anthropic(reply)) == {"messages": [assistant("Hi")]}


def test_add_takes_a_reply_or_names_the_function_that_does():
    memory = BufferMemory()
    memory.add(user("Hi"), sdk_reply([THINKING, text("Hello")]))
    assert to_anthropic(memory.transcript())["messages"][1] == assistant([THINKING, text("Hello")])
    for given in (sdk_reply(CLAUDE_REPLY), ANTHROPIC["messages"][2], CLAUDE_REPLY[-1]):
        with pytest.raises(InputError, match="from_anthropic"):
            memory.add(given)


@pytest.mark.parametrize("version", ["v0", "v1"])
def test_what_claude_said_through_langchain_is_put_back(version):
    call = {"id": "toolu_a", "name": "map", "args": {"place": "Tromsø"}}
    streamed = [block | {"index": at} for at, block in enumerate(CLAUDE_REPLY)]
    metadata = {"model_provider": "anthropic"}
    reply = AIMessage(streamed, tool_calls=[call], response_metadata=metadata)
    if version == "v1":
        reply.content = reply.content_blocks
    message = langchain.read(message_to_dict(reply))
    assert [part.type for part in message.parts[:2]] == ["reasoning", "reasoning"]
    assert to_anthropic([message]) == {"messages": [assistant(CLAUDE_REPLY)]}


def test_another_models_thinking_is_not_sent_to_claude():
    reply = AIMessage([THINKING, text("Hi")], response_metadata={"model_provider": "google_genai"})
    messages = [langchain.read(message_to_dict(reply))]
    assert to_anthropic(messages)["messages"] == [assistant([text("Hi")])]
    assert written(assistant("Hi") | {"reasoning_content": "Hm"})["messages"] == [assistant("Hi")]


def test_llamaindexs_thinking_and_cache_points_are_put_back():
    point = li.CachePoint(cache_control=li.CacheControl(type="ephemeral", ttl="1h"))
    thought = li.ThinkingBlock(content="Look it up.", additional_information={"signature": "c2ln"})
    messages = [
        li.ChatMessage(blocks=[li.TextBlock(text="Hi"), point]),
        li.ChatMessage(role="assistant", blocks=[thought, li.TextBlock(text="Hello")]),
    ]
    assert to_anthropic(from_chat(messages))["messages"] == [
        user([text("Hi", cache_control={"type": "ephemeral", "ttl": "1h"})]),
        assistant([THINKING, text("Hello")]),
    ]


def test_attachments_become_what_claude_takes_or_are_named():
    notes = b64encode(b"Bring a coat.").decode()
    request = HumanMessage(
        [
            {"type": "image", "base64": PNG, "mime_type": "image/png"},
            {"type": "file", "base64": notes, "mime_type": "text/csv"},
            {"type": "audio", "base64": "UklGRg==", "mime_type": "audio/wav"},
            {"type": "file", "file_id": "file-of-openai"},
        ]
    )
    source = {"type": "text", "media_type": "text/plain", "data": "Bring a coat."}
    [message] = to_anthropic([langchain.read(message_to_dict(request))])["messages"]
    assert message["content"] == [
        IMAGE,
        {"type": "document", "source": source},
        text("[audio audio/wav]"),
        text("[file file-of-openai]"),
    ]


def test_responses_items_become_a_valid_request():
    request = to_anthropic(from_responses(RESPONSES))
    assert_anthropic(request)
    assert [each["role"] for each in request["messages"]] == ["user", "assistant"] * 2 + ["user"]
    assert all(each in json.dumps(request) for each in ("Berth seven", "notes.txt", PNG))


def test_calls_get_ids_and_arguments_that_claude_accepts():
    function = {"name": "ns.f", "arguments": "{broken"}
    asked = {"role": "assistant", "tool_calls": [{"id": "functions.f:0", "function": function}]}
    turn = [asked, result("functions.f:0", "Ok")]
    sent = written(user("Go"), *turn, *turn)["messages"]
    first, answer, second, later = (message["content"][0] for message in sent[1:])
    assert first["id"] == answer["tool_use_id"] != second["id"] == later["tool_use_id"]
    assert first["id"].isidentifier()
    assert (first["name"], first["input"]) == ("ns_f", {"arguments": "{broken"})
    assert written(user("Go"), *turn)["messages"] == sent[:3]


def test_only_the_last_four_cache_marks_are_sent():
    system = {"role": "system", "content": [text("Be brief.", **CACHED)]}
    turns = [each for n in "123456" for each in (user([text(n, **CACHED)]), assistant("Ok"))]
    request = written(system, *turns)
    assert marks(request["system"]) == 1
    assert [marks(each) for each in request["messages"][::2]] == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(("cache", "ttl"), [(True, {}), ("1h", {"ttl": "1h"})])
def test_caching_marks_the_prefixes_that_later_requests_share(cache, ttl):
    earlier = [{"role": "system", "content": "Be brief."}, user([text("Hi", **CACHED)])]
    turn = [assistant("Hello"), user("Go"), calls("a"), result("a", "Ok")]
    request = written(*earlier, *turn, cache=cache)
    assert_anthropic(request)
    assert request["system"] == [text("Be brief.", cache_control={"type": "ephemeral", **ttl})]
    assert list(map(marks, request["messages"])) == [0, 1, 0, 0, 1]


def test_a_server_tools_call_and_result_are_replaced_together():
    [reply] = from_anthropic(assistant(CLAUDE_REPLY))
    parts, note = reply.parts, Text(text="[Left out]")
    assert linked_parts(parts) == [[2, 3]]
    assert replace_linked(parts, parts) == list(parts)
    for at in (2, 3):
        shortened = [*parts[:at], note, *parts[at + 1 :]]
        assert replace_linked(parts, shortened) == [*parts[:2], note, *parts[4:]]


def test_a_server_tools_result_is_not_sent_without_its_call():
    request = to_anthropic(from_anthropic([user("Go on"), assistant([WEB_SEARCH[1], text("So")])]))
    assert request["messages"][1] == assistant([text("So")])


def test_a_server_tools_words_can_be_read():
    [reply] = from_anthropic(assistant(WEB_SEARCH))
    assert list(map(readable_text, reply.parts)) == [
        "web_search\nquery: Hi",
        "Ferry timetable\nhttps://example.org/f",
    ]


def test_a_tools_image_reaches_chat_completions_in_a_user_message():
    messages = from_anthropic(ANTHROPIC)
    assert_chat_completions([message.to_openai() for message in messages])
    sent = to_openai(messages)
    assert_chat_completions(sent)
    assert [message["role"] for message in sent[3:9]] == ["tool"] * 5 + ["user"]
    assert PNG in json.dumps(sent[8])


def test_text_given_to_a_reply_of_thinking_alone_comes_after_it():
    [reply] = from_anthropic(assistant([THINKING]))
    assert to_anthropic([reply.with_text("So")])["messages"] == [assistant([THINKING, text("So")])]


def test_text_given_to_a_request_does_not_go_into_its_document():
    notes = ANTHROPIC["messages"][0]["content"][2]
    [request] = from_anthropic(user([notes, IMAGE, text("Summarise.")]))
    assert to_anthropic([request.with_text("Cut")])["messages"] == [user([IMAGE, text("Cut")])]


@pytest.mark.parametrize(
    ("convert", "given", "cause"),
    [
        (from_anthropic, "Hi", "message 1: expected a dict or an SDK object, not str"),
        (from_anthropic, [user("Hi"), {"content": "Hi"}], "message 2: role .* missing"),
        (from_anthropic, [{"role": "user"}], "content must be text"),
        (from_anthropic, [calls("a")], "Chat Completions"),
        (to_anthropic, [user("Hi")], "expected Message objects"),
        (lambda given: to_anthropic(given, cache="2h"), [], "cache must be"),
    ],
)
def test_bad_input_names_its_cause(convert, given, cause):
    with pytest.raises(InputError, match=cause):
        convert(given)
