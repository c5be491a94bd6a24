"""Ways to set an agent up wrongly that would otherwise go unnoticed."""

from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from openai import BadRequestError

from langchain_turnkeep import TurnkeepMiddleware, view_of
from tests.support.langchain_agents import (
    PlainList,
    asks_weather,
    says,
    sent,
    stored,
    thread,
    weather,
)
from tests.support.provider import Failure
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


class TestThroughANode:
    @pytest.fixture(params=["an agent", "view_of", "view_of with no ids"])
    def graph(self, request, gpt, memory_store):
        def memory_for(run):
            return BufferMemory("s", store=memory_store, scope=run.context.scope)

        def answer(state: dict, runtime):
            return {"messages": [gpt.invoke(view_of(memory_for(runtime), state["messages"]))]}

        agent = create_agent(gpt, middleware=[TurnkeepMiddleware(memory_for)])
        graph = StateGraph(PlainList if "no ids" in request.param else MessagesState)
        graph.add_node("only", agent if request.param == "an agent" else answer)
        return graph.add_edge(START, "only").compile(InMemorySaver())

    def ask(self, graph, user, *texts, **options):
        request = {"messages": [HumanMessage(text) for text in texts]}
        graph.invoke(request, thread(), context=Caller({"user": user}), **options)

    @pytest.mark.parametrize("durability", ["async", "exit"])
    def test_the_refused_input_never_reaches_the_first_user(
        self, graph, provider, memory_store, durability
    ):
        for texts in (["I am Ada"], ["Hello", "Again"]):
            self.ask(graph, "ada", *texts)
            for _ in range(2):
                with pytest.raises(InputError, match="belongs to another 'user'"):
                    self.ask(graph, "bob", "I am Bob", "Bob, I said", durability=durability)
        self.ask(graph, "ada", "Who am I?")
        assert sent(provider) == ["I am Ada", "Noted.", "Hello", "Again", "Noted.", "Who am I?"]
        assert (len(provider.requests), len(list_sessions(memory_store))) == (3, 1)
        assert "Bob" not in str(
            stored(BufferMemory("s", store=memory_store, scope={"user": "ada"}))
        )

    def test_a_first_run_that_failed_has_claimed_the_thread(self, graph, provider):
        provider.script(Failure(400))
        with pytest.raises(BadRequestError):
            self.ask(graph, "ada", "I am Ada")
        with pytest.raises(InputError, match="belongs to another 'user'"):
            self.ask(graph, "bob", "I am Bob")
        self.ask(graph, "ada", "Who am I?")
        assert sent(provider) == ["I am Ada", "Who am I?"]

    def test_a_deleted_thread_is_free_again(self, graph, provider):
        self.ask(graph, "ada", "I am Ada")
        graph.checkpointer.delete_thread("thread")
        self.ask(graph, "bob", "I am Bob")
        assert sent(provider) == ["I am Bob"]


async def test_a_node_refuses_under_a_checkpointer_in_a_database(gpt, provider, memory_store):
    savers = pytest.importorskip("langgraph.checkpoint.sqlite.aio")
    keeps = TurnkeepMiddleware(
        lambda run: BufferMemory("s", store=memory_store, scope=run.context.scope)
    )
    graph = StateGraph(MessagesState).add_node("only", create_agent(gpt, middleware=[keeps]))
    async with savers.AsyncSqliteSaver.from_conn_string(":memory:") as saver:
        graph = graph.add_edge(START, "only").compile(saver)
        await graph.ainvoke(says("I am Ada"), thread(), context=Caller({"user": "ada"}))
        with pytest.raises(InputError, match="belongs to another 'user'"):
            await graph.ainvoke(says("I am Bob"), thread(), context=Caller({"user": "bob"}))
        await graph.ainvoke(says("Who am I?"), thread(), context=Caller({"user": "ada"}))
        assert len([state async for state in graph.aget_state_history(thread())]) == 8
    assert sent(provider) == ["I am Ada", "Noted.", "Who am I?"]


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
