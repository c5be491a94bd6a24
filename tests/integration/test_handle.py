"""A session's lock, on each store that takes many workers, and an adapter's state."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.chat import user
from turnkeep import BufferMemory, list_sessions, set_cache_sizes
from turnkeep.integration import Handle


@pytest.mark.parametrize("any_store", ["memory", "sqlite", "redis", "postgres"], indirect=True)
def test_of_many_who_ask_at_once_one_gets_the_lock(any_store):
    handles = [Handle(BufferMemory("s", store=any_store)) for _ in range(4)]
    handles[0].memory.add(user("Hello"))
    with ThreadPoolExecutor(len(handles)) as threads:
        for _ in range(3):
            assert sum(threads.map(lambda each: each.lock("job", 60), handles)) == 1
            handles[0].unlock("job")


def test_state_and_locks_are_shared_and_are_no_metadata(sqlite_url):
    handle = Handle(memory := BufferMemory("s", store=sqlite_url))
    memory.add(user("Hello"))
    memory.annotate(title="Greetings")
    handle.set_state("title", {"last": "m1"})
    assert handle.lock("job", 60)
    memory.erase(memory.add(*[user("More")] * 40)[0])
    set_cache_sizes()  # as in a new process
    assert Handle(BufferMemory("s", store=sqlite_url)).state("title") == {"last": "m1"}
    assert memory.metadata() == list_sessions(sqlite_url)[0].metadata == {"title": "Greetings"}
