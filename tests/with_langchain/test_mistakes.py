"""Ways to set an agent up wrongly that would otherwise go unnoticed."""

from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from langchain_turnkeep import TurnkeepMiddleware, view_of
from tests.support.langchain_agents import asks_weather, says, sent, thread, weather
from turnkeep import BufferMemory, CompactMemory, InputError, list_sessions


@dataclass
class Caller:
    scope: dict[str, str] | None


@pytest.fixture
def scoped(gpt, memory_store):
    def memory_for(run):
        return BufferMemory(run.thread_id, store=memory_store, scope=run.context.scope)

    agent = create_agent(
        gpt, middleware=[TurnkeepMiddleware(memory_for)], checkpointer=InMemorySaver()
    )
    return lambda text, **scope: agent.invoke(says(text), thread(), context=Caller(scope or None))


def test_a_second_user_of_a_checkpointers_thread_is_refused(scoped, provider, memory_store):
    scoped("I am Ada", user="ada")
    with pytest.raises(InputError, match="belongs to another 'user'") as refusal:
        scoped("I am Bob", user="bob")
    assert len(provider.requests) == 1 and "ada" not in str(refusal.value)
    scoped("Who am I?", user="ada")
    assert sent(provider) == ["I am Ada", "Noted.", "Who am I?"]
    assert [each.scope for each in list_sessions(memory_store)] == [{"user": "ada"}]


def test_nor_can_that_user_resume_its_interrupt(gpt, provider, memory_store):
    keeps = TurnkeepMiddleware(
        lambda run: BufferMemory(store=memory_store, scope=run.context.scope)
    )
    middleware = [HumanInTheLoopMiddleware({"weather": True}), keeps]
    agent = create_agent(gpt, [weather], middleware=middleware, checkpointer=InMemorySaver())
    provider.script(asks_weather("Oslo"))
    agent.invoke(says("I am Ada"), thread(), context=Caller({"user": "ada"}))
    approval = Command(resume={"decisions": [{"type": "approve"}]})
    with pytest.raises(InputError, match="belongs to another 'user'"):
        agent.invoke(approval, thread(), context=Caller({"user": "bob"}))
    assert len(provider.requests) == len(list_sessions(memory_store)) == 1


@pytest.mark.parametrize("uses", ["an agent", "view_of"])
def test_nor_run_it_through_a_node(uses, gpt, provider, memory_store):
    def memory_for(run):
        return BufferMemory("s", store=memory_store, scope=run.context.scope)

    def answer(state, runtime):
        return {"messages": [gpt.invoke(view_of(memory_for(runtime), state["messages"]))]}

    agent = create_agent(gpt, middleware=[TurnkeepMiddleware(memory_for)])
    graph = StateGraph(MessagesState).add_node("only", answer if uses == "view_of" else agent)
    graph = graph.add_edge(START, "only").compile(InMemorySaver())
    for text in ("I am Ada", "Hello"):
        graph.invoke(says(text), thread(), context=Caller({"user": "ada"}))
    with pytest.raises(InputError, match="belongs to another 'user'"):
        graph.invoke(says("I am Bob"), thread(), context=Caller({"user": "bob"}))
    assert (len(provider.requests), len(list_sessions(memory_store))) == (2, 1)


def test_a_thread_can_be_given_a_scope_later(scoped, provider, caplog):
    scoped("One")
    scoped("Two", user="ada")
    scoped("Three", user="ada", tenant="acme")
    assert sent(provider)[::2] == ["One", "Two", "Three"]
    assert not caplog.text


def test_a_run_with_no_thread_is_warned_of_once(gpt, caplog):
    agent = create_agent(
        gpt, middleware=[TurnkeepMiddleware(lambda run: BufferMemory(run.thread_id))]
    )
    agent.invoke(says("One"), thread())
    assert not caplog.text
    for text in ("Two", "Three"):
        agent.invoke(says(text))
    assert caplog.text.count("no thread_id") == 1


@pytest.mark.parametrize(
    "function", [CompactMemory, lambda name: BufferMemory("chat-" + name), lambda name: {}[name]]
)
def test_a_function_that_takes_the_run_for_an_id_is_told_so(gpt, function):
    with pytest.raises(InputError, match=r"run\.thread_id"):
        create_agent(gpt, middleware=[TurnkeepMiddleware(function)]).invoke(says("Hi"), thread())
