import threading
from pathlib import Path

import pytest

from tests.support.chat import all_text, calls, dicts, feed, result, small_talk, user
from tests.support.servers import wait_until
from turnkeep import CompactMemory, InputError, StoreError
from turnkeep._session.erasing import prune
from turnkeep.memories._catalog import reopen
from turnkeep.memories.base import session_of
from turnkeep.stores import InMemoryStore, SQLiteStore, open_store

LOG = "\n".join(f"line {n}: {'needle-7Q' if n == 300 else 'routine'} \0" for n in range(600))
CHAT = [user("go"), calls("a"), result("a", LOG)]


@pytest.fixture(params=["folder", "s3"])
def archive(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "archive")
    return request.getfixturevalue("s3_bucket") + "/some/prefix"


def files(archive):
    if not archive.startswith("s3://"):
        return [path for path in Path(archive).rglob("*") if path.is_file()]
    import boto3

    listing = boto3.Session().client("s3").list_objects_v2(Bucket=archive.split("/")[2])
    return listing.get("Contents", [])


def test_a_large_output_is_linked_and_still_whole_for_any_reader(archive, memory_store):
    memory = feed(CompactMemory("s", store=memory_store, archive=archive, max_tokens=9000), CHAT)
    stored = [record for key in memory_store.keys() for record in memory_store.read(key).records]  # noqa: SIM118
    assert b"line 299" not in b"".join(stored)
    assert len(files(archive)) == 1
    reader = reopen(memory_store, session_of(memory).address)
    assert dicts(reader.transcript()) == CHAT
    assert reader.view()[-1].text == LOG
    assert reader.stats().tokens == feed(CompactMemory(), CHAT).stats().tokens
    [hit] = reader.search("needle-7Q")
    assert dicts(reader.expand(hit.ref)) == CHAT[-1:]
    assert LOG in all_text(memory.view())


def test_clearing_removes_only_that_sessions_files(archive, memory_store):
    ours, theirs = (
        CompactMemory(name, store=memory_store, archive=archive) for name in ("../a", "b")
    )
    ours.add(*CHAT)
    theirs.add(*CHAT)
    CompactMemory("../a", store=memory_store).clear()
    assert len(files(archive)) == 1
    assert dicts(theirs.transcript()) == CHAT


def test_expiry_hides_everything_together_and_pruning_deletes_the_files(archive, tmp_path, clock):
    store = open_store(tmp_path / "chat.db")
    memory = CompactMemory("s", store=store, archive=archive, ttl=60, max_tokens=500)
    ref = feed(memory, [*CHAT, *small_talk(20)]).search("needle-7Q")[0].ref
    assert prune(store) == (0, 0)
    clock.advance(61)
    assert (memory.view(), memory.search("needle-7Q")) == ([], [])
    with pytest.raises(InputError):
        memory.expand(ref)
    assert (prune(store)[1], files(archive)) == (1, [])


def test_a_session_that_begins_again_loses_only_its_old_files(tmp_path, clock):
    memory = feed(CompactMemory(store=InMemoryStore(), archive=tmp_path, ttl=60), CHAT)
    clock.advance(61)
    memory.add(*CHAT)
    wait_until(lambda: len(files(str(tmp_path))) == 1, "the old file to go")
    assert dicts(memory.transcript()) == CHAT


@pytest.mark.parametrize("by_another_worker", [False, True])
def test_expired_files_go_with_adds_to_other_sessions(tmp_path, clock, by_another_worker):
    archive, store = str(tmp_path / "archive"), SQLiteStore(tmp_path / "chat.db")
    for number in range(10):
        CompactMemory(number, store=store, archive=archive, ttl=60).add(*CHAT)
    clock.advance(30)
    (renewed := CompactMemory(0, store=store, ttl=60)).add(user("Still here"))
    clock.advance(31)
    worker = SQLiteStore(store.path) if by_another_worker else store
    other = CompactMemory("other", store=worker, archive=archive)
    wait_until(lambda: other.add(user("Hi")) and len(store.keys("archive")) == 1, "a sweep")
    assert len(files(archive)) == 1
    assert dicts(renewed.transcript()[:3]) == CHAT


def test_a_stale_read_does_not_cost_a_live_session_its_files(tmp_path, clock):
    class Lagging(InMemoryStore):
        stale_for, hidden, misses = 300, None, 0

        def read(self, key, *span):
            self.misses += key == self.hidden
            return super().read("missing" if key == self.hidden else key, *span)

    store = Lagging()
    memory = feed(CompactMemory("s", store=store, archive=tmp_path, ttl=60), CHAT)
    other = CompactMemory("other", store=store)
    CompactMemory("s", store=store, ttl=3600).add(user("Still here"))
    [store.hidden] = store.keys("session/")
    clock.advance(61)
    wait_until(lambda: other.add(user("Hi")) and store.misses, "a sweep")
    store.hidden = None
    clock.advance(301)
    other.add(user("Hi"))
    assert dicts(memory.transcript()[:3]) == CHAT


class Interrupted(InMemoryStore):
    """Calls `interruption` once, just before the append that links to a file."""

    interruption = None

    def append(self, key, batch):
        if b'"archived"' in b"".join(batch.records) and (interrupt := self.interruption):
            self.interruption = None
            interrupt()
        return super().append(key, batch)


def test_any_erasure_removes_the_file_of_an_add_that_failed(archive):
    def fail():
        raise StoreError("the server is down")

    memory = CompactMemory("s", store=(store := Interrupted()), archive=archive)
    first, _ = memory.add(*CHAT[:2])
    store.interruption = fail
    with pytest.raises(StoreError):
        memory.add(CHAT[2], idempotency_key="k")
    [ref] = memory.add(CHAT[2], idempotency_key="k")
    assert len(files(archive)) == 2
    memory.erase(first)
    assert (len(files(archive)), memory.transcript()[-1].text) == (1, LOG)
    memory.erase(ref)
    assert files(archive) == []


def test_an_erasure_just_before_an_add_lands_does_not_cost_it_its_file(tmp_path):
    memory = CompactMemory("s", store=(store := Interrupted()), archive=tmp_path)
    first, _ = memory.add(*CHAT[:2])
    store.interruption = lambda: CompactMemory("s", store=store).erase(first)
    memory.add(CHAT[2])
    assert memory.transcript()[-1].text == LOG


def test_nor_does_an_erasure_that_is_still_removing_files(tmp_path, monkeypatch):
    memory = CompactMemory("s", store=(store := Interrupted()), archive=tmp_path)
    first, _ = memory.add(*CHAT[:2])
    is_removing, is_added, unlink = threading.Event(), threading.Event(), Path.unlink

    def slow_unlink(path, **options):
        is_removing.set()
        assert is_added.wait(30)
        unlink(path, **options)

    def start_erasing():
        monkeypatch.setattr(Path, "unlink", slow_unlink)
        eraser.start()
        assert is_removing.wait(30)

    eraser = threading.Thread(target=CompactMemory("s", store=store).erase, args=[first])
    store.interruption = start_erasing
    memory.add(CHAT[2])
    is_added.set()
    eraser.join()
    assert memory.transcript()[-1].text == LOG


def test_an_archive_that_cannot_be_written_loses_nothing(tmp_path, caplog):
    (tmp_path / "taken").write_text("a file")
    memory = feed(CompactMemory(archive=tmp_path / "taken"), CHAT)
    assert dicts(memory.transcript()) == CHAT
    assert "stays in the store" in caplog.text
    memory.clear()


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"[1]")])
def test_a_lost_or_damaged_file_is_an_error_only_where_it_is_needed(tmp_path, harm):
    memory = feed(CompactMemory(archive=tmp_path, summarize_outputs="at_once"), CHAT)
    memory.expand(memory.search("needle-7Q")[0].ref)
    harm(*files(str(tmp_path)))
    with pytest.raises(StoreError, match="archive"):
        memory.transcript()
    assert memory.view()[-1].text.startswith("[Summary")


def test_clearing_an_expired_session_removes_its_files(tmp_path, clock):
    memory = feed(CompactMemory(archive=tmp_path, ttl=60), CHAT)
    clock.advance(61)
    memory.clear()
    assert files(str(tmp_path)) == []
