"""Migrations, from the dumps of what each release stored."""

import pytest

from tests.format import dumps, sessions_0_2
from tests.support.logs import add, fails, query
from tests.support.servers import PASSWORD, sql
from turnkeep.stores import open_store

FOLDERS = {release: sessions_0_2.SAMPLES.with_name(f"release_0_{release}") for release in (1, 2)}
USER = {"user": "7"}
OLD = "session/support%2F1/compact_memory/tenant/%C3%A9/user/7"
NEW = "session/new/chat/user/7"


def listing(store):
    return [log.key for log in store.recent(USER, 10, None) if log.key in (OLD, NEW)]


def assert_archives_are_found_by_scope(store):
    expected = [key for key in store.keys("archive") if key.endswith("/user/7")]
    assert sorted(store.archive_lists(USER)) == sorted(expected) != []


@pytest.mark.parametrize("release", FOLDERS)
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_first_write_migrates_the_tables_and_no_read_does(request, kind, release):
    url = request.getfixturevalue(f"{kind}_url")
    getattr(dumps, f"load_{kind}")(url, FOLDERS[release] / kind)
    store, versions = open_store(url), "SELECT version FROM turnkeep_format ORDER BY version"
    assert (listing(store), query(url, versions)) == ([OLD], [(1,)])
    add(store, b"a", key=NEW)
    assert listing(store) == [NEW, OLD]
    assert query(url, versions) == [(1,), (2,), (3,)][: 3 if kind == "postgres" else 2]
    assert_archives_are_found_by_scope(store)
    store.delete(NEW)
    add(store, b"a", key="session/may-get-the-same-id/chat")
    assert len(store.recent(USER, 10, None)) == release


@pytest.mark.parametrize("release", FOLDERS)
def test_only_tables_of_the_first_release_need_their_owner_to_migrate(postgres_url, release):
    dumps.load_postgres(postgres_url, FOLDERS[release] / "postgres")
    role = postgres_url.rpartition("/")[2]
    sql(postgres_url, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    rights = "SELECT, INSERT, UPDATE, DELETE"
    sql(postgres_url, f"GRANT {rights} ON ALL TABLES IN SCHEMA public TO {role}")
    store = open_store(postgres_url.replace("//app:", f"//{role}:"))
    if release == 1:
        with fails("must be owner"):
            add(store, b"a", key=NEW)
        add(open_store(postgres_url), b"by the owner")
    add(store, b"a", key=NEW)
    assert listing(store) == [NEW, OLD]


@pytest.mark.parametrize("release", FOLDERS)
def test_redis_is_scanned_once_to_index_what_it_holds(redis_server, redis_url, release):
    store, client = open_store(redis_url), redis_server.client()
    assert (listing(store), client.dbsize()) == ([], 0)
    client.set(b"of the application \xff", 1)
    dumps.load_redis(redis_server, FOLDERS[release] / "redis")
    add(store, b"a", key=NEW)
    archive_lists = sorted(store.keys("archive"))
    client.config_resetstat()
    assert listing(store) == [NEW, OLD]
    assert sorted(store.keys("archive")) == archive_lists != []
    assert_archives_are_found_by_scope(store)
    assert "cmdstat_scan" not in client.info("commandstats")
