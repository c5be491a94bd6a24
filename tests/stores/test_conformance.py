import inspect
from types import SimpleNamespace
from unittest import SkipTest

import pytest

from tests.support.logs import add
from tests.support.servers import PASSWORD
from turnkeep import stores
from turnkeep.stores import InMemoryStore, Listed
from turnkeep.stores.listing import recent_logs
from turnkeep.stores.urls import open_store
from turnkeep.testing import StoreConformance

FEW_RIGHTS = (
    f"ACL SETUSER few on >{PASSWORD} ~turnkeep:* +@read +@write +@scripting +@connection".split()
)


@pytest.fixture(scope="module")
def shared_database(postgres_server):
    return postgres_server.fresh_url()


@pytest.fixture
def postgres_url(shared_database):
    """One database, emptied after each test, since making one costs more than a test does."""
    yield shared_database
    store = open_store(shared_database)
    for key in store.keys():  # noqa: SIM118 - not a dict
        store.delete(key)
    store.prune()


class SmallConformance(StoreConformance):
    """For another way into a back end whose limits are tested already."""

    largest_record, longest_batch = 64 * 1024, 100


class TestByUrl(StoreConformance):
    @pytest.fixture(params=["sqlite", "redis", "postgres"])
    def store(self, request):
        return open_store(request.getfixturevalue(f"{request.param}_url"))


class TestBehindPgBouncer(SmallConformance):
    @pytest.fixture
    def store(self, pgbouncer_url):
        return open_store(pgbouncer_url)


class TestInMemory(StoreConformance):
    @pytest.fixture
    def store(self):
        return InMemoryStore()


class TestCloudflareKV(StoreConformance):
    largest_record = 24 * 1024 * 1024

    @pytest.fixture
    def store(self, kv_url):
        return open_store(kv_url)


class TestTheApplicationsRedisClient(SmallConformance):
    """It decodes replies, and its user has only the rights that the manual lists."""

    @pytest.fixture
    def store(self, redis_server, redis_url):
        redis_server.client().execute_command(*FEW_RIGHTS)
        url, kind = redis_url.replace("//:", "//few:"), pytest.importorskip("redis").Redis
        with kind.from_url(url, decode_responses=True, protocol=3) as client:
            yield open_store(client)


class TestTheApplicationsClusterClient(SmallConformance):
    @pytest.fixture
    def store(self, cluster_url):
        kind = pytest.importorskip("redis").RedisCluster
        with kind.from_url(cluster_url, decode_responses=True, protocol=2) as client:
            yield open_store(client)


@pytest.mark.parametrize("kind", ["redis", "cluster"])
def test_a_url_needs_few_rights_and_for_a_cluster_one_more(request, kind):
    url, more = request.getfixturevalue(f"{kind}_url"), ["+cluster|slots"] * (kind == "cluster")
    nodes = (
        request.getfixturevalue("redis_cluster")
        if more
        else [request.getfixturevalue("redis_server")]
    )
    for node in nodes:
        node.client().execute_command(*FEW_RIGHTS, *more)
    store = open_store(url.replace("//:", "//few:"))
    StoreConformance().test_a_scope_matches_every_scope_that_includes_it(store)
    assert store.prune() == 0


class TestTheApplicationsPostgresPool(SmallConformance):
    @pytest.fixture
    def store(self, postgres_url):
        from psycopg.rows import dict_row

        pools = pytest.importorskip("psycopg_pool")
        with pools.ConnectionPool(postgres_url, kwargs={"row_factory": dict_row}) as pool:
            yield open_store(pool)


class TestEncrypted(SmallConformance):
    @pytest.fixture
    def store(self, any_store):
        pytest.importorskip("cryptography")
        return stores.EncryptedStore(any_store, keys=[bytes(32)])


class StoresRetriesTwice(InMemoryStore):
    def append(self, key, batch):
        if self.read(key).head.length > batch.after.length:
            batch = batch._replace(token=batch.token + "again")
        return super().append(key, batch)


class IgnoresTheGeneration(InMemoryStore):
    def append(self, key, batch):
        return super().append(key, batch._replace(after=self.read(key).head))


class CutsLongKeys(InMemoryStore):
    def append(self, key, batch):
        return super().append(key[:512], batch)


class AlwaysRenews(InMemoryStore):
    def append(self, key, batch):
        return super().append(key, batch._replace(renews=True))


class IncludesTheStop(InMemoryStore):
    def read(self, key, start=0, stop=None):
        return super().read(key, start, stop and stop + 1)


class ReplacesInAnyGeneration(InMemoryStore):
    def replace(self, key, generation, records):
        return super().replace(key, self.read(key).head.generation, records)


class ListsFromTheStart(InMemoryStore):
    def recent(self, scope, limit, before):
        return super().recent(scope, limit, None)


def with_five_methods():
    store = InMemoryStore()
    names = "append", "read", "delete", "keys", "prune"
    return SimpleNamespace(**{name: getattr(store, name) for name in names})


def test_the_suite_skips_what_a_store_need_not_have():
    suite = StoreConformance()
    for test in suite.test_records_are_replaced_in_place, suite.test_only_live_sessions_are_listed:
        for store in (
            with_five_methods(),
            stores.EncryptedStore(with_five_methods(), keys=[bytes(32)]),
        ):
            with pytest.raises(SkipTest):
                test(store)


def test_a_store_that_cannot_list_is_listed_by_its_keys():
    store = with_five_methods()
    b, a, c = keys = [f"session/{name}/chat/tenant/t/user/u" for name in "bac"]
    for key in *keys, "session/d/chat/user/other":
        add(store, b"a", key=key)
    assert recent_logs(store, {"user": "u"}, 2, None) == [(a, None), (b, None)]
    assert recent_logs(store, {"user": "u"}, 2, Listed(b)) == [(c, None)]


@pytest.mark.parametrize(
    "broken",
    [
        StoresRetriesTwice,
        IgnoresTheGeneration,
        CutsLongKeys,
        AlwaysRenews,
        IncludesTheStop,
        ReplacesInAnyGeneration,
        ListsFromTheStart,
    ],
)
def test_the_suite_fails_a_broken_store(broken):
    with pytest.raises(AssertionError):
        for name, test in inspect.getmembers(SmallConformance(), inspect.ismethod):
            if name.startswith("test_"):
                test(broken())
