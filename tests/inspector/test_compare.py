import pytest

from tests.support.chat import assistant, calls, feed, result, small_talk, user
from turnkeep import BufferMemory, CompactMemory, InputError, TurnMemory
from turnkeep.inspector import compare
from turnkeep.stores import InMemoryStore

CHAT = [user("My locker is ZX-4471."), assistant("Noted."), *small_talk(20)]


@pytest.mark.parametrize("make", [lambda: CompactMemory(max_tokens=400), TurnMemory, BufferMemory])
def test_the_figures_are_those_of_really_using_the_memory(make):
    used, sizes = make(), [0]
    for message in CHAT:
        used.add(message)
        sizes.append(used.stats().view_tokens)
    (outcome,) = compare(CHAT, [make()]).values()
    assert outcome.view == used.view()
    assert outcome.tokens_by_turn == sizes
    assert (outcome.view_tokens, outcome.peak_tokens) == (sizes[-1], max(sizes))
    assert outcome.sent_tokens == sum(sizes[1::2])
    assert (outcome.view_messages, outcome.folds) == (len(used.view()), used.stats().folds)


def test_it_prints_as_a_table_of_what_each_still_sees():
    memories = {"short": BufferMemory(pairs=2), "long": BufferMemory(pairs=50)}
    lines = str(compare(CHAT, memories, look_for=["ZX-4471"])).splitlines()
    assert lines[0].split() == ["short", "long"]
    assert lines[1].split()[-2:] == ["4", "42"]
    assert lines[-1].split()[-3:] == ['"ZX-4471"', "no", "yes"]
    assert len(set(map(len, lines))) == 1


def test_sessions_stores_and_archives_are_left_alone(tmp_path):
    store = InMemoryStore()
    memory = feed(CompactMemory("s", store=store, archive=tmp_path / "big"), [user("Mine")])
    before = {key: store.read(key, 0) for key in store.keys("")}
    chat = [user("Go"), calls("a"), result("a", "line\n" * 2000)]
    assert compare(chat, [memory])["CompactMemory"].view[0].text == "Go"
    assert {key: store.read(key, 0) for key in store.keys("")} == before
    assert not list(tmp_path.rglob("big/*"))
    assert [message.text for message in memory.view()] == ["Mine"]


def test_the_summarizer_and_redaction_apply():
    memory = CompactMemory(max_tokens=400, summarizer=lambda _: "Chatter.", redact=str.upper)
    chat = [*CHAT, user("secret")]
    outcome = compare(chat, [memory], look_for=["Chatter.", "secret", "SECRET"])["CompactMemory"]
    assert outcome.found == {"Chatter.": True, "secret": False, "SECRET": True}
    assert outcome.view[-1].parts[-1].text == "SECRET"


def test_a_memory_can_be_the_conversation_and_like_kinds_are_numbered():
    memories = [BufferMemory(pairs=1), TurnMemory(), BufferMemory(pairs=2)]
    outcomes = compare(feed(BufferMemory(pairs=1), CHAT), memories)
    assert list(outcomes) == ["BufferMemory 1", "TurnMemory", "BufferMemory 2"]
    assert outcomes["BufferMemory 2"].view_messages == 4


@pytest.mark.parametrize(
    ("conversation", "memories", "cause"),
    [
        ("chat.json", [BufferMemory()], "conversation"),
        ([user("Hi"), {"role": "robot"}], [BufferMemory()], "message 2"),
        (CHAT, [], "memories"),
        (CHAT, [BufferMemory], "memories"),
        (CHAT, BufferMemory(), "memories"),
    ],
)
def test_bad_input_is_named(conversation, memories, cause):
    with pytest.raises(InputError, match=cause):
        compare(conversation, memories)


def test_folds_are_made_in_step_and_are_not_reported():
    reported = []
    settings = {"max_tokens": 400, "summarizer": lambda _: "Chatter."}
    behind = CompactMemory(**settings, background=True, on_fold=reported.append)
    outcomes = compare(CHAT, {"behind": behind, "in step": CompactMemory(**settings)})
    assert outcomes["behind"].tokens_by_turn == outcomes["in step"].tokens_by_turn
    assert (outcomes["behind"].folds > 0, reported) == (True, [])
