"""What has left the view comes back with a request that it bears on."""

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.embeddings.base import BaseEmbedding

from llama_index_turnkeep import TurnkeepChatMemoryBuffer as Buffer
from llama_index_turnkeep import TurnkeepFunctionAgent, embedder
from tests.support.llamaindex import (
    BURIED_FACT,
    ENGINES,
    ask,
    assistant,
    chat,
    model,
    user,
    weather,
)
from tests.support.provider import Reply, call
from turnkeep import CompactMemory, InputError

FACT = "the spare key is under the heron statue"
QUESTION = "Where is the spare key?"


def long_chat(**settings):
    buffer = Buffer(memory=CompactMemory(max_tokens=1000, **settings))
    buffer.put_messages([*chat(5), user("And the shed?"), BURIED_FACT, *chat(60, start=5)])
    assert FACT not in str(buffer.get())
    return buffer


@pytest.mark.parametrize("way", ["chat", "astream_chat"])
@pytest.mark.parametrize("name", ENGINES)
async def test_a_chat_engine_sends_the_passage_once_before_the_request(provider, name, way):
    buffer = long_chat()
    await ask(ENGINES[name](memory=buffer), way, QUESTION)
    assert str(provider.said()).count(FACT) == 1 and provider.said()[-1][1].endswith(QUESTION)
    assert buffer.get_all()[-2] == user(QUESTION) and buffer.memory.stats().messages == 134


@pytest.mark.parametrize("agent_class", [FunctionAgent, TurnkeepFunctionAgent])
@pytest.mark.parametrize("redact", [None, str.lower])
async def test_an_agent_sends_it_once_in_every_call_of_the_turn(provider, agent_class, redact):
    provider.script(Reply(calls=[call("weather", city="Oslo")]))
    await agent_class(llm=model(), tools=[weather]).run(QUESTION, memory=long_chat(redact=redact))
    first, second = provider.said(0), provider.said(1)
    assert str(first).count(FACT) == 1 and first == second[:-2]


def test_a_view_with_recalled_passages_can_be_set_again():
    buffer = long_chat()
    history = buffer.get_all()
    buffer.set([*buffer.get(input=QUESTION), user(QUESTION)])
    buffer.set([*buffer.get(), assistant("Outside")])
    assert buffer.get_all() == [*history, user(QUESTION), assistant("Outside")]


@pytest.mark.parametrize("kept", [0, 10])
def test_what_set_left_behind_is_neither_recalled_nor_found(kept):
    buffer = long_chat()
    buffer.set(buffer.get_all()[:kept])
    buffer.put_messages(chat(60, start=100))
    assert FACT not in str(buffer.get(input=QUESTION)) and not buffer.memory.search("heron")


class Topics(BaseEmbedding):
    """One dimension for keys and locks, and one for all else."""

    def _get_text_embedding(self, text):
        return [1.0, 0.0] if "key" in text or "unlock" in text else [0.0, 1.0]

    _get_query_embedding = _aget_query_embedding = _get_text_embedding


def test_an_embedder_finds_what_shares_no_word_with_the_request():
    request = "How can my neighbour unlock our door?"
    assert FACT not in str(long_chat().get(input=request))
    buffer = long_chat(embedder=embedder(Topics()))
    buffer.memory.flush()
    assert FACT in str(buffer.get(input=request))


def test_what_is_no_embedding_model_is_refused():
    with pytest.raises(InputError, match="must be a LlamaIndex embedding model"):
        embedder("text-embedding-3-small")


@pytest.mark.parametrize("session", ["own", "other"])
def test_an_item_that_is_forgotten_during_a_request_leaves_its_view(sqlite_url, session):
    settings = {"store": sqlite_url, "scope": {"user": "ines"}, "profile": "scope"}
    home, buffer = (
        CompactMemory(session, **settings),
        Buffer(memory=CompactMemory("own", **settings)),
    )
    item = home.remember("Lives at 12 Elm Street")
    buffer.put(user("Hello"))
    assert "Elm" in str(buffer.get(input="Hello"))
    home.forget(item)
    assert "Elm" not in str(buffer.get(input="Hello"))
    buffer.memory.remember("Has the premium plan")
    assert "premium" in str(buffer.get(input="Hello"))
