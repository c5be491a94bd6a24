"""LlamaIndex's chat engines, through its OpenAI client."""

import pytest

from llama_index_turnkeep import TurnkeepChatMemoryBuffer as Buffer
from llama_index_turnkeep import TurnkeepMemory
from tests.support.llamaindex import ENGINES, MEMORIES, ask, chat, said, stored_bytes
from turnkeep import CompactMemory

WAYS = ["chat", "achat", "stream_chat", "astream_chat"]


@pytest.mark.parametrize("holder", [Buffer, TurnkeepMemory])
@pytest.mark.parametrize(("way", "kind"), list(zip(WAYS, MEMORIES, strict=True)))
@pytest.mark.parametrize("name", ENGINES)
async def test_each_message_is_stored_once_and_sent_next_time(provider, name, way, kind, holder):
    buffer = holder(memory=kind())
    engine = ENGINES[name](memory=buffer, system_prompt="Be brief.")
    for _ in range(2):
        assert await ask(engine, way, "Again?") == "Noted."
    turn = [("user", "Again?"), ("assistant", "Noted.")]
    assert provider.said()[1:] == [*turn, turn[0]]
    assert said(engine.chat_history) == turn * 2
    engine.reset()
    assert buffer.memory.transcript() == []


@pytest.mark.parametrize("name", ENGINES)
def test_a_folded_history_is_sent_with_its_digest(provider, name):
    buffer = Buffer.from_defaults(chat_history=chat(40), token_limit=500)
    ENGINES[name](memory=buffer).chat("And now?")
    sent = [each for each in provider.said() if each[0] != "system"]
    assert sent[0][1].startswith("[Quoted record") and "record]Question" not in sent[0][1]
    assert sent[-1] == ("user", "And now?") and len(sent) < 30


@pytest.mark.parametrize("name", ENGINES)
def test_redacted_text_reaches_the_model_once_and_the_store_never(provider, name, memory_store):
    memory = CompactMemory(store=memory_store, redact=lambda text: text.replace("4-9-2-1", "#"))
    engine = ENGINES[name](memory=Buffer(memory=memory))
    engine.chat("PIN 4-9-2-1")
    assert provider.said()[-1] == ("user", "PIN 4-9-2-1")
    engine.chat("Thanks")
    assert ("user", "PIN #") in provider.said()
    assert b"4-9-2-1" not in stored_bytes(memory_store)


@pytest.mark.parametrize("name", ENGINES)
def test_chat_history_from_the_caller_never_destroys_the_transcript(provider, name):
    buffer = Buffer.from_defaults(chat_history=chat(40), token_limit=500)
    engine = ENGINES[name](memory=buffer)
    engine.chat("One", chat_history=buffer.get())
    engine.chat("Two", chat_history=engine.chat_history)
    engine.chat("Three", chat_history=[])
    assert [each for each in provider.said() if each[0] != "system"] == [("user", "Three")]
    assert [each.text for each in buffer.memory.transcript()[80::2]] == ["One", "Two", "Three"]
    assert said(engine.chat_history) == [("user", "Three"), ("assistant", "Noted.")]


def test_the_system_prompt_counts_against_the_limit(provider):
    buffer = Buffer.from_defaults(chat(10), token_limit=1000, tokenizer_fn=str.split)
    ENGINES["simple"](memory=buffer, system_prompt="rule " * 850).chat("And now?")
    assert 850 < sum(len(text.split()) for _, text in provider.said()) <= 1000


def test_it_serves_as_memory_cls(provider):
    ENGINES["simple"](memory_cls=Buffer, chat_history=chat(1)).chat("And now?")
    assert provider.said() == [*said(chat(1)), ("user", "And now?")]
