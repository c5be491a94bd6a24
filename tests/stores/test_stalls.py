"""A server that is silent or locked, with many callers."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.logs import add, batch, fails, records
from tests.support.proxy import Proxy
from tests.support.servers import sql, wait_until
from turnkeep import stores
from turnkeep.stores import NO_LOG, open_store
from turnkeep.stores.network import NetworkStore


@pytest.mark.parametrize("kind", ["redis", "postgres", "kv"])
def test_callers_of_a_stalled_store_do_not_wait_out_the_timeout_in_turn(request, kind):
    url, server = map(request.getfixturevalue, [f"{kind}_url", f"{kind}_server"])
    with Proxy(server.base_url if kind == "kv" else url) as proxy:
        if kind == "kv":
            store = stores.CloudflareKVStore(url, base_url=proxy.url, timeout=0.5)
        else:
            store = type(open_store(url))(proxy.url, timeout=0.5)

        def call(_):
            with fails("(?i)timeout|timed out|busy", seconds=10):  # in turn would take minutes
                store.append("log", batch(NO_LOG, b"a"))

        with proxy.stalled(), ThreadPoolExecutor(200) as threads:
            list(threads.map(call, range(200)))
        assert add(store, b"a", key="afterwards").length == 1


def test_a_call_tries_only_once_while_others_time_out(redis_url):
    with Proxy(redis_url) as proxy:
        store, attempts = stores.RedisStore(proxy.url, timeout=0.5), []
        with proxy.stalled():
            for _ in range(2):
                before = proxy.connections
                with fails("(?i)timeout", seconds=10):
                    store.read("log")
                attempts.append(proxy.connections - before)
        assert attempts == [2, 1]
        assert add(store, b"a").length == 1


@pytest.mark.parametrize(("kind", "most"), [("redis", 32), ("postgres", 8)])
def test_many_callers_share_a_few_connections(request, kind, most):
    with Proxy(request.getfixturevalue(f"{kind}_url")) as proxy:
        store = open_store(proxy.url)
        head = add(store, b"a")
        with ThreadPoolExecutor(100) as threads:
            list(threads.map(lambda _: store.append("log", batch(head, b"a")), range(400)))
        assert len(records(store)) == 401
    assert proxy.connections <= most


@pytest.mark.parametrize("through", ["postgres", "pgbouncer"])
@pytest.mark.parametrize("lock", ["LOCK turnkeep_logs", "SELECT FROM turnkeep_logs FOR UPDATE"])
def test_a_write_that_failed_under_a_lock_does_not_land_later(request, postgres_url, through, lock):
    url = request.getfixturevalue(f"{through}_url")
    head = add(open_store(url), b"before")
    store = stores.PostgresStore(url, timeout=0.5)
    with pytest.importorskip("psycopg").connect(postgres_url) as other:
        other.execute(lock)
        with fails("timeout"):
            store.append("log", batch(head, b"refused"))
        with fails("timeout"):
            store.delete("log")
    sql(postgres_url, "DO $$ BEGIN LOCK turnkeep_logs; END $$")  # after any that still waited
    assert records(store) == [b"before"]


def test_the_applications_pool_keeps_its_own_settings(postgres_url):
    pools = pytest.importorskip("psycopg_pool")
    strict = {"options": "-c default_transaction_isolation=serializable"}
    with pools.ConnectionPool(postgres_url, min_size=1, kwargs=strict) as pool:
        add(open_store(pool), b"a")
        with pool.connection() as connection:
            for setting in "statement_timeout", "lock_timeout":
                assert connection.execute(f"SHOW {setting}").fetchall() == [("0",)]
            assert connection.execute("SHOW transaction_isolation").fetchone() == ("serializable",)


def test_callers_are_served_in_the_order_they_came():
    class OneConnection(NetworkStore):
        def _driver_errors(self):
            return ()

        def _retry_after(self, error):
            return None

    store, served, callers = OneConnection(None, 30, connections=1), [], []

    def let_callers_queue():
        for number in range(5):
            callers.append(threading.Thread(target=store._run, args=[served.append, number]))
            callers[-1].start()
            wait_until(lambda: len(store._callers.get()._line) > len(callers), "the caller")

    store._run(let_callers_queue)
    store._run(served.append, "newcomer")
    assert served == [0, 1, 2, 3, 4, "newcomer"]
