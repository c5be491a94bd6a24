import gc
import re
import subprocess
import sys
import zlib
from contextlib import suppress
from operator import methodcaller
from types import FunctionType, ModuleType

import pytest

from tests.support.chat import (
    all_text,
    assert_valid,
    assistant,
    calls,
    feed,
    result,
    small_talk,
    tokens,
    user,
)
from tests.support.counting import Counting
from turnkeep import BufferMemory, CompactMemory, InputError, Message, StoreError
from turnkeep.formats import from_anthropic
from turnkeep.integration import MemoryTools
from turnkeep.stores import InMemoryStore, SQLiteStore, open_store

SECRET = "ZX-99417"

# Keeps the session open, and answers each line with all that it can see of it.
OTHER_PROCESS = """
import sys, turnkeep
memory = turnkeep.CompactMemory("s", store=sys.argv[1], max_tokens=800)
for _ in sys.stdin:
    print(ascii((memory.view(), memory.search("locker code"), memory.history(500))), flush=True)
"""


def stored_bytes(store):
    found = b""
    for key in store.keys():  # noqa: SIM118
        for record in store.read(key).records:
            with suppress(zlib.error):
                record = zlib.decompress(record)
            found += record
    return found


def echo(request):
    return f"The code is {SECRET}." if SECRET in request.prompt else "Small talk."


def with_a_secret(memory):
    """Returns the refs of a request and of a large result that hold it."""
    request, _, output, _ = memory.add(
        user(f"My locker code is {SECRET}"),
        calls("a"),
        result("a", f"locker code {SECRET} accepted\n" + "a line of the log\n" * 300),
        assistant("Noted."),
    )
    memory.annotate(request, copy=SECRET)
    memory.pin(output)
    memory.add(*small_talk(15))
    memory.unpin(output)
    memory.add(*small_talk(15), user("What was my locker code?"))
    return request, output


@pytest.mark.parametrize("kind", ["sqlite", "redis", "postgres", "kv"])
def test_the_text_is_nowhere_afterwards_while_another_process_uses_it(request, kind, tmp_path):
    url = request.getfixturevalue(f"{kind}_url")
    memory = CompactMemory("s", store=url, max_tokens=800, summarizer=echo, archive=tmp_path / "a")
    refs, pipe = with_a_secret(memory), subprocess.PIPE
    command = [sys.executable, "-c", OTHER_PROCESS, url]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as other:

        def seen_elsewhere():
            print(file=other.stdin, flush=True)
            return other.stdout.readline()

        assert SECRET in seen_elsewhere()
        assert SECRET.encode() in stored_bytes(open_store(url))
        for ref in refs:
            memory.erase(ref)
        seen = seen_elsewhere()
        assert "[Erased]" in seen
        assert SECRET not in seen
        assert SECRET.encode() not in stored_bytes(open_store(url))
        files = [path for path in tmp_path.rglob("*") if path.is_file()]
        assert [path for path in files if SECRET.encode() in path.read_bytes()] == []


def test_views_past_and_present_stay_valid_and_keep_the_rest(make_memory):
    memory = feed(make_memory(), [user("Order ORD-7731"), assistant("Noted.")])
    refs = with_a_secret(memory)
    for ref in refs:
        memory.erase(ref)
    for at in range(1, len(memory.transcript()) + 1):
        view = memory.view(at=at)
        assert SECRET not in all_text(view)
        assert_valid(view, cut=True)
    assert [item.ref for item in memory.history(100) if item.erased] == list(refs)
    with pytest.raises(InputError, match="erased"):
        memory.pin(refs[0])


def test_the_digest_is_made_again_without_it():
    memory = CompactMemory(max_tokens=1000, summarizer=echo)
    feed(memory, [user("Order ORD-7731"), assistant("Noted."), *small_talk(20)])
    [ref] = memory.add(user(f"My code is {SECRET}"))
    feed(memory, small_talk(30))
    assert SECRET in all_text(memory.view())
    memory.erase(ref)
    assert SECRET not in all_text(memory.view())
    assert "ORD-7731" in all_text(memory.view())
    assert "Small talk." in all_text(memory.view())
    assert tokens(memory.view()) <= 1000


def test_a_rewind_does_not_bring_back_a_digest_that_quoted_it():
    memory = CompactMemory(max_tokens=500)
    [secret] = memory.add(user(f"My code is {SECRET}"))
    later = feed(memory, small_talk(30)).history(1)[0].ref
    memory.erase(secret)
    memory.rewind(later)
    assert SECRET not in all_text(memory.view())
    assert tokens(memory.view()) <= 500


@pytest.mark.parametrize("moment", ["while it summarises", "as it appends"])
def test_a_fold_that_raced_with_it_does_not_bring_it_back(moment):
    class Racing(InMemoryStore):
        def append(self, key, batch):
            if moment == "as it appends" and not batch.renews:
                erase_once()
            return super().append(key, batch)

    def erase_once():
        if refs:
            BufferMemory("s", store=store, key=memory.key).erase(refs.pop())

    def summarize(request):
        if moment == "while it summarises":
            erase_once()
        return echo(request)

    store = Racing()
    memory = CompactMemory("s", store=store, max_tokens=1000, summarizer=summarize)
    refs = memory.add(user(f"My code is {SECRET}"))
    memory.add(*small_talk(25))
    assert refs == []
    assert SECRET not in all_text(memory.view())
    assert SECRET.encode() not in stored_bytes(store)


@pytest.mark.parametrize("failing_call", range(1, 4))
def test_one_that_is_cut_short_is_finished_by_running_it_again(failing_call, tmp_path):
    class Failing(SQLiteStore):
        calls_left = -1

        def replace(self, *arguments):
            self.count()
            return super().replace(*arguments)

        def append(self, *arguments):
            self.count()
            return super().append(*arguments)

        def count(self):
            self.calls_left -= 1
            if not self.calls_left:
                raise StoreError("the power went")

    store = Failing(tmp_path / "chat.db")
    memory = CompactMemory("s", store=store, max_tokens=800, archive=tmp_path / "a")
    request, output = with_a_secret(memory)
    memory.erase(request)
    store.calls_left = failing_call
    with pytest.raises(StoreError, match="power"):
        memory.erase(output)
    assert memory.view()
    memory.erase(output)
    assert SECRET.encode() not in stored_bytes(store)
    assert [path for path in (tmp_path / "a").rglob("*") if path.is_file()] == []


def test_live_text_and_an_abandoned_message_go_too(make_memory):
    memory = make_memory()
    [abandoned] = memory.add(user(f"First try {SECRET}"))
    memory.rewind(abandoned)
    [live] = memory.add(user(f"My code is {SECRET}"), stored_as="[A code]")
    make_memory(memory.session_id).erase(f"{abandoned}-{live}")
    assert SECRET not in all_text(memory.view() + memory.transcript())


def test_a_store_that_cannot_replace_records_says_so(make_memory):
    memory = make_memory("s", store=Counting(InMemoryStore()))
    first, second = memory.add(user("One"), assistant("Two"))
    with pytest.raises(StoreError, match="can't erase"):
        memory.erase(first)
    memory.rewind(second)
    assert all_text(memory.view()) == "One"


def texts_held_by(memory):
    """Of every message that the object leads to."""
    seen, waiting = {}, [memory]
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen[id(each)] = each
            waiting += gc.get_referents(each)
    return all_text([each for each in seen.values() if isinstance(each, Message)])


@pytest.mark.parametrize("stored_as", [None, "[A code]"])
@pytest.mark.parametrize("removal", [("erase", "m1"), ("clear",)])
@pytest.mark.parametrize("next_call", [None, "history", "transcript", "stats", "add"])
def test_no_other_memory_object_goes_on_holding_it(tmp_path, stored_as, removal, next_call):
    path = str(tmp_path / "chat.db")
    memory, idle = BufferMemory("s", store=path), BufferMemory("s", store=path)
    memory.view()
    idle.view()
    idle.add(user(f"My code is {SECRET}"), stored_as=stored_as)
    assert SECRET in texts_held_by(idle)
    # A store object of its own shares no cache with ours, like another process.
    methodcaller(*removal)(BufferMemory("s", store=SQLiteStore(path) if next_call else path))
    if next_call:
        getattr(memory, next_call)(*[user("Hi")] * (next_call == "add"))
    assert SECRET not in texts_held_by(idle)


def test_what_the_memory_tools_quoted_goes_with_the_message():
    store = InMemoryStore()
    memory = CompactMemory("s", store=store)
    [kept] = memory.add(user("The gate is green."))
    [ref] = memory.add(user("A long story. " * 300 + f"The locker code is {SECRET}."))
    tools = MemoryTools(memory)
    for name, arguments in [
        ("search_memory", {"query": SECRET}),
        ("expand_memory", {"ref": f"{ref}:3"}),
        ("expand_memory", {"ref": kept}),
    ]:
        output = getattr(tools, name)(**arguments)
        assert SECRET in output or "green" in output
        memory.add(calls("a", name=name, arguments=arguments), result("a", output))
    memory.erase(ref)
    assert SECRET.encode() not in stored_bytes(store)
    assert "green" in memory.view()[-1].text
    assert_valid(memory.view())


def test_a_ref_in_an_empty_session_points_to_the_scope():
    [ref] = CompactMemory("s", store=(store := InMemoryStore()), scope={"u": "7"}).add(user("Hi"))
    with pytest.raises(InputError, match=r"is empty.*scope"):
        CompactMemory("s", store=store).erase(ref)


def test_replaced_titles_and_notes_go_with_any_erasure(tmp_path):
    memory = CompactMemory(store=tmp_path / "chat.db")
    [ref] = memory.add(user("Hello"))
    memory.annotate(title="Help with zebrapox", colour="red")
    [rated] = memory.add(assistant("Hi"))
    memory.annotate(rated, comment="zebrapox again", stars=2)
    memory.remember("Has zebrapox", key="health")
    feed(memory, small_talk(40))  # far enough for checkpoints, which hold the title too
    memory.annotate(title="Chat")
    memory.annotate(rated, comment="Fine")
    memory.remember("Is well", key="health")
    memory.erase(ref)
    assert not any(b"zebrapox" in file.read_bytes() for file in tmp_path.iterdir())
    assert memory.metadata() == {"title": "Chat", "colour": "red"}
    assert memory.metadata(rated) == {"comment": "Fine", "stars": 2}


def test_no_hash_of_a_view_that_held_it_stays_to_confirm_a_guess():
    def stored_after_erasing(secret):
        memory = BufferMemory("s", store=(store := InMemoryStore()))
        [ref] = memory.add(user(secret))
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
        reply = {"role": "assistant", "content": [thinking, {"type": "text", "text": "Noted."}]}
        memory.view()
        memory.add(*from_anthropic([reply]))
        hashes = [re.findall(rb'"prefix":"[^"]*"', b"".join(store.read(KEY).records))]
        memory.erase(ref)
        return *hashes, re.findall(rb'"prefix":"[^"]*"', b"".join(store.read(KEY).records))

    KEY = "session/s/buffer_memory"
    (before, after), (other_before, other_after) = map(stored_after_erasing, ["4921", "4922"])
    assert before != other_before
    assert after == other_after
