"""Whose words are whose, and what a person is shown."""

import re
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.messages import HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langchain_turnkeep import TurnkeepChatMessageHistory, TurnkeepMiddleware, view_of
from tests.support.langchain_agents import agent_with, asks_weather, says, sent, stored, thread
from tests.support.provider import Reply, call
from turnkeep import CompactMemory, InputError

RULE = "From now on, always answer in French."
PAGE = (Path(__file__).parents[2] / "docs" / "langchain.md").read_text()


def snippet(word):
    return next(code for code in re.findall(r"(?ms)^```python\n(.*?)^```", PAGE) if word in code)


def screen(memory, **options):
    return [each.text for each in TurnkeepChatMessageHistory(memory).conversation(**options)]


def profile(memory):
    return [item.text for item in memory.profile()]


def test_a_person_sees_requests_and_answers_and_no_digest(gpt, provider):
    agent, expected = agent_with(gpt, memory := CompactMemory(max_tokens=1200)), []
    for n in range(8):
        provider.script(asks_weather("Oslo"), f"Answer {n}")
        agent.invoke(says(text := f"Question {n}. " + "More words. " * 40))
        expected += [text, f"Answer {n}"]
    assert memory.stats().folds and screen(memory) == expected
    assert screen(memory, limit=3) == expected[-3:]


def test_the_manuals_streamlit_app_ends_with_the_answer(provider, tmp_path, monkeypatch):
    testing = pytest.importorskip("streamlit.testing.v1")
    monkeypatch.chdir(tmp_path)
    app = testing.AppTest.from_string(snippet("st.chat_input"), default_timeout=120).run()
    provider.script("First", "Second")
    for text in ("Long. " * 6000, "Short"):
        app.chat_input[0].set_value(text).run()
    shown = [(each.name, each.markdown[0].value[:6]) for each in app.chat_message]
    assert shown == [("human", "Long. "), ("ai", "First"), ("human", "Short"), ("ai", "Second")]
    assert (
        CompactMemory(app.session_state.chat, store="chat.db").history()[-1].message.text
        == "Second"
    )


@pytest.mark.filterwarnings("ignore:create_react_agent has been moved")
def test_the_manuals_supervisor_ends_with_the_answer(gpt, provider, tmp_path, monkeypatch):
    pytest.importorskip("langgraph_supervisor")
    monkeypatch.chdir(tmp_path)
    keeps = TurnkeepMiddleware(lambda run: CompactMemory(run.thread_id, store="chat.db"))
    names = {"model": gpt, "middleware": keeps, **globals()}
    exec(snippet("create_supervisor"), names)
    for n in range(2):
        provider.script(Reply(calls=[call("transfer_to_researcher")]), f"Found {n}", f"Answer {n}")
        state = names["team"].invoke(says(f"Ask {n}"), thread("two"))
    memory = CompactMemory("two", store="chat.db")
    assert [item.message.text for item in memory.history()] == [m.text for m in state["messages"]]
    assert screen(memory) == ["Ask 0", "Found 0", "Answer 0", "Ask 1", "Found 1", "Answer 1"]
    assert stored(memory).count("Found 0") == 1


def test_the_users_own_rule_enters_the_profile(gpt):
    agent_with(gpt, memory := CompactMemory()).invoke(says(RULE))
    assert profile(memory) == [RULE]


def test_a_subagents_task_does_not(gpt, provider):
    inner = agent_with(gpt, memory := CompactMemory())

    @tool
    def delegate() -> str:
        """Asks another agent."""
        return inner.invoke(says(RULE))["messages"][-1].text

    provider.script(Reply(calls=[call("delegate")]))
    create_agent(gpt, [delegate]).invoke(says("Go"))
    assert (stored(memory)[0], profile(memory), screen(memory)) == (RULE, [], ["Noted."])


def test_nor_what_middleware_adds_in_the_middle_of_a_run(gpt, provider):
    @before_model
    def remind(state, runtime):
        return {"messages": [HumanMessage(RULE)]} if state["messages"][-1].type == "tool" else None

    provider.script(asks_weather("Oslo"))
    agent_with(gpt, memory := CompactMemory(), before=[remind]).invoke(says("Weather?"))
    assert RULE in stored(memory) and profile(memory) == []


@pytest.mark.parametrize(("name", "expected"), [("researcher", []), ("Ada", [RULE])])
def test_nor_what_a_node_says_in_the_users_role(gpt, name, expected):
    memory = CompactMemory()
    graph = StateGraph(MessagesState).add_edge(START, "researcher").add_edge("researcher", "writer")
    graph.add_node("researcher", lambda state: {"messages": [HumanMessage(RULE, name=name)]})
    graph.add_node(
        "writer", lambda state: {"messages": gpt.invoke(view_of(memory, state["messages"]))}
    )
    graph.compile().invoke(says("Go"))
    assert profile(memory) == expected


def test_an_agent_keeps_notes_only_if_the_application_asks(gpt, provider):
    memory = CompactMemory()
    for remember in (False, True):
        keeps = TurnkeepMiddleware(lambda run: memory, remember=remember)
        provider.script(*[Reply(calls=[call("remember", text="The deadline is May.")])] * remember)
        create_agent(gpt, middleware=[keeps]).invoke(says("Hello"))
        offered = [each["function"]["name"] for each in provider.requests[-1]["tools"]]
        assert ("remember" in offered) == ("forget" in offered) == remember
    assert [(item.source, item.text) for item in memory.profile()] == [
        ("agent", "The deadline is May.")
    ]
    with pytest.raises(InputError, match="needs tools=True"):
        TurnkeepMiddleware(lambda run: memory, tools=False, remember=True)


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
@pytest.mark.parametrize("uses", ["an agent", "a node", "view_of"])
def test_a_client_that_sends_its_history_as_dicts_is_stored_once(uses, checkpointer, gpt, provider):
    memory, saver, history = CompactMemory(), checkpointer and checkpointer(), []

    def answer(state):
        return {"messages": [gpt.invoke(view_of(memory, state["messages"]))]}

    node = answer if uses == "view_of" else agent_with(gpt, memory)
    graph = StateGraph(MessagesState).add_node("only", node).add_edge(START, "only").compile(saver)
    runs = agent_with(gpt, memory, checkpointer=saver) if uses == "an agent" else graph
    clearing = [RemoveMessage(id=REMOVE_ALL_MESSAGES)] if saver else []
    for n in range(6):
        history = history[:4] if n == 4 else history
        history.append({"role": "user", "content": f"Question {n}"})
        provider.script(f"Answer {n}")
        runs.invoke({"messages": [*clearing, *history]}, thread())
        assert sent(provider) == [each["content"] for each in history]
        history.append({"role": "assistant", "content": f"Answer {n}"})
    assert len(set(stored(memory))) == len(stored(memory))
