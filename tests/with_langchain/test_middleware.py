"""TurnkeepMiddleware records each message once, whichever way an agent is run."""

import asyncio
import gc
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from openai import InternalServerError
from pydantic import BaseModel

from langchain_turnkeep import TurnkeepMiddleware
from langchain_turnkeep.messages import to_langchain
from tests.support.langchain_agents import (
    agent_with,
    asks_weather,
    says,
    sent,
    stored,
    thread,
    weather,
)
from tests.support.provider import Failure, Reply, call
from turnkeep import BufferMemory, CompactMemory, InputError, TurnMemory, WindowMemory
from turnkeep.stores import InMemoryStore


@pytest.fixture(params=["no checkpointer", "checkpointer"])
def checkpointer(request):
    return InMemorySaver() if request.param == "checkpointer" else None


def by_thread(kind=BufferMemory, **settings):
    return TurnkeepMiddleware(lambda run: kind(run.thread_id, **settings))


@pytest.mark.parametrize(
    ("kind", "model", "checkpointer"),
    [
        (BufferMemory, "gpt", "no checkpointer"),
        (WindowMemory, "claude", "no checkpointer"),
        (TurnMemory, "gpt", "checkpointer"),
        (CompactMemory, "claude", "checkpointer"),
    ],
    indirect=True,
)
async def test_an_agent_remembers(kind, model, checkpointer, run, provider, session):
    agent = create_agent(model, [weather], middleware=[by_thread(kind)], checkpointer=checkpointer)
    provider.script(asks_weather("Oslo", thinking="Look it up."), "It rains.")
    await run(agent, says("Weather?"), thread(session))
    await run(agent, says("Thanks"), thread(session))
    assert sent(provider) == ["Weather?", "", "Rain in Oslo", "It rains.", "Thanks"]
    assert stored(kind(session)) == [*sent(provider), "Noted."]


def test_the_transcript_equals_the_agents_messages(model, provider):
    memory = CompactMemory()
    provider.script(asks_weather("Oslo", "Rome", thinking="Both."))
    result = agent_with(model, memory).invoke(says("Weather?"))
    assert list(map(to_langchain, memory.transcript())) == result["messages"]
    assert list(result) == ["messages"]


def test_the_same_words_twice_are_two_messages(gpt, checkpointer):
    memory = BufferMemory()
    agent = agent_with(gpt, memory, checkpointer=checkpointer)
    for _ in range(2):
        agent.invoke(says("Yes"), thread())
    assert stored(memory) == ["Yes", "Noted."] * 2


def test_a_reused_request_object_is_a_new_turn(gpt):
    memory, request = BufferMemory(), HumanMessage("Go on")
    for _ in range(3):
        agent_with(gpt, memory).invoke({"messages": [request]})
    assert stored(memory) == ["Go on", "Noted."] * 3


def test_messages_that_are_sent_again_with_their_ids_are_not_doubled(gpt, provider):
    memory = BufferMemory()
    agent = agent_with(gpt, memory)
    earlier = agent.invoke(says("One"))["messages"]
    agent.invoke({"messages": [*earlier, HumanMessage("Two")]})
    assert sent(provider) == ["One", "Noted.", "Two"]
    assert stored(memory) == ["One", "Noted.", "Two", "Noted."]


def test_a_run_that_is_tried_again_stores_its_request_once(gpt, checkpointer, provider):
    memory, request = BufferMemory(), {"messages": [HumanMessage("Hi")]}
    agent = agent_with(gpt, memory, checkpointer=checkpointer)
    provider.script(Failure())
    with pytest.raises(InternalServerError):
        agent.invoke(request, thread())
    agent.invoke(None if checkpointer else request, thread())
    assert stored(memory) == ["Hi", "Noted."]


@pytest.mark.parametrize("place", ["before", "after"])
def test_model_retries_store_nothing_twice(place, gpt, provider):
    memory, retry = BufferMemory(), ModelRetryMiddleware(initial_delay=0, jitter=False)
    provider.script(Failure(), asks_weather("Oslo"), Failure())
    agent_with(gpt, memory, **{place: [retry]}).invoke(says("Weather?"))
    assert stored(memory) == ["Weather?", "", "Rain in Oslo", "Noted."]


async def test_another_process_resumes_an_interrupt_with_the_live_text(gpt, run, provider, session):
    saver = InMemorySaver()

    def new_agent():
        review = HumanInTheLoopMiddleware({"weather": True})
        memory = by_thread(redact=lambda text: text.replace("SECRET", "***"))
        return create_agent(gpt, [weather], middleware=[review, memory], checkpointer=saver)

    provider.script(asks_weather("Oslo"))
    await run(new_agent(), says("My SECRET"), thread(session))
    edit = {"type": "edit", "edited_action": {"name": "weather", "args": {"city": "Rome"}}}
    await run(new_agent(), Command(resume={"decisions": [edit]}), thread(session))
    assert sent(provider)[0] == "My SECRET"
    request, _, result, answer = stored(BufferMemory(session))
    assert (request, answer) == ("My ***", "Noted.")
    assert "Rain in Rome" in result


def test_an_abandoned_interrupt_leaves_a_valid_view(model, provider):
    memory, review = BufferMemory(), HumanInTheLoopMiddleware({"weather": True})
    agent = agent_with(model, memory, before=[review], checkpointer=InMemorySaver())
    provider.script(asks_weather("Oslo"))
    agent.invoke(says("Weather?"), thread())
    agent.invoke(says("Never mind."), thread())
    assert "interrupted" in json.dumps(provider.messages())
    assert stored(memory) == ["Weather?", "", "Never mind.", "Noted."]


def test_a_crashed_tool_or_a_garbled_call_leaves_a_valid_view(gpt, checkpointer, provider):
    @tool
    def crash() -> str:
        """Fails."""
        raise OSError

    memory = BufferMemory()
    agent = agent_with(gpt, memory, [crash], checkpointer=checkpointer)
    provider.script(
        Reply(calls=[call("crash")]), Reply(calls=[call("crash") | {"arguments": "{x"}])
    )
    with pytest.raises(OSError):
        agent.invoke(says("One"), thread())
    agent.invoke(says("Two"), thread())
    agent.invoke(says("Three"), thread())
    for texts in (sent(provider), stored(memory)):
        assert [text for text in texts if text in ("One", "Two", "Three")] == [
            "One",
            "Two",
            "Three",
        ]


def test_a_run_that_ends_on_a_tool_is_recorded_to_its_end(gpt, provider):
    class Forecast(BaseModel):
        rain: bool

    memory = CompactMemory()
    provider.script(asks_weather("Oslo"), Reply(calls=[call("Forecast", rain=True)]))
    agent_with(gpt, memory, [weather.model_copy(update={"return_direct": True})]).invoke(says("A"))
    assert stored(memory) == ["A", "", "Rain in Oslo"]
    agent_with(gpt, memory, response_format=ToolStrategy(Forecast)).invoke(says("B"))
    assert [each.role for each in memory.transcript()[3:]] == ["user", "assistant", "tool"]


def test_an_artifact_that_is_not_data_does_not_stop_the_agent(gpt, provider, caplog):
    @tool(response_format="content_and_artifact")
    def connect():
        """Opens a connection."""
        return "Open", object()

    memory = BufferMemory()
    provider.script(Reply(calls=[call("connect")]))
    agent_with(gpt, memory, [connect]).invoke(says("Connect"))
    assert stored(memory) == ["Connect", "", "Open", "Noted."]
    assert "artifact holds a value of type object" in caplog.text


def test_a_fork_leaves_the_other_branch_to_the_transcript(kind, gpt, provider):
    memory = kind()
    memory.add({"role": "user", "content": "Zero"}, {"role": "assistant", "content": "0"})
    agent = agent_with(gpt, memory, checkpointer=InMemorySaver())
    agent.invoke(says("One"), thread())
    after_one = agent.get_state(thread()).config
    agent.invoke(says("Left"), thread())
    after_left = agent.get_state(thread()).config
    agent.invoke(says("Right"), after_one)
    assert sent(provider)[::2] == ["Zero", "One", "Right"]
    assert "Left" in stored(memory)
    agent.invoke(says("Back"), after_left)
    assert sent(provider)[::2] == ["Zero", "One", "Left", "Back"]
    assert stored(memory)[::2] == ["Zero", "One", "Left", "Right", "Back"]


def test_removed_and_edited_messages_change_the_view_only(kind, gpt, provider):
    memory = kind()
    agent = agent_with(gpt, memory, checkpointer=InMemorySaver())
    agent.invoke(says("One"), thread())
    one, reply, two, _ = agent.invoke(says("Two"), thread())["messages"]
    changes = [RemoveMessage(id=one.id), RemoveMessage(id=reply.id), HumanMessage("2", id=two.id)]
    agent.update_state(thread(), {"messages": changes})
    agent.invoke(says("Three"), thread())
    assert sent(provider) == ["2", "Noted.", "Three"]
    assert stored(memory)[::2] == ["One", "Two", "Three"]


def test_a_checkpointer_does_not_bring_a_cleared_session_back(gpt, provider):
    memory = BufferMemory()
    agent = agent_with(gpt, memory, checkpointer=InMemorySaver())
    agent.invoke(says("Forget this"), thread())
    memory.clear()
    agent.invoke(says("Hi"), thread())
    assert sent(provider) == ["Hi"]
    assert stored(memory) == ["Hi", "Noted."]


def test_a_thread_from_before_the_middleware_is_taken_over(gpt):
    saver, memory = InMemorySaver(), BufferMemory()
    create_agent(gpt, checkpointer=saver).invoke(says("One"), thread())
    agent_with(gpt, memory, checkpointer=saver).invoke(says("Two"), thread())
    assert stored(memory) == ["One", "Noted.", "Two", "Noted."]


def test_what_others_add_to_the_session_is_shown_and_doubles_nothing(gpt, checkpointer, provider):
    memory = BufferMemory(pairs=1)
    agent = agent_with(gpt, memory, checkpointer=checkpointer)
    agent.invoke(says("One"), thread())
    memory.add(*[{"role": "user", "content": "Other"}, {"role": "assistant", "content": "Ok"}] * 80)
    agent.invoke(says("Two"), thread())
    assert sent(provider) == ["Other", "Ok", "Two"]
    assert stored(memory)[::2] == ["One", *["Other"] * 80, "Two"]


async def test_concurrent_runs_keep_to_their_own_sessions(gpt, session):
    agent = create_agent(gpt, middleware=[by_thread()])
    names = [f"{session}-{n % 4}" for n in range(8)]
    await asyncio.gather(*(agent.ainvoke(says(name), thread(name)) for name in names))
    for name in names:
        assert sorted(stored(BufferMemory(name))) == sorted([name, "Noted."] * 2)


def test_runs_without_a_thread_share_nothing_and_leave_nothing(gpt, provider):
    sessions, request = [], {"messages": [HumanMessage("Weather?")]}

    def memory_for(run):
        sessions.append(f"user-{run.thread_id}")
        return BufferMemory(sessions[-1])

    agent = create_agent(gpt, [weather], middleware=[TurnkeepMiddleware(memory_for)])
    for _ in range(2):
        provider.script(asks_weather("Oslo"))
        agent.invoke(request)
        assert sent(provider) == ["Weather?", "", "Rain in Oslo"]
    gc.collect()
    assert [stored(BufferMemory(name)) for name in set(sessions)] == [[], []]


def test_the_context_can_scope_a_memory(gpt, provider):
    store = InMemoryStore()
    middleware = TurnkeepMiddleware(
        lambda run: BufferMemory(run.thread_id, store=store, scope=run.context)
    )
    agent = create_agent(gpt, middleware=[middleware])
    for tenant, text in [("a", "One"), ("b", "Two"), ("a", "Three")]:
        agent.invoke(says(text), thread(0), context={"tenant": tenant})
    assert sent(provider) == ["One", "Noted.", "Three"]
    assert stored(BufferMemory("0", store=store, scope={"tenant": "b"})) == ["Two", "Noted."]


def test_an_agent_inside_a_tool_has_a_session_of_its_own(gpt, checkpointer, provider, session):
    middleware = by_thread()
    inner = create_agent(gpt, middleware=[middleware])

    @tool
    def delegate(task: str) -> str:
        """Asks another agent."""
        return inner.invoke(says(task))["messages"][-1].text

    outer = create_agent(gpt, [delegate], middleware=[middleware], checkpointer=checkpointer)
    provider.script(Reply(calls=[call("delegate", task=task) for task in "AB"]), "Done", "Done")
    outer.invoke(says("Delegate"), thread(session))
    assert sorted([sent(provider, 1), sent(provider, 2)]) == [["A"], ["B"]]
    assert stored(BufferMemory(session)) == ["Delegate", "", "Done", "Done", "Noted."]


def test_an_agent_as_a_node_of_a_graph_uses_the_thread(gpt, checkpointer, provider, session):
    graph = StateGraph(MessagesState).add_node("agent", create_agent(gpt, middleware=[by_thread()]))
    graph = graph.add_edge(START, "agent").compile(checkpointer)
    for text in ("One", "Two"):
        graph.invoke(says(text), thread(session))
    assert sent(provider) == ["One", "Noted.", "Two"]
    assert stored(BufferMemory(session)) == ["One", "Noted.", "Two", "Noted."]


async def test_a_slow_store_does_not_hold_up_the_loop(gpt):
    loop, waited = asyncio.get_running_loop(), []

    class SlowStore(InMemoryStore):
        def read(self, *arguments):
            waited.append(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(5))
            return super().read(*arguments)

    await agent_with(gpt, CompactMemory(store=SlowStore())).ainvoke(says("Hi"))
    assert waited


def test_a_run_reads_no_more_of_a_long_session_than_of_a_short_one(gpt, checkpointer, provider):
    class CountingStore(InMemoryStore):
        records_read = 0

        def read(self, *arguments):
            page = super().read(*arguments)
            self.records_read += len(page.records)
            return page

    memory = BufferMemory(store=(store := CountingStore()))
    memory.add(*[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ok"}] * 1000)
    provider.script(asks_weather("Oslo"))
    store.records_read = 0
    agent_with(gpt, memory, checkpointer=checkpointer).invoke(says("Weather?"), thread())
    assert 0 < store.records_read < 20


def test_the_middleware_needs_a_function_that_returns_a_memory(gpt):
    with pytest.raises(InputError, match="must be a function"):
        TurnkeepMiddleware(BufferMemory())
    with pytest.raises(InputError, match="must return a memory, not NoneType"):
        agent_with(gpt, None).invoke(says("Hi"))


def test_a_new_store_takes_a_checkpointed_thread_over(gpt, provider):
    checkpointer = InMemorySaver()
    for text in ("I am Ada", "Who am I?"):
        memory = BufferMemory("s", store=InMemoryStore())
        agent_with(gpt, memory, checkpointer=checkpointer).invoke(says(text), thread())
    assert sent(provider) == ["I am Ada", "Noted.", "Who am I?"]
    assert stored(memory) == [*sent(provider), "Noted."]


def test_a_run_that_overlaps_does_not_end_this_runs_view(gpt, provider):
    memory = BufferMemory()

    @tool
    def wait() -> str:
        """Wait."""
        agent_with(gpt, memory).invoke(says("Meanwhile"))
        return "Waited"

    provider.script(Reply(calls=[call("wait")]), "Other answer", "Own answer")
    agent_with(gpt, memory, tools=[wait]).invoke(says("First"))
    assert sent(provider) == ["First", "", "Waited"]
    assert stored(memory) == ["First", "", "Meanwhile", "Other answer", "Waited", "Own answer"]
