import pytest

from tests.support import servers
from tests.support.logs import add, fails, records
from tests.support.servers import sql, wait_until
from tests.support.turns import turn, whole_turns
from turnkeep import BufferMemory, stores
from turnkeep.stores.urls import open_store

DURABLE = "--appendonly", "yes", "--appendfsync", "always"


@pytest.fixture(scope="module")
def durable_redis(redis_server):
    with servers.Redis(*DURABLE) as server:
        yield server


@pytest.fixture(params=["redis", "postgres", "postgres pool"])
def served(request):
    """A server, and a store on it that gives up soon."""
    if request.param == "redis":
        server = request.getfixturevalue("durable_redis")
        yield server, stores.RedisStore(server.fresh_url(), timeout=1)
        return
    server, url = map(request.getfixturevalue, ["postgres_server", "postgres_url"])
    if request.param == "postgres":
        yield server, stores.PostgresStore(f"{url}?connect_timeout=2", timeout=1)
        return
    with pytest.importorskip("psycopg_pool").ConnectionPool(url, min_size=2) as pool:
        pool.wait()
        yield server, stores.PostgresStore(pool, timeout=2)


def test_a_restart_between_calls_goes_unnoticed(served):
    server, store = served
    memory = BufferMemory("s", store=store)
    memory.add(*turn("before"))
    with server.stopped():
        pass
    memory.add(*turn("after"))
    assert whole_turns(memory) == ["before", "after"]


@pytest.mark.parametrize(
    ("fault", "cause"), [("stopped", "refused|connection"), ("frozen", "(?i)timeout|connection")]
)
def test_a_server_that_is_down_or_silent_is_an_error_until_it_is_back(served, fault, cause):
    server, store = served
    memory = BufferMemory("s", store=store)
    memory.add(*turn("before"))
    with getattr(server, fault)():
        with fails(cause):
            memory.view()
        with fails(cause):
            BufferMemory("s", store=store).add(*turn("refused"))
    if store.url is None:  # the application's pool reconnects on a schedule of its own
        wait_until(lambda: store._pool._pool.get_stats()["pool_available"], "the pool")
    memory.add(*turn("after"))
    # An add that fails may still be stored, when the server wakes and finds it waiting.
    assert whole_turns(memory) in (["before", "after"], ["before", "refused", "after"])


def test_a_cluster_node_that_is_down_or_silent_is_an_error_until_it_is_back(
    redis_cluster, cluster_url
):
    store = stores.RedisStore(cluster_url, timeout=0.5)
    add(store, b"before")
    [node] = [node for node in redis_cluster if node.client().dbsize()]
    node.client().save()
    for fault in node.frozen, node.stopped:
        with fault(), fails("RedisStore"):
            store.read("log")
        wait_until(lambda: b"state:ok" in node.client().execute_command("CLUSTER", "INFO"), "it")
        assert records(store) == [b"before"]


def test_logs_spread_over_a_cluster(redis_cluster, cluster_url):
    for n in range(30):
        add(open_store(cluster_url), b"a", key=f"{{same tag}}{n}")
    assert all(node.client().dbsize() for node in redis_cluster)


def test_redis_out_of_memory_refuses_writes_and_still_reads(redis_server, redis_url):
    memory, client = BufferMemory("s", store=redis_url), redis_server.client()
    memory.add(*turn("before"))
    client.config_set("maxmemory", 1)
    try:
        with fails("maxmemory"):
            memory.add(*turn("refused"))
        assert whole_turns(memory) == ["before"]
    finally:
        client.config_set("maxmemory", 0)
    memory.add(*turn("after"))
    assert whole_turns(memory) == ["before", "after"]


def test_a_read_only_database_refuses_writes_and_still_reads(postgres_server, postgres_url):
    add(open_store(postgres_url), b"before")
    alter = f"ALTER DATABASE {postgres_url.rpartition('/')[2]}"
    sql(postgres_server.url(), f"{alter} SET default_transaction_read_only = on")
    store = stores.PostgresStore(postgres_url)
    with fails("read-only"):
        add(store, b"refused")
    assert records(store) == [b"before"]
    sql(postgres_server.url(), f"{alter} RESET default_transaction_read_only")
    add(store, b"after")
    assert records(store) == [b"before", b"after"]


def test_a_role_needs_only_rights_on_the_tables_once_they_exist(postgres_url):
    add(open_store(postgres_url), b"owner")
    role = postgres_url.rpartition("/")[2]
    sql(postgres_url, f"CREATE ROLE {role} LOGIN PASSWORD '{servers.PASSWORD}'")
    store = open_store(postgres_url.replace("//app:", f"//{role}:"))
    with fails("permission denied"):
        store.read("log")
    rights = "SELECT, INSERT, UPDATE, DELETE"
    sql(postgres_url, f"GRANT {rights} ON ALL TABLES IN SCHEMA public TO {role}")
    assert add(store, b"worker").length == 2
    assert add(store, b"worker", key="new").length == 1


def test_a_missing_database_is_not_an_empty_log(postgres_server):
    with fails("does not exist"):
        stores.PostgresStore(postgres_server.url("missing"), timeout=0.5).read("log")


def test_tables_that_were_dropped_are_made_again(postgres_url):
    store = open_store(postgres_url)
    add(store, b"gone")
    sql(postgres_url, "DROP TABLE turnkeep_format, turnkeep_records, turnkeep_logs")
    add(store, b"new")
    assert records(store) == [b"new"]
