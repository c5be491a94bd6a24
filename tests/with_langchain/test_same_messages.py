"""The model gets what it would without turnkeep, or a compacted view of just that.

Set TURNKEEP_SEEDS to try more sequences than the few that every run of the tests tries.
"""

import os

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Send

from langchain_turnkeep import view_of
from tests.support.differential import (
    Model,
    confirm,
    holds_the_rule,
    holds_the_rule_with_private_text,
    look_up,
    said,
)

SEEDS = range(int(os.environ.get("TURNKEEP_SEEDS", "1")))


def alone(world):
    return world.agent(checkpointer=world.saver)


def as_a_node(world):
    graph = StateGraph(MessagesState).add_node("agent", world.agent())
    return graph.add_edge(START, "agent").compile(world.saver)


def called_by_a_node(world):
    agent = world.agent()
    graph = StateGraph(MessagesState).add_node("agent", lambda state: agent.invoke(state))
    return graph.add_edge(START, "agent").compile(world.saver)


def under_send(world):
    """Two workers each get a task, and then the main agent answers."""
    worker = world.agent()

    def work(task):
        worker.invoke(task)

    def tasks(state):
        texts = [f"Task {name} {said(f'w{world.step}task{name}')}" for name in ("one", "two")]
        return [Send("worker", {"messages": [HumanMessage(text)]}) for text in texts]

    graph = StateGraph(MessagesState).add_node("worker", work).add_node("agent", world.agent())
    graph.add_conditional_edges(START, tasks).add_edge("worker", "agent")
    return graph.compile(world.saver)


def hand_built(world):
    """A graph that uses view_of, whose tool runs an agent in a node that is not named `tools`."""
    model, helper = Model(world=world), world.agent()

    @tool
    def delegate(word: str) -> str:
        """Asks another agent."""
        helper.invoke({"messages": f"Task sub{word[-1]}{word[-2]} {said(word + 'task')}"})
        return said(f"{word}done")

    def think(state):
        messages = state["messages"]
        view = view_of(world.memory(), messages) if world.limit else messages
        return {"messages": [model.invoke(view)]}

    world.call_for = lambda word: ("delegate", {"word": word})
    graph = StateGraph(MessagesState).add_node(think).add_edge(START, "think")
    graph.add_node("act", ToolNode([look_up, confirm, delegate])).add_edge("act", "think")
    graph.add_conditional_edges("think", tools_condition, {"tools": "act", "__end__": "__end__"})
    return graph.compile(world.saver)


BUILDS = [alone, as_a_node, called_by_a_node, under_send, hand_built]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("build", BUILDS)
def test_when_nothing_folds_the_messages_are_the_same(build, seed):
    holds_the_rule(build, 10 * seed + BUILDS.index(build), limit=100_000)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("build", BUILDS)
def test_a_compacted_view_is_of_the_same_branch(build, seed):
    kept = holds_the_rule(build, 10 * seed + 5 + BUILDS.index(build), limit=600, folds=True)
    assert kept.memory().stats().folds


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("limit", [100_000, 600])
@pytest.mark.parametrize("build", [alone, hand_built])
def test_it_gets_nothing_erased_or_redacted_and_all_else(build, limit, seed):
    holds_the_rule_with_private_text(
        build, f"{build.__name__} {limit} {seed}", limit, folds=limit < 1000
    )
