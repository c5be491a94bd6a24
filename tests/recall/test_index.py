import gc
import random
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.recall.conversations import LIMIT, LOCKER, WHICH_LOCKER, after, ask, filler
from tests.support.chat import all_text, assistant, calls, result, user
from tests.support.counting import Counting
from turnkeep import BufferMemory, CompactMemory, set_cache_sizes
from turnkeep._search import indexer, log_index
from turnkeep._search.crowding import ACTIVE_SECONDS
from turnkeep.stores import Batch, InMemoryStore
from turnkeep.stores.protocol import NO_LOG


def in_new_process(memory, store):
    counting = Counting(store)
    return CompactMemory(memory.session_id, store=counting, max_tokens=LIMIT), counting


def test_a_new_process_recalls_from_two_thousand_messages_at_once():
    store = InMemoryStore()
    cold, _ = in_new_process(after(*LOCKER, turns=1050, store=store), store)
    assert "sauna" in ask(cold, WHICH_LOCKER)


def test_a_longer_session_is_indexed_behind_the_turn(monkeypatch):
    monkeypatch.setattr(indexer, "TURN_MESSAGES", 200)
    store = InMemoryStore()
    memory = after(*LOCKER, turns=1000, store=store)
    memory.add(user("The ferry leaves from the north pier."), *filler(60))
    cold, counting = in_new_process(memory, store)
    with log_index._process.get().filling:  # holds the thread back
        assert "north pier" in ask(cold, "Where does the ferry leave from?")
        assert "sauna" not in all_text(cold.view(query=WHICH_LOCKER))
        assert counting.records < 600
    cold.flush()
    assert "sauna" in ask(cold, WHICH_LOCKER)


@pytest.fixture
def too_many(small_caches, monkeypatch):
    """Six sessions whose whole indexes the cache can't hold together."""
    monkeypatch.setattr(indexer, "TURN_MESSAGES", 120)
    set_cache_sizes(index_megabytes=1)
    store = InMemoryStore()
    return [in_new_process(after(*LOCKER, turns=300, store=store), store) for _ in range(6)]


@pytest.fixture
def crowded(too_many):
    for memory, _ in too_many * 3:
        ask(memory, "Which chapter is about bees?")
        memory.flush()
    return too_many


def reaches_the_start(memory):
    memory.view(query=WHICH_LOCKER)
    memory.flush()
    return "sauna" in all_text(memory.view(query=WHICH_LOCKER))


def test_sessions_that_crowd_the_cache_stop_pushing_each_other_out(crowded, caplog):
    for memory, counting in crowded:
        before = counting.records
        assert "B255-1785" in ask(memory, "What is chapter 255 about?")
        memory.flush()
        assert counting.records - before < 50
    warnings = [each.getMessage() for each in caplog.get_records("setup")]
    assert sum("index_megabytes" in warning for warning in warnings) == 1


def test_an_index_is_completed_once_the_other_sessions_are_idle(crowded):
    memory, _ = crowded[0]
    assert not reaches_the_start(memory)
    log_index._process.get().crowding._sizes.expire(time.monotonic() + ACTIVE_SECONDS)
    assert reaches_the_start(memory)


def test_sessions_that_come_one_after_another_do_not_crowd_the_cache(too_many, caplog):
    assert all(reaches_the_start(memory) for memory, _ in too_many)
    assert not caplog.records


def test_search_is_complete_in_a_crowded_cache(crowded):
    assert all(memory.search("sauna")[0].index == 6 for memory, _ in crowded)


@pytest.mark.parametrize(
    ("alphabet", "word_length"), [("的一是在不了有和人这中大", 40), ("abcdefgh,/", 300)]
)
def test_searched_text_leaves_memory_with_its_index(small_caches, alphabet, word_length):
    rng, memory = random.Random(0), after(*LOCKER, turns=1)
    memory.search("sauna")
    text = " ".join("".join(rng.choices(alphabet, k=word_length)) for _ in range(2000))
    memory.add(user("Read this."), assistant(text))
    tracemalloc.start()
    try:
        assert memory.search(text[:word_length])
        set_cache_sizes(sessions=1, index_megabytes=1)  # which empties the caches
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 500_000
    finally:
        tracemalloc.stop()


def test_search_is_complete_from_the_first_call(monkeypatch):
    monkeypatch.setattr(indexer, "TURN_MESSAGES", 50)
    store = InMemoryStore()
    cold, _ = in_new_process(after(*LOCKER, store=store), store)
    ask(cold, "Which chapter is about bees?")
    assert cold.search("sauna")[0].index == 6


def test_a_huge_message_does_not_hide_what_came_before_it(monkeypatch):
    monkeypatch.setattr(indexer, "TURN_CHARS", 300_000)
    memory = after(*LOCKER, user("go"), calls("a"), result("a", "noise " * 60_000))
    with log_index._process.get().filling:
        assert "sauna" in ask(memory, WHICH_LOCKER)


def test_searches_at_once_share_one_index():
    store = InMemoryStore()
    cold, counting = in_new_process(after(*LOCKER, turns=1500, store=store), store)
    with ThreadPoolExecutor(4) as pool:
        assert [hits[0].index for hits in pool.map(cold.search, ["sauna"] * 4)] == [6] * 4
    assert counting.records < 1.5 * 3000


@pytest.mark.parametrize("added", [0, 1, 5])
def test_the_index_notices_a_store_that_went_back_to_a_backup(added):
    store = InMemoryStore()
    memory = BufferMemory(store=store)
    memory.add(user("first"))
    [key] = store.keys()
    head, backup = store.read(key)
    memory.add(user("the lost otter"))
    assert memory.search("otter")
    store.delete(key)
    store.append(key, Batch(backup, head.generation, NO_LOG))
    for _ in range(added):
        BufferMemory(memory.session_id, store=Counting(store)).add(user("the new badger"))
    assert memory.search("otter") == []
    assert len(memory.search("badger")) == added


def test_an_archive_that_is_down_leaves_recall_of_all_else(tmp_path):
    store, archive = InMemoryStore(), tmp_path / "archive"
    output = result("a", "plain " * 900 + "The kingfisher nests by the weir.")
    memory = after(user("go"), calls("a"), output, *LOCKER, store=store, archive=archive)
    assert "by the weir" in ask(memory, "Where does the kingfisher nest?")
    memory.add(*filler(60))
    archive.rename(tmp_path / "elsewhere")
    assert "sauna" in ask(in_new_process(memory, store)[0], WHICH_LOCKER)


def test_a_turn_without_recall_reads_no_old_message():
    store = InMemoryStore()
    memory = after(*LOCKER, turns=500, store=store)
    memory.add(*filler(1))
    counting = Counting(store)
    cold = CompactMemory(memory.session_id, store=counting, max_tokens=LIMIT, recall=False)
    ask(cold, WHICH_LOCKER)
    cold.add(assistant("That one."))
    assert counting.records < 200


class Elsewhere(Counting):
    """As `Counting`, and it can erase."""

    def replace(self, *arguments):
        return self.store.replace(*arguments)


def kept_anywhere(word):
    """Whether a container in this process holds the word. It is given backwards."""
    gc.collect()
    held = gc.get_referents(*gc.get_objects())
    held += gc.get_referents(*(each for each in held if type(each) in (tuple, dict)))
    return any(type(each) is str and word[::-1] in each for each in held)


@pytest.mark.parametrize("by", ["this worker", "another worker"])
def test_an_erased_word_leaves_the_process(by):
    store, backwards = InMemoryStore(), f"xqzolf{len(by)}"
    memory = after(user(f"The password is {backwards[::-1]} today."), store=store)
    [hit] = memory.search("password")
    ref = hit.ref
    del hit
    other = CompactMemory(memory.session_id, store=Elsewhere(store), max_tokens=LIMIT)
    assert kept_anywhere(backwards)
    (memory if by == "this worker" else other).erase(ref)
    memory.add(user("Which chapter is about bees?"))
    assert not kept_anywhere(backwards)
