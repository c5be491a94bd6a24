"""`erase`, and what `--scope` matches when it lists or deletes."""

import time

import pytest

from tests.support.chat import calls, result
from turnkeep import BufferMemory, CompactMemory, list_sessions

STORE = "--store", "chat.db"


def said(text):
    return {"role": "user", "content": text}


@pytest.fixture
def tenants():
    for session, user in ("a", "u7"), ("b", "u7"), ("c", "u70"):
        BufferMemory(session, store="chat.db", scope={"tenant": "t", "user": user}).add(said("Hi"))
    CompactMemory("d", store="chat.db", scope={"user": "u7"}).add(said("Hi"))


def remaining():
    return sorted(each.session_id for each in list_sessions("chat.db"))


def test_part_of_a_scope_lists_exports_and_deletes(turnkeep, tenants):
    where = *STORE, "--scope", "user=u7", "--json"
    assert [each["session"] for each in turnkeep("sessions", *where).json] == ["a", "b", "d"]
    assert [each["id"] for each in turnkeep("export", *where).json] == ["a", "b", "d"]
    assert turnkeep("delete", "a", *where, "--yes").json["deleted"]["session"] == "a"
    refused = turnkeep("delete", *where, typed="n\n").error
    assert "Delete 2 sessions with user=u7" in refused and remaining() == ["b", "c", "d"]
    deleted = turnkeep("delete", *where, typed="y\n").json["deleted"]
    assert [each["session"] for each in deleted] == ["b", "d"] and remaining() == ["c"]


def test_deleting_a_scope_takes_the_files_of_its_expired_sessions_too(turnkeep, tenants, tmp_path):
    memory = CompactMemory("e", store="chat.db", scope={"user": "u7"}, archive="files", ttl=0.3)
    memory.add(said("Go"), calls("a"), result("a", "a line\n" * 1000))
    time.sleep(0.4)
    assert list(tmp_path.glob("files/*/*"))
    turnkeep("delete", *STORE, "--scope", "user=u7", "--yes")
    assert not list(tmp_path.glob("files/*/*"))


def test_a_key_narrows_what_a_scope_deletes(turnkeep, tenants):
    turnkeep("delete", *STORE, "--scope", "user=u7", "--key", "compact_memory", "--yes")
    assert remaining() == ["a", "b", "c"]


def test_a_scope_that_matches_nothing_is_never_a_silent_success(turnkeep, tenants):
    where, note = (*STORE, "--scope", "user=u8"), "No session has user=u8."
    assert note in turnkeep("delete", *where, "--yes", "--json").error
    assert note in turnkeep("sessions", *where).out
    assert note in turnkeep("sessions", *where, "--json").err
    assert note in turnkeep("export", *where).err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "name a SESSION"),
        ("--key buffer_memory", "name a SESSION"),
        ("--scope user=", "may be empty"),
        ("--scope user=u70 --scope user=u7", "user is given two values"),
    ],
)
def test_a_doubtful_deletion_is_refused(turnkeep, tenants, options, cause):
    assert cause in turnkeep("delete", *STORE, "--yes", *options.split()).error
    assert len(remaining()) == 4


def test_erase_takes_messages_out_of_the_store_and_its_digests(turnkeep, sample_messages, tmp_path):
    memory = CompactMemory("s", store="chat.db", max_tokens=1500, ttl=900)
    secret, *_ = memory.add(said("My locker is QX-7731."), *sample_messages)
    [last] = memory.add(said("It is QX-7731, as I said."))
    assert memory.stats().folds and "QX-7731" in memory.view()[1].text
    assert turnkeep("erase", "s", secret, last, *STORE, "-y", "--json").json["erased"] == [
        secret,
        last,
    ]
    assert [each.to_openai() for each in memory.transcript()[1:-1]] == sample_messages
    assert "QX-7731" not in turnkeep("show", "s", *STORE).out
    assert not any(b"QX-7731" in path.read_bytes() for path in tmp_path.glob("chat.db*"))
    assert memory.stats().expires_at


def test_erase_changes_nothing_without_a_yes_or_with_one_wrong_ref(turnkeep):
    memory = BufferMemory("s", store="chat.db")
    first, _ = memory.add(said("x"), said("y"))
    assert "Erase 2 messages" in turnkeep("erase", "s", "m1-2", *STORE).error
    assert "'m99' names no message" in turnkeep("erase", "s", first, "m99", *STORE, "-y").error
    assert [each.text for each in memory.transcript()] == ["x", "y"]
