"""Conversations that other programs saved."""

import json
import random

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessageChunk, HumanMessage

from tests.importing import saved_files as saved
from tests.importing.samples import ANTHROPIC, RESPONSES
from tests.importing.saved_files import FILES, claude_line, node
from tests.importing.schemas import assert_anthropic, assert_chat_completions
from turnkeep import BufferMemory, InputError, Message
from turnkeep.cli.importers import conversations
from turnkeep.formats import from_responses, to_anthropic, to_openai, to_responses


def as_lines(values):
    return "\n".join(map(json.dumps, values))


def read(values, layout=json.dumps):
    return conversations.read(layout(values).encode())


def said(conversation):
    return [(message.role, message.text) for message in conversation.messages]


@pytest.mark.parametrize("layout", [json.dumps, as_lines])
@pytest.mark.parametrize("shape", FILES)
def test_every_shape_gives_the_same_conversation(shape, layout):
    [found] = read(FILES[shape], layout)
    assert said(found) == [
        ("user", saved.ASK),
        ("assistant", ""),
        ("tool", saved.FOUND),
        ("assistant", saved.ANSWER),
    ]
    [call] = found.messages[1].tool_calls
    assert (call.name, json.loads(call.arguments)) == ("hours", saved.ARGUMENTS)
    assert found.messages[2].tool_call_id == call.id
    assert_anthropic(to_anthropic(found.messages))
    assert read([conversations.write(found)])[0].messages == found.messages


@pytest.mark.parametrize(
    ("shape", "times", "title", "skipped"),
    [
        ("chatgpt", saved.TIMES, {"title": "Hours"}, 2),
        ("claude code", saved.TIMES, {"title": "Hours"}, 3),
        ("codex", saved.TIMES, {}, 3),
        ("n8n", saved.TIMES, {}, 0),
        ("sharegpt", [None] * 4, {}, 0),
    ],
)
def test_ids_times_and_titles_are_kept_and_other_lines_counted(shape, times, title, skipped):
    [found] = read(FILES[shape])
    assert (found.id, found.times, found.metadata, found.skipped) == ("s1", times, title, skipped)


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        (saved.NOON * 1000, saved.NOON),
        ("2025-06-15 17:06:40+02", saved.NOON),
        ("2025-06-15T15:06:40", saved.NOON),
        *((unusable, None) for unusable in ("noon", True, -1, 10**400, float("nan"))),
    ],
)
def test_a_time_is_read_in_its_usual_spellings(given, seconds):
    assert read([{"role": "user", "content": "Hi", "timestamp": given}])[0].times == [seconds]


def test_chatgpts_images_are_named_and_its_unasked_tools_get_a_call():
    image = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://file-1"}
    mapping = node("a", None, "user", {"content_type": "multimodal_text", "parts": [image, "Hi"]})
    mapping |= node("b", "a", "tool", "The file was uploaded.")
    [found] = read({"mapping": mapping})
    sent = to_openai(found.messages)
    assert_chat_completions(sent)
    assert sent[0]["content"] == "[image file-service://file-1]\nHi"
    assert sent[1]["tool_calls"][0]["id"] == sent[2]["tool_call_id"]


def test_a_chatgpt_tool_that_printed_nothing_has_still_answered():
    mapping = node("a", None, "assistant", "x = 1", recipient="python") | node("b", "a", "tool", "")
    assert said(read({"mapping": mapping})[0]) == [("assistant", ""), ("tool", "")]


def test_sharegpts_parallel_calls_get_a_result_each():
    calls = json.dumps([{"name": "f", "arguments": {}}, {"name": "g", "arguments": "{}"}])
    turns = [
        {"from": "function_call", "value": calls},
        {"from": "observation", "value": '[1, "b"]'},
    ]
    [found] = read({"system": "Be brief.", "conversations": turns})
    assert said(found) == [("system", "Be brief."), ("assistant", ""), ("tool", "1"), ("tool", "b")]
    assert len(found.times) == 4


def test_a_request_that_was_rewound_in_claude_code_is_left_out():
    lines = [
        claude_line("a", None, "user", "Hi"),
        claude_line("b", "a", "assistant", "Hello"),
        claude_line("c", "b", "user", "Wrong"),
        claude_line("d", "c", "assistant", "Sorry?"),
        claude_line("e", "b", "user", "Right"),
    ]
    [found] = read(lines, as_lines)
    assert ([text for _, text in said(found)], found.skipped) == (["Hi", "Hello", "Right"], 2)


def test_a_resumed_claude_code_session_is_one_conversation_and_another_is_not():
    first = claude_line("a", None, "user", "Hi")
    resumed = claude_line("b", "a", "assistant", "Hello", sessionId="s2")
    other = claude_line("c", None, "user", "Hey", sessionId="s3")
    found = read([first, first, resumed, other], as_lines)
    assert [(each.id, len(each.messages)) for each in found] == [("s2", 2), ("s3", 1)]


def test_codex_logs_that_were_joined_are_read_apart():
    second = [{"type": "session_meta", "payload": {"id": "s2"}}, *saved.CODEX[1:]]
    assert [each.id for each in read(saved.CODEX + second, as_lines)] == ["s1", "s2"]


def test_gemini_is_read_as_its_python_sdk_dumps_it():
    image = {"inline_data": {"mime_type": "image/png", "data": "-_8="}, "text": None}
    calls = [{"function_call": {"name": "f", "args": {"n": n}, "id": None}} for n in (1, 2)]
    results = [{"function_response": {"name": "f", "response": {"n": n}}} for n in (1, 2)]
    contents = [{"parts": [image]}, {"role": "model", "parts": calls}, {"parts": results}]
    [found] = read({"system_instruction": {"parts": [{"text": "Be brief."}]}, "contents": contents})
    system, request, reply, *answers = found.messages
    assert (system.text, request.parts[0].as_url) == ("Be brief.", "data:image/png;base64,+/8=")
    assert {call.id: call.arguments for call in reply.tool_calls} == {
        answer.tool_call_id: answer.text for answer in answers
    }


def test_what_langchains_own_dumpd_writes_is_read():
    [found] = read(dumpd([HumanMessage("Hi"), AIMessageChunk("Hello")]))
    assert said(found) == [("user", "Hi"), ("assistant", "Hello")]


def test_n8ns_rows_are_sorted_into_their_sessions():
    other = {"id": "10", "session_id": "s2", "message": '{"type": "human", "content": "Hey"}'}
    found = read([{"json": row} for row in (*reversed(saved.N8N), other)])
    assert [said(each) for each in found] == [said(read(saved.N8N)[0]), [("user", "Hey")]]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([{"question": "Hi", "answer": "Hello"}], "line 1: this is not a shape .* n8n"),
        ([[{"speaker": "Ann", "text": "Hi"}]], "line 1: this is not a shape"),
        ([{"type": "event", "name": "start"}], "line 1: this is not a shape"),
        ([{"mapping": node("a", "a", "user", "Hi"), "current_node": "a"}], "line 1: mapping"),
        ([{"conversations": [{"from": "narrator", "value": ""}]}], "message 1: from must be"),
        ([*saved.N8N, {"id": 99, "session_id": "s1"}], "line 5, message 5: a row needs"),
        ([*saved.CLAUDE_CODE, claude_line("z", "g", "user", 5)], "line 9, message 9: content"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(values, cause):
    with pytest.raises(InputError, match=cause):
        read(values, as_lines)


def test_an_export_is_not_taken_for_another_shape():
    message = Message.from_openai(saved.ITEMS[0])
    assert read(conversations.write(conversations.Conversation([message])))[0].messages == [message]


def places_in(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def damaged(values, chance):
    """A copy with a few values removed, swapped for others of the file, or of the wrong type."""
    values = json.loads(json.dumps(values))
    places = list(places_in(values))
    others = [None, True, -1, 1.5, "", "\ud800", [], {}, [[]], [{}], {"type": []}]
    for holder, key in chance.sample(places, chance.randint(1, 3)):
        source, name = chance.choice(list(places_in(values)))
        holder[key] = json.loads(json.dumps(chance.choice([source[name], *others[::4], *others])))
        if isinstance(holder, dict) and chance.random() < 0.2:
            del holder[key]
    return values


EXPORT = conversations.write(conversations.Conversation(from_responses(RESPONSES)))
SAMPLES = FILES | {"anthropic": [ANTHROPIC], "every item": RESPONSES, "export": [EXPORT]}


@pytest.mark.parametrize("shape", SAMPLES)
def test_a_damaged_file_is_refused_or_gives_messages_that_convert(shape):
    chance = random.Random(shape)
    for _ in range(150):
        try:
            found = read(damaged(SAMPLES[shape], chance), chance.choice([json.dumps, as_lines]))
        except InputError as error:
            assert str(error).startswith("line ")
            continue
        for each in found:
            assert len(each.times) == len(each.messages)
            memory = BufferMemory()
            memory.add(*each.messages)
            for convert in (to_anthropic, to_openai, to_responses):
                json.dumps(convert(memory.view()))
