"""Replaced and deleted bytes are gone, seen past the store."""

import gc
import multiprocessing
import random
import re
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.logs import add, exit_code, fails, fork, query, records
from tests.support.servers import wait_until
from turnkeep.stores import InMemoryStore, SQLiteStore, open_store

SESSION = "session/private-id/chat/tenant/t/user/private-user"


def on_disk(folder):
    """Read by a child: closing a file here would drop this process's SQLite locks on it."""
    with multiprocessing.get_context("fork").Pool(1) as child:
        return b"".join(child.map(type(folder).read_bytes, folder.iterdir()))


def erase(store, how, head):
    if how == "replace":
        assert store.replace("log", head.generation, {0: b"", 1: b"erased"})
    else:
        store.delete("log")


@pytest.mark.parametrize("how", ["replace", "delete"])
def test_text_leaves_the_sqlite_files_while_another_process_uses_them(tmp_path, how):
    store, finished = SQLiteStore(tmp_path / "chat.db"), multiprocessing.Event()
    head = add(store, b"private words", b"private words" * 1000)

    def keep_busy():
        while not finished.wait(0.001):
            add(store, b"public", key="other")
            records(store)

    worker = fork(keep_busy)
    try:
        wait_until(lambda: records(store, "other"), "the other process")
        assert b"private words" in on_disk(tmp_path)
        erase(store, how, head)
        assert b"private words" not in on_disk(tmp_path)
    finally:
        finished.set()
        assert exit_code(worker) == 0


@pytest.mark.parametrize("how", ["replace", "delete"])
def test_an_open_transaction_is_an_error_until_the_call_is_repeated(tmp_path, monkeypatch, how):
    monkeypatch.setattr("turnkeep.stores.sqlite.TIMEOUT_SECONDS", 0.2)
    store = SQLiteStore(tmp_path / "chat.db")
    head = add(store, b"private words", b"b")
    with closing(sqlite3.connect(store.path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM turnkeep_logs").fetchall()
        with fails("run this again"):
            erase(store, how, head)
        reader.execute("COMMIT")
        assert b"private words" in on_disk(tmp_path)
        if how == "replace":
            assert store.replace("log", head.generation, {})
        else:
            store.delete("log")
        assert b"private words" not in on_disk(tmp_path)


def test_no_copy_is_left_in_a_page_that_sqlite_rebalanced(tmp_path):
    store, chance = SQLiteStore(tmp_path / "chat.db"), random.Random(1)
    logs = {}
    for number in range(6000):
        key, dice = f"log {chance.randrange(60)}", chance.random()
        if dice < 0.9 or key not in logs:
            record = b"<%06d>" % number * chance.randrange(3, 25)
            logs.setdefault(key, []).append(record)
            add(store, record, key=key)
        elif dice < 0.99:
            position = chance.randrange(len(logs[key]))
            logs[key][position] = b"erased" * 5
            store.replace(key, store.read(key, 0, 0).head.generation, {position: b"erased" * 5})
        else:
            del logs[key]
            store.delete(key)
    assert {key: records(store, key) for key in store.keys()} == logs  # noqa: SIM118 - not a dict
    marks = re.compile(rb"<\d{6}>").findall
    assert set(marks(on_disk(tmp_path))) == set(marks(b"".join(map(b"".join, logs.values()))))


def end_session(store, how):
    add(store, b"kept", key="session/kept/chat/tenant/t")
    add(store, b"a", key=SESSION, ttl=0.2 if how == "expired" else 3600)
    if how == "expired":
        time.sleep(0.3)
        store.prune()
    else:
        store.delete(SESSION)


@pytest.mark.parametrize("how", ["deleted", "expired"])
class TestAnEndedSessionLeavesNoTrace:
    def test_in_memory(self, how):
        store = InMemoryStore()
        end_session(store, how)
        reachable = [store._logs, store._expiries]
        for _ in range(3):
            reachable += gc.get_referents(*reachable)
        assert SESSION not in reachable

    def test_in_sqlite(self, sqlite_url, tmp_path, how):
        end_session(open_store(sqlite_url), how)
        assert b"private" not in on_disk(tmp_path)
        assert query(sqlite_url, "SELECT count(*) FROM turnkeep_activity") == [(1,)]

    def test_in_redis(self, redis_server, redis_url, how):
        end_session(open_store(redis_url), how)
        client = redis_server.client()
        assert [client.zcard(name) for name in client.keys("turnkeep:scope:*")] == [1]
        assert client.dbsize() == 2


def test_the_redis_index_expires_unasked(redis_server, redis_url):
    add(open_store(redis_url), b"a", key=SESSION, ttl=0.5)
    client = redis_server.client()
    assert client.dbsize() == 3
    wait_until(lambda: client.dbsize() == 0, "Redis to delete the log and its index")


def test_a_full_redis_still_lists_and_deletes(redis_server, redis_url):
    store, client = open_store(redis_url), redis_server.client()
    add(store, b"a", key=SESSION)
    client.config_set("maxmemory", 1)
    try:
        assert len(store.recent({"tenant": "t"}, None, None)) == 1
        store.delete(SESSION)
    finally:
        client.config_set("maxmemory", 0)
    assert client.dbsize() == 0
