"""What release 0.2.0 stored opens whole and goes on in place. Never change a sample."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.format.dumps import read_json
from tests.format.sessions_0_2 import LIMIT, SAMPLES, SCOPE, SESSIONS, answers_of, times_of
from tests.support.chat import all_text, assert_valid, assistant, feed, small_talk, tokens, user
from turnkeep import delete_sessions, list_sessions
from turnkeep.stores import open_store

ANSWERS = read_json(SAMPLES / "answers.json")
# For what depends on the records, which are the same in every store.
on_sqlite = pytest.mark.parametrize("released_store", ["sqlite"], indirect=True)


def command(*arguments):
    words = [sys.executable, "-m", "turnkeep", *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def archived_files():
    return [path for path in Path("archive").rglob("*") if path.is_file()]


def test_every_session_opens_whole_and_goes_on_in_place(released_store, request):
    times = read_json(SAMPLES / request.node.callspec.id / "times.json")
    listed = list_sessions(released_store)
    assert [[each.session_id, each.key, str(each.updated_at)] for each in listed] == times["listed"]
    for name in SESSIONS:
        assert answers_of(name, released_store) == ANSWERS[name]
        assert times_of(name, released_store) == times["messages"][name]

    for name, open_session in SESSIONS.items():
        open_session(store=released_store).add(user("Is a marmot a rodent?"), assistant("It is."))
        after = answers_of(name, released_store)
        assert after["transcript"][:-2] == ANSWERS[name]["transcript"]
        assert after["history"][:-2] == ANSWERS[name]["history"]
        assert after["search"] == ANSWERS[name]["search"]
        assert open_session(store=released_store).view()[-1].text == "It is."
    in_scope = list_sessions(released_store, scope={"user": 7})
    assert [each.session_id for each in in_scope] == ["sibling", "support/1"]


def test_deleting_and_pruning_leave_nothing(released_store):
    assert len(archived_files()) == 2
    assert delete_sessions(released_store, scope=SCOPE) == 2
    assert len(archived_files()) == 1
    command("prune", "--store", released_store)
    assert archived_files() == []
    for open_session in SESSIONS.values():
        open_session(store=released_store).clear()
    assert list(open_store(released_store).keys()) == []


@on_sqlite
def test_views_keep_the_promises_and_show_what_was_in_force(released_store):
    def shown(name):
        view = SESSIONS[name](store=released_store).view()
        assert_valid(view)
        assert tokens(view) <= LIMIT
        return all_text(view)

    assert "The user plans a garden." in shown("summarized")
    assert "Please audit the stock of every shelf." in shown("task")
    assert "I saw a heron." in shown("support")  # an expansion
    assert "walrus" not in shown("support")  # from before the restart
    assert "paid with [card]" in shown("sibling")  # recalled from another session
    assert "in the shed" in shown("embedded")
    edited = shown("edited")
    assert "My locker is number 4417." in edited and "The gate code is GC-88." in edited  # pins
    assert "Bergen" not in edited and "swordfish" not in edited


@on_sqlite
@pytest.mark.parametrize(("name", "value"), [("support", "ORD-7731"), ("summarized", "BK-2290")])
def test_later_folds_build_on_the_stored_digest(released_store, name, value):
    memory = feed(SESSIONS[name](store=released_store), small_talk(15))
    assert memory.stats().folds > ANSWERS[name]["folds"]
    assert value in all_text(memory.view())
    assert tokens(memory.view()) <= LIMIT
    assert_valid(memory.view())


@on_sqlite
def test_a_message_with_a_stored_vector_is_still_found_by_meaning(released_store):
    memory = SESSIONS["embedded"](store=released_store)
    memory.add(assistant("In the shed."))
    memory.flush()
    found = [hit.index for hit in memory.search("velocipede", limit=2)]
    assert 0 in found


@on_sqlite
def test_a_stored_key_still_makes_a_retry_harmless(released_store):
    memory = SESSIONS["edited"](store=released_store)
    refs = memory.add(user("I fly to Tromsø."), idempotency_key="request-1")
    assert refs == [ANSWERS["edited"]["search"]["Tromsø"]]
    assert memory.stats().messages == ANSWERS["edited"]["messages"]


@on_sqlite
def test_old_messages_can_be_rewound_and_erased(released_store):
    memory = SESSIONS["edited"](store=released_store)
    memory.rewind(ANSWERS["edited"]["search"]["Tromsø"])
    refs = [ref for ref, *_ in ANSWERS["edited"]["history"]]
    assert [each.ref for each in memory.history(limit=1000)] == refs[:-2]

    memory = SESSIONS["support"](store=released_store)
    memory.erase(ANSWERS["support"]["search"]["gasket"])
    assert "gasket" not in all_text(memory.transcript()) + all_text(memory.view())
    assert len(archived_files()) == 1  # that of the expired session


def test_an_export_replays_into_the_same_sessions():
    command("replay", SAMPLES / "export.jsonl", "--store", "copy.db")

    times = read_json(SAMPLES / "sqlite/times.json")["messages"]
    for name, expected in ANSWERS.items():
        copied = answers_of(name, "copy.db")
        for field in "transcript", "metadata", "messages", "expires_on":
            assert copied[field] == expected[field]
        # Folds are made afresh, so refs differ.
        assert [item[1:] for item in copied["history"]] == [
            each[1:] for each in expected["history"]
        ]
        assert times_of(name, "copy.db") == times[name]
