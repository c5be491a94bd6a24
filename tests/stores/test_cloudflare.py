import json
import time
import traceback
from contextlib import contextmanager, nullcontext, suppress
from types import SimpleNamespace

import pytest

from tests.support.chat import user
from tests.support.logs import add, batch, fails, records
from tests.support.servers import PASSWORD
from turnkeep import BufferMemory, stores
from turnkeep.errors import InputError, StoreError
from turnkeep.stores import NO_LOG, cloudflare


@pytest.fixture
def store(kv_url):
    return stores.CloudflareKVStore(kv_url, timeout=3)


@pytest.fixture
def kv(kv_server, kv_url):
    """The namespace, seen past the store."""

    class Namespace:
        def call(self, method, path, **options):
            return kv_server.call(method, f"/{kv_url.rpartition('/')[2]}/{path}", **options)

        def misbehave(self, **faults):
            self.call("PUT", "faults", json=faults)

        def calls_since_last_asked(self):
            return self.call("GET", "faults").json()["result"]

        def listing(self):
            return self.call("GET", "keys").json()["result"]

    return Namespace()


@contextmanager
def another_process():
    """One that knows nothing of what this one wrote."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cloudflare, "_own_writes", cloudflare._OwnWrites())
        yield


def test_a_turn_is_five_calls_and_three_more_with_a_checkpoint(kv_url, kv):
    turns = []
    for _ in range(40):
        memory = BufferMemory("s", store=kv_url)
        memory.add({"role": "user", "content": "Hi"})
        memory.view()
        memory.add({"role": "assistant", "content": "Hello"})
        turns.append(kv.calls_since_last_asked())
    longer = [calls for calls in turns[1:] if calls != ["GET", "PUT", "GET", "GET", "PUT"]]
    assert [sorted(calls) for calls in longer] == [["GET"] * 5 + ["PUT"] * 3] * 2


def test_writes_within_a_second_wait_their_turn(store, kv):
    kv.misbehave(one_write_a_second=True)
    for record in b"a", b"b", b"c":
        add(store, record)
    assert kv.calls_since_last_asked().count("PUT") <= 5
    with another_process():
        assert records(store) == [b"a", b"b", b"c"]


@pytest.mark.parametrize(("headers", "most_calls"), [({}, 4), ({"Retry-After": "300"}, 1)])
def test_a_429_that_lasts_is_an_error_after_few_calls(store, kv, headers, most_calls):
    head = add(store, b"a")
    kv.misbehave(status=429, headers=headers)
    kv.calls_since_last_asked()
    with fails("429"):
        store.append("log", batch(head, b"refused"))
    assert len(kv.calls_since_last_asked()) <= most_calls
    kv.misbehave()
    assert records(store) == [b"a"]


@pytest.mark.parametrize("status", [403, 404, 503])
def test_a_refusal_is_not_an_empty_log(store, kv, status):
    kv.misbehave(status=status)
    with fails(str(status)):
        store.read("log")


def test_a_missing_namespace_is_not_an_empty_log(kv_url):
    store = stores.CloudflareKVStore("cloudflare-kv://account/missing")
    for operation in store.read, store.delete, store.keys:
        with fails("namespace not found"):
            operation("log")


def test_a_wrong_token_is_named_as_the_cause_and_not_shown(kv_url):
    token = "hunter2"
    with fails("Authentication") as caught:
        stores.CloudflareKVStore(kv_url, token=token).read("log")
    assert token not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("token", ["", "two\nlines"])
def test_an_unusable_token_is_refused(kv_url, monkeypatch, token):
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", token)
    with pytest.raises(InputError, match="CLOUDFLARE_API_TOKEN"):
        stores.CloudflareKVStore(kv_url)


def test_a_corrected_token_is_used_by_the_next_memory(kv_url, monkeypatch):
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", "wrong")
    with fails("Authentication"):
        BufferMemory("s", store=kv_url).view()
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", PASSWORD)
    assert BufferMemory("s", store=kv_url).view() == []


def test_a_token_may_end_in_a_line_break(kv_url):
    assert records(stores.CloudflareKVStore(kv_url, token=PASSWORD + "\n")) == []


def test_a_ttl_under_a_minute_is_honoured_and_pruned(store, kv):
    add(store, b"short", ttl=0.2)
    add(store, b"long", key="kept", ttl=90)
    time.sleep(0.3)
    with another_process():
        assert (records(store), store.keys()) == ([], ["kept"])
        assert all(entry["expiration"] < time.time() + 92 for entry in kv.listing())
        assert store.prune() == 1
    assert [entry["name"] for entry in kv.listing()] == ["turnkeep:kept"]


@pytest.mark.parametrize("writes_behind", [1, 2, 100])
def test_a_stale_read_never_undoes_this_processes_writes(kv_url, store, kv, writes_behind):
    kv.misbehave(stale_by=writes_behind)
    add(store, b"cleared")
    add(store, b"cleared too")
    store.delete("log")
    assert (records(store), store.keys()) == ([], [])
    for record in b"a", b"b", b"c":
        add(stores.CloudflareKVStore(kv_url), record)
    assert (records(store), store.keys()) == ([b"a", b"b", b"c"], ["log"])
    kv.misbehave()
    with another_process():
        assert records(store) == [b"a", b"b", b"c"]


def test_processes_can_take_a_session_in_turn(store):
    add(store, b"a")
    with another_process():
        add(store, b"b")
    add(store, b"c")
    assert records(store) == [b"a", b"b", b"c"]


@pytest.mark.parametrize(("is_begun", "minutes"), [(True, 0), (False, 0), (True, 10)])
def test_a_writer_that_was_overwritten_is_told_once(store, kv, monkeypatch, is_begun, minutes):
    before = [b"a"] if is_begun else []
    for record in before:
        add(store, record)
    add(store, b"lost")
    kv.misbehave(stale_by=1)
    with another_process():
        store.append("log", batch(store.read("log").head, b"theirs"))
    kv.misbehave()
    later = time.monotonic() + minutes * 60
    clock = SimpleNamespace(time=time.time, monotonic=lambda: later)
    monkeypatch.setattr(cloudflare, "time", clock)

    assert store.keys() == ["log"]
    with fails("another process .* overwritten .* PostgreSQL"):
        add(store, b"refused")
    add(store, b"later")
    assert records(store) == [*before, b"theirs", b"later"]


@pytest.mark.parametrize("call", ["add", "view", "transcript"])
def test_an_overwrite_that_derived_work_finds_is_kept_for_the_next_call(store, kv, call):
    memory = BufferMemory("s", store=store)
    memory.add(user("First"))
    memory.add(user("Lost"))
    [key] = store.keys()
    kv.misbehave(stale_by=1)
    with another_process():
        head, (*_, first) = store.read(key)
        store.append(key, batch(head, first))
    kv.misbehave()
    with suppress(StoreError):  # as a checkpoint does
        store.append(key, batch(store.read(key).head, first)._replace(renews=False))
    with fails("overwritten"):
        memory.add(user("Refused")) if call == "add" else getattr(memory, call)()
    memory.add(user("Later"))
    assert [message.text for message in memory.transcript()] == [*["First"] * 3, "Later"]


def test_a_writer_does_not_bring_back_what_another_process_deleted(store, kv):
    head = add(store, b"private")
    with another_process():
        store.delete("log")
    assert b"private" not in kv.call("GET", "values/turnkeep:log").content
    assert kv.listing()[0]["expiration"] < time.time() + 302
    assert store.read("log").head == NO_LOG
    assert store.append("log", batch(head, b"refused")) is None


@pytest.mark.parametrize("by_another_process", [False, True])
def test_a_stale_read_never_brings_back_a_replaced_record(store, kv, by_another_process):
    head = add(store, b"private", b"kept")
    with another_process() if by_another_process else nullcontext():
        store.replace("log", head.generation, {0: b"erased"})
    assert records(store) == [b"erased", b"kept"]
    assert "private" not in repr(cloudflare._own_writes.values(store._kv.address))
    kv.misbehave(stale_by=1)
    add(store, b"later")
    kv.misbehave()
    assert records(store) == [b"erased", b"kept", b"later"]
    assert b"private" not in kv.call("GET", "values/turnkeep:log").content


def test_a_value_of_format_1_is_listed_and_continued(store, kv):
    key = "session/s/chat/user/u"
    header = {"format": 1, "key": key, "generation": "g", "expires_at": None, "sizes": [3]}
    value = json.dumps(header | {"batch_ends": {"g": 1}, "replaces": []}) + "\nold"
    kv.call("PUT", f"values/turnkeep:{key}", content=value)
    assert store.recent({"user": "u"}, 10, None) == [(key, None)]
    add(store, b"new", key=key)
    assert records(store, key) == [b"old", b"new"]


def test_listing_follows_the_cursor_past_an_empty_page(store, kv):
    for key in "abcde":
        add(store, b"x", key=key)
    kv.misbehave(empty_first_page=True, page_size=2)
    with another_process():
        assert sorted(store.keys()) == list("abcde")


def test_a_log_that_would_be_too_large_keeps_what_it_has(store):
    add(store, b"a")
    with fails("25 MiB"):
        add(store, bytes(25 * 1024 * 1024))
    assert records(store) == [b"a"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda value: value[:-1], "damaged"),
        (lambda value: b"<html>", "damaged"),
        (lambda value: value.replace(b'"format":2', b'"format":3'), "newer turnkeep"),
    ],
)
def test_a_value_that_cannot_be_read_is_an_error_until_deleted(store, kv, damage, cause):
    add(store, b"hello")
    path = "values/turnkeep:log"
    kv.call("PUT", path, content=damage(kv.call("GET", path).content))
    with fails(cause):
        add(store, b"refused")
    store.delete("log")
    assert records(store) == []


def test_miniflares_own_rest_routes_understand_the_store(kv_server, store, monkeypatch):
    """Those are written by Cloudflare, unlike the layer that the other tests go through."""
    route = "/cdn-cgi/explorer/api/storage/kv/namespaces/explorer"
    monkeypatch.setattr(store._kv, "address", kv_server.base_url + route)
    key = "a/b?c %2F"
    add(store, b"\0\xff", key=key, ttl=100)
    with another_process():
        assert (records(store, key), store.keys("a/")) == ([b"\0\xff"], [key])
        store.delete(key)
    assert records(store, key) == []
