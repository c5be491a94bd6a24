"""Slow stores and summarizers hold up only their own callers. Events decide, never a clock."""

import asyncio
import threading

import pytest

from tests.support.chat import assistant, dicts, digest_of, small_talk, user
from tests.support.counting import Counting
from turnkeep import BufferMemory, CompactMemory, InputError, StoreError
from turnkeep.stores import InMemoryStore


async def test_a_stalled_store_holds_all_callers_at_once_and_none_of_the_loops_threads():
    arrived, released = threading.Semaphore(0), threading.Event()

    class Stalled(InMemoryStore):
        def read(self, *arguments):
            arrived.release()
            released.wait(60)
            raise StoreError("timeout")

    store = Stalled()
    views = asyncio.gather(
        *(BufferMemory(n, store=store).aview() for n in range(60)), return_exceptions=True
    )
    try:
        assert await asyncio.to_thread(lambda: all(arrived.acquire(timeout=30) for _ in range(60)))
    finally:
        released.set()
    assert {type(error) for error in await views} == {StoreError}


def test_an_async_summarizer_that_blocks_times_out_and_touches_no_other_session(caplog):
    released = threading.Event()

    async def blocking(request):
        released.wait(60)

    async def healthy(request):
        return "Healthy prose."

    try:
        CompactMemory(max_tokens=1000, summarizer=blocking, summarizer_timeout=0.2).add(
            *small_talk(25)
        )
        assert "timed out" in caplog.text
        other = CompactMemory(max_tokens=1000, summarizer=healthy)
        other.add(*small_talk(25))
        assert "Healthy prose." in digest_of(other)
    finally:
        released.set()


@pytest.mark.parametrize("is_async", [False, True])
def test_a_summarizer_may_add_to_another_summarizing_memory(is_async):
    async def inner_summary(request):
        return "Inner."

    async def outer_summary(request):
        inner.add(*small_talk(25))
        return "Outer."

    inner = CompactMemory(max_tokens=1000, summarizer=inner_summary)
    outer = CompactMemory(max_tokens=1000, summarizer=outer_summary)
    asyncio.run(outer.aadd(*small_talk(25))) if is_async else outer.add(*small_talk(25))
    assert "Inner." in digest_of(inner)
    assert "Outer." in digest_of(outer)


async def test_a_fold_is_stored_even_if_its_add_was_cancelled():
    started, released, folded = asyncio.Event(), asyncio.Event(), threading.Event()

    async def summarize(request):
        started.set()
        await released.wait()
        return "Prose."

    memory = CompactMemory(max_tokens=1000, summarizer=summarize, on_fold=lambda _: folded.set())
    adding = asyncio.create_task(memory.aadd(*small_talk(25)))
    await started.wait()
    adding.cancel()
    released.set()
    assert await asyncio.to_thread(folded.wait, 30)
    assert "Prose." in digest_of(memory)


@pytest.mark.parametrize("lands", ["before the retry", "during the retry", "never"])
def test_a_retry_with_an_idempotency_key_stores_once(make_memory, lands):
    class Unreliable(InMemoryStore):
        fails, late = False, None

        def append(self, key, batch):
            if self.fails:
                self.fails = False
                if lands == "before the retry":
                    super().append(key, batch)
                self.late = batch if lands == "during the retry" else None
                raise StoreError("timeout")
            if self.late:
                super().append(key, self.late)
            return super().append(key, batch)

    memory = make_memory("s", store=(store := Unreliable()))
    memory.add(user("Hello"), assistant("Hi"), idempotency_key="first")
    store.fails, turn = True, [user("Pay the invoice"), assistant("Paid")]
    with pytest.raises(StoreError):
        memory.add(*turn, idempotency_key="request-7")
    refs = memory.add(*turn, idempotency_key="request-7")
    assert memory.add(*turn, idempotency_key="request-7") == refs
    assert dicts(memory.transcript()[2:]) == turn
    assert [item.ref for item in memory.history(2)] == refs


def test_a_key_lasts_for_500_keyed_adds_in_any_process():
    memory = BufferMemory("s", store=(store := InMemoryStore()))
    refs = [memory.add(user(f"Number {n}"), idempotency_key=str(n)) for n in range(900)]
    other = BufferMemory("s", store=Counting(store))
    for n in range(400, 900, 7):
        assert other.add(user(f"Number {n}"), idempotency_key=str(n)) == refs[n]
    assert other.stats().messages == 900


@pytest.mark.parametrize("lands", ["before", "during"])
def test_a_key_that_was_used_for_other_messages_is_refused(lands):
    class Racing(InMemoryStore):
        rivals = []  # noqa: RUF012

        def append(self, key, batch):
            if self.rivals:
                self.rivals.pop()()
            return super().append(key, batch)

    def ask():
        BufferMemory("s", store=store).add(user("Where is my order?"), idempotency_key="request-7")

    memory = BufferMemory("s", store=(store := Racing()))
    memory.add(user("Hello"))
    ask() if lands == "before" else store.rivals.append(ask)
    with pytest.raises(InputError, match="other messages"):
        memory.add(assistant("It ships today."), idempotency_key="request-7")
    assert [each.text for each in memory.view()] == ["Hello", "Where is my order?"]
