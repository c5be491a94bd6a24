"""A damaged record is an error for whoever needs it, and never in the way of forgetting."""

import zlib

import pytest

from tests.history.test_erase import SECRET, stored_bytes
from tests.support.chat import (
    all_text,
    assert_valid,
    assistant,
    calls,
    feed,
    result,
    small_talk,
    user,
)
from turnkeep import BufferMemory, CompactMemory, StoreError, delete_sessions, list_sessions
from turnkeep.stores import NO_LOG, Batch, InMemoryStore, open_store
from turnkeep.stores.protocol import DamagedLogError

SCOPE = {"user": "u7"}


def damage(store, old, new):
    """Changes the latest record that holds `old`, without its checksum."""
    for key in store.keys():  # noqa: SIM118
        head, records = store.read(key)
        for position, record in reversed(list(enumerate(records))):
            text = record if record.startswith(b"[") else zlib.decompress(record)
            if old in text:
                store.replace(key, head.generation, {position: text.replace(old, new)})
                return
    raise AssertionError("no record holds it")


@pytest.mark.parametrize("turns_after", [0, 40])
def test_other_messages_are_erased_and_the_damaged_one_is_left(any_store, turns_after):
    memory = BufferMemory("s", store=any_store)
    secret, _ = memory.add(user(f"My code is {SECRET}"), assistant("Hello"))
    feed(memory, small_talk(turns_after))
    damage(store := open_store(any_store), b"Hello", b"Hallo")
    memory.erase(secret)
    assert SECRET.encode() not in stored_bytes(store)
    assert b"Hallo" in stored_bytes(store)
    with pytest.raises(StoreError, match="record 2 is damaged"):
        memory.transcript()


def test_a_damaged_digest_loses_its_text_and_stays_an_error():
    memory = CompactMemory("s", store=(store := InMemoryStore()), max_tokens=500)
    [secret] = memory.add(user(f"My code is {SECRET}"))
    feed(memory, small_talk(30))
    damage(store, b'"fold",{"start"', b'"fold",{"stirt"')
    memory.erase(secret)
    assert SECRET.encode() not in stored_bytes(store)
    with pytest.raises(StoreError, match="damaged"):
        memory.view()


@pytest.mark.parametrize("number", range(4))
def test_erasing_the_damaged_message_repairs_the_session(make_memory, number):
    memory = make_memory("s", store=(store := InMemoryStore()))
    refs = memory.add(user("Word0"), calls("Word1"), result("Word1", "Word2"), assistant("Word3"))
    damage(store, [b"Word0", b'tool_call"', b"Word2", b"Word3"][number], b"Wurd")
    memory.erase(refs[number])
    assert b"Wurd" not in stored_bytes(store)
    assert [item.ref for item in memory.history() if item.erased] == [refs[number]]
    assert "Wurd" not in all_text(memory.view())
    assert_valid(memory.view())


def test_it_is_listed_among_the_others_and_deleted_with_them(any_store, caplog):
    for name in "abc":
        BufferMemory(name, store=any_store, scope=SCOPE).add(user(f"Hello {name}"))
    damage(open_store(any_store), b"Hello b", b"Hallo b")
    listed = list_sessions(any_store, scope=SCOPE)
    assert [(each.session_id, each.messages, each.unreadable) for each in listed] == [
        ("c", 1, False),
        ("b", 0, True),
        ("a", 1, False),
    ]
    assert "session 'b': record 1 is damaged" in caplog.text
    assert delete_sessions(any_store, scope=SCOPE) == 3
    assert list_sessions(any_store) == []


def test_so_is_one_of_which_the_store_can_read_nothing():
    class Spoilt(InMemoryStore):
        def read(self, key, *bounds):
            page = super().read(key, *bounds)
            if page.head.length and "/b/" in key:
                raise DamagedLogError("a log is damaged")
            return page

    store = Spoilt()
    for name in "ab":
        BufferMemory(name, store=(plain := InMemoryStore()), scope=SCOPE).add(user("Hello"))
        [key] = plain.keys()
        store.append(key, Batch(plain.read(key).records, name, NO_LOG))
    assert [each.unreadable for each in list_sessions(store)] == [True, False]
    assert delete_sessions(store, scope=SCOPE) == 2
    assert list(store.keys()) == []
