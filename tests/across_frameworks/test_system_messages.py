"""Applications that add system messages as the conversation goes on."""

from itertools import pairwise

import pytest
from langchain.agents.middleware import wrap_model_call
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from llama_index.core.llms import ChatMessage

from langchain_turnkeep import view_of
from llama_index_turnkeep import TurnkeepChatMemoryBuffer as Buffer
from tests.support.counting import Counting
from tests.support.langchain_agents import agent_with, thread
from tests.support.llamaindex import chat
from tests.support.provider import Reply
from tests.support.provider_rules import BINDING_MODELS
from turnkeep import BufferMemory, CompactMemory, WindowMemory, integration
from turnkeep.stores import InMemoryStore

RULES = "Answer as a gardener would. " * 70


def system(text):
    return ChatMessage(role="system", content=text)


def turn(n):
    return [system(f"It is day {n}."), *chat(1, start=n)]


def instructions(view):
    return [each.content for each in view if each.role == "system"]


@pytest.mark.parametrize(("kind", "changes_prompt"), [(CompactMemory, True), (WindowMemory, False)])
def test_a_turn_in_a_new_process_reads_only_the_ends_of_the_log(kind, changes_prompt):
    store, limit = InMemoryStore(), {"max_tokens": 800} if kind is CompactMemory else {}
    writer = Buffer.from_defaults([system("A"), *chat(1)], memory=kind("s", store=store, **limit))
    prompt = ["B", "C"] if changes_prompt else ["A"]
    for start in range(0, 1000, 100):
        writer.put_messages([each for n in range(start, start + 100) for each in turn(n)])
        if start == 100:
            writer.set([*map(system, prompt), *writer.get_all()[1:]])
    buffer = Buffer(kind("s", store=(counting := Counting(store)), **limit))
    buffer.put_messages(turn(1000))
    buffer.set(view := buffer.get())
    assert instructions(view)[: len(prompt)] == prompt
    assert instructions(view)[-2:] == ["It is day 999.", "It is day 1000."]
    assert counting.records < 600


def test_a_rewind_brings_back_the_prompt_of_its_time():
    buffer = Buffer.from_defaults([system("A"), *chat(1)])
    refs = []
    for n, prompt in enumerate("BC", 1):
        buffer.put_messages(turn(n))
        refs.append(buffer.memory.history()[-1].ref)
        buffer.set([system(prompt), *buffer.get_all()[1:]])
    for prompt in "BA":
        buffer.memory.rewind(refs.pop())
        assert buffer.get()[0] == buffer.get_all()[0] == system(prompt)


def llamaindex_views(memory):
    buffer = Buffer.from_defaults([system(RULES)], memory=memory)
    for n in range(40):
        buffer.put_messages(turn(n)[:2])
        yield [(each.role.value, each.content) for each in buffer.get()]
        buffer.put(turn(n)[2])


def langchain_views(memory):
    history = [SystemMessage(RULES, id="rules")]
    for n in range(40):
        note, request, answer = (each.content for each in turn(n))
        history += [SystemMessage(note, id=f"s{n}"), HumanMessage(request, id=f"u{n}")]
        yield [(each.type, each.text) for each in view_of(memory, history)]
        history.append(AIMessage(answer, id=f"a{n}"))


@pytest.mark.parametrize("views", [llamaindex_views, langchain_views])
def test_the_folds_that_they_force_are_stored(views):
    memory, seen = CompactMemory(max_tokens=1200, recall=False), []
    for view in views(memory):
        assert sum(integration.count_tokens(memory, text) for _, text in view) <= 1200
        assert view[0] == ("system", RULES)
        seen.append((view, memory.stats().folds))
    assert seen[-1][1] > 1
    for (before, folds_before), (view, folds) in pairwise(seen):
        assert view[: len(before)] == before or folds > folds_before


def test_pinned_ones_stand_alone_within_the_limit():
    memory = CompactMemory(max_tokens=400)
    memory.add({"role": "user", "content": "Hello"})
    for n in range(10):
        memory.add({"role": "system", "content": f"Rule {n}"}, pin=True)
    buffer = Buffer(memory)
    buffer.put_messages([*chat(30), ChatMessage(content="word " * 500)])
    view = [item.message for item in integration.view(memory, every_system=True)]
    assert [each.text for each in view[:10]] == [f"Rule {n}" for n in range(10)]
    assert sum(integration.count_tokens(memory, each) for each in view) <= 400


@pytest.mark.parametrize("notes", [["A", "B", "A", "A"], ["AB", "AB", "AB"]])
def test_claude_is_not_sent_thinking_from_under_other_system_messages(provider, notes):
    claude = ChatAnthropic(model=BINDING_MODELS[1], max_tokens=2048, thinking={"type": "adaptive"})
    agent = agent_with(claude, CompactMemory(), checkpointer=InMemorySaver())
    for each in notes:
        provider.script(Reply("Noted.", thinking="Let me see."))
        given = [*(("system", text) for text in each), ("user", "Go on")]
        agent.invoke({"messages": given}, thread())
    assert not provider.refused
    assert str(provider.requests[-1]).count("Let me see.") == 2  # those since the head last changed


def test_a_view_that_another_worker_overtakes_keeps_its_edits_and_its_prompt():
    class Overtaken(Counting):
        reads_left = -1

        def read(self, *arguments):
            self.reads_left -= 1
            if self.reads_left == 0:
                BufferMemory("s", store=self.store).add({"role": "system", "content": "Theirs"})
            return super().read(*arguments)

    texts = ["A", "B", "Porto", "Noted.", "When?"]
    kinds = [SystemMessage, SystemMessage, HumanMessage, AIMessage, HumanMessage]
    for reads in range(1, 12):
        memory = BufferMemory("s", store=(store := Overtaken(InMemoryStore())))
        history = [kind(text, id=text) for kind, text in zip(kinds, texts, strict=True)]
        view_of(memory, history)
        history[2], store.reads_left = HumanMessage("Turin", id="Porto"), reads
        shown = [each.text for each in view_of(memory, history)]
        assert [text for text in shown if text != "Theirs"] == [each.text for each in history]


def test_a_reminder_that_is_reused_follows_the_latest_request(provider):
    reminder, prompts = SystemMessage("Be brief.", id="reminder"), []

    @wrap_model_call
    def answer(request, handler):
        prompts.append([each.text for each in request.messages])
        return AIMessage("Noted.")

    agent = agent_with(ChatOpenAI(model="gpt-4o"), BufferMemory(), after=[answer])
    for request in "12":
        agent.invoke({"messages": [HumanMessage(request), reminder]})
    assert prompts[-1] == ["1", "Noted.", "2", "Be brief."]
