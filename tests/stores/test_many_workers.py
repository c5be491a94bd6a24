import itertools
import multiprocessing
import os
import random
import signal
import threading
import time

import pytest

from tests.support.logs import add, exit_code, fails, fork, records
from tests.support.servers import sql
from tests.support.turns import assert_valid, turn, whole_turns
from turnkeep import BufferMemory, CompactMemory
from turnkeep.stores import InMemoryStore, open_store


def compacting(url):
    return CompactMemory("shared", store=url, max_tokens=2000, count_tokens=False)


@pytest.fixture(scope="module", autouse=True)
def loaded_before_forking():
    """Or each child would load all that folding and recall need."""
    memory = compacting(InMemoryStore())
    for n in range(40):
        memory.add(*turn(str(n)))


def together(work, workers):
    barrier = multiprocessing.Barrier(workers)

    def start(worker):
        barrier.wait(60)
        work(worker)

    pids = [fork(start, worker) for worker in range(workers)]
    assert [exit_code(pid) for pid in pids] == [0] * workers


@pytest.mark.parametrize("kind", ["sqlite", "cluster", "pgbouncer"])
def test_eight_processes_share_a_compacting_session_in_a_new_store(request, kind):
    url = request.getfixturevalue(f"{kind}_url")

    def work(worker):
        memory = compacting(url)
        for n in range(12):
            memory.add(*turn(f"{worker}-{n}"))
            assert_valid(memory.view())

    together(work, 8)
    memory = compacting(url)
    names = whole_turns(memory)
    assert len(names) == 8 * 12
    for worker in range(8):
        own = [name for name in names if name.startswith(f"{worker}-")]
        assert own == [f"{worker}-{n}" for n in range(12)]
    assert memory.stats().folds > 0
    assert memory.stats().view_tokens <= 2000


@pytest.mark.parametrize("kind", ["sqlite", "redis", "postgres"])
def test_killed_writers_lose_no_acknowledged_turn_and_leave_no_half_turn(request, kind):
    url = request.getfixturevalue(f"{kind}_url")
    moments = random.Random(0)
    acknowledged, in_flight = [], set()

    def write(worker, pipe):
        memory = compacting(url)
        for n in itertools.count():
            memory.add(*turn(f"{worker}-{n}"))
            os.write(pipe, b".")

    compacting(url).add(*turn("first"))
    for worker in range(15):
        inlet, outlet = os.pipe()
        pid = fork(write, worker, outlet)
        os.close(outlet)
        with os.fdopen(inlet, "rb") as pipe:
            # Most die in full flow, and the rest while they connect.
            done = pipe.read(1) if worker % 5 else b""
            time.sleep(moments.uniform(0, 0.01))
            os.kill(pid, signal.SIGKILL)
            assert exit_code(pid) == -signal.SIGKILL
            done += pipe.read()
        acknowledged += [f"{worker}-{n}" for n in range(len(done))]
        in_flight.add(f"{worker}-{len(done)}")

    names = whole_turns(compacting(url))
    assert [name for name in names if name not in in_flight] == ["first", *acknowledged]
    assert len(set(names)) == len(names)
    assert_valid(compacting(url).view())


@pytest.mark.parametrize("kind", ["sqlite", "redis", "cluster", "postgres", "kv"])
def test_a_store_in_use_survives_a_fork(request, kind):
    store = open_store(request.getfixturevalue(f"{kind}_url"))
    add(store, b"parent", key="parent")
    seen, finished = [], threading.Event()

    def keep_reading():
        while not finished.wait(0.001):
            seen.append(records(store, "parent"))

    def work(worker):
        for n in range(1, 11):
            add(store, b"%d" % worker, key=f"child {worker}")
            assert records(store, f"child {worker}") == [b"%d" % worker] * n

    reader = threading.Thread(target=keep_reading)
    reader.start()
    try:
        together(work, 4)
        assert reader.is_alive()
    finally:
        finished.set()
        reader.join()
    assert all(each == [b"parent"] for each in seen)
    assert add(store, b"again", key="parent").length == 2


def test_a_child_refuses_a_pool_that_its_parent_opened(postgres_url):
    with pytest.importorskip("psycopg_pool").ConnectionPool(postgres_url, min_size=1) as pool:
        store = open_store(pool)

        def work(_):
            with fails("before a fork"):
                store.read("log")

        together(work, 1)
        assert add(store, b"a").length == 1


def test_workers_create_the_tables_and_share_a_log_under_strict_isolation(postgres_url):
    database = postgres_url.rpartition("/")[2]
    sql(postgres_url, f"ALTER DATABASE {database} SET default_transaction_isolation = serializable")
    together(lambda worker: [add(open_store(postgres_url), b"a") for _ in range(30)], 8)
    assert len(records(open_store(postgres_url))) == 8 * 30


def test_identifiers_of_any_characters_never_reach_each_others_data(any_store):
    texts = ["a", "A", "a ", "a/b", "a%2Fb", "a:b", "%", "_", "*", "{a}", "}", "\\", "..", "a\0"]
    texts += ["\n", "'; --", "é", "e\u0301", "\ud800", "\udc00", "😀" * 1023 + "a", "😀" * 1024]
    addresses = [("a", "b", {"c": "d"}), ("a/b", "c/d", None), ("a", "b/c/d", None)]
    for text in texts:
        addresses += [(text, "k", None), ("s", text, None)]
        addresses += [("s", "k", {"n": text}), ("s", "k", {text: "v"})]
    memories = [
        BufferMemory(session, key=key, scope=scope, store=any_store)
        for session, key, scope in addresses
    ]
    for n, memory in enumerate(memories):
        memory.add({"role": "user", "content": str(n)})
    for memory in memories[::3]:
        memory.clear()
    for n, memory in enumerate(memories):
        assert [message.text for message in memory.transcript()] == ([str(n)] if n % 3 else [])
