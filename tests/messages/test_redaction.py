"""Private text is stored nowhere in a message, and what providers depend on is left alone."""

import json
import re
from base64 import b64encode

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from llama_index.core.base.llms import types as li

from langchain_turnkeep.messages import from_langchain, to_langchain
from llama_index_turnkeep.messages import from_chat, to_chat
from tests.importing.samples import (
    ANTHROPIC,
    CALLS,
    EXITED,
    IMAGE,
    PROVIDER_RUN,
    REASONING,
    RESPONSES,
    THINKING,
    text,
)
from tests.importing.schemas import assert_anthropic, assert_responses
from tests.support.chat import assistant, user
from tests.with_langchain.test_messages import spellings_of_a_call
from turnkeep import BufferMemory, Message
from turnkeep._messages.incoming import prepare
from turnkeep.formats import from_anthropic, from_responses, to_anthropic, to_responses

CARD = "4111111111111111"
SECRET = f"My card is {CARD}"
ENCODED = b64encode(SECRET.encode()).decode()
ROLES = ("system", "user", "assistant", "tool")


def mask(words):
    return re.sub(r"\b\d{16}\b", "[card]", words)


def stored(messages, redact=mask):
    return [each.stored for each in prepare(messages, None, redact, ROLES)]


def leaks(messages):
    dumped = "".join(message.model_dump_json() for message in messages)
    return CARD in dumped or ENCODED[:-4] in dumped


def document(kind, **source):
    return {"type": "document", "source": {"type": kind, **source}}


BLOCKS = [
    document("text", media_type="text/plain", data=SECRET) | {"title": CARD, "context": SECRET},
    document("content", content=[text(SECRET)]),
    document("base64", media_type="text/plain", data=ENCODED),
    document("base64", media_type="application/pdf", data=ENCODED),
    {"type": "search_result", "source": "kb", "title": "Cards", "content": [text(SECRET)]},
    {"type": "file", "file": {"filename": CARD, "file_data": f"data:text/csv;base64,{ENCODED}"}},
    {"type": "file", "file": {"file_data": f"data:text/plain,{SECRET}"}},
    {"type": "file", "file": {"file_data": SECRET}},
    {"type": "file", "base64": ENCODED},
    {"type": "file", "source_type": "text", "text": SECRET},
    {"type": "text-plain", "base64": ENCODED, "mime_type": "text/plain"},
    {"type": "non_standard", "value": {"id": CARD, CARD: [int(CARD)]}},
]
HOW = pytest.mark.parametrize("how", [("Pay", None), (None, mask)], ids=["stored_as", "redact"])


@pytest.mark.parametrize("block", BLOCKS, ids=range(len(BLOCKS)))
@HOW
def test_text_in_any_block_is_not_stored(block, how):
    given = user([block, text(SECRET), IMAGE]) | {"raw": {"body": SECRET}, "trace": "t-1"}
    [(kept, live, _)] = prepare([given], *how)
    assert not leaks([kept])
    assert live.to_openai() == given
    assert kept.to_openai()["content"][-1] == IMAGE
    assert kept.to_openai()["trace"] == "t-1"


@HOW
def test_text_in_bedrocks_untyped_blocks_within_langchain_is_not_stored(how):
    file = {"document": {"name": "cards", "format": "txt", "source": {"bytes": ENCODED}}}
    given = HumanMessage([{"text": SECRET}, file])
    [(kept, live, _)] = prepare([from_langchain(given)], *how)
    assert not leaks([kept])
    assert to_langchain(live) == given


def test_an_echo_is_found_without_the_punctuation_that_was_removed_with_it():
    memory = BufferMemory(redact=lambda words: re.sub(r"\S+@\S+", "[email]", words))
    memory.add(user("Write to (bob@example.org), please."))
    memory.add(assistant("I wrote to bob@example.org today."))
    assert memory.transcript()[-1].text == "I wrote to [email] today."


def test_a_text_file_stays_a_file():
    block = {"type": "file", "base64": ENCODED, "mime_type": "text/plain"}
    [message] = stored([user([block])])
    assert message.parts[0].file_text == "My card is [card]"


def test_a_url_that_holds_private_text_is_not_stored():
    image = {"type": "image_url", "image_url": {"url": f"https://example.org/?card={CARD}"}}
    assert stored([user([image])])[0].text == "[image: not stored]"


def test_only_the_roles_asked_for_are_redacted():
    kept = prepare([user(SECRET), assistant(SECRET)], None, mask, ["assistant"])
    assert [leaks([each.stored]) for each in kept] == [True, False]


@pytest.mark.parametrize("reply", spellings_of_a_call({"note": f"Pay\n{CARD}", "card": int(CARD)}))
def test_arguments_stay_json_and_every_copy_follows(reply):
    [message] = stored([from_langchain(reply)])
    assert not leaks([message])
    assert json.loads(message.tool_calls[0].arguments) == {"note": "Pay\n[card]", "card": "[card]"}
    assert "[card]" in repr(to_langchain(message))


def test_frameworks_own_fields_are_redacted(tmp_path):
    artifact = {"found": [Document(SECRET, metadata={"id": CARD})], "raw": SECRET.encode()}
    (file := tmp_path / "cards.txt").write_text(SECRET)
    citable = li.CitableBlock(title=CARD, source="kb", content=SECRET)
    messages = stored(
        [
            from_langchain(ToolMessage("Ok", tool_call_id="c", artifact=artifact)),
            from_langchain(HumanMessage("Hi", additional_kwargs={"card": int(CARD)})),
            from_langchain(AIMessage("", additional_kwargs={"parsed": {"id": CARD}})),
            Message(role="user", extra={"content": SECRET}),
            *from_chat([li.ChatMessage(blocks=[citable, li.DocumentBlock(path=file)])]),
        ]
    )
    assert not leaks(messages)
    assert to_langchain(messages[0]).artifact["found"][0].page_content == "My card is [card]"
    assert to_chat(messages[-1:])[0].blocks[1].resolve_document().read() == b"My card is [card]"


def test_signed_reasoning_is_kept_whole_or_not_at_all():
    clean = assistant([THINKING, text("Ok")])
    private = assistant([THINKING | {"thinking": SECRET}, THINKING, text("Ok")])
    assert to_anthropic(stored(from_anthropic(clean)))["messages"] == [clean]
    assert [part.type for part in stored(from_anthropic(private))[0].parts] == ["text"]
    [unsigned] = stored([assistant("Ok") | {"reasoning_content": SECRET}])
    assert unsigned.to_openai()["reasoning_content"] == "My card is [card]"


def test_responses_items_are_redacted():
    call, output = CALLS["shell"]
    items = [
        REASONING | {"summary": [{"type": "summary_text", "text": SECRET}]},
        PROVIDER_RUN[4] | {"arguments": json.dumps({"id": CARD}), "output": SECRET},
        call | {"action": {"commands": [f"pay {CARD}"]}},
        output | {"output": [{"stdout": f"Paid\n{CARD}", **EXITED}]},
    ]
    messages = stored(from_responses(items))
    assert not leaks(messages)
    assert_responses(to_responses(messages))


def test_a_function_that_changes_nothing_leaves_messages_equal():
    messages = [*from_responses(RESPONSES), *from_anthropic(ANTHROPIC["messages"][1:])]
    assert stored(messages, lambda words: words) == messages


def test_a_function_that_hides_everything_leaves_requests_valid():
    assert_anthropic(to_anthropic(stored(from_anthropic(ANTHROPIC), lambda _: "[hidden]")))
    items = to_responses(stored(from_responses(RESPONSES), lambda _: "[hidden]"))
    assert [item["call_id"] for item in items if "call_id" in item][:7] == [
        f"c{n}" for n in range(1, 8)
    ]
    assert "ferry" not in json.dumps(items)


def test_a_memory_shows_a_tool_loop_live_and_stores_it_redacted(make_memory, tmp_path):
    memory = make_memory("s", store=tmp_path / "chat.db", redact=mask, redact_roles=ROLES)
    use = {"type": "tool_use", "id": "c", "name": "pay", "input": {"card": CARD}}
    found = {"type": "tool_result", "tool_use_id": "c", "content": SECRET}
    turn = [user(SECRET), assistant([use]), user([found])]
    memory.add(*from_anthropic(turn))
    assert to_anthropic(memory.view())["messages"] == turn
    memory.add(assistant(f"Paid with {CARD}"))
    assert not leaks(memory.view() + memory.transcript())
    assert not any(CARD.encode() in file.read_bytes() for file in tmp_path.iterdir())
