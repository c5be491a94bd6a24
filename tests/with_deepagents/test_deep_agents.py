"""TurnkeepMiddleware under deepagents, which needs a recent LangChain."""

import json
import os
from functools import partial

import deepagents
import pytest
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langchain_turnkeep import TurnkeepMiddleware, import_threads
from tests.support.differential import (
    Model,
    confirm,
    holds_the_rule,
    holds_the_rule_with_private_text,
    look_up,
)
from tests.support.langchain_agents import sent, stored, thread
from tests.support.provider import Reply, call
from turnkeep import CompactMemory, InputError, list_sessions
from turnkeep.stores import InMemoryStore

SEEDS = range(int(os.environ.get("TURNKEEP_SEEDS", "1")))
LONG = "The survey of the north field found nothing unusual. " * 80
create_deep_agent = partial(deepagents.create_deep_agent, system_prompt="Be careful.")


@pytest.fixture
def store():
    return InMemoryStore()


@pytest.fixture
def gpt(provider):
    return ChatOpenAI(model="gpt-4o", profile={"max_input_tokens": 12_000})


def keeping(store, **settings):
    return TurnkeepMiddleware(lambda run: CompactMemory(run.thread_id, store=store, **settings))


def asks_for_a_summary(provider):
    """Only the summarizer's requests come without tools."""
    return any("tools" not in request for request in provider.requests)


def deep(world):
    world.saves_whole_states = False
    model = Model(world=world, profile={"max_input_tokens": 200_000})
    tools, middleware = [look_up, confirm], world.middleware()
    return create_deep_agent(model, tools, middleware=middleware, checkpointer=world.saver)


@pytest.mark.parametrize("seed", SEEDS)
def test_when_nothing_folds_the_messages_are_the_same(seed):
    holds_the_rule(deep, seed, limit=100_000)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_compacted_view_is_of_the_same_branch(seed):
    assert holds_the_rule(deep, 100 + seed, limit=3600, folds=True).memory().stats().folds


@pytest.mark.parametrize("seed", SEEDS)
def test_it_gets_nothing_erased_or_redacted_and_all_else(seed):
    holds_the_rule_with_private_text(deep, seed, limit=100_000)


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
@pytest.mark.parametrize("given", ["Yes", [("user", "Yes")], [{"role": "user", "content": "Yes"}]])
def test_a_request_in_any_spelling_is_sent_and_stored_once(
    given, checkpointer, gpt, provider, store, caplog
):
    saver = checkpointer and checkpointer()
    agent = create_deep_agent(gpt, middleware=[keeping(store)], checkpointer=saver)
    provider.script("First", Reply(calls=[call("ls", path="/")]), "Second")
    for _ in range(2):
        agent.invoke({"messages": given}, thread())
    assert [text for role, text in provider.said() if role == "user"] == ["Yes", "Yes"]
    texts = stored(CompactMemory("thread", store=store))
    assert (texts[:3], len(texts), texts[-1]) == (["Yes", "First", "Yes"], 6, "Second")
    assert not caplog.records


def test_an_erased_request_that_has_no_id_stays_erased(gpt, provider, store):
    agent = create_deep_agent(gpt, middleware=[keeping(store)], checkpointer=InMemorySaver())
    memory = CompactMemory("thread", store=store)
    agent.invoke({"messages": "My PIN is 4711"}, thread())
    memory.erase(memory.history()[0].ref)
    agent.invoke({"messages": "Hello"}, thread())
    assert "4711" not in json.dumps(provider.requests[-1])
    assert stored(memory) == ["[Erased]", "Noted.", "Hello", "Noted."]


def test_file_tools_work_across_folds(gpt, provider, store):
    middleware = [keeping(store, max_tokens=7000)]
    agent = create_deep_agent(gpt, middleware=middleware, checkpointer=InMemorySaver())
    provider.script(Reply(calls=[call("write_file", file_path="/plan.md", content="Sow rye.")]))
    agent.invoke({"messages": "Write the plan."}, thread())
    for _ in range(6):
        agent.invoke({"messages": LONG}, thread())
    provider.script(Reply(calls=[call("read_file", file_path="/plan.md")]))
    agent.invoke({"messages": "Read the plan."}, thread())
    assert CompactMemory("thread", store=store).stats().folds
    assert "Sow rye." in sent(provider)[-1]


@pytest.mark.parametrize("max_tokens", [7000, 100_000])
async def test_its_summarizer_does_not_fire(max_tokens, gpt, provider, store):
    middleware = [keeping(store, max_tokens=max_tokens)]
    agent = create_deep_agent(gpt, middleware=middleware, checkpointer=InMemorySaver())
    asked = [f"Part {n}. {LONG}" for n in range(16)]
    for text in asked:
        await agent.ainvoke({"messages": text}, thread())
        assert text in sent(provider)[-1]
    assert not asks_for_a_summary(provider)
    assert stored(CompactMemory("thread", store=store))[::2] == asked


def test_without_turnkeep_that_history_is_summarized(gpt, provider):
    agent = create_deep_agent(gpt, checkpointer=InMemorySaver())
    for n in range(16):
        agent.invoke({"messages": f"Part {n}. {LONG}"}, thread())
    assert asks_for_a_summary(provider)


def test_nor_does_it_fire_in_one_long_run_on_a_history_given_at_once(gpt, provider, store):
    def survey(part: int) -> str:
        """One part of the survey."""
        return LONG

    history = [each for n in range(16) for each in (HumanMessage(LONG), AIMessage(f"Read {n}."))]
    provider.script(*(Reply(calls=[call("survey", part=n)]) for n in range(16)))
    agent = create_deep_agent(gpt, [survey], middleware=[keeping(store, max_tokens=7000)])
    agent.invoke({"messages": [*history, HumanMessage("Go on.")]}, thread())
    assert not asks_for_a_summary(provider)
    assert len(stored(CompactMemory("thread", store=store))) == 32 + 34


@pytest.mark.parametrize("has_memory", [False, True])
def test_subagents_see_only_their_own_tasks(has_memory, gpt, provider, store):
    middleware = [keeping(store)]
    subagents = [GENERAL_PURPOSE_SUBAGENT | {"middleware": middleware}] if has_memory else []
    agent = create_deep_agent(gpt, middleware=middleware, subagents=subagents)
    tasks = [call("task", description=task, subagent_type="general-purpose") for task in "AB"]
    provider.script(Reply(calls=tasks), "Done", "Done")
    agent.invoke({"messages": "Delegate"}, thread())
    assert sorted([sent(provider, 1)[1:], sent(provider, 2)[1:]]) == [["A"], ["B"]]
    assert stored(CompactMemory("thread", store=store)) == [
        "Delegate",
        "",
        "Done",
        "Done",
        "Noted.",
    ]
    assert len(list_sessions(store)) == (3 if has_memory else 1)


@pytest.mark.filterwarnings("ignore:The feature `forked subagents` is in beta")
def test_a_forked_subagent_starts_from_the_conversation_and_leaves_it_alone(gpt, provider, store):
    fork = {"name": "twin", "description": "Goes on alone.", "mode": "fork"}
    middleware, saver = [keeping(store)], InMemorySaver()
    agent = create_deep_agent(gpt, middleware=middleware, subagents=[fork], checkpointer=saver)
    agent.invoke({"messages": "I farm in Kent."}, thread())
    tasks = [call("task", description=task, subagent_type="twin") for task in "AB"]
    provider.script(Reply(calls=tasks), "Done", "Done")
    agent.invoke({"messages": "Delegate"}, thread())
    assert "I farm in Kent." in sent(provider, -2)
    texts = stored(CompactMemory("thread", store=store))
    assert texts[2:] == ["Delegate", "", "Done", "Done", "Noted."]
    assert len(list_sessions(store)) == 3


def test_threads_move_in_through_the_agent(gpt, provider, store):
    saver, memory = InMemorySaver(), CompactMemory("thread", store=store)
    before = create_deep_agent(gpt, checkpointer=saver)
    for _ in range(2):
        before.invoke({"messages": "Yes"}, thread())
    with pytest.raises(InputError, match="pass the compiled graph"):
        import_threads(saver, lambda name: memory)
    assert [import_threads(before, lambda name: memory) for _ in range(2)] == [4, 0]
    after = create_deep_agent(gpt, middleware=[keeping(store)], checkpointer=saver)
    after.invoke({"messages": "Yes"}, thread())
    assert stored(memory) == ["Yes", "Noted."] * 3


def test_an_ordinary_agent_is_unchanged_by_deepagents_being_imported(gpt, provider, store):
    agent = create_agent(gpt, middleware=[keeping(store)], checkpointer=InMemorySaver())
    for _ in range(8):
        result = agent.invoke({"messages": LONG}, thread())
    assert list(result) == ["messages"]
    assert stored(CompactMemory("thread", store=store)) == [LONG, "Noted."] * 8


def test_redacted_requests_that_have_no_id_are_told_apart(gpt, provider, store):
    middleware = [keeping(store, redact=lambda text: text.replace("4711", "****"))]
    agent = create_deep_agent(gpt, middleware=middleware, checkpointer=InMemorySaver())
    for text in ("Porto 4711", "Turin 4711"):
        state = agent.invoke({"messages": text}, thread())
    later = [RemoveMessage(id=REMOVE_ALL_MESSAGES), *state["messages"][2:], HumanMessage("When?")]
    agent.invoke({"messages": later}, thread())
    assert sent(provider)[1:] == ["Turin ****", "Noted.", "When?"]
    assert len(stored(CompactMemory("thread", store=store))) == 6
