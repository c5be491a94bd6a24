"""`set`: histories and views that a caller has cut, edited or extended."""

import pytest
from llama_index.core.llms import ChatMessage

from llama_index_turnkeep import TurnkeepChatMemoryBuffer as Buffer
from tests.support.llamaindex import MEMORIES, assistant, chat, said, stored_bytes, user
from turnkeep import BufferMemory, CompactMemory, InputError, WindowMemory

either_list = pytest.mark.parametrize("read", [Buffer.get, Buffer.get_all])


@pytest.fixture(params=[WindowMemory, CompactMemory])
def buffer(request):
    """Eighty messages, of which the view shows only some."""
    is_compact = request.param is CompactMemory
    buffer = Buffer(request.param(max_tokens=1200) if is_compact else request.param())
    buffer.put_messages(chat(36))
    buffer.put_messages(chat(4, start=36))
    assert 8 <= len(buffer.get()) < 80
    return buffer


def stored(buffer):
    return buffer.memory.stats().messages


@either_list
def test_what_follows_the_view_or_the_history_is_appended(buffer, read):
    buffer.set(read(buffer))
    buffer.set(read(buffer) + chat(1, start=40))
    assert (buffer.get_all(), stored(buffer)) == (chat(41), 82)


@either_list
def test_each_regeneration_stores_only_its_answer(buffer, read):
    for attempt in range(3):
        buffer.set(read(buffer)[:-1])
        buffer.put(assistant(f"Idea {attempt}"))
    assert (buffer.get_all(), stored(buffer)) == ([*chat(40)[:-1], assistant("Idea 2")], 83)
    assert said(buffer.get())[-2:] == said(buffer.get_all())[-2:]


@either_list
def test_an_edit_takes_the_original_out_of_the_view(buffer, read):
    buffer.put_messages([user("Book Porto"), assistant("Porto is booked")])
    buffer.set([*read(buffer)[:-2], user("Book Turin")])
    assert (buffer.get_all(), stored(buffer)) == ([*chat(40), user("Book Turin")], 83)
    assert "Porto" not in str(buffer.get())


@either_list
def test_removing_a_turn_from_the_middle_and_putting_it_back_stores_nothing(buffer, read):
    buffer.put_messages([user("Book Porto"), assistant("Porto is booked"), *chat(1, start=40)])
    whole, held = buffer.get_all(), read(buffer)
    buffer.set(held[:-4] + held[-2:])
    assert buffer.get_all() == chat(41) and "Porto" not in str(buffer.get())
    buffer.set(whole)
    assert (buffer.get_all(), stored(buffer)) == (whole, 84)


def test_an_erased_turn_that_the_caller_has_removed_stands_for_no_other():
    buffer = Buffer.from_defaults(chat(2))
    buffer.memory.erase("m1-2")
    buffer.set(chat(1, start=1))
    assert (buffer.get_all(), stored(buffer)) == (chat(1, start=1), 4)


@pytest.mark.parametrize("history", [[], [user("Afresh")]])
def test_another_conversation_leaves_the_old_one_only_in_the_transcript(buffer, history):
    buffer.set(history)
    assert buffer.get() == buffer.get_all() == history
    assert stored(buffer) == 80 + len(history)


@pytest.mark.parametrize("kept", [0, 1, 30, 79])
def test_going_back_to_an_abandoned_branch_stores_nothing(buffer, kept):
    view = buffer.get()
    buffer.set(other := [*chat(40)[:kept], user("Another way")])
    buffer.set(chat(40))
    assert (buffer.get_all(), buffer.get()) == (chat(40), view)
    buffer.set(other)
    assert (buffer.get_all(), stored(buffer)) == (other, 81)


def test_a_caller_may_keep_its_first_view_and_add_to_it(buffer):
    held = buffer.get()
    for turn in range(40, 70):
        buffer.set(held)
        buffer.put_messages(chat(1, start=turn))
        held += chat(1, start=turn)
    assert (buffer.get_all(), stored(buffer)) == (chat(70), 140)


def test_a_view_taken_with_initial_token_count_is_recognised(buffer):
    buffer.set([*buffer.get(initial_token_count=600), user("Next")])
    assert buffer.get_all() == [*chat(40), user("Next")]


def test_a_refused_history_changes_nothing(buffer):
    with pytest.raises(InputError, match="must be a ChatMessage"):
        buffer.set([*chat(2), "Hello"])
    assert buffer.get_all() == chat(40)


def test_editing_the_message_that_carries_the_digest_keeps_what_the_digest_stands_for():
    buffer = Buffer.from_defaults(chat(40), token_limit=500)
    first, *others = buffer.get()
    digest, closing, question = first.content.partition("[End of record]")
    buffer.set([user(f"{digest}{closing}\nSomething else")])
    shown = len(others) + bool(question)
    assert buffer.get_all() == [*chat(40)[:-shown], user("Something else")]


def test_a_view_of_another_session_is_stored_as_it_is():
    view = Buffer.from_defaults(chat(40), token_limit=500).get()
    buffer = Buffer.from_defaults(chat(40, start=100))
    buffer.set(view)
    assert buffer.get_all() == view


def test_editing_a_recent_message_makes_no_fold_again():
    summaries = []
    memory = CompactMemory(max_tokens=1000, summarizer=lambda each: summaries.append(each) or "Ok")
    buffer = Buffer(memory=memory)
    for message in chat(200):
        buffer.put(message)
        if len(summaries) == 3:
            break
    buffer.put_messages([user("Name my boat"), assistant("Heron")])
    buffer.set([*buffer.get_all()[:-2], user("Name my canoe")])
    assert len(summaries) == memory.stats().folds == 3
    assert 'summary: "Ok"' in buffer.get()[0].content


@pytest.mark.parametrize("kind", MEMORIES)
def test_a_repeated_message_is_a_new_message(kind):
    buffer = Buffer.from_defaults(chat(1) * 40, memory=kind())
    for turns in (41, 39, 42):
        buffer.set(chat(1) * turns)
        assert buffer.get_all() == chat(1) * turns
    assert stored(buffer) == 84


def test_a_view_with_a_system_message_is_recognised():
    system = ChatMessage(role="system", content="Be brief.")
    buffer = Buffer.from_defaults([system, *chat(40)], token_limit=500)
    buffer.set(buffer.get()[:-1])
    assert buffer.get_all() == [system, *chat(40)[:-1]]
    buffer.set([system, user("Afresh")])
    assert (buffer.get_all(), stored(buffer)) == ([system, user("Afresh")], 82)


def test_a_callers_unredacted_history_is_recognised():
    buffer = Buffer(memory=BufferMemory(redact=lambda text: f"<{len(text)}>"))
    history = [user("PIN 1234", stored_as="PIN"), assistant("Thanks"), *chat(1)]
    buffer.set(history[:2])
    buffer.set(history)
    buffer.set(buffer.get())
    assert [each.text for each in buffer.memory.transcript()[::2]] == ["<3>", "<74>"]


def test_a_callers_copy_does_not_bring_back_an_erased_message(memory_store):
    history = [user("PIN 4-9-2-1"), assistant("Thanks"), *chat(1)]
    buffer = Buffer.from_defaults(history, memory=CompactMemory(store=memory_store))
    buffer.memory.erase(buffer.memory.history()[0].ref)
    buffer.set([*history, user("Next")])
    assert stored(buffer) == 5 and b"4-9-2-1" not in stored_bytes(memory_store)
    buffer.set([user("In its place")])
    assert buffer.get() == [user("In its place")]


def test_a_history_goes_on_from_a_restart():
    buffer = Buffer.from_defaults(chat(3))
    buffer.memory.restart({"role": "user", "content": "Afresh"})
    buffer.set([*buffer.get_all(), assistant("Yes")])
    assert (buffer.get_all(), stored(buffer)) == ([user("Afresh"), assistant("Yes")], 8)


def system(text):
    return ChatMessage(role="system", content=text)


@either_list
def test_a_changed_prompt_is_all_that_is_stored(buffer, read):
    buffer.set([system("Be brief."), *read(buffer)])
    prompt = [system("Be kind."), system("Be quick.")]
    buffer.set([*prompt, *read(buffer)[1:]])
    buffer.set(read(buffer))
    assert (buffer.get_all(), buffer.get()[:2], stored(buffer)) == (
        [*prompt, *chat(40)],
        prompt,
        83,
    )
    folds = buffer.memory.stats().folds
    buffer.set(read(buffer)[2:])
    assert (buffer.get_all(), stored(buffer)) == (chat(40), 83)
    assert buffer.memory.stats().folds == folds and buffer.get()[0].role == "user"


def test_a_view_with_several_system_messages_is_recognised(buffer):
    history = [system("A"), *chat(40), system("B"), *chat(30, 40), system("C"), *chat(1, 70)]
    buffer.set(history)
    assert [each.content for each in buffer.get() if each.role == "system"] == ["A", "B", "C"]
    assert buffer.get()[-3:] == history[-3:]
    count = stored(buffer)
    buffer.set(buffer.get()[:-1])
    assert (buffer.get_all(), stored(buffer)) == (history[:-1], count)


@either_list
def test_a_message_that_replaces_a_marker_is_new(buffer, read):
    buffer.memory.erase(buffer.memory.history()[-4].ref)
    held = read(buffer)
    held[-4] = user("In its place")
    buffer.set(held)
    assert buffer.get_all() == [*chat(40)[:-4], user("In its place"), *chat(40)[-3:]]


def test_a_list_from_before_an_erasure_is_warned_of(buffer, caplog):
    held = buffer.get_all()
    buffer.memory.erase(buffer.memory.history()[-2].ref)
    buffer.get_all()
    held[-4] = user("Edited")
    buffer.set(held)
    assert [each.content for each in buffer.get_all()[-4::2]] == ["Edited", "[Erased]"]
    assert "taken for the erased text" in caplog.text and "Question" not in caplog.text


@either_list
def test_text_that_looks_like_a_record_stays(buffer, read):
    record = "[Quoted record of messages m1-4, abridged.]\nMine\n[End of record]"
    new = [user(f"{record}\nWhat is this?"), assistant("A record"), user(record)]
    buffer.set([*read(buffer), *new])
    assert buffer.get_all() == [*chat(40), *new]
    new[0] = user(f"{record}\nAnd this?")
    buffer.set([*read(buffer)[:-3], *new])
    assert buffer.get_all() == [*chat(40), *new]


def test_a_user_may_paste_the_sessions_own_digest():
    buffer = Buffer.from_defaults(chat(40), token_limit=500)
    pasted = user(buffer.get()[0].content)
    buffer.set([*buffer.get(), pasted])
    assert buffer.get_all() == [*chat(40), pasted]


def test_an_edit_in_a_view_keeps_whole_what_the_view_had_cut():
    memory = CompactMemory(summarize_outputs="at_once", max_tool_chars=300)
    call = {"id": "c", "type": "function", "function": {"name": "count", "arguments": "{}"}}
    memory.add(
        {"role": "user", "content": "Hello"},
        {"role": "user", "content": "Count"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": " ".join(map(str, range(2000)))},
    )
    buffer = Buffer(memory)
    history, view = buffer.get_all(), buffer.get()
    history[1] = view[1] = user("Count on")
    buffer.set(view)
    assert buffer.get_all() == history != view


@pytest.mark.parametrize("is_flattened", [False, True])
def test_a_view_with_a_profile_and_a_record_of_open_work_comes_back(is_flattened):
    memory = CompactMemory(max_tokens=1200)
    buffer = Buffer.from_defaults([user("I am vegan."), assistant("Ok"), *chat(30)], memory=memory)
    buffer.put(user("Count the pots."))
    for n in range(20):
        asks = {"id": f"c{n}", "type": "function", "function": {"name": "count", "arguments": "{}"}}
        result = {"role": "tool", "tool_call_id": f"c{n}", "content": f"Shelf {n}: pots. " * 20}
        memory.add({"role": "assistant", "tool_calls": [asks]}, result)
    history, view = buffer.get_all(), buffer.get()
    assert view[0].content.startswith("[Profile") and view[0].content.endswith("[End of record]")
    view[0] = user(view[0].content) if is_flattened else view[0]
    buffer.set([*view, assistant("Done")])
    assert (buffer.get_all(), stored(buffer)) == ([*history, assistant("Done")], len(history) + 1)
