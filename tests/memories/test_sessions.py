"""Addresses, expiry, restarts, past views and settings, for every memory."""

import asyncio
import copy
import gc
import subprocess
import sys
import threading
import time
import tracemalloc
from datetime import timedelta

import pytest

from tests.support.chat import assistant, dicts, feed, small_talk, system, user
from tests.support.counting import Counting
from turnkeep import (
    BufferMemory,
    CompactMemory,
    InputError,
    StoreError,
    TurnMemory,
    WindowMemory,
    service_scope,
)
from turnkeep.stores import InMemoryStore, SQLiteStore


def test_generated_sessions_differ_and_go_with_their_object(make_memory):
    first, second = make_memory(), make_memory()
    first.add(user("hi"))
    session_id = first.session_id
    assert second.transcript() == []
    assert len(make_memory(session_id).transcript()) == 1
    del first
    gc.collect()
    assert make_memory(session_id).transcript() == []


def test_the_store_comes_from_the_environment(make_memory, tmp_path, monkeypatch):
    monkeypatch.setenv("TURNKEEP_STORE", str(tmp_path / "chat.db"))
    session_id = feed(make_memory(), [user("hi")]).session_id
    gc.collect()
    assert len(make_memory(session_id, store=SQLiteStore(tmp_path / "chat.db")).view()) == 1


def test_keys_and_scopes_never_see_each_other(make_memory, memory_store):
    places = [{}, {"key": "other"}, {"scope": {"a": "b/c"}}, {"scope": {"a/b": "c"}}]
    memories = [make_memory("s", store=memory_store, **place) for place in places]
    for number, memory in enumerate(memories):
        memory.add(user(str(number)))
    memories[0].clear()
    assert [memory.text() for memory in memories] == ["", "user: 1", "user: 2", "user: 3"]


def test_spellings_of_one_service_share_a_scope():
    address = "0xAbC0000000000000000000000000000000000Def"
    assert service_scope(1, address, "7") == service_scope("1", address.lower(), 7)
    assert service_scope(1, address, 7) != service_scope(1, address, 8)
    assert service_scope("solana", "So1a", 7) != service_scope("solana", "so1a", 7)


@pytest.mark.parametrize("ttl", [100, timedelta(seconds=100)])
def test_only_a_message_renews_the_ttl(make_memory, clock, tmp_path, ttl):
    memory = make_memory("s", store=tmp_path / "chat.db", ttl=ttl)
    for message in small_talk(20):
        clock.advance(90)
        memory.add(message)
    assert memory.stats().expires_at.timestamp() == pytest.approx(time.time() + 100, abs=30)
    clock.advance(60)
    assert len(memory.transcript()) == 40
    if isinstance(memory, CompactMemory):
        memory.expand(memory.search("garden")[0].ref)
    clock.advance(41)
    assert (memory.view(), memory.transcript(), memory.search("garden")) == ([], [], [])
    memory.add(user("anew"))
    assert (memory.text(), memory.stats().folds) == ("user: anew", 0)


def test_order_comes_from_the_log_and_not_the_clock(make_memory, any_store, clock):
    memory, chat = make_memory("s", store=any_store), list(small_talk(3))
    for message in chat:
        clock.advance(-1000)
        memory.add(message)
    assert dicts(memory.transcript()) == chat


def test_a_restart_begins_views_anew_and_keeps_the_transcript(make_memory):
    chat = [system("old rules"), *small_talk(30)]
    memory = feed(make_memory(), chat)
    memory.restart(user("fresh"))
    assert dicts(memory.view()) == [user("fresh")]
    assert dicts(memory.transcript()) == [*chat, user("fresh")]
    memory.restart()
    assert memory.view() == []


def test_a_past_view_is_as_it_was_whatever_the_settings_are_now(make_memory):
    memory, views = make_memory(), [[]]
    for message in small_talk(25):
        memory.add(message)
        views.append(memory.view())
    later = CompactMemory(memory.session_id, key=memory.key, max_tokens=5000)
    later.restart(user("much later"))
    assert [later.view(at=count) for count in range(51)] == views
    with pytest.raises(InputError, match="has 51 messages"):
        later.view(at=52)


def test_stats(make_memory):
    memory = feed(make_memory(), small_talk(30))
    stats = memory.stats()
    assert (stats.messages, stats.view_messages) == (60, len(memory.view()))
    assert 0 < stats.view_tokens < stats.tokens
    assert bool(stats.folds) == isinstance(memory, CompactMemory)
    memory.clear()
    assert (memory.stats().messages, memory.stats().tokens) == (0, 0)


def test_a_copy_goes_on_with_the_same_session(make_memory):
    memory = make_memory()
    copy.deepcopy(memory).add(user("hi"))
    assert memory.text() == "user: hi"


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        *((BufferMemory, {"pairs": bad}) for bad in (0, 1.5, "3", True)),
        *((WindowMemory, {"ttl": bad}) for bad in (0, -1, "1h", float("nan"), float("inf"))),
        *((TurnMemory, bad) for bad in ({"turns": 0}, {"chars_per_turn": -1})),
        *((BufferMemory, {"session_id": bad}) for bad in ("", 1.5, "x" * 1025)),
        *(
            (BufferMemory, {"scope": bad})
            for bad in ("tenant", {"a": None}, dict.fromkeys(range(33), 1))
        ),
        *((BufferMemory, {"store": bad}) for bad in (5, "", "mongodb://127.0.0.1")),
        (BufferMemory, {"key": ""}),
        (BufferMemory, {"redact": "yes"}),
        (CompactMemory, {"reserve": 100, "max_tokens": 100}),
        *(
            (CompactMemory, {field: bad})
            for field, bad in {
                "max_tokens": 0,
                "reserve": -1,
                "compress_at": 1.5,
                "min_messages": -1,
                "preserve_ratio": 0,
                "max_tool_chars": 0,
                "count_tokens": "no",
                "fallback_chars": 0,
                "tokenizer": "no-such-model",
                "summarizer": "gpt-4o",
                "summarizer_timeout": 0,
                "archive": "ftp://127.0.0.1/a",
            }.items()
        ),
    ],
)
def test_a_bad_setting_is_named(kind, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        kind(**setting)


def test_a_store_that_cannot_be_opened_is_named(make_memory, tmp_path):
    memory = make_memory("s", store=tmp_path / "missing" / "chat.db")
    for operation in (memory.view, lambda: memory.add(user("hi"))):
        with pytest.raises(StoreError, match=r"missing does not exist"):
            operation()


async def test_async_twins_do_the_same_and_leave_the_loop_free(make_memory):
    loop, waits = asyncio.get_running_loop(), []

    class SlowStore(InMemoryStore):
        def prune(self):  # every operation passes through here
            released = threading.Event()
            loop.call_soon_threadsafe(released.set)
            waits.append(released.wait(2))
            return 0

    memory, reference = make_memory(store=SlowStore()), feed(make_memory(), small_talk(15))
    for message in small_talk(15):
        await memory.aadd(message)
    assert await memory.aview() == reference.view()
    assert await memory.atext() == reference.text()
    assert await memory.asearch("garden") == reference.search("garden")
    assert (await memory.astats()).tokens == reference.stats().tokens
    await memory.arestart(assistant("again"))
    assert len(await memory.atranscript()) == 31
    await memory.aclear()
    assert await memory.aview() == []
    assert all(waits)


def test_a_new_object_for_each_request_leaks_nothing(make_memory, tmp_path, small_caches):
    def serve(sessions):
        for session in sessions:
            memory = make_memory(session, store=tmp_path / "chat.db")
            memory.add(user("hi"), assistant("hello"))
            memory.view()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], threading.active_count()

    serve([0])
    tracemalloc.start()
    try:
        (before, threads), (after, threads_after) = serve(range(400)), serve(range(400, 900))
    finally:
        tracemalloc.stop()
    assert after < 1.3 * before  # the caches are full by then
    assert threads_after <= threads


def test_importing_turnkeep_loads_nothing_heavy():
    code = "import sys, turnkeep; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = ("langchain", "llama_index", "tiktoken", "rich", "click", "asyncio", "sqlite3", "redis")
    assert "turnkeep" in loaded
    assert [name for name in loaded if name.startswith(heavy)] == []


@pytest.mark.parametrize("has_seen_it", [False, True])
def test_a_worker_without_a_ttl_renews_the_sessions_own(clock, has_seen_it):
    store = InMemoryStore()
    other = BufferMemory("s", store=Counting(store))
    if has_seen_it:  # while it had no ttl
        other.add(user("Hello"))
    BufferMemory("s", store=store, ttl=100).add(user("Private"))
    for _ in range(2):
        clock.advance(90)
        other.add(assistant("Your parcel has shipped."))
    assert other.transcript()[has_seen_it].text == "Private"
    clock.advance(101)
    assert other.transcript() == []


def test_a_ttl_of_false_removes_the_expiry(make_memory, clock):
    make_memory("s", store=(store := InMemoryStore()), ttl=100).add(user("Hello"))
    make_memory("s", store=store, ttl=False).add(user("Keep this"))
    make_memory("s", store=store, ttl=None).add(user("And this"))
    clock.advance(10_000)
    assert len(make_memory("s", store=store).transcript()) == 3
