"""TurnkeepChatMessageHistory in real chains."""

import asyncio
import json
from unittest.mock import Mock

import pytest
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_classic.chains import ConversationChain
from langchain_classic.memory import ConversationBufferMemory
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables.history import RunnableWithMessageHistory
from openai import InternalServerError

from langchain_turnkeep import TurnkeepChatMessageHistory
from langchain_turnkeep import messages as conversion
from tests.support.langchain_agents import asks_weather, sent, stored, weather
from tests.support.provider import Failure, Reply
from turnkeep import BufferMemory, CompactMemory, StoreError, TurnMemory, WindowMemory
from turnkeep.stores import InMemoryStore

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

SESSION = {"configurable": {"session_id": "any"}}


def bare(model, history):
    return RunnableWithMessageHistory(model, lambda session_id: history)


def keyed(model, history):
    prompt = ChatPromptTemplate([("placeholder", "{history}"), ("placeholder", "{input}")])
    chain = RunnableWithMessageHistory(
        prompt | model,
        lambda session_id: history,
        input_messages_key="input",
        history_messages_key="history",
    )
    return (lambda messages: {"input": messages}) | chain


@pytest.fixture(params=[bare, keyed])
def wrap(request):
    return lambda model, memory: request.param(model, TurnkeepChatMessageHistory(memory))


def exchange(request, reply):
    return {"role": "user", "content": request}, {"role": "assistant", "content": reply}


@pytest.mark.parametrize(
    ("kind", "model", "wrap"),
    [
        (BufferMemory, "gpt", bare),
        (WindowMemory, "claude", bare),
        (TurnMemory, "gpt", keyed),
        (CompactMemory, "claude", keyed),
    ],
    indirect=True,
)
async def test_a_chain_remembers(kind, model, wrap, run, provider):
    memory = kind()
    chain = wrap(model, memory)
    provider.script("Hello, Ada.", "Ada.")
    await run(chain, [HumanMessage("I am Ada.")], SESSION)
    await run(chain, [HumanMessage("Who am I?")], SESSION)
    assert sent(provider) == ["I am Ada.", "Hello, Ada.", "Who am I?"]
    assert stored(memory) == [*sent(provider), "Ada."]


@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize("change", ["grows", "is cleared"])
async def test_the_view_may_change_during_a_call(change, cached, gpt, run, provider):
    memory = BufferMemory()
    memory.add(*exchange("Old", "old"))
    history = TurnkeepChatMessageHistory(memory)
    chain = RunnableWithMessageHistory(
        gpt, lambda session_id: history if cached else TurnkeepChatMessageHistory(memory)
    )

    def meanwhile(body):
        memory.add(*exchange("Other", "other")) if change == "grows" else memory.clear()
        return "new"

    provider.script(meanwhile)
    await run(chain, [HumanMessage("New")], SESSION)
    before = ["Old", "old", "Other", "other"] if change == "grows" else []
    assert stored(memory) == [*before, "New", "new"]


def test_a_cached_history_is_fresh_after_a_failed_call(gpt, provider):
    history = TurnkeepChatMessageHistory(BufferMemory())
    chain = bare(gpt, history)
    provider.script(Failure())
    with pytest.raises(InternalServerError):
        chain.invoke("Lost", SESSION)
    history.memory.add(*exchange("Other", "other"))
    assert [message.text for message in history.messages] == ["Other", "other"]
    chain.invoke("New", SESSION)
    assert sent(provider) == ["Other", "other", "New"]
    assert stored(history.memory) == ["Other", "other", "New", "Noted."]


async def test_concurrent_calls_lose_nothing(gpt, session):
    shared = keyed(gpt, TurnkeepChatMessageHistory(BufferMemory(session)))
    fresh = RunnableWithMessageHistory(
        gpt, lambda session_id: TurnkeepChatMessageHistory(BufferMemory(session))
    )
    asked = [f"Question {n}" for n in range(10)]
    chains = zip([shared, fresh] * 5, asked, strict=True)
    await asyncio.gather(*(chain.ainvoke([HumanMessage(text)], SESSION) for chain, text in chains))
    assert sorted(stored(BufferMemory(session))) == ["Noted."] * 10 + asked


def test_a_long_chat_is_folded_and_stored_once(model, wrap, provider):
    memory = CompactMemory(max_tokens=300)
    chain = wrap(model, memory)
    asked = [f"Order {1000 + n} is late. " + "Please look into it. " * 5 for n in range(12)]
    for text in asked:
        provider.script(Reply("Sorry.", thinking="The user is waiting."))
        chain.invoke([HumanMessage(text)], SESSION)
    assert stored(memory)[::2] == asked
    assert memory.stats().folds
    assert len(provider.messages()) < 12


async def test_tool_results_as_input_answer_the_open_calls(model, wrap, run, provider):
    memory = BufferMemory()
    chain = wrap(model.bind_tools([weather]), memory)
    provider.script(asked := asks_weather("Oslo", thinking="Look it up."))
    await run(chain, [HumanMessage("Weather?")], SESSION)
    await run(chain, [ToolMessage("Rain", tool_call_id=asked.calls[0]["id"])], SESSION)
    assert sent(provider) == ["Weather?", "", "Rain"]
    assert stored(memory) == ["Weather?", "", "Rain", "Noted."]


def test_a_call_that_was_never_answered_is_marked_in_the_view_only(model, wrap, provider):
    memory = BufferMemory()
    chain = wrap(model.bind_tools([weather]), memory)
    provider.script(asks_weather("Oslo"))
    chain.invoke([HumanMessage("Weather?")], SESSION)
    chain.invoke([HumanMessage("Never mind.")], SESSION)
    assert "interrupted" in json.dumps(provider.messages())
    assert stored(memory) == ["Weather?", "", "Never mind.", "Noted."]


def test_an_orphan_result_and_repeated_system_messages_are_repaired(kind, model, provider):
    history = TurnkeepChatMessageHistory(kind())
    history.add_message(ToolMessage("Stray", tool_call_id="gone"))
    for text in ("One", "Two"):
        history.add_messages([SystemMessage("Be brief."), HumanMessage(text), AIMessage("Ok")])
    model.invoke([*history.messages, HumanMessage("Three")])
    assert json.dumps(provider.requests[-1]).count("Be brief.") == 1
    assert sent(provider)[-5:] == ["One", "Ok", "Two", "Ok", "Three"]
    assert stored(history.memory)[0] == "Stray"


async def test_private_text_reaches_the_model_once_and_the_store_never(
    gpt, wrap, run, provider, tmp_path
):
    memory = BufferMemory(store=tmp_path / "chat.db", redact=lambda t: t.replace("SECRET", "***"))
    chain = wrap(gpt, memory)
    await run(chain, [HumanMessage([{"type": "text", "text": "My SECRET"}])], SESSION)
    await run(chain, [HumanMessage("PRIVATE", additional_kwargs={"stored_as": "[x]"})], SESSION)
    await run(chain, [HumanMessage("Bye")], SESSION)
    assert [sent(provider, n)[::2] for n in range(3)] == [
        ["My SECRET"],
        ["My ***", "PRIVATE"],
        ["My ***", "[x]", "Bye"],
    ]
    on_disk = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"My ***" in on_disk
    assert b"SECRET" not in on_disk
    assert b"PRIVATE" not in on_disk


def test_a_message_is_converted_once_and_each_reader_gets_a_copy(monkeypatch):
    written = Mock(wraps=conversion.write)
    monkeypatch.setattr(conversion, "write", written)
    history = TurnkeepChatMessageHistory(BufferMemory())
    history.add_messages([HumanMessage("Hi"), AIMessage("Hello")])
    history.messages[0].additional_kwargs["edited"] = True
    assert history.messages == [HumanMessage("Hi"), AIMessage("Hello")]
    assert written.call_count == 2


async def test_a_failed_write_is_logged(gpt, wrap, run, caplog):
    class FullStore(InMemoryStore):
        def append(self, key, batch):
            raise StoreError("the disk is full")

    await run(wrap(gpt, BufferMemory("ada", store=FullStore())), [HumanMessage("Hi")], SESSION)
    (record,) = [record for record in caplog.records if record.name == "turnkeep"]
    assert record.levelname == "ERROR"
    assert all(text in record.message for text in ("2 messages", "'ada'", "the disk is full"))


async def test_a_slow_store_does_not_hold_up_the_loop():
    loop, waited = asyncio.get_running_loop(), []

    class SlowStore(InMemoryStore):
        def read(self, *arguments):
            waited.append(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(5))
            return super().read(*arguments)

    history = TurnkeepChatMessageHistory(CompactMemory(store=SlowStore()))
    await history.aadd_messages([HumanMessage("Hi")])
    assert [message.text for message in await history.aget_messages()] == ["Hi"]
    await history.aclear()
    assert await history.aget_messages() == []
    assert waited


async def test_conversation_buffer_memory_keeps_its_messages_here(kind, gpt, provider):
    history = TurnkeepChatMessageHistory(kind())
    chain = ConversationChain(llm=gpt, memory=ConversationBufferMemory(chat_memory=history))
    chain.invoke("I am Ada.")
    await chain.ainvoke("Who am I?")
    assert "Human: I am Ada.\nAI: Noted.\nHuman: Who am I?" in sent(provider)[0]
    assert stored(history.memory) == ["I am Ada.", "Noted.", "Who am I?", "Noted."]


async def test_agent_executor_remembers_requests_and_answers(gpt, run, provider):
    history = TurnkeepChatMessageHistory(CompactMemory())
    prompt = ChatPromptTemplate(
        [("placeholder", "{history}"), ("human", "{input}"), ("placeholder", "{agent_scratchpad}")]
    )
    executor = AgentExecutor(
        agent=create_tool_calling_agent(gpt, [weather], prompt),
        tools=[weather],
        memory=ConversationBufferMemory(
            chat_memory=history, return_messages=True, output_key="output"
        ),
    )
    provider.script(asks_weather("Oslo"), "It rains.")
    await run(executor, {"input": "Weather?"})
    await run(executor, {"input": "Thanks"})
    assert sent(provider) == ["Weather?", "It rains.", "Thanks"]
