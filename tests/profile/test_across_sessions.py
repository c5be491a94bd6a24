import zlib

import pytest

from tests.profile.test_in_a_session import NEW, OLD, RULES, chat, id_of, listed, say, shown
from tests.support.chat import all_text, assistant, used, user
from tests.support.counting import Counting
from turnkeep import CompactMemory, delete_sessions
from turnkeep.stores import Batch, InMemoryStore

ANA = {"user": "ana"}
ALLERGY = RULES[3]


def opener(store):
    def open_session(session_id, **settings):
        settings = {"scope": ANA, "profile": "scope", "store": store} | settings
        return CompactMemory(session_id, max_tokens=1500, **settings)

    return open_session


@pytest.fixture
def store():
    return InMemoryStore()


@pytest.fixture
def session(store):
    return opener(store)


def all_stored(store):
    records = (record for key in store.keys("") for record in store.read(key).records)
    return b"".join(zlib.decompress(each) if each[:1] == b"x" else each for each in records)


def test_a_new_session_has_it_from_its_first_turn(any_store):
    session = opener(any_store)
    ref = say(session("monday"), ALLERGY)
    assert ALLERGY in all_text(session("tuesday").view())
    assert ALLERGY in shown(session("tuesday"), "Pack a snack")
    assert [(each.session_id, each.ref) for each in session("tuesday").profile()] == [
        ("monday", ref)
    ]


@pytest.mark.parametrize(
    "other",
    [
        {"scope": {"user": "ben"}},
        {"scope": ANA | {"team": "red"}},
        {"key": "other"},
        {"profile": True, "recall": "scope"},
    ],
)
def test_it_reaches_no_other_scope_or_key(session, other):
    say(session("monday"), ALLERGY)
    assert "peanuts" not in shown(session("tuesday", **other), "Pack a snack")
    assert session("tuesday", **other).profile() == []


def test_an_instruction_for_one_task_stays_in_its_session(session):
    say(session("monday"), "Don't book anything yet.")
    assert "book" not in shown(session("tuesday"))


def test_a_doubtful_remark_stays_in_its_session(session):
    remark = "Je cherche un gîte en Bretagne du 3 au 10 août."
    say(session("monday"), remark)
    assert listed(session("monday")) == [remark]
    assert listed(session("tuesday")) == []


def test_news_comes_beside_the_next_request_and_moves_to_the_head_at_a_fold(session):
    say(session("a"), RULES[0])
    memory = chat(session("b"))
    memory.add(user("Look it up"))
    before = memory.view()
    say(session("a"), ALLERGY)
    memory.add(*used("lookup", "Found."))
    assert memory.view()[: len(before)] == before
    assert ALLERGY not in all_text(memory.view())

    memory.add(assistant("Here it is."))
    memory.add(user("Pack a snack"))
    view, count = memory.view(), memory.stats().messages
    assert view[: len(before)] == before
    assert ALLERGY in view[-1].text
    assert ALLERGY in chat(memory).view()[0].parts[0].text
    assert memory.view(at=count) == view


@pytest.mark.parametrize("sessions", [1, 12])
@pytest.mark.parametrize("removal", ["erase", "rewind", "clear", "expiry", "forget", "restart"])
def test_a_removal_takes_effect_in_every_process_at_once(store, session, clock, removal, sessions):
    for number in range(1, sessions):
        say(session(f"other{number}"), f"Never use the word zq{number}x{number} in your answers.")
    source, reader = session("a", ttl=60), session("b", store=Counting(store))
    ref = say(source, ALLERGY)
    reader.add(user("Pack a snack"))
    assert ALLERGY in all_text(reader.view())
    {
        "erase": lambda: source.erase(ref),
        "rewind": lambda: source.rewind(ref),
        "clear": source.clear,
        "expiry": lambda: clock.advance(61),
        "forget": lambda: session("c").forget(id_of(source, ALLERGY)),
        "restart": source.restart,
    }[removal]()
    assert ALLERGY not in all_text(reader.view()) + all_text(reader.view(at=1))
    assert len(reader.profile()) == sessions - 1


def test_a_removal_that_was_never_announced_is_noticed(store, session):
    say(session("a"), ALLERGY)
    assert ALLERGY in shown(session("b"))
    store.delete("session/a/compact_memory/user/ana")
    assert ALLERGY not in all_text(session("b").view())


@pytest.mark.parametrize("removal", ["erase", "clear", "expiry", "forget", "rewind"])
def test_only_a_rewind_of_a_correction_brings_back_what_it_replaced(session, clock, removal):
    first, second = session("a"), session("b", ttl=60)
    say(first, OLD)
    chat(first)
    ref = say(second, NEW)
    assert NEW in shown(first)
    {
        "erase": lambda: second.erase(ref),
        "clear": second.clear,
        "expiry": lambda: clock.advance(61),
        "forget": lambda: second.forget(id_of(second, NEW)),
        "rewind": lambda: second.rewind(ref),
    }[removal]()
    for memory in (first, session("c")):
        assert listed(memory) == [OLD] * (removal == "rewind")
        assert (OLD in shown(memory, "Where do I live?")) == (removal == "rewind")


def test_a_correction_outlasts_the_folds_of_its_own_session(session):
    say(session("a"), OLD)
    say(memory := session("b"), NEW)
    view = shown(chat(chat(memory)))
    assert NEW in view
    assert OLD not in view or view.index(OLD) < view.index(NEW)


def test_one_thing_said_in_five_sessions_is_one_item_and_is_forgotten_in_all(session):
    for name in "abcde":
        say(session(name), ALLERGY)
        chat(session(name))
    assert listed(session("f")) == [ALLERGY]
    session("f").forget(id_of(session("f"), ALLERGY))
    for name in "abcdef":
        assert "peanuts" not in shown(
            session(name, recall="scope"), "What is my child allergic to?"
        )


def test_a_note_replaces_that_of_another_session_by_its_key(session):
    session("a").remember("On the basic plan", key="plan")
    session("b").remember("On the premium plan", key="plan")
    assert listed(session("a")) == listed(session("c")) == ["On the premium plan"]
    assert "basic" not in shown(session("a"))


def test_earlier_sessions_are_read_once_and_only_a_write_stores_that(store, session):
    say(session("a", profile=True), ALLERGY)
    chat(session("a", profile=True))
    say(session("private", profile=False), RULES[1])
    keys = set(store.keys(""))
    assert listed(session("b")) == [ALLERGY]
    assert ALLERGY in all_text(session("b").view())
    assert set(store.keys("")) == keys
    assert ALLERGY in shown(session("b"))


def test_a_turn_reads_as_little_after_many_sessions_as_after_few():
    def records_read(sessions):
        session = opener(store := Counting(InMemoryStore()))
        for number in range(sessions):
            say(session(f"s{number}"), f"Never use the word zq{number}x{number} in your answers.")
        shown(session("today"))
        store.records = 0
        assert "Never use the word" in shown(session("today"))
        return store.records

    assert records_read(200) <= records_read(10)


def test_the_text_of_an_item_is_stored_only_in_its_own_session(store, session):
    say(session("a"), ALLERGY)
    chat(session("b"))
    session("a").clear()
    assert b"peanuts" not in all_stored(store)
    delete_sessions(store, scope=ANA)
    assert list(store.keys("")) == []


@pytest.mark.parametrize("damaged", ["profile/", "session/a/"])
def test_damage_stops_no_other_session(store, session, damaged, caplog):
    say(session("a"), RULES[0])
    say(session("b"), ALLERGY)
    [key] = store.keys(damaged)
    store.append(key, Batch([b"junk"], "token", store.read(key).head))
    assert ALLERGY in shown(session("c", store=Counting(store)))
    assert "damaged" in caplog.text
