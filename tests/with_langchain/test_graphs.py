"""Agents inside graphs, and graphs built by hand."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Send

from langchain_turnkeep import TurnkeepMiddleware, aview_of, view_of
from tests.support.langchain_agents import (
    PlainList,
    asks_weather,
    says,
    sent,
    stored,
    thread,
    weather,
)
from turnkeep import BufferMemory, CompactMemory, InputError


@pytest.fixture(params=["no checkpointer", "checkpointer"])
def checkpointer(request):
    return InMemorySaver() if request.param == "checkpointer" else None


@pytest.fixture
def agent(gpt):
    middleware = TurnkeepMiddleware(lambda run: BufferMemory(run.thread_id))
    return create_agent(gpt, [weather], middleware=[middleware])


def one_node(node, checkpointer, state=MessagesState):
    return StateGraph(state).add_node("only", node).add_edge(START, "only").compile(checkpointer)


def fan_out(worker, checkpointer):
    graph = StateGraph(MessagesState).add_node("worker", worker)
    graph.add_conditional_edges(START, lambda _: [Send("worker", says(task)) for task in "ABC"])
    return graph.compile(checkpointer)


def all_sent(provider):
    return sorted(sent(provider, n) for n in range(len(provider.requests)))


async def test_each_worker_sees_its_own_task(agent, checkpointer, run, provider, session):
    BufferMemory(session).add({"role": "user", "content": "Earlier"})
    for _ in range(2):
        await run(fan_out(agent, checkpointer), says("Go"), thread(session))
    assert all_sent(provider) == [[task] for task in "AABBCC"]
    assert stored(BufferMemory(session)) == ["Earlier"]


def test_so_it_does_if_all_are_given_one_memory(gpt, checkpointer, provider):
    memory = BufferMemory()
    worker = create_agent(gpt, middleware=[TurnkeepMiddleware(lambda run: memory)])
    fan_out(worker, checkpointer).invoke(says("Go"), thread())
    assert all_sent(provider) == [["A"], ["B"], ["C"]]
    assert sorted(stored(memory)) == ["A", "B", "C", *["Noted."] * 3]


def test_and_if_it_uses_view_of(gpt, checkpointer, provider):
    memory = BufferMemory()

    def worker(task):
        gpt.invoke(view_of(memory, task["messages"]))

    fan_out(worker, checkpointer).invoke(says("Go"), thread())
    assert all_sent(provider) == [["A"], ["B"], ["C"]]


def test_parallel_nodes_on_one_conversation_do_not_see_each_other(agent, provider, session):
    graph = StateGraph(MessagesState).add_node("a", agent).add_node("b", agent)
    graph = graph.add_edge(START, "a").add_edge(START, "b").compile(InMemorySaver())
    provider.script("Left", "Right")
    answers = [each.text for each in graph.invoke(says("One"), thread(session))["messages"][1:]]
    graph.invoke(says("Two"), thread(session))
    assert all_sent(provider) == [["One"]] * 2 + [["One", *answers, "Two"]] * 2


def test_an_agent_in_a_tool_is_apart_in_a_node_of_any_name(agent, checkpointer, provider, session):
    @tool
    def delegate(task: str) -> str:
        """Asks another agent."""
        return agent.invoke(says(task))["messages"][-1].text

    graph = one_node(ToolNode([delegate]), checkpointer)
    for task in "AB":
        asks = AIMessage("", tool_calls=[{"name": "delegate", "args": {"task": task}, "id": task}])
        graph.invoke({"messages": [asks]}, thread(session))
    assert all_sent(provider) == [["A"], ["B"]]
    assert stored(BufferMemory(session)) == []


def test_a_node_may_pass_on_only_the_new_message(agent, checkpointer, provider, session):
    graph = one_node(lambda state: agent.invoke({"messages": state["messages"][-1:]}), checkpointer)
    for text in ("One", "Two", "Three"):
        graph.invoke(says(text), thread(session))
    assert sent(provider)[::2] == ["One", "Two", "Three"]


def test_a_node_may_put_a_prompt_of_its_own_in_front(agent, provider, session):
    def node(state):
        result = agent.invoke({"messages": [SystemMessage("Be brief."), *state["messages"]]})
        return {"messages": result["messages"][-1:]}

    graph = one_node(node, InMemorySaver())
    for text in ("One", "Two", "Three"):
        graph.invoke(says(text), thread(session))
    assert sent(provider) == ["Be brief.", "One", "Noted.", "Two", "Noted.", "Three"]
    assert stored(BufferMemory(session))[1::2] == ["One", "Two", "Three"]


@pytest.mark.parametrize("state", [MessagesState, PlainList])
async def test_view_of_records_each_message_once(state, gpt, checkpointer, provider):
    memory = BufferMemory()

    async def think(given: dict):
        reply = await gpt.ainvoke(await aview_of(memory, given["messages"]))
        await aview_of(memory, [*given["messages"], reply])
        return {"messages": [reply]}

    graph = one_node(think, checkpointer, state)
    for _ in range(3):
        await graph.ainvoke({"messages": [HumanMessage("Yes")]}, thread())
    assert sent(provider) == ["Yes", "Noted.", "Yes", "Noted.", "Yes"]
    assert stored(memory) == ["Yes", "Noted."] * 3


@pytest.mark.parametrize("erases", [False, True])
def test_a_request_with_no_id_is_sent_once_in_each_call_of_a_loop(gpt, provider, erases):
    memory = BufferMemory()
    memory.add({"role": "user", "content": "Earlier"}, {"role": "assistant", "content": "Ok"})

    def think(given: dict):
        if erases and len(provider.requests) == 2:
            memory.erase(memory.history()[2].ref)
        return {"messages": [gpt.invoke(view_of(memory, given["messages"]))]}

    graph = StateGraph(PlainList).add_node(think).add_node("tools", ToolNode([weather]))
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition)
    provider.script(asks_weather("Oslo"), asks_weather("Rome"))
    graph.add_edge("tools", "think").compile().invoke({"messages": [HumanMessage("Weather?")]})
    request = "[Erased]" if erases else "Weather?"
    expected = ["Earlier", "Ok", request, "", "Rain in Oslo", "", "Rain in Rome"]
    assert sent(provider) == stored(memory) == expected


def test_outside_a_graph_the_list_is_the_conversation(kind):
    memory, hello = kind(), [("user", "Hello"), ("assistant", "Hi")]
    for conversation in ([*hello, ("user", "Porto")], [*hello, ("user", "Turin")], ["Anew"]):
        view = view_of(memory, conversation)
    assert [each.text for each in view] == ["Anew"]
    assert stored(memory) == ["Hello", "Hi", "Porto", "Turin", "Anew"]


def test_view_of_fits_the_models_window(provider):
    model = ChatOpenAI(model="gpt-4o", profile={"max_input_tokens": 1000}).bind_tools([weather])
    messages = [kind("More words. " * 40) for _ in range(9) for kind in (HumanMessage, AIMessage)]
    view = view_of(CompactMemory(), [*messages, "Go on"], model=model, reserve=500)
    assert model.bound.get_num_tokens_from_messages(view) <= 500


def test_view_of_names_bad_input():
    with pytest.raises(InputError, match="must be a list of messages, not dict"):
        view_of(BufferMemory(), {"messages": []})
    with pytest.raises(InputError, match="this int is no LangChain message"):
        view_of(BufferMemory(), [1])
    with pytest.raises(InputError, match="must be a turnkeep memory"):
        view_of(None, [])
