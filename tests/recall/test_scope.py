import json

import pytest
from click.testing import CliRunner

from tests.recall.conversations import LOCKER, WHICH_LOCKER, ask, elsewhere, filler
from tests.support.chat import all_text, assistant, user
from tests.support.counting import Counting
from turnkeep import (
    BufferMemory,
    CompactMemory,
    InputError,
    asearch_sessions,
    delete_sessions,
    search_sessions,
)
from turnkeep.cli import turnkeep
from turnkeep.stores import Batch, InMemoryStore, open_store
from turnkeep.stores.protocol import NO_LOG

SCOPE = {"tenant": "t", "user": "u7"}


def session(store, name, scope=SCOPE, **settings):
    return CompactMemory(name, store=store, scope=scope, recall="scope", **settings)


def test_a_new_conversation_recalls_an_earlier_one_and_stores_none_of_it(any_store):
    session(any_store, "monday").add(*LOCKER)
    today = session(any_store, "today")
    block = ask(today, WHICH_LOCKER)
    assert "another conversation" in block
    assert '\nuser: "At the swimming pool' in block
    assert "sauna" in all_text(session(any_store, "later").view(query=WHICH_LOCKER))
    session(any_store, "monday").clear()
    assert [message.text for message in today.view()] == [WHICH_LOCKER]


@pytest.mark.parametrize(
    "elsewhere",
    [
        {"scope": {"tenant": "t", "user": "u8"}},
        {"scope": {"user": "u7"}},
        {"scope": SCOPE | {"team": "a"}},
        {"key": "notes"},
    ],
)
def test_it_never_reaches_another_scope_or_key(elsewhere):
    store = InMemoryStore()
    session(store, "monday", **elsewhere).add(*LOCKER)
    assert not ask(session(store, "today"), WHICH_LOCKER)


def test_without_the_setting_sessions_stay_apart():
    store = InMemoryStore()
    session(store, "monday").add(*LOCKER)
    assert not ask(CompactMemory("today", store=store, scope=SCOPE), WHICH_LOCKER)


@pytest.mark.parametrize("how", ["erase", "rewind", "clear", "expire", "delete"])
def test_what_goes_there_goes_from_every_view_here(how, sqlite_url, clock):
    with open_store(sqlite_url) as ours, type(ours)(ours.path) as theirs:
        monday = session(theirs, "monday", ttl=60)
        ref, _ = monday.add(*LOCKER)
        today = session(ours, "today")
        assert "sauna" in ask(today, WHICH_LOCKER)
        {
            "erase": lambda: monday.erase(ref),
            "rewind": lambda: monday.rewind(ref),
            "clear": lambda: (monday.clear(), monday.add(user("x" * 80), assistant("y"))),
            "expire": lambda: clock.advance(61),
            "delete": lambda: delete_sessions(theirs, scope={"user": "u7"}),
        }[how]()
        assert "sauna" not in all_text(today.view())
        assert how == "delete" or "sauna" not in all_text(today.view(at=1))
        assert "sauna" not in ask(session(ours, "tomorrow"), WHICH_LOCKER)


def test_what_is_added_there_later_is_found():
    store = InMemoryStore()
    monday = session(store, "monday")
    monday.add(user("Hello there"), assistant("Hello"))
    assert not ask(session(store, "today"), WHICH_LOCKER)
    monday.add(*LOCKER)
    assert "sauna" in ask(session(store, "tomorrow"), "Where is my locker?")


def test_other_users_sessions_are_not_read():
    def records_read(users):
        store = InMemoryStore()
        for number in range(users):
            session(store, "chat", {"tenant": "t", "user": number}).add(*LOCKER)
        session(store, "monday").add(*LOCKER)
        counting = Counting(store)
        assert "sauna" in ask(session(counting, "today"), WHICH_LOCKER)
        return counting.records

    assert records_read(200) == records_read(2)


def test_a_log_copied_into_another_scope_shows_nothing_of_the_first():
    store = InMemoryStore()
    session(store, "monday").add(*LOCKER)
    assert "sauna" in ask(session(store, "today"), WHICH_LOCKER)
    [key] = store.keys("session/today/")
    store.append(key.replace("u7", "u8"), Batch(store.read(key).records, "copy", NO_LOG))
    stranger = session(store, "today", SCOPE | {"user": "u8"})
    assert [message.text for message in stranger.view()] == [WHICH_LOCKER]


def damage(store, session_id):
    [key] = store.keys(f"session/{session_id}/")
    head = store.read(key).head
    store.replace(key, head.generation, {head.length - 1: b"\xff"})


def test_a_damaged_session_is_passed_over_with_a_warning(caplog):
    store = InMemoryStore()
    session(store, "monday").add(*LOCKER)
    session(store, "tuesday").add(user("The pool is shut."))
    damage(store, "tuesday")
    assert "sauna" in ask(session(elsewhere(store), "today"), WHICH_LOCKER)
    hits = search_sessions(elsewhere(store), "pool", scope=SCOPE)
    assert {hit.session_id for hit in hits} == {"monday", "today"}
    assert "'tuesday'" in caplog.text


def test_deleting_a_user_reads_no_other_users_logs():
    store, keys = InMemoryStore(), []
    for number in range(5):
        memory = session(store, "chat", {"user": number}, embedder=lambda texts: [[1]] * len(texts))
        memory.add(*filler(20))
        memory.flush()
    watched = elsewhere(store)
    watched.read = lambda key, *span: keys.append(key) or store.read(key, *span)
    assert delete_sessions(watched, scope={"user": 3}) == 1
    assert {key[-6:] for key in keys if "/user/" in key} == {"user/3"}
    assert len(list(store.keys("index/"))) == len(list(store.keys("vectors/"))) == 4


async def test_search_sessions_ranks_the_messages_of_all_that_a_listing_gives(any_store):
    session(any_store, "monday").add(*filler(30), *LOCKER)
    BufferMemory("notes", store=any_store, scope=SCOPE | {"team": "a"}).add(user("A locker key."))
    session(any_store, "theirs", {"tenant": "t", "user": "u8"}).add(*LOCKER)
    best, other = await asearch_sessions(any_store, "pool locker", scope={"user": "u7"})
    assert (best.session_id, best.index, best.scope) == ("monday", 60, SCOPE)
    assert (other.session_id, other.snippet) == ("notes", "A locker key.")
    found = CompactMemory(best.session_id, store=any_store, key=best.key, scope=best.scope)
    assert found.expand(best.ref, turns=0)[0].text == LOCKER[0]["content"]
    assert search_sessions(any_store, "pool locker", scope=SCOPE, limit=1) == [best]


@pytest.mark.parametrize("bad", [{"query": None}, {"limit": 0}, {"scope": "u7"}])
def test_search_sessions_names_a_bad_argument(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        search_sessions(InMemoryStore(), **{"query": "pool", "scope": SCOPE} | bad)


def test_the_command_line_searches_a_scope(sqlite_url):
    session(sqlite_url, "monday").add(*LOCKER)
    session(sqlite_url, "theirs", {"user": "u8"}).add(*LOCKER)
    command = ["search", "--all", "--store", sqlite_url, "--scope", "user=u7", "pool", "locker"]
    assert "session monday" in CliRunner().invoke(turnkeep, command).output
    [hit] = json.loads(CliRunner().invoke(turnkeep, [*command, "--json"]).output)
    assert (hit["session_id"], hit["key"], hit["index"]) == ("monday", "compact_memory", 0)


def test_a_word_counts_as_rare_although_little_else_was_said():
    store = InMemoryStore()
    session(store, "monday").add(user("I am allergic to walnuts."))
    assert "allergic" in ask(session(store, "today"), "Can I eat a cake with walnuts?")
