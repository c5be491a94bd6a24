"""What release 0.1.0 stored opens whole and goes on in place. Never change a sample."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.messages import messages_from_dict
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from langchain_turnkeep import TurnkeepChatMessageHistory, TurnkeepMiddleware
from llama_index_turnkeep import TurnkeepChatMemoryBuffer
from tests.format.dumps import read_json
from tests.format.sessions import LIMIT, SAMPLES, SESSIONS, langchain_messages, llamaindex_messages
from tests.support.chat import all_text, assert_valid, assistant, feed, small_talk, tokens, user
from turnkeep import CompactMemory, Message

ANSWERS = read_json(SAMPLES / "answers.json")
LISTING = read_json(SAMPLES / "listing.json")
TRANSCRIPTS = {
    name: [Message(**fields) for fields in answers["transcript"]]
    for name, answers in ANSWERS.items()
}
# For what depends on the records, which are the same in every store.
on_sqlite = pytest.mark.parametrize("released_store", ["sqlite"], indirect=True)


def command(*arguments):
    words = [sys.executable, "-m", "turnkeep", *map(str, arguments), "--json"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def listed(sessions, fields):
    return sorted(json.dumps([each[field] for field in fields]) for each in sessions)


def archived_files():
    return [path for path in Path("archive").rglob("*") if path.is_file()]


def assert_same_refs(name, memory):
    for query, expected in ANSWERS[name]["search"].items():
        hit = memory.search(query)[0]
        assert (hit.index, hit.ref, hit.role) == tuple(map(expected.get, ["index", "ref", "role"]))
    if refs := ANSWERS[name].get("refs"):
        assert [memory.expand(ref, turns=0) for ref in refs] == [[m] for m in TRANSCRIPTS[name]]


def test_every_session_opens_whole_with_the_same_refs(released_store):
    for name, open_session in SESSIONS.items():
        memory, expected = open_session(store=released_store), ANSWERS[name]["stats"]
        stats = memory.stats()

        assert memory.transcript() == TRANSCRIPTS[name]
        assert (stats.messages, stats.folds) == (expected["messages"], expected["folds"])
        assert (stats.expires_at and str(stats.expires_at.date())) == expected["expires_at"]
        assert_same_refs(name, memory)


@on_sqlite
def test_views_show_what_the_release_left_in_force(released_store):
    def view(name, **options):
        return SESSIONS[name](store=released_store).view(**options)

    for name in ("buffer", "window", "turns"):
        assert [message.text for message in view(name)] == ANSWERS[name]["view"]
    assert "The user plans a garden." in all_text(view("summarized"))
    assert "DY-604" in all_text(view("characters"))
    assert "Please audit the stock of every shelf." in all_text(view("task"))  # passed over

    support = view("support")
    assert support[0].text == "Be brief."
    assert "ORD-7731" in all_text(support)
    assert "walrus" not in all_text(support)  # from before the restart
    assert "I saw a heron." in [message.text for message in support]  # an expansion
    assert view("support", at=4) == TRANSCRIPTS["support"][2:4]  # the settings then: one exchange


def test_every_session_goes_on_in_place(released_store):
    for name, open_session in SESSIONS.items():
        open_session(store=released_store).add(user("Is a marmot a rodent?"), assistant("It is."))

        memory = open_session(store=released_store)
        *before, question, answer = memory.transcript()
        assert before == TRANSCRIPTS[name]
        assert (question.text, answer.text) == ("Is a marmot a rodent?", "It is.")
        assert memory.view()[-1] == answer
        assert memory.search("marmot")[0].index == len(before)
        assert_same_refs(name, memory)


@on_sqlite
@pytest.mark.parametrize(("name", "value"), [("support", "ORD-7731"), ("summarized", "BK-2290")])
def test_later_folds_build_on_the_stored_digest(released_store, name, value):
    feed(SESSIONS[name](store=released_store), small_talk(15))

    memory = SESSIONS[name](store=released_store)
    view = memory.view()
    assert memory.stats().folds > ANSWERS[name]["stats"]["folds"]
    assert value in all_text(view)
    assert tokens(view) <= LIMIT
    assert_valid(view)
    assert_same_refs(name, memory)


@on_sqlite
def test_a_summarizer_is_given_the_stored_summary(released_store):
    requests = []

    def summarize(request):
        requests.append(request)
        return "More small talk."

    feed(SESSIONS["summarized"](store=released_store, summarizer=summarize), small_talk(10))

    assert requests[0].previous == "The user plans a garden."


@on_sqlite
def test_a_folded_message_can_be_expanded_into_the_view(released_store):
    ref = ANSWERS["summarized"]["search"]["Lisbon"]["ref"]

    (message,) = SESSIONS["summarized"](store=released_store).expand(ref)

    assert message == TRANSCRIPTS["summarized"][0]
    view = SESSIONS["summarized"](store=released_store).view()
    assert message.text in [line for each in view for line in each.text.splitlines()]


def test_an_add_renews_the_stored_expiry(released_store):
    memory = SESSIONS["window"](store=released_store, ttl=3600)

    memory.add(user("Still here."))

    left = memory.stats().expires_at - datetime.now(UTC)
    assert timedelta(minutes=50) < left < timedelta(minutes=70)


def test_archived_files_go_with_their_session(released_store):
    assert len(archived_files()) == 2
    assert CompactMemory("expired", store=released_store).transcript() == []

    command("prune", "--store", released_store)
    assert len(archived_files()) == 1
    memory = SESSIONS["support"](store=released_store)
    assert memory.transcript() == TRANSCRIPTS["support"]

    memory.clear()
    assert archived_files() == []
    assert memory.transcript() == []


def test_the_command_lists_every_session(released_store):
    fields = ["session", "key", "scope", "memory", "messages", "folds"]

    assert listed(command("sessions", "--store", released_store), fields) == listed(LISTING, fields)


@on_sqlite
def test_each_framework_gets_its_own_messages_back(released_store):
    history = TurnkeepChatMessageHistory(SESSIONS["history"](store=released_store))
    buffer = TurnkeepChatMemoryBuffer(SESSIONS["llamaindex"](store=released_store))

    assert history.messages == langchain_messages()
    assert buffer.get_all() == llamaindex_messages()


@on_sqlite
def test_a_checkpointed_agent_goes_on_with_nothing_doubled(released_store, provider):
    memory, state = SESSIONS["agent"](store=released_store), read_json(SAMPLES / "agent_state.json")
    agent = create_agent(
        ChatOpenAI(model="gpt-4o"),
        middleware=[TurnkeepMiddleware(lambda _: memory, tools=False)],
        checkpointer=InMemorySaver(),
    )
    thread = {"configurable": {"thread_id": "agent"}}
    state["messages"] = messages_from_dict(state["messages"])
    agent.update_state(thread, state, as_node="TurnkeepMiddleware.after_agent")
    provider.script("About 2,850 metres.")

    agent.invoke({"messages": [user("How high is it?")]}, thread)

    asked = [*(message.text for message in TRANSCRIPTS["agent"]), "How high is it?"]
    assert [text for _, text in provider.said()] == asked
    assert [message.text for message in memory.transcript()] == [*asked, "About 2,850 metres."]


def test_an_export_replays_into_the_same_sessions():
    command("replay", SAMPLES / "export.jsonl", "--store", "copy.db")

    fields = ["session", "key", "scope", "memory", "messages"]
    assert listed(command("sessions", "--store", "copy.db"), fields) == listed(LISTING, fields)
    for name, open_session in SESSIONS.items():
        assert open_session(store="copy.db").transcript() == TRANSCRIPTS[name]
    assert "walrus" not in all_text(SESSIONS["support"](store="copy.db").view())  # the restart
    shown = command("show", "shared", "--key", "window_memory", "--store", "copy.db")
    assert [message["content"] for message in shown["view"]] == ANSWERS["window"]["view"]
