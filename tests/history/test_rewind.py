import random

import pytest

from tests.support.chat import all_text, assistant, dicts, feed, small_talk, user
from tests.support.counting import Counting
from turnkeep import BufferMemory, CompactMemory, InputError, integration
from turnkeep._session.branching import resume_after
from turnkeep.memories.base import session_of
from turnkeep.stores import InMemoryStore, open_store


def test_it_writes_one_record_and_the_view_is_as_it_was(make_memory, any_store):
    memory = make_memory("s", store=any_store)
    memory.add(*small_talk(12))
    before = memory.view()
    porto, _ = memory.add(user("Book Porto"), assistant("Porto it is"))
    memory.add(*small_talk(12, start=12))
    store, key = open_store(any_store), f"session/s/{memory.key}"
    length = store.read(key).head.length
    memory.rewind(porto)
    assert store.read(key).head.length - length in (1, 2)  # a checkpoint may ride along
    assert memory.view() == make_memory("s", store=Counting(store)).view() == before
    memory.add(user("Book Turin"))
    assert [item.message.text for item in memory.history(2)][-1] == "Book Turin"
    assert "Porto" not in all_text(item.message for item in memory.history())
    assert "Porto" in all_text(memory.transcript())
    assert memory.search("Porto") == []


def test_no_summarizer_is_called_and_nothing_abandoned_stays_in_the_digest():
    requests = []
    memory = CompactMemory(max_tokens=1000, summarizer=lambda each: requests.append(each) or "So.")
    feed(memory, small_talk(30))
    [ref] = memory.add(user("My order is ORD-7731"))
    feed(memory, small_talk(30))
    calls = len(requests)
    memory.rewind(ref)
    assert len(requests) == calls
    feed(memory, small_talk(30))
    assert "ORD-7731" not in all_text(memory.view())
    assert "ORD-7731" not in "".join(each.prompt for each in requests[calls:])
    tools = integration.MemoryTools(memory)
    assert "abandoned" in tools.expand_memory(ref)
    assert "ORD-7731" not in tools.expand_memory(f"m1-{memory.history(1)[0].ref}")


def test_a_fold_that_raced_with_it_is_not_used():
    def rewind_meanwhile(request):
        CompactMemory(memory.session_id).rewind(ref)
        return "They spoke of ORD-7731."

    memory = CompactMemory(max_tokens=1000, summarizer=rewind_meanwhile)
    _, ref = memory.add(user("Hello"), assistant("It is ORD-7731"))
    memory.add(*small_talk(25))
    assert dicts(memory.view()) == [user("Hello")]


def test_past_views_show_the_branch_of_their_time(make_memory):
    memory = make_memory()
    _, first = memory.add(user("Name my boat"), assistant("Idea 0"))
    memory.rewind(first)
    memory.add(assistant("Idea 1"))
    assert [memory.view(at=at)[-1].text for at in (2, 3)] == ["Idea 0", "Idea 1"]
    with pytest.raises(InputError, match="abandoned"):
        memory.rewind(first)


def test_an_adapter_can_go_back_to_an_abandoned_branch(make_memory):
    memory = feed(make_memory(), small_talk(15))
    porto, _ = memory.add(user("Book Porto"), assistant("Done"))
    view, last = memory.view(), memory.history(1)[0].ref
    memory.rewind(porto)
    memory.add(user("Book Turin"))
    resume_after(session_of(memory), last)
    assert memory.view() == view


def test_a_new_process_reads_past_a_long_abandoned_branch(make_memory):
    store = InMemoryStore()
    memory = feed(make_memory("s", store=store), small_talk(1))
    memory.rewind(memory.add(*small_talk(500))[0])
    counting = Counting(store)
    assert dicts(make_memory("s", store=counting).view()) == list(small_talk(1))
    assert counting.records < 200


def test_the_one_fold_of_an_imported_conversation_is_not_made_again():
    requests = []
    memory = CompactMemory(max_tokens=4000, summarizer=lambda each: requests.append(each) or "So.")
    *_, answer = memory.add(*small_talk(200))
    calls = len(requests)
    memory.rewind(answer)
    memory.add(assistant("Another answer"))
    assert (len(requests), memory.stats().folds) == (calls, 1)
    assert "So." in all_text(memory.view())


def test_many_rewinds_take_room_in_proportion_and_a_new_process_reads_few():
    def regenerated(times):
        store, chance = InMemoryStore(), random.Random(1)
        memory = BufferMemory("s", store=store, pairs=2)
        for number in range(times):
            memory.add(*[user(f"Question {number}")] * chance.randint(1, 3))
            memory.rewind(memory.add(*[assistant("Draft")] * chance.randint(1, 3))[0])
            memory.add(assistant("Final"))
        return store, sum(len(each) for key in store.keys("") for each in store.read(key).records)

    (_, few), (store, many) = regenerated(100), regenerated(1000)
    assert many < 12 * few
    cold = BufferMemory("s", store=(counting := Counting(store)), pairs=2)
    assert cold.view()[-1].text == "Final"
    assert counting.records < 150
    assert "Draft" not in {item.message.text for item in cold.history(10_000)}
