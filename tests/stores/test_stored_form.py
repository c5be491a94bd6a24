"""What the stores hold, seen past them."""

import hashlib
import time

import pytest

from tests.support.logs import add, batch, fails, query, records
from tests.support.servers import sql, wait_until
from turnkeep.stores import NO_LOG, Batch
from turnkeep.stores.urls import open_store


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


def test_reading_makes_no_file(tmp_path):
    store = open_store(tmp_path / "chat.db")
    store.read("log"), store.keys(), store.delete("log"), store.prune()
    assert list(tmp_path.iterdir()) == []


def test_reading_adds_no_table_to_the_applications_database(url):
    query(url, "CREATE TABLE orders (id integer)")
    store = open_store(url)
    store.read("log"), store.keys(), store.delete("log"), store.prune()
    with pytest.raises(Exception, match=r"no such table|does not exist"):
        query(url, "SELECT * FROM turnkeep_format")
    add(type(store)(getattr(store, "path", url)), b"from another worker")
    assert records(store) == [b"from another worker"]


def test_appends_and_pruning_delete_expired_rows(url):
    store = open_store(url)
    for n in range(20):
        store.append(f"old {n}", batch(NO_LOG, b"a", b"b", ttl=1))
    time.sleep(1.1)
    add(store, b"new")
    assert query(url, "SELECT count(*) FROM turnkeep_records") == [(4 * 2 + 1,)]
    assert store.prune() == 4
    assert query(url, "SELECT key FROM turnkeep_logs") == [("log",)]
    assert query(url, "SELECT data FROM turnkeep_records") == [(b"new",)]


def test_an_append_removes_only_part_of_a_long_expired_log(url):
    store = open_store(url)
    head = add(store, b"kept")
    store.append("old", batch(NO_LOG, *[b"old"] * 1000, ttl=0.2))
    time.sleep(0.3)
    left = []
    for _ in range(4):
        store.append("log", batch(head, b"kept"))
        left += query(url, "SELECT count(*) FROM turnkeep_records WHERE length(data) = 3")[0]
        assert (records(store, "old"), store.keys()) == ([], ["log"])
    assert left == [743, 486, 229, 0]
    assert query(url, "SELECT key FROM turnkeep_logs") == [("log",)]


def test_a_partly_removed_log_can_begin_again(url):
    store = open_store(url)
    store.append("log", batch(NO_LOG, *[b"old"] * 1000, ttl=0.2))
    time.sleep(0.3)
    add(store, b"new", key="other")
    add(store, b"new")
    assert records(store) == [b"new"]
    store.prune()
    assert query(url, "SELECT data FROM turnkeep_records") == [(b"new",)] * 2


def test_pruned_text_is_gone_from_the_sqlite_file(tmp_path):
    store = open_store(tmp_path / "chat.db")
    add(store, b"private words", ttl=0.05)
    time.sleep(0.1)
    store.prune()
    assert not any(b"private words" in file.read_bytes() for file in tmp_path.iterdir())


def test_redis_deletes_an_expired_log_unasked(redis_server, redis_url):
    add(open_store(redis_url), b"a", ttl=0.5)
    client = redis_server.client()
    assert client.dbsize() == 1
    wait_until(lambda: client.dbsize() == 0, "Redis to delete the log")


def test_a_missing_row_is_an_error(url):
    add(open_store(url), b"a", b"b", b"c")
    query(url, "DELETE FROM turnkeep_records WHERE token IS NOT NULL")
    with fails("damaged"):
        open_store(url).read("log", -2)


def test_tables_from_a_newer_version_are_refused(url):
    store = open_store(url)
    add(store, b"a")
    query(url, "INSERT INTO turnkeep_format VALUES (99)")
    with fails("newer turnkeep"):
        type(store)(getattr(store, "path", url)).read("log")


def test_a_redis_log_is_one_hash_with_the_documented_fields(redis_server, redis_url):
    store, client = open_store(redis_url), redis_server.client(decode_responses=True)
    client.set("turnkeep:of-the-application", 1)
    store.append("log", Batch([b"a", b"b"], "t", NO_LOG))
    name = "turnkeep:" + hashlib.sha256(b"log").hexdigest()
    head = {"format": "1", "key": "log", "generation": "t", "length": "2", "expires_at": "0"}
    fields = client.hgetall(name)
    assert int(fields.pop("updated_at")) / 1e6 == pytest.approx(time.time(), abs=60)
    assert fields == head | {"0": "a", "1": "b", "batch:t": "2"}
    assert store.keys() == ["log"]

    client.hdel(name, "0")
    with fails("damaged"):
        store.read("log")
    client.hset(name, "format", 2)
    with fails("newer turnkeep"):
        store.read("log")


def test_postgres_finds_a_prefix_or_a_scope_without_a_scan(postgres_url):
    pools = pytest.importorskip("psycopg_pool")
    with pools.ConnectionPool(postgres_url, min_size=1) as pool:
        store = open_store(pool)
        add(store, b"a", key="session/mine/chat/tenant/t/user/me")
        others = """INSERT INTO turnkeep_logs (key_hash, key, generation, length)
            SELECT int4send(n), format('session/%s/chat/tenant/t/user/%1$s', n), 'g', 1
            FROM generate_series(1, 5000) AS n"""
        sql(postgres_url, others)
        before = rows_fetched(pool, "turnkeep_logs")
        assert len(store.keys("session/mine/")) == 1
        assert len(store.recent({"tenant": "t", "user": "me"}, 50, None)) == 1
        assert 0 < rows_fetched(pool, "turnkeep_logs") - before < 10


def rows_fetched(pool, table):
    with pool.connection() as connection:
        connection.execute("SELECT pg_stat_force_next_flush()")
    statistics = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables"
    return sql(pool.conninfo, f"{statistics} WHERE relname = '{table}'")[0][0]


def test_postgres_fetches_no_more_rows_from_a_long_log(postgres_url):
    """Not even with plans that were cached, and statistics that were taken, when it was short."""
    pools = pytest.importorskip("psycopg_pool")
    with pools.ConnectionPool(postgres_url, min_size=1) as pool:
        store = open_store(pool)

        def cost_of_a_turn():
            before = rows_fetched(pool, "turnkeep_records")
            add(store, b"a")
            store.read("log", -1)
            return rows_fetched(pool, "turnkeep_records") - before

        add(store, b"a")
        sql(postgres_url, "ANALYZE")
        short = max(cost_of_a_turn() for _ in range(10))
        add(store, *[b"filler"] * 5000)
        assert 0 < cost_of_a_turn() <= short
