"""The tests that every store must pass, for use with pytest. See docs/writing-a-store.md."""

import string
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from unittest import SkipTest

from turnkeep._utils.checks import MAX_MESSAGE_BYTES
from turnkeep.stores import NO_LOG, Batch, Head, Listed, ListingStore, ReplacingStore, Store

__all__ = ["StoreConformance"]

_HOUR = 3600.0


class StoreConformance:
    """Subclass it as `TestSomething`, with a fixture named `store` that gives an empty store.

    The tests of `replace` and `recent` are skipped for a store that does not have that method.
    """

    largest_record = MAX_MESSAGE_BYTES
    """In bytes. Lower it for a back end with a limit of its own."""
    longest_batch = 100_001
    """In records."""

    def test_a_log_that_was_never_written_is_empty(self, store: Store) -> None:
        store.delete("log")
        _expect(_read(store, "log"), (NO_LOG, []))
        _expect(_read(store, "log", -5), (NO_LOG, []))
        _expect(list(store.keys()), [])
        _expect(store.prune(), 0)

    def test_batches_are_kept_in_order(self, store: Store) -> None:
        first = _batch(NO_LOG, b"a", b"b")
        head = _append(store, "log", first)
        _expect(head, Head(first.token, 2, None))
        head = _append(store, "log", _batch(head, b"a"))
        _expect(head, Head(first.token, 3, None))
        _expect(_read(store, "log"), (head, [b"a", b"b", b"a"]))

    def test_a_batch_that_need_not_be_durable_is_read_like_any(self, store: Store) -> None:
        head = _append(store, "log", _batch(NO_LOG, b"a")._replace(durable=False))
        _expect(_read(store, "log"), (head, [b"a"]))

    def test_records_are_any_bytes(self, store: Store) -> None:
        records = [b"", b"\0", bytes(range(256)), b"\r\n", b"\\x00", b"NULL", b"1", b"{}", b""]
        head = _append(store, "log", _batch(NO_LOG, *records))
        _expect(_read(store, "log"), (head, records))

    def test_a_range_is_read_like_a_slice(self, store: Store) -> None:
        records = [b"%d" % n for n in range(5)]
        head = _append(store, "log", _batch(NO_LOG, *records))
        ranges = [(a, b) for a in (0, 2, 5, 2**40) for b in (None, 0, 1, 3, 5, 2**40)]
        for start, stop in [*ranges, (-1, None), (-5, None), (-(2**40), None)]:
            _expect(_read(store, "log", start, stop), (head, records[start:stop]))

    def test_a_batch_of_many_records_is_stored_whole(self, store: Store) -> None:
        records = [b"%d" % n for n in range(self.longest_batch)]
        head = _append(store, "log", _batch(NO_LOG, *records))
        _expect(_read(store, "log"), (head, records))

    def test_the_largest_record_is_stored_whole(self, store: Store) -> None:
        record = bytes(range(256)) * (self.largest_record // 256)
        _append(store, "log", _batch(NO_LOG, record))
        _expect(list(store.read("log").records) == [record], True)

    def test_a_writer_that_is_behind_appends_at_the_end(self, store: Store) -> None:
        seen = _append(store, "log", _batch(NO_LOG, b"a"))
        _append(store, "log", _batch(seen, b"b"))
        head = _append(store, "log", _batch(seen, b"c"))
        _expect(_read(store, "log"), (head, [b"a", b"b", b"c"]))

    def test_a_batch_for_another_generation_is_refused(self, store: Store) -> None:
        old = _append(store, "log", _batch(NO_LOG, b"old"))
        _expect(store.append("log", _batch(NO_LOG, b"refused")), None)
        store.delete("log")
        _expect(store.append("log", _batch(old, b"refused")), None)
        _expect(_read(store, "log"), (NO_LOG, []))
        new = _append(store, "log", _batch(NO_LOG, b"new"))
        _expect(store.append("log", _batch(old, b"refused", ttl=_HOUR)), None)
        _expect(_read(store, "log"), (new, [b"new"]))

    def test_a_batch_sent_again_is_stored_once(self, store: Store) -> None:
        first = _batch(NO_LOG, b"a", b"b")
        began = _append(store, "log", first)
        _expect(store.append("log", first), began)
        second = _batch(began, b"d", b"e")
        _append(store, "log", _batch(began, b"c"))
        middle = _append(store, "log", second)
        end = _append(store, "log", _batch(middle, b"f"))
        _expect(store.append("log", first), began)
        _expect(store.append("log", second), middle)
        _expect(_read(store, "log"), (end, [b"a", b"b", b"c", b"d", b"e", b"f"]))

    def test_deleting_a_log_leaves_the_others(self, store: Store) -> None:
        kept = _append(store, "log:kept", _batch(NO_LOG, b"kept"))
        _append(store, "log", _batch(NO_LOG, b"gone"))
        store.delete("log")
        _expect(_read(store, "log"), (NO_LOG, []))
        _expect(_read(store, "log:kept"), (kept, [b"kept"]))
        _expect(list(store.keys()), ["log:kept"])

    def test_keys_of_any_characters_and_length_stay_apart(self, store: Store) -> None:
        long = "k" * 100_000
        keys = [*f" {string.punctuation}", "..", "a", "A", "a ", "a/b", "a%2Fb", "a%", "a_", "a*"]
        keys += ["{}", "}{a}", "[a]", "a\\", "a?b#c", long, long + "a", long + "b", long[:400]]
        for key in keys:
            _append(store, key, _batch(NO_LOG, key.encode()))
        for key in keys:
            _expect(list(store.read(key).records), [key.encode()])
        for prefix in ["", "a", "a%", "a_", "a*", "a\\", "[", "?", "~", "b", "k", long, long + "b"]:
            _expect(sorted(store.keys(prefix)), sorted(k for k in keys if k.startswith(prefix)))

    def test_an_append_sets_keeps_or_lifts_the_expiry(self, store: Store) -> None:
        head = _append(store, "log", _batch(NO_LOG, b"a", ttl=_HOUR))
        _expect(_hours_left(head), 1)
        _expect(store.read("log").head, head)
        kept = _append(store, "log", _batch(head, b"b", ttl=5 * _HOUR, renews=False))
        _expect(kept.expires_at, head.expires_at)
        _expect(_hours_left(_append(store, "log", _batch(head, b"c", ttl=2 * _HOUR))), 2)
        _expect(_append(store, "log", _batch(head, b"d")).expires_at, None)

    def test_an_expired_log_is_like_one_that_never_was(self, store: Store) -> None:
        _append(
            store, "lifted", _batch(_append(store, "lifted", _batch(NO_LOG, b"a", ttl=2)), b"b")
        )
        _append(store, "unread", _batch(NO_LOG, b"old", ttl=1))
        old = _append(store, "log", _batch(NO_LOG, b"old", ttl=2))
        _expect(_read(store, "log"), (old, [b"old"]))
        time.sleep(2.1)
        _expect(_read(store, "log"), (NO_LOG, []))
        _expect(list(store.keys()), ["lifted"])
        _expect(store.append("log", _batch(old, b"refused")), None)
        new = _append(store, "log", _batch(NO_LOG, b"new"))
        _expect(store.prune() <= 1, True)  # the store may have removed "unread" by itself
        _expect(store.prune(), 0)
        _expect(_read(store, "log"), (new, [b"new"]))
        _expect(list(store.read("lifted").records), [b"a", b"b"])

    def test_only_one_of_many_writers_begins_a_log(self, store: Store) -> None:
        batches = [_batch(NO_LOG, b"%d" % n) for n in range(8)]
        with ThreadPoolExecutor(8) as threads:
            heads = list(threads.map(store.append, ["log"] * 8, batches))
        begun = [(head, batch.records) for head, batch in zip(heads, batches, strict=True) if head]
        _expect(begun, [_read(store, "log")])

    def test_threads_lose_double_and_split_nothing(self, store: Store) -> None:
        seen = _append(store, "log", _batch(NO_LOG, b"start"))

        def write(n: int) -> int:
            length = _append(store, "log", _batch(seen, b"%d<" % n, b"%d>" % n)).length
            head, records = _read(store, "log")
            _expect(len(records), head.length)
            return length

        with ThreadPoolExecutor(8) as threads:
            ends = list(threads.map(write, range(80)))
        _, records = _read(store, "log")
        _expect(len(records), 161)
        for n, end in enumerate(ends):
            _expect(records[end - 2 : end], [b"%d<" % n, b"%d>" % n])

    def test_records_are_replaced_in_place(self, store: Store) -> None:
        replacing = _replacing(store)
        other = _append(store, "other", _batch(NO_LOG, b"a", b"b"))
        batch = _batch(NO_LOG, b"a", b"b", b"c", ttl=_HOUR)
        head = _append(store, "log", batch)
        long = bytes(range(256)) * 100
        _expect(replacing.replace("log", head.generation, {2: long, 0: b""}), True)
        _expect(replacing.replace("log", head.generation, {}), True)
        _expect(store.append("log", batch), head)  # sent again, it brings nothing back
        _expect(_read(store, "log"), (head, [b"", b"b", long]))
        _expect(_read(store, "other"), (other, [b"a", b"b"]))

    def test_a_replacement_for_another_log_changes_nothing(self, store: Store) -> None:
        replacing = _replacing(store)
        _expect(replacing.replace("log", "", {}), False)
        old = _append(store, "log", _batch(NO_LOG, b"old"))
        store.delete("log")
        _expect(replacing.replace("log", old.generation, {0: b"refused"}), False)
        _expect(list(store.keys()), [])
        new = _append(store, "log", _batch(NO_LOG, b"new"))
        _expect(replacing.replace("log", old.generation, {0: b"refused"}), False)
        for outside in -1, 1, 2**40:
            changes = {0: b"refused", outside: b"refused"}
            _expect(replacing.replace("log", new.generation, changes), False)
        _expect(_read(store, "log"), (new, [b"new"]))

    def test_many_records_are_replaced_at_once(self, store: Store) -> None:
        replacing = _replacing(store)
        head = _append(store, "log", _batch(NO_LOG, *[b"old"] * 10_000))
        records = [b"%d" % n for n in range(10_000)]
        _expect(replacing.replace("log", head.generation, dict(enumerate(records))), True)
        _expect(_read(store, "log"), (head, records))

    def test_replacing_is_atomic_and_loses_no_append(self, store: Store) -> None:
        replacing = _replacing(store)
        seen = _append(store, "log", _batch(NO_LOG, b"", b""))

        def work(n: int) -> None:
            _append(store, "log", _batch(seen, b"%d" % n))
            replacing.replace("log", seen.generation, {0: b"%d" % n, 1: b"%d" % n})
            first, second = store.read("log", 0, 2).records
            _expect(first, second)

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(20)))
        _expect(sorted(map(int, store.read("log", 2).records)), list(range(20)))

    def test_sessions_are_listed_by_their_last_renewal(self, store: Store) -> None:
        listing = _listing(store)
        _expect(listing.recent({}, None, None), [])
        a, b, c = (f"session/{name}/chat/user/u" for name in "abc")
        heads = {key: _append(store, key, _batch(NO_LOG, b"a")) for key in (b, a, c)}
        _append(store, b, _batch(heads[b], b"b"))
        _append(store, a, _batch(heads[a], b"b", renews=False))
        if isinstance(store, ReplacingStore):
            store.replace(a, heads[a].generation, {0: b"erased"})
        for scope in {}, {"user": "u"}:
            logs = listing.recent(scope, 10, None)
            _expect([log.key for log in logs], [b, c, a])
            _expect([round(((log.updated_at or 0) - time.time()) / _HOUR) for log in logs], [0] * 3)

    def test_a_scope_matches_every_scope_that_includes_it(self, store: Store) -> None:
        listing, long = _listing(store), "v" * 10_000
        keys = {
            "plain": "session/user/1",
            "one": "session/s/chat/user/1",
            "both": "session/s/chat/tenant/t/user/1",
            "other": "session/s/chat/tenant/t/user/10",
            "shifted": "session/s/chat/a/user/1/b",
            "escaped": "session/s/chat/a%2Fb/%C3%A9%20%25",
            "long": f"session/s/chat/user/{long}a",
        }
        for key in *keys.values(), "archived/s/chat/user/1":
            _append(store, key, _batch(NO_LOG, b"a"))
        cases: list[tuple[dict[str, str], list[str]]] = [
            ({}, list(keys)),
            ({"user": "1"}, ["one", "both"]),
            ({"tenant": "t"}, ["both", "other"]),
            ({"user": "1", "tenant": "t"}, ["both"]),
            ({"user": "1", "tenant": "none"}, []),
            ({"User": "1"}, []),
            ({"a/b": "\u00e9 %"}, ["escaped"]),
            ({"user": long + "a"}, ["long"]),
            ({"user": long + "b"}, []),
        ]
        for scope, names in cases:
            for limit in 10, 10**30, None:
                found = {log.key for log in listing.recent(scope, limit, None)}
                _expect(found, {keys[name] for name in names})

    def test_paging_neither_skips_nor_repeats(self, store: Store) -> None:
        listing = _listing(store)
        for n, name in enumerate("aZ_0bY~1cX"):  # those that never renew have no time, and tie
            _append(store, f"session/{name}/chat/user/u", _batch(NO_LOG, b"a", renews=n < 4))
        whole = listing.recent({}, None, None)
        _expect("".join(log.key.split("/")[1] for log in whole), "0_Za1XYbc~")
        for scope in {}, {"user": "u"}:
            paged: list[Listed] = []
            for _ in range(5):
                paged += listing.recent(scope, 3, paged[-1] if paged else None)
            _expect(paged, whole)
        store.delete(whole[2].key)
        _expect(listing.recent({"user": "u"}, None, whole[2]), whole[3:])

    def test_only_live_sessions_are_listed(self, store: Store) -> None:
        listing = _listing(store)
        names = "expired", "deleted", "renewed", "again"
        expired, deleted, renewed, again = (f"session/{name}/chat/user/u" for name in names)
        for key in expired, deleted, again:
            _append(store, key, _batch(NO_LOG, b"a", ttl=1))
        head = _append(store, renewed, _batch(NO_LOG, b"a", ttl=1))
        _append(store, renewed, _batch(head, b"b", ttl=_HOUR))
        store.delete(deleted)
        time.sleep(2.1)
        _append(store, again, _batch(NO_LOG, b"new"))
        for _ in range(2):
            for scope in {}, {"user": "u"}:
                _expect([log.key for log in listing.recent(scope, 10, None)], [again, renewed])
            store.prune()


def _replacing(store: Store) -> ReplacingStore:
    if not isinstance(store, ReplacingStore):
        raise SkipTest("the store has no `replace`")
    return store


def _listing(store: Store) -> ListingStore:
    if not isinstance(store, ListingStore):
        raise SkipTest("the store has no `recent`")
    return store


def _batch(after: Head, *records: bytes, ttl: float | None = None, renews: bool = True) -> Batch:
    return Batch(list(records), uuid.uuid4().hex, after, ttl, renews)


def _append(store: Store, key: str, batch: Batch) -> Head:
    head = store.append(key, batch)
    if head is None:
        raise AssertionError(f"the store refused a batch that came after {batch.after}")
    return head


def _read(
    store: Store, key: str, start: int = 0, stop: int | None = None
) -> tuple[Head, list[bytes]]:
    page = store.read(key, start, stop)
    return page.head, list(page.records)


def _hours_left(head: Head) -> int:
    return round(((head.expires_at or 0) - time.time()) / _HOUR)


def _expect(actual: object, expected: object) -> None:
    """pytest explains a bare `assert` only in test files."""
    if actual != expected:
        raise AssertionError(f"expected {expected!r:.500}\n     got {actual!r:.500}")
