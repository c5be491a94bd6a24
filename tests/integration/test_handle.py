"""A session's lock, on each store that takes many workers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.chat import user
from turnkeep import BufferMemory
from turnkeep.integration import Handle


@pytest.mark.parametrize("any_store", ["memory", "sqlite", "redis", "postgres"], indirect=True)
def test_of_many_who_ask_at_once_one_gets_the_lock(any_store):
    handles = [Handle(BufferMemory("s", store=any_store)) for _ in range(4)]
    handles[0].memory.add(user("Hello"))
    with ThreadPoolExecutor(len(handles)) as threads:
        for _ in range(3):
            assert sum(threads.map(lambda each: each.lock("job", 60), handles)) == 1
            handles[0].unlock("job")
