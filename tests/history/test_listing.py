from datetime import UTC, datetime
from pathlib import Path

import pytest

import turnkeep
from tests.support.chat import calls, result, user
from tests.support.counting import Counting
from tests.support.logs import add
from turnkeep import (
    BufferMemory,
    CompactMemory,
    InputError,
    StoreError,
    delete_sessions,
    list_sessions,
)
from turnkeep.stores import InMemoryStore, Listed, open_store


def three_of_one_user_and_one_of_another(store):
    for name, owner in [("a", "u7"), ("b", "u7"), ("c", "u8"), ("d", "u7"), ("a", "u7")]:
        memory = BufferMemory(name, store=store, scope={"tenant": "acme", "user": owner})
        memory.add(user("Hi"))
        memory.annotate(title=f"About {name}")


def test_sessions_are_listed_by_part_of_a_scope_most_recent_first(any_store):
    three_of_one_user_and_one_of_another(any_store)
    page = list_sessions(any_store, scope={"user": "u7"}, limit=2)
    page += list_sessions(any_store, scope={"user": "u7"}, before=page[-1])
    assert [(each.session_id, each.messages, each.metadata["title"]) for each in page] == [
        ("a", 2, "About a"),
        ("d", 1, "About d"),
        ("b", 1, "About b"),
    ]
    assert (page[0].key, page[0].scope) == ("buffer_memory", {"tenant": "acme", "user": "u7"})
    assert len(list_sessions(any_store)) == 4


def test_deleting_by_scope_takes_archives_and_spares_other_users(any_store, tmp_path):
    three_of_one_user_and_one_of_another(any_store)
    archiving = CompactMemory("e", store=any_store, scope={"user": "u7"}, archive=tmp_path / "a")
    archiving.add(user("Read it"), calls("a"), result("a", "a line\n" * 1000))
    assert delete_sessions(any_store, scope={"user": "u7"}) == 4
    assert [each.session_id for each in list_sessions(any_store)] == ["c"]
    assert archiving.view() == []
    assert list(Path(tmp_path, "a").iterdir()) == []


async def test_a_store_with_only_the_five_methods_is_listed_too():
    store = Counting(InMemoryStore())
    three_of_one_user_and_one_of_another(store)
    assert len(await turnkeep.alist_sessions(store, scope={"user": "u7"})) == 3
    assert await turnkeep.adelete_sessions(store, scope={"tenant": "acme"}) == 4


@pytest.mark.parametrize("scope", [{}, None])
def test_an_empty_scope_deletes_nothing(scope):
    with pytest.raises(InputError, match="must not be empty"):
        delete_sessions(InMemoryStore(), scope=scope)


def test_deleting_from_a_file_that_holds_no_sessions_is_an_error(tmp_path):
    (tmp_path / "empty.db").touch()
    for path in tmp_path / "chta.db", tmp_path / "empty.db":
        assert list_sessions(path, scope={"user": "u7"}) == []
        with pytest.raises(StoreError, match=f"there is no store at .*{path.name}"):
            delete_sessions(path, scope={"user": "u7"})
    assert [path.name for path in tmp_path.iterdir()] == ["empty.db"]


def test_a_time_that_has_been_a_datetime_marks_the_same_place(any_store):
    store = open_store(any_store)
    for n in range(12):
        add(store, b"a", key=f"session/{n}/chat/user/u")
    logs = store.recent({"user": "u"}, None, None)
    for log, following in zip(logs, [*logs[1:], None], strict=True):
        before = Listed(log.key, datetime.fromtimestamp(log.updated_at, UTC).timestamp())
        assert next(iter(store.recent({"user": "u"}, 1, before)), None) == following


def test_a_read_that_fails_once_is_an_error_and_only_damage_is_listed_as_unreadable():
    faults = []

    class Restarting(InMemoryStore):
        def read(self, *arguments):
            if faults:
                raise faults.pop()
            return super().read(*arguments)

    store = Restarting()
    BufferMemory("s", store=store).add(user("Hi"))
    faults.append(StoreError("connection failed"))
    with pytest.raises(StoreError, match="connection failed"):
        list_sessions(store)
    assert [(each.messages, each.unreadable) for each in list_sessions(store)] == [(1, False)]
    [key] = store.keys("session/")
    store.replace(key, store.read(key).head.generation, {1: b"junk"})
    assert [each.unreadable for each in list_sessions(store)] == [True]


def add_users(store, users, archive):
    for number in users:
        memory = CompactMemory(
            "s",
            store=store,
            scope={"user": number},
            archive=archive,
            embedder=lambda texts: [[1.0, len(text)] for text in texts],
        )
        memory.add(user("I live in Porto."), calls("a"), result("a", "a line\n" * 1000))
        memory.flush()


def test_deleting_a_user_reads_no_other_users_logs(tmp_path):
    keys = []

    class Watched(InMemoryStore):
        def read(self, key, *span):
            keys.append(key)
            return super().read(key, *span)

    add_users(store := Watched(), range(10), tmp_path)
    keys.clear()
    assert delete_sessions(store, scope={"user": 7}) == 1
    assert keys and all(key.endswith("/user/7") for key in keys)
    assert not [key for key in store.keys("") if key.endswith("/user/7")]


def test_deleting_a_user_does_not_scan_redis(redis_server, redis_url, tmp_path):
    add_users(redis_url, range(3), tmp_path)
    list_sessions(redis_url, scope={"user": 0})
    client = redis_server.client()
    client.config_resetstat()
    assert delete_sessions(redis_url, scope={"user": 1}) == 1
    assert "cmdstat_scan" not in client.info("commandstats")
