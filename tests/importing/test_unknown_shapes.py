"""A message is read rightly or refused. None is stored with its content unread."""

import json

import pytest
from anthropic.types.beta import BetaMessage
from openai.types.chat import ChatCompletion

from tests.support.chat import assistant, user
from turnkeep import CompactMemory, InputError
from turnkeep.cli.importers import conversations
from turnkeep.formats import from_anthropic, from_responses, langchain, to_anthropic, to_openai

WORDS = "At nine."
MESSAGES = {
    "converse": user([{"text": WORDS}]),
    "converse call": assistant([{"toolUse": {"toolUseId": "c", "name": "f", "input": {}}}]),
    "opentelemetry request": {"role": "user", "parts": [{"type": "text", "content": WORDS}]},
    "opentelemetry reply": {"role": "assistant", "parts": [{"type": "text", "content": WORDS}]},
    "empty content and parts": assistant("") | {"parts": [{"type": "text", "text": WORDS}]},
    "camel case calls": assistant("Looking.") | {"toolCalls": [{"name": "f"}]},
    "items": {"role": "user", "items": [{"text": WORDS}]},
    "empty content and items": assistant("") | {"items": [{"text": WORDS}]},
    "any other name": {"role": "assistant", "utterance": WORDS},
}
FILES = {
    **{name: [message] for name, message in MESSAGES.items()},
    "untyped result": [
        user([{"type": "tool_result", "tool_use_id": "c", "content": [{"result": WORDS}]}])
    ],
    "speakers as types": {
        "messages": [{"type": "user", "content": "Hi"}, {"type": "gemini", "content": WORDS}]
    },
    "speakers among items": [
        {"type": "user", "content": "Hi"},
        {"type": "reasoning", "summary": []},
    ],
    "events": [{"type": "said", "text": WORDS}, {"type": "tool_call", "name": "f"}],
    "system and speakers": [{"type": "system", "content": "Hi"}, {"type": "user", "content": "Hi"}],
    "tagged parts": [{"parts": [{"kind": "words", "words": WORDS}]}],
    "parts of no known kind": [{"role": "user", "parts": [{"body": WORDS}]}],
    "parts and a sender": [{"sender": "bot", "parts": [{"text": WORDS}]}],
    "events with ids": [
        {"id": "1", "type": "said", "text": WORDS},
        {"id": "2", "type": "web_call"},
    ],
    "llamaindex with text": [{"role": "user", "additional_kwargs": {}, "text": WORDS}],
    "rows of text": [{"sessionId": "s", "type": "user", "message": WORDS}],
    "wrapped parts": [{"sessionId": "s", "message": MESSAGES["opentelemetry reply"]}],
    "untyped llamaindex blocks": [{"role": "user", "blocks": [{"words": WORDS}]}],
}


def read(saved):
    [conversation] = conversations.read(json.dumps(saved).encode())
    return conversation


@pytest.mark.parametrize("name", MESSAGES)
def test_add_refuses_a_shape_that_it_does_not_know(name):
    memory = CompactMemory()
    with pytest.raises(InputError, match="not a shape"):
        memory.add(user("Hi"), MESSAGES[name])
    assert memory.transcript() == []


@pytest.mark.parametrize("convert", [from_anthropic, from_responses])
@pytest.mark.parametrize("name", ["converse", "empty content and parts"])
def test_the_converters_refuse_content_that_would_go_unread(convert, name):
    with pytest.raises(InputError, match="not a shape"):
        convert(MESSAGES[name])


def test_another_frameworks_message_is_no_item_of_a_reply():
    with pytest.raises(InputError, match="not a shape"):
        from_responses({"type": "TextMessage", "source": "user", "content": WORDS})


def test_ollamas_images_and_thinking_are_counted_and_sent_back():
    chat = [user("") | {"images": ["iVBORw0KGgo" + "A" * 400]}]
    chat.append(assistant("A ferry.") | {"thinking": "Let me look. " * 100})
    memory = CompactMemory()
    memory.add(*chat)
    assert to_openai(memory.view()) == chat
    assert memory.stats().tokens > 1120 + 300


@pytest.mark.parametrize("name", FILES)
def test_no_reader_claims_a_file_that_it_does_not_understand(name):
    with pytest.raises(InputError, match="not a shape"):
        read(FILES[name])


def test_an_export_opens_with_whatever_an_earlier_release_stored():
    messages = [MESSAGES["converse"], MESSAGES["empty content and parts"]]
    assert to_openai(read({"turnkeep": {"version": 2}, "messages": messages}).messages) == messages


def test_a_block_of_an_unknown_type_and_an_empty_reply_are_kept():
    chat = [user([{"type": "hologram", "of": "a ferry"}]), {"role": "assistant", "id": "r1"}]
    memory = CompactMemory()
    memory.add(*chat)
    assert to_openai(memory.transcript()) == chat


def test_bedrocks_text_block_within_langchain_is_text():
    content = [{"text": WORDS}, {"cachePoint": {"type": "default"}}]
    message = langchain.read({"type": "human", "data": {"content": content}})
    assert message.text == WORDS
    assert langchain.write(message)["data"]["content"] == content


def test_a_whole_completion_is_read_with_its_usage_which_is_not_sent():
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11}
    head = {"id": "c", "created": 1, "model": "gpt-5", "object": "chat.completion", "usage": usage}
    choice = {"index": 0, "finish_reason": "stop", "message": assistant(WORDS)}
    memory = CompactMemory()
    memory.add(ChatCompletion.model_validate(head | {"choices": [choice]}))
    assert to_openai(memory.view()) == [assistant(WORDS)]
    assert memory.transcript()[0].extra["completion"]["usage"] == usage
    with pytest.raises(InputError, match="no single reply"):
        memory.add(head | {"choices": [choice, choice]})


def test_an_aliased_field_is_sent_by_the_apis_name():
    block = {
        "type": "fallback",
        "from": {"model": "claude-fable-5"},
        "to": {"model": "claude-opus-5"},
    }
    reply = BetaMessage.construct(role="assistant", content=[block])
    for given in (reply, reply.model_dump(exclude_unset=True)):
        assert to_anthropic(from_anthropic(given))["messages"] == [assistant([block])]


def test_a_prompt_that_was_queued_in_claude_code_is_the_users():
    def queued(prompt, mode):
        attachment = {"type": "queued_command", "commandMode": mode, "prompt": prompt}
        return {"type": "attachment", "attachment": attachment}

    log = [{"type": "user", "message": user("Push.")}, queued("Don't.", "prompt")]
    conversation = read([*log, queued("Job done", "task-notification")])
    assert to_openai(conversation.messages) == [user("Push."), user("Don't.")]
    assert conversation.skipped == 1


def test_an_empty_id_is_no_id():
    assert read({"id": "", "messages": [user("Hi")]}).id is None
