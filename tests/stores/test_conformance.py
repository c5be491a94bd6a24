import inspect

import pytest

from turnkeep.stores import InMemoryStore
from turnkeep.stores.urls import open_store
from turnkeep.testing import StoreConformance


class TestByUrl(StoreConformance):
    @pytest.fixture(params=["sqlite", "redis", "cluster", "postgres", "pgbouncer"])
    def store(self, request):
        return open_store(request.getfixturevalue(f"{request.param}_url"))


class TestInMemory(StoreConformance):
    @pytest.fixture
    def store(self):
        return InMemoryStore()


class TestCloudflareKV(StoreConformance):
    largest_record = 24 * 1024 * 1024

    @pytest.fixture
    def store(self, kv_url):
        return open_store(kv_url)


class TestTheApplicationsRedisClient(StoreConformance):
    largest_record = 1024 * 1024

    @pytest.fixture(params=[("redis", "Redis", 3), ("cluster", "RedisCluster", 2)], ids=str)
    def store(self, request):
        fixture, kind, protocol = request.param
        url = request.getfixturevalue(f"{fixture}_url")
        kind = getattr(pytest.importorskip("redis"), kind)
        with kind.from_url(url, decode_responses=True, protocol=protocol) as client:
            yield open_store(client)


class TestTheApplicationsPostgresPool(StoreConformance):
    largest_record = 1024 * 1024

    @pytest.fixture
    def store(self, postgres_url):
        from psycopg.rows import dict_row

        pools = pytest.importorskip("psycopg_pool")
        with pools.ConnectionPool(postgres_url, kwargs={"row_factory": dict_row}) as pool:
            yield open_store(pool)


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


@pytest.mark.parametrize(
    "broken",
    [StoresRetriesTwice, IgnoresTheGeneration, CutsLongKeys, AlwaysRenews, IncludesTheStop],
)
def test_the_suite_fails_a_broken_store(broken):
    with pytest.raises(AssertionError):
        for name, test in inspect.getmembers(StoreConformance(), inspect.ismethod):
            if name.startswith("test_"):
                test(broken())
