"""Edits, removals, erasures and cancellations, and a state that is kept short."""

import asyncio
import json
import os

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from openai import BadRequestError
from pydantic import BaseModel

from langchain_turnkeep import TurnkeepChatMessageHistory, TurnkeepMiddleware, view_of
from langchain_turnkeep.messages import from_langchain
from tests.support.langchain_agents import agent_with, asks_weather, says, sent, stored, thread
from tests.support.provider import Failure, Reply, call
from turnkeep import BufferMemory, CompactMemory, InputError
from turnkeep._session import writing
from turnkeep.integration import count_tokens
from turnkeep.memories.base import session_of

FILLER = "We went through the plan once more and changed little. " * 8


def checkpointed(model, memory, **options):
    return agent_with(model, memory, [], checkpointer=InMemorySaver(), **options)


def state_of(agent):
    return agent.get_state(thread()).values["messages"]


def branch(memory):
    return [item.message.text for item in memory.history()]


def remove(agent, *ids):
    agent.update_state(thread(), {"messages": [RemoveMessage(id=each) for each in ids]})


def chat_on(agent, turns):
    for n in range(turns):
        agent.invoke(says(f"Step {n}. {FILLER}"), thread())


def test_the_first_message_can_be_edited_and_then_brought_back(gpt, provider):
    agent = checkpointed(gpt, memory := BufferMemory())
    agent.invoke(says("Porto"), thread())
    porto, *_, before_all = agent.get_state_history(thread())
    agent.invoke(says("Turin"), before_all.config)
    assert sent(provider) == ["Turin"]
    agent.invoke(says("When?"), porto.config)
    assert sent(provider) == ["Porto", "Noted.", "When?"]
    assert stored(memory)[::2] == ["Porto", "Turin", "When?"]


def test_a_deleted_thread_leaves_the_memory_as_it_is(gpt, provider):
    agent = checkpointed(gpt, BufferMemory())
    agent.invoke(says("I am Ada"), thread())
    agent.checkpointer.delete_thread("thread")
    for text in ("Who am I?", "Sure?"):
        agent.invoke(says(text), thread())
    assert sent(provider)[::2] == ["I am Ada", "Who am I?", "Sure?"]


def test_threads_that_share_a_memory_remove_only_their_own_messages(gpt, provider):
    agent = checkpointed(gpt, BufferMemory())
    agent.invoke(says("Mine"), thread())
    agent.invoke(says("Theirs"), thread("other"))
    remove(agent, REMOVE_ALL_MESSAGES)
    agent.invoke(says("New"), thread())
    assert sent(provider) == ["Theirs", "Noted.", "New"]


def test_a_caller_that_holds_the_conversation_edits_it_with_no_checkpointer(gpt, provider):
    agent = agent_with(gpt, memory := BufferMemory())
    first = agent.invoke(says("Hello"))["messages"]
    porto = agent.invoke({"messages": [*first, HumanMessage("Porto")]})["messages"]
    agent.invoke({"messages": [*first, HumanMessage("Turin")]})
    assert sent(provider) == ["Hello", "Noted.", "Turin"]
    provider.script("Again.")
    agent.invoke({"messages": porto[:-1]})
    assert branch(memory) == ["Hello", "Noted.", "Porto", "Again."]
    assert stored(memory) == ["Hello", "Noted.", "Porto", "Noted.", "Turin", "Noted.", "Again."]


def test_regenerating_makes_no_fold_again(gpt):
    folds = []
    agent = checkpointed(gpt, memory := CompactMemory(max_tokens=1500, on_fold=folds.append))
    chat_on(agent, 14)
    before = len(folds)
    for _ in range(3):
        agent.invoke({"messages": [RemoveMessage(id=state_of(agent)[-1].id)]}, thread())
    assert 0 < before == len(folds)
    assert (len(stored(memory)), len(branch(memory))) == (31, 28)


def test_a_removed_message_leaves_digest_search_and_recall(gpt, provider):
    agent = checkpointed(gpt, memory := CompactMemory(max_tokens=2000))
    chat_on(agent, 1)
    provider.script(f"{FILLER}The key is under the heron statue. {FILLER}")
    reply = agent.invoke(says("Tell me about the garden."), thread())["messages"][-1]
    chat_on(agent, 14)
    agent.invoke(says("Which statue is the key under?"), thread())
    assert "heron" in sent(provider)[-1]
    remove(agent, reply.id)
    agent.invoke(says("Which statue is the key under, once more?"), thread())
    assert memory.search("heron") == []
    assert "heron" not in json.dumps(provider.requests[-1])
    assert len(stored(memory)) == 2 * 18


def test_an_edit_in_the_middle_reaches_the_digest(gpt, provider):
    agent = checkpointed(gpt, memory := CompactMemory(max_tokens=1500))
    agent.invoke(says("Book hotel PORTO77.", id="first"), thread())
    agent.update_state(thread(), says("Book hotel TURIN88.", id="first"))
    chat_on(agent, 14)
    assert "PORTO77" not in json.dumps(provider.requests[1:])
    assert "TURIN88" in sent(provider)[0]
    assert memory.search("PORTO77") == []


def test_an_edit_of_a_redacted_request_is_stored(gpt, provider):
    agent = checkpointed(gpt, BufferMemory(redact=lambda text: text.replace("4711", "****")))
    reply = agent.invoke(says("Porto, PIN 4711", id="first"), thread())["messages"][-1]
    edit = [RemoveMessage(id=reply.id), HumanMessage("Turin, PIN 4711", id="first")]
    agent.invoke({"messages": edit}, thread())
    agent.invoke(says("When?"), thread())
    assert sent(provider) == ["Turin, PIN ****", "Noted.", "When?"]


def test_the_states_copy_of_an_erased_message_is_neither_stored_nor_sent(kind, gpt, provider):
    agent = checkpointed(gpt, memory := kind())
    for text in ("Hello", "My PIN is 4711"):
        agent.invoke(says(text), thread())
    memory.erase(memory.history()[2].ref)
    agent.invoke(says("Next"), thread())
    hello, *others = state_of(agent)
    rebuilt = [RemoveMessage(id=REMOVE_ALL_MESSAGES), hello, HumanMessage("Inserted"), *others]
    agent.invoke({"messages": [*rebuilt, HumanMessage("Last")]}, thread())
    assert "Inserted" in sent(provider)
    assert "4711" not in json.dumps([provider.requests[2:], stored(memory)])


def test_a_cleared_session_stays_cleared_in_later_runs(gpt, provider):
    memory = BufferMemory()
    agent = agent_with(gpt, memory, checkpointer=InMemorySaver())
    agent.invoke(says("Forget this"), thread())
    memory.clear()
    provider.script(asks_weather("Oslo"))
    for text in ("One", "Two", "Three"):
        agent.invoke(says(text), thread())
    assert "Forget this" not in json.dumps([provider.requests[1:], stored(memory)])


def test_a_summary_that_replaces_the_start_of_the_state_is_sent(gpt, provider):
    agent = checkpointed(gpt, memory := BufferMemory())
    for text in ("One", "Two"):
        agent.invoke(says(text), thread())
    shorter = [RemoveMessage(id=REMOVE_ALL_MESSAGES), SystemMessage("So far"), *state_of(agent)[2:]]
    agent.update_state(thread(), {"messages": shorter})
    for text in ("Three", "Four"):
        agent.invoke(says(text), thread())
    assert sent(provider) == ["So far", "Two", "Noted.", "Three", "Noted.", "Four"]
    assert stored(memory)[::2] == ["One", "Two", "Three", "Four"]


def test_a_request_that_the_view_lacks_is_sent_with_a_warning(gpt, provider, caplog):
    memory = BufferMemory(pairs=1)

    @tool
    def wait() -> str:
        """Meanwhile, another writer pushes the request out of the window."""
        memory.add(*[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ok"}] * 3)
        return "Waited"

    provider.script(Reply(calls=[call("wait")]))
    agent_with(gpt, memory, [wait]).invoke(says("Where is order 4711?"))
    assert sent(provider) == ["Hi", "Ok", "Where is order 4711?", "", "Waited"]
    assert "lacks the request" in caplog.text and "4711" not in caplog.text


def test_structured_output_ends_a_turn_and_its_live_text(gpt, provider):
    class Label(BaseModel):
        topic: str

    memory = BufferMemory(pairs=2, redact=lambda text: text.replace("Ticket", "T"))
    agent = agent_with(gpt, memory, [], response_format=ToolStrategy(Label))
    for n in range(6):
        provider.script(Reply(calls=[call("Label", topic="billing")]))
        agent.invoke(says(f"Ticket {n}"))
    assert sent(provider)[::3] == ["T 3", "T 4", "Ticket 5"]
    assert [each.text for each in memory.view()[::3]] == ["T 4", "T 5"]


async def test_a_cancelled_run_keeps_its_request_and_its_started_calls(gpt, provider):
    started = asyncio.Event()

    @tool
    async def pay(order: int) -> str:
        """Pays."""
        started.set()
        await asyncio.Event().wait()

    agent = agent_with(gpt, memory := BufferMemory(), [pay])
    provider.script(Reply(calls=[call("pay", order=n) for n in range(2)]))
    running = asyncio.create_task(agent.ainvoke(says("Pay")))
    await started.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await agent.ainvoke(says("Did it work?"))
    assert ["interrupted" in text for text in sent(provider)] == [False, False, True, True, False]
    assert stored(memory) == ["Pay", "", "Did it work?", "Noted."]


def test_a_client_that_stops_reading_leaves_the_request_and_the_call(gpt, provider):
    provider.script(asks_weather("Oslo"))
    stream = agent_with(gpt, memory := BufferMemory()).stream(says("Weather?"))
    next(update for update in stream if "tools" in update)
    stream.close()
    assert [each.role for each in memory.transcript()] == ["user", "assistant"]


def test_a_message_that_other_middleware_leaves_out_for_one_call_stays_stored(gpt, provider):
    @wrap_model_call
    def only_the_last(request, handler):
        return handler(request.override(messages=request.messages[-1:]))

    agent = checkpointed(gpt, memory := BufferMemory(), before=[only_the_last])
    for text in ("One", "Two"):
        agent.invoke(says(text), thread())
    assert sent(provider) == ["Two"]
    assert branch(memory)[::2] == ["One", "Two"]


def test_an_edit_that_is_folded_keeps_pins_metadata_times_and_markers(gpt, provider):
    agent = checkpointed(gpt, memory := CompactMemory(max_tokens=1500))
    for text in ("Porto", "My PIN is 4711", "Always quote euros"):
        agent.invoke(says(text, id=text[:2]), thread())
    first, _, secret, _, rule, _ = memory.history()
    memory.erase(secret.ref)
    memory.pin(rule.ref)
    for item in (first, rule):
        memory.annotate(item.ref, rating=5)
    chat_on(agent, 12)
    agent.update_state(thread(), says("Turin", id="Po"))
    chat_on(agent, 1)
    count = len(stored(memory))
    chat_on(agent, 1)
    edited, _, marker, _, moved, *_ = memory.history()
    assert (edited.message.text, edited.metadata, marker.erased) == ("Turin", {"rating": 5}, True)
    assert (moved.pinned, moved.metadata, moved.created_at) == (
        True,
        {"rating": 5},
        rule.created_at,
    )
    assert "PIN is" not in json.dumps([provider.requests[3:], stored(memory)])
    assert len(stored(memory)) == count + 2


@pytest.mark.parametrize(
    ("text", "shown"), [("PIN 4711", "[Erased]"), ("Never mind", "Never mind")]
)
def test_an_erased_request_is_sent_only_if_it_was_rewritten(gpt, provider, caplog, text, shown):
    agent = checkpointed(gpt, memory := BufferMemory())
    reply = agent.invoke(says("PIN 4711", id="first"), thread())["messages"][-1]
    memory.erase(memory.history()[0].ref)
    agent.invoke(
        {"messages": [RemoveMessage(id=reply.id), HumanMessage(text, id="first")]}, thread()
    )
    assert sent(provider) == branch(memory)[:1] == [shown]
    assert ("use a new id" in caplog.text) == (text != shown)


def test_an_earlier_redacted_message_can_be_edited(gpt, provider):
    agent = checkpointed(gpt, BufferMemory(redact=lambda text: text.replace("4711", "****")))
    agent.invoke(says("Porto, PIN 4711", id="first"), thread())
    agent.update_state(thread(), says("Turin, PIN 4711", id="first"))
    agent.invoke(says("When?"), thread())
    assert sent(provider) == ["Turin, PIN ****", "Noted.", "When?"]


@pytest.mark.parametrize("later", [None, lambda text: os.urandom(4).hex()])
def test_a_redaction_that_has_gone_or_is_random_shows_no_edit(gpt, session, later):
    saver = InMemorySaver()
    for redact in (lambda text: "hidden", later):
        memory = BufferMemory(session, redact=redact)
        agent_with(gpt, memory, checkpointer=saver).invoke(says("PIN 4711"), thread())
    assert (stored(memory)[0], len(stored(memory))) == ("hidden", 4)


def test_an_archived_output_moves_and_leaves_with_its_turn(gpt, provider, tmp_path):
    @tool
    def report() -> str:
        """A long report."""
        return f"heron {FILLER * 20}"

    memory = CompactMemory(archive=str(tmp_path), max_tool_chars=500)
    agent = agent_with(gpt, memory, [report])
    start = agent.invoke(says("Hello"))["messages"]
    provider.script(Reply(calls=[call("report")]))
    later = agent.invoke({"messages": [*start, HumanMessage("Report")]})["messages"][2:]
    agent.invoke({"messages": [*start, HumanMessage("Inserted"), *later, HumanMessage("More")]})
    assert branch(memory)[5] == later[2].text and len(branch(memory)) == 9
    agent.invoke({"messages": [*start, HumanMessage("Other")]})
    assert branch(memory) == ["Hello", "Noted.", "Other", "Noted."]


def test_a_thread_stored_with_no_lineage_is_edited_with_no_checkpointer(gpt, provider):
    old = [HumanMessage("Hello", id="1"), AIMessage("Hi", id="2")]
    TurnkeepChatMessageHistory(memory := BufferMemory()).add_messages(old)
    for city in ("Porto", "Turin"):
        agent_with(gpt, memory).invoke({"messages": [*old, HumanMessage(city)]})
    assert sent(provider) == ["Hello", "Hi", "Turin"]


@pytest.mark.parametrize(("held", "shown"), [("1", "1"), ("12", "12"), ("13", "1234")])
def test_a_released_thread_is_edited_unless_it_has_another_writer(gpt, provider, held, shown):
    memory = BufferMemory()
    turns = {n: [HumanMessage(n, id=f"q{n}"), AIMessage("Ok", id=f"a{n}")] for n in "1234"}
    for n, turn in turns.items():  # as release 0.1 stored it: with no times, and a lineage a run
        tagged = [from_langchain(m).model_copy(update={"extra": {"lineage": n}}) for m in turn]
        writing.add(session_of(memory), tagged, writing.Options(times=[None, None]))
    history = [message for n in held for message in turns[n]]
    agent_with(gpt, memory).invoke({"messages": [*history, HumanMessage("Edited")]})
    assert sent(provider)[::2] == [*shown, "Edited"]


class TestSystemMessages:
    GIVEN = (("system", "A"), ("system", "B"), ("user", "1"), ("assistant", "2"), ("system", "C"))

    @pytest.fixture
    def prompts(self):
        return []

    @pytest.fixture
    def lenient(self, prompts):
        """Answers in place of the provider, which takes system messages only at the head."""

        @wrap_model_call
        def answer(request, handler):
            prompts.append([each.text for each in request.messages])
            return AIMessage("Noted.")

        return [answer]

    @pytest.mark.parametrize("saver", [None, InMemorySaver])
    def test_each_is_sent_in_its_place(self, kind, gpt, lenient, prompts, saver):
        agent = agent_with(gpt, kind(), after=lenient, checkpointer=saver and saver())
        agent.invoke({"messages": [*self.GIVEN, ("user", "3")]}, thread())
        assert prompts == [list("AB12C3")]

    def test_the_same_one_with_each_request_stands_once(self, gpt, provider):
        agent = checkpointed(gpt, BufferMemory())
        for request in "123":
            agent.invoke({"messages": [("system", "A"), ("user", request)]}, thread())
        assert sent(provider) == ["A", "1", "Noted.", "2", "Noted.", "3"]

    def test_claude_gets_them_at_the_head(self, claude, provider):
        agent_with(claude, BufferMemory()).invoke({"messages": [*self.GIVEN, ("user", "3")]})
        assert provider.requests[-1]["system"].split() == list("ABC")

    def test_a_prompt_that_comes_with_each_new_request_replaces_the_last(self, gpt, provider):
        agent = agent_with(gpt, BufferMemory())
        for first, second, request in ("AB1", "CD2"):
            agent.invoke({"messages": [("system", first), ("system", second), ("user", request)]})
        assert sent(provider) == ["C", "D", "1", "Noted.", "2"]

    def test_the_prompt_outlasts_folds_and_the_view_still_fits(self, gpt, lenient, prompts):
        agent = checkpointed(gpt, memory := CompactMemory(max_tokens=1500), after=lenient)
        agent.invoke({"messages": [*self.GIVEN, ("user", "3")]}, thread())
        for n in range(20):
            agent.invoke({"messages": [("system", f"{n} {FILLER}"), ("user", FILLER)]}, thread())
            assert sum(count_tokens(memory, text) for text in prompts[-1]) <= 1500
        assert prompts[-1][:2] == ["A", "B"] and prompts[-1][-2:] == [f"19 {FILLER}", FILLER]


class TestRewindingTheMemory:
    @pytest.fixture(params=["alone", "short", "as a node", "view_of"])
    def agent(self, request, gpt, memory):
        def answer(state):
            return {"messages": [gpt.invoke(view_of(memory, state["messages"]))]}

        keep = 1 if request.param == "short" else None
        options = {"middleware": [TurnkeepMiddleware(lambda run: memory, keep_in_state=keep)]}
        if request.param in ("alone", "short"):
            agent = create_agent(gpt, checkpointer=InMemorySaver(), **options)
        else:
            node = answer if request.param == "view_of" else create_agent(gpt, **options)
            graph = StateGraph(MessagesState).add_node("agent", node).add_edge(START, "agent")
            agent = graph.compile(InMemorySaver())
        for text in ("Hello", "Porto", "When?"):
            agent.invoke(says(text), thread())
        return agent

    @pytest.fixture
    def memory(self):
        return CompactMemory()

    def test_it_holds_until_time_travel_goes_back(self, agent, memory, provider):
        porto = agent.get_state(thread()).config
        memory.rewind(memory.history()[2].ref)
        for text in ("Turin", "Price?"):
            agent.invoke(says(text), thread())
        assert sent(provider) == ["Hello", "Noted.", "Turin", "Noted.", "Price?"]
        turin = agent.get_state(thread()).config
        agent.invoke(says("Back"), porto)
        assert sent(provider)[::2] == ["Hello", "Porto", "When?", "Back"]
        agent.invoke(says("Forth"), turin)
        assert sent(provider)[::2] == ["Hello", "Turin", "Price?", "Forth"]
        assert stored(memory).count("Porto") == 1

    def test_an_answer_is_regenerated(self, agent, memory, provider):
        memory.rewind(memory.history()[3].ref)
        provider.script("Again.")
        agent.invoke({"messages": []}, thread())
        agent.invoke(says("Next"), thread())
        assert sent(provider) == ["Hello", "Noted.", "Porto", "Again.", "Next"]

    def test_a_replay_that_fails_is_no_rewind(self, agent, provider):
        end, *earlier = agent.get_state_history(thread())
        replayed = next(s for s in earlier if s.next and s.values["messages"][-1].text == "Porto")
        provider.script(Failure(400))
        with pytest.raises(BadRequestError):
            agent.invoke({"messages": []}, replayed.config)
        agent.invoke(says("Next"), end.config)
        assert sent(provider)[::2] == ["Hello", "Porto", "When?", "Next"]


class TestAShortState:
    @pytest.fixture
    def memory(self):
        return CompactMemory()

    @pytest.fixture
    def agent(self, gpt, memory):
        middleware = TurnkeepMiddleware(lambda run: memory, keep_in_state=3)
        agent = create_agent(gpt, middleware=[middleware], checkpointer=InMemorySaver())
        for text in "123456":
            agent.invoke(says(text), thread())
        return agent

    def test_the_model_still_gets_everything(self, agent, memory, provider):
        assert [each.text for each in state_of(agent)[1:]] == ["5", "Noted.", "6", "Noted."]
        assert sent(provider)[::2] == stored(memory)[::2] == list("123456")

    def test_forks_reach_past_it_and_back(self, agent, memory, provider):
        ends = [each.config for each in agent.get_state_history(thread()) if not each.next]
        agent.invoke(says("Early"), ends[-1])
        assert sent(provider)[::2] == ["1", "Early"]
        agent.invoke(says("Late"), ends[0])
        assert sent(provider)[::2] == [*"123456", "Late"]
        assert stored(memory)[::2] == [*"123456", "Early", "Late"]

    def test_removing_what_is_left_keeps_the_trimmed_messages(self, agent, provider):
        remove(agent, *(each.id for each in state_of(agent)[1:]))
        agent.invoke(says("7"), thread())
        assert sent(provider)[::2] == list("12347")

    def test_removing_all_removes_them_too(self, agent, provider):
        remove(agent, REMOVE_ALL_MESSAGES)
        agent.invoke(says("7"), thread())
        assert sent(provider) == ["7"]

    def test_a_clear_holds(self, agent, memory, provider):
        memory.clear()
        for text in "789":
            agent.invoke(says(text), thread())
        assert sent(provider)[::2] == stored(memory)[::2] == list("789")

    def test_the_number_is_checked(self):
        with pytest.raises(InputError, match="keep_in_state"):
            TurnkeepMiddleware(lambda run: None, keep_in_state=0)
