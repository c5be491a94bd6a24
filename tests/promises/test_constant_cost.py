"""Counts what is read, since time is for the benchmark to measure."""

import pytest

from tests.support.chat import assistant, calls, feed, result, small_talk, system, user
from tests.support.counting import Counting
from turnkeep import CompactMemory, StoreError
from turnkeep.stores import Batch, InMemoryStore


@pytest.mark.parametrize("at_once", [True, False])
def test_a_turn_in_a_new_process_reads_only_the_tail(make_memory, at_once):
    store, chat = InMemoryStore(), [system("rules"), *small_talk(200)]
    writer = make_memory("s", store=store)
    writer.add(*chat) if at_once else feed(writer, chat)
    memory = make_memory("s", store=(counting := Counting(store)))
    memory.add(user("next"), assistant("ok"))
    assert memory.view() == writer.view()
    assert counting.records < 150


def test_a_fresh_object_in_the_same_process_reads_only_what_it_must_confirm(make_memory):
    counting = Counting(InMemoryStore())
    feed(make_memory("s", store=counting), small_talk(100))
    counting.records = 0
    make_memory("s", store=counting).add(user("next"))
    assert make_memory("s", store=counting).view()[-1].text.endswith("next")
    assert counting.records < 40


def test_a_request_far_behind_its_tool_rounds_is_still_found():
    store = InMemoryStore()
    writer = CompactMemory("s", store=store, max_tokens=400)
    writer.add(user("the request"), *[calls("a"), result("a", "more")] * 500)
    memory = CompactMemory("s", store=(counting := Counting(store)), max_tokens=400)
    assert memory.view()[0].parts[0].text == "the request"
    assert counting.records < 150


def test_a_repeated_search_reads_only_what_is_new():
    memory = CompactMemory("s", store=(counting := Counting(InMemoryStore())))
    memory.add(*small_talk(500))
    memory.search("garden")
    memory.add(user("a zeppelin"))
    counting.records = 0
    assert [hit.index for hit in memory.search("zeppelin")] == [1000]
    assert counting.records < 10


def test_no_cache_hides_what_another_process_did(make_memory):
    store = InMemoryStore()
    ours, theirs = (make_memory("s", store=Counting(store)) for _ in range(2))
    changes = [
        lambda: theirs.add(user("one")),
        lambda: theirs.add(*small_talk(150)),
        lambda: theirs.restart(user("two")),
        lambda: (theirs.clear(), theirs.add(user("three"))),
        lambda: (theirs.clear(), theirs.add(user("four"))),
    ]
    for change in changes:
        before = ours.view()
        change()
        assert ours.view() == theirs.view() != before


def test_a_store_restored_from_a_backup_is_read_afresh(make_memory):
    store = InMemoryStore()
    ours = feed(make_memory("s", store=(counting := Counting(store))), [user("kept")])
    [key] = store.keys("session/")
    head, records = store.read(key)
    ours.add(assistant("lost"))
    store.delete(key)
    store.append(key, Batch(records, head.generation, store.read(key).head))
    make_memory("s", store=counting.store).add(assistant("written since"))
    assert ours.text() == "user: kept\nassistant: written since"


@pytest.mark.parametrize(
    ("record", "cause"),
    [(b"\xff junk", "damaged"), (b'[1,"user"]', "damaged"), (b"[99]", "upgrade")],
)
def test_a_record_that_cannot_be_read_is_an_error_and_can_be_cleared(make_memory, record, cause):
    store = InMemoryStore()
    memory = feed(make_memory("s", store=store), [user("hi")])
    [key] = store.keys("session/")
    store.append(key, Batch([record], "token", store.read(key).head))
    with pytest.raises(StoreError, match=cause):
        memory.view()
    memory.clear()
    assert memory.view() == []
