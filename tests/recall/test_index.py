"""The index in the store saves work, and nothing that happens to it changes an answer."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType, ModuleType

import pytest

from tests.recall.conversations import (
    LIMIT,
    LOCKER,
    WHICH_LOCKER,
    after,
    ask,
    contents,
    elsewhere,
    filler,
)
from tests.support.chat import all_text, assistant, calls, feed, result, user
from tests.support.counting import Counting
from turnkeep import BufferMemory, CompactMemory, StoreError, delete_sessions, set_cache_sizes
from turnkeep._search import log_index
from turnkeep._session.erasing import prune
from turnkeep.stores import Batch, EncryptedStore, InMemoryStore, open_store
from turnkeep.stores.protocol import NO_LOG

SESSION, INDEX = "session/s/compact_memory", "index/s/compact_memory"
FEW_RECORDS = 150


def cold(store, **settings):
    counting = elsewhere(store)
    return CompactMemory("s", store=counting, max_tokens=LIMIT, **settings), counting


def long_session(store, **settings):
    """About 350 messages, which came in ten batches."""
    memory = after(*LOCKER, session_id="s", store=store, turns=17, **settings)
    for batch in range(1, 10):
        memory.add(*filler(17, 17 * batch))
    return memory


def answers(memory):
    queries = "sauna", "chapter 100 about chess", "B165-1155"
    return [memory.view(query=WHICH_LOCKER), *map(memory.search, queries)]


def records_read_to_recall(store):
    memory, counting = cold(store)
    assert "sauna" in all_text(memory.view(query=WHICH_LOCKER))
    return counting.records


def put(store, key, records, generation="generation"):
    store.delete(key)
    store.append(key, Batch(records, generation, NO_LOG))


def test_a_new_process_reads_the_index_and_not_the_transcript(any_store):
    store = open_store(any_store)
    warm = long_session(store)
    assert records_read_to_recall(store) < FEW_RECORDS
    assert answers(cold(store)[0]) == answers(warm)
    warm.clear()
    assert not list(store.keys())


def test_a_store_with_only_the_five_methods_keeps_an_index():
    store = InMemoryStore()
    feed(CompactMemory("s", store=Counting(store), max_tokens=LIMIT), [*LOCKER, *filler(100)])
    assert records_read_to_recall(Counting(store)) < FEW_RECORDS


def test_an_interpreter_with_other_hashes_of_strings_gives_the_same_view(tmp_path):
    request = "Which chapter about bees or chess has 400 words?"
    warm = long_session(tmp_path / "chat.db")
    program = (
        "import sys, turnkeep\n"
        f"memory = turnkeep.CompactMemory('s', store=sys.argv[1], max_tokens={LIMIT})\n"
        "print(memory.view(query=sys.argv[2])[-1].text, end='')"
    )
    command = [sys.executable, "-c", program, tmp_path / "chat.db", request]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "7"}, text=True)
    assert "earlier passages" in shown
    assert shown == warm.view(query=request)[-1].text


def test_a_session_without_an_index_gets_one_at_its_next_add_and_not_from_a_read():
    store = InMemoryStore()
    long_session(store, recall=False)
    stored, (memory, _) = contents(store), cold(store)
    assert list(stored) == [SESSION]
    assert "sauna" in all_text(answers(memory)[0])
    assert contents(store) == stored
    memory.add(assistant("Anything else?"))
    assert records_read_to_recall(store) < FEW_RECORDS


def flipped(record):
    return record[:-9] + bytes([record[-9] ^ 1]) + record[-8:]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda records: records[:4],
        lambda records: records[:2] + records[7:],
        lambda records: records[::-1] + records,
        lambda records: [*map(flipped, records[:5]), *records[5:]],
        lambda records: [record[:-3] for record in records],
        lambda records: [b"\xff", b"", *records],
    ],
    ids=["writer killed", "hole", "twice and out of order", "bit flipped", "cut", "junk"],
)
def test_a_spoilt_index_changes_no_answer_and_is_mended(spoil):
    store = InMemoryStore()
    expected = answers(long_session(store))
    put(store, INDEX, spoil(store.read(INDEX).records))
    memory, _ = cold(store)
    assert answers(memory) == expected
    memory.add(assistant("Anything else?"))
    assert records_read_to_recall(store) < FEW_RECORDS
    assert answers(cold(store)[0]) == answers(memory)


def test_an_index_made_by_other_rules_is_made_again(monkeypatch):
    store = InMemoryStore()
    with monkeypatch.context() as patch:
        patch.setattr(log_index, "rules", lambda: 1)
        patch.setattr("turnkeep._search.segments.terms_in", lambda text: {4})
        long_session(elsewhere(store))
    old = set(store.read(INDEX).records)
    assert "sauna" in ask(cold(store)[0], WHICH_LOCKER)
    assert old.isdisjoint(store.read(INDEX).records)
    assert cold(store)[0].search("sauna")[0].index == 6


def test_two_writers_that_store_overlapping_parts_leave_it_right():
    store, pending = InMemoryStore(), [list(filler(30, 500))]
    long_session(store)
    ours, racing = cold(store)

    def append(key, batch):
        if key == INDEX and pending:
            cold(store)[0].add(*pending.pop())
        return store.append(key, batch)

    racing.append = append
    ours.add(*filler(20, 400))
    assert not pending
    ours.add(*filler(20, 600))
    indexed = answers(cold(store)[0]), cold(store)[0].search("chapter", 10_000)
    store.delete(INDEX)
    assert indexed == (answers(cold(store)[0]), cold(store)[0].search("chapter", 10_000))


def test_threads_that_add_and_search_at_once_lose_nothing():
    store = InMemoryStore()

    def work(number):
        memory = CompactMemory("s", store=store, max_tokens=LIMIT)
        for turn in range(20):
            memory.add(user(f"Crate W{number}x{turn}z is here."), assistant("Fine."))
            assert len(memory.search(f"W{number}x{turn}z")) == 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(cold(store)[0].search("crate", 1000)) == 80


def test_an_index_that_cannot_be_stored_costs_no_message_and_no_recall(caplog):
    store = InMemoryStore()
    long_session(store, recall=False)
    memory, failing = cold(store)

    def append(key, batch):
        if key == INDEX:
            raise StoreError("the disk is full")
        return store.append(key, batch)

    failing.append = append
    assert "sauna" in ask(memory, WHICH_LOCKER)
    assert "the disk is full" in caplog.text


@pytest.mark.parametrize("how", ["erase", "clear", "delete", "expire", "shorter ttl"])
def test_the_index_goes_with_its_messages(how, clock):
    store, scope = InMemoryStore(), {"user": "u7"}
    long_session(store, scope=scope, ttl=60 if how == "expire" else None)
    assert list(store.keys("index/"))
    other = BufferMemory("s", store=elsewhere(store), key="compact_memory", scope=scope, ttl=60)
    {
        "erase": lambda: other.erase(other.search("sauna")[0].ref),
        "clear": other.clear,
        "delete": lambda: delete_sessions(store, scope=scope),
        "expire": lambda: clock.advance(61),
        "shorter ttl": lambda: (other.add(user("Bye")), clock.advance(61)),
    }[how]()
    assert not list(store.keys("index/"))


def test_the_index_lives_as_long_as_its_session_is_renewed(clock):
    store = InMemoryStore()
    memory = long_session(store, ttl=1000)
    generation = store.read(INDEX).head.generation
    for _ in range(10):
        clock.advance(400)
        memory.add(assistant("Still here."))
    assert store.read(INDEX).head.generation == generation


@pytest.mark.parametrize("how", ["erase", "clear"])
def test_an_index_that_races_with_a_removal_does_not_stay(how):
    store = InMemoryStore()
    memory, racing = cold(store)

    def append(key, batch):
        if key == INDEX:
            other, _ = cold(store)
            other.clear() if how == "clear" else other.erase(other.search("sauna")[0].ref)
        return store.append(key, batch)

    racing.append = append
    memory.add(*LOCKER, *filler(30))
    assert not list(store.keys("index/"))


@pytest.mark.parametrize("added", [0, 1, 50])
def test_the_index_notices_a_session_that_went_back_to_a_backup(added):
    store = InMemoryStore()
    warm = after(session_id="s", store=store, turns=20)
    head, backup = store.read(SESSION)
    warm.add(*[user("the lost otter")] * 40)
    assert warm.search("otter")
    put(store, SESSION, backup, head.generation)
    if added:
        cold(store, recall=False)[0].add(*[user("the new badger")] * added)
    for memory in warm, cold(store)[0]:
        assert memory.search("otter") == []
        assert len(memory.search("badger", 100)) == added


def test_an_archive_that_is_down_leaves_recall_of_all_else_and_no_lasting_gap(tmp_path):
    store, archive = InMemoryStore(), tmp_path / "archive"
    output = result("a", "plain " * 900 + "The kingfisher nests by the weir.")
    said = user("go"), calls("a"), output, *LOCKER
    after(*said, session_id="s", store=store, archive=archive, recall=False)
    archive.rename(tmp_path / "elsewhere")
    memory, _ = cold(store)
    assert "sauna" in ask(memory, WHICH_LOCKER)
    with pytest.raises(StoreError, match="archive"):
        memory.search("kingfisher")
    (tmp_path / "elsewhere").rename(archive)
    for each in memory, cold(store)[0]:
        assert each.search("kingfisher")[0].index == 8


def test_a_huge_message_hides_nothing_from_a_new_process():
    store, output = InMemoryStore(), result("a", "noise " * 50_000 + "The heron is grey.")
    after(*LOCKER, user("go"), calls("a", name="birds"), output, session_id="s", store=store)
    memory, _ = cold(store)
    assert "sauna" in all_text(memory.view(query=WHICH_LOCKER))
    assert "tool birds" in ask(memory, "What colour is the heron?")


def test_sessions_that_outgrow_the_cache_are_recalled_whole(small_caches, caplog):
    set_cache_sizes(index_megabytes=1)
    memories = [after(*LOCKER, turns=400) for _ in range(4)]
    assert all("sauna" in all_text(memory.view(query=WHICH_LOCKER)) for memory in memories)
    assert not caplog.records


def test_a_turn_without_recall_reads_no_old_message():
    store = InMemoryStore()
    long_session(store)
    memory, counting = cold(store, recall=False)
    ask(memory, WHICH_LOCKER)
    memory.add(assistant("That one."))
    assert counting.records < FEW_RECORDS


def kept_anywhere(backwards):
    """Whether the search package holds a word, which is given backwards."""
    modules = [each for name, each in sys.modules.items() if name.startswith("turnkeep._search")]
    waiting, seen = [vars(module) for module in modules], set()
    while waiting:
        each = waiting.pop()
        if type(each) is str and backwards[::-1] in each:
            return True
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen.add(id(each))
            waiting += [*each, *each.values()] if type(each) is dict else gc.get_referents(each)
    return False


@pytest.mark.parametrize("then", ["view", "history"])
@pytest.mark.parametrize("by", ["this worker", "another worker"])
def test_an_erased_word_leaves_the_process(by, then, small_caches):
    store, backwards = InMemoryStore(), f"xqzolf{len(by)}{then}"
    memory = after(user(f"Room {backwards[::-1]} is free today."), session_id="s", store=store)
    ref = memory.search("room")[0].ref
    assert kept_anywhere(backwards)
    if by == "this worker":
        memory.erase(ref)
    else:
        with pytest.MonkeyPatch.context() as patch:  # another process can't reach our caches
            patch.setattr("turnkeep._log.holders.TextHolders.forget", lambda *_: None)
            cold(store)[0].erase(ref)
    getattr(memory, then)()
    assert not kept_anywhere(backwards)


def test_pruning_deletes_an_index_that_cannot_be_read():
    inner = InMemoryStore()
    store = EncryptedStore(inner, keys=[bytes(32)])
    after(session_id="s", store=store, turns=20)
    put(inner, INDEX, [*map(flipped, contents(inner)[INDEX])])
    prune(store)
    assert list(inner.keys()) == [SESSION]


def test_encryption_covers_the_index():
    inner = InMemoryStore()
    store = EncryptedStore(inner, keys=[bytes(32)])
    long_session(store)
    assert records_read_to_recall(store) < FEW_RECORDS
    assert set(inner.keys()) == {SESSION, INDEX}
    assert not any(
        plain[-40:] in b"".join(contents(inner)[INDEX]) for plain in contents(store)[INDEX]
    )
    put(inner, INDEX, [*map(flipped, contents(inner)[INDEX])])
    assert "sauna" in ask(cold(store)[0], WHICH_LOCKER)
    assert records_read_to_recall(store) < FEW_RECORDS
