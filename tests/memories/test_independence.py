"""What one memory object or caller does must not change what another gets."""

import subprocess
import sys

import pytest

from tests.support.chat import assistant, feed, small_talk, tokens, user
from turnkeep import BufferMemory, CompactMemory, Message, Text, integration
from turnkeep.stores import InMemoryStore


def test_the_latest_past_view_is_the_view_whoever_wrote_last():
    place = {"session_id": "s", "store": InMemoryStore()}
    short, long = BufferMemory(**place, pairs=1), BufferMemory(**place, pairs=9)
    feed(short, small_talk(3))
    long.add(user("Last"))
    assert short.view(at=7) == short.view() != long.view() == long.view(at=7)


def test_a_past_view_has_the_settings_of_the_writer_that_lost_a_race():
    store = InMemoryStore()

    class Elsewhere(InMemoryStore):  # another object, so it shares no cache
        append, read = store.append, store.read

    short, long = (
        BufferMemory("s", store=store, pairs=1),
        BufferMemory("s", store=Elsewhere(), pairs=9),
    )
    feed(short, small_talk(3))
    long.add(user("From elsewhere"), assistant("Seen"))
    short.add(user("Mine"))
    seen = short.view()
    long.add(assistant("Later"))
    assert long.view(at=9) == seen


def test_editing_a_message_changes_no_view(make_memory):
    memory = make_memory()
    given = Message(role="user", parts=(Text(text="Hi"),))
    memory.add(given, assistant("Hello") | {"annotations": []})
    before = [message.model_copy(deep=True) for message in memory.view()]
    for message in (given, *memory.view()):
        message.extra.setdefault("fields", {})["edited"] = True
        message.parts[0].extra["edited"] = True
    assert memory.view() == before


async def test_an_override_of_add_also_serves_aadd():
    class Shouting(CompactMemory):
        def add(self, *messages, stored_as=None):
            super().add(*(user(each["content"].upper()) for each in messages))

    memory = Shouting()
    await memory.aadd(user("one"))
    memory.add(user("two"))
    assert [message.text for message in memory.transcript()] == ["ONE", "TWO"]


def test_the_limits_of_one_call_do_not_stay():
    memory = CompactMemory(max_tokens=4000)
    memory.add(*small_talk(30))
    whole = memory.view()
    small = integration.view(memory, integration.Limits(window=500))
    assert tokens([item.message for item in small]) <= 500
    assert small[0].changes[0] == "digest"
    assert memory.view() == whole


def test_two_llamaindex_buffers_on_one_memory_keep_their_own_limits():
    adapter = pytest.importorskip("llama_index_turnkeep")
    memory = CompactMemory()
    small, large = (
        adapter.TurnkeepChatMemoryBuffer(memory, token_limit=limit) for limit in (500, 16_000)
    )
    memory.add(*small_talk(50))
    assert (small.token_limit, large.token_limit) == (500, 16_000)
    assert tokens([Message.from_openai(user(each.content)) for each in small.get()]) <= 500
    assert len(large.get()) == 100


def test_the_tools_are_described_when_python_strips_docstrings():
    code = (
        "from langchain_turnkeep import *; import turnkeep;"
        "print(TurnkeepMiddleware(lambda run: turnkeep.CompactMemory()).tools[1].description)"
    )
    assert "Search this" in subprocess.check_output([sys.executable, "-OO", "-c", code], text=True)
