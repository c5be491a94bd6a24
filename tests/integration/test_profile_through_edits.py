"""An edit of an earlier message gives the later ones new refs, and leaves the profile as it was."""

import pytest

from tests.support.chat import all_text, assistant, small_talk, user
from turnkeep import CompactMemory, Message
from turnkeep.integration import MemoryTools, sync
from turnkeep.stores import InMemoryStore

ALLERGY, OLD, NEW = "I am allergic to peanuts.", "I live in Hamburg.", "We moved to Munich."


def chat(*requests):
    return [each for text in requests for each in (user(text), assistant(f"Noted {len(text)}."))]


def edit(memory, at):
    messages = [item.message.to_openai() for item in memory.history(1000)]
    messages[at]["content"] += " Really."
    sync(memory, messages, holds="all")


def listed(memory):
    return [item.text for item in memory.profile()]


@pytest.fixture(params=[True, "scope"])
def memory(request):
    scope = {"user": "ines"}
    return CompactMemory(store=InMemoryStore(), scope=scope, max_tokens=1500, profile=request.param)


def test_a_forgotten_item_stays_forgotten(memory):
    memory.add(*chat("Hello", ALLERGY, "Never phone me."), *small_talk(80))
    memory.forget(memory.profile()[0].id)
    for _ in range(2):
        edit(memory, 1)
        assert listed(memory) == ["Never phone me."]
        assert "peanuts" not in all_text(memory.view())


def test_so_it_does_when_the_rest_of_its_own_message_is_edited(memory):
    def messages(text):
        said = [user(text), assistant("Noted."), *small_talk(80)]
        return [
            Message.from_openai(m).model_copy(update={"id": f"i{n}"}) for n, m in enumerate(said)
        ]

    cursor = sync(memory, messages(f"Helo. {ALLERGY}"), holds="own").cursor
    memory.forget(memory.profile()[0].id)
    sync(memory, messages(f"Hello there. {ALLERGY}"), holds="own", cursor=cursor)
    assert memory.history(1000)[0].message.text.startswith("Hello there.")
    assert listed(memory) == []
    assert "peanuts" not in all_text(memory.view())


@pytest.mark.parametrize("removal", ["forget", "erase"])
@pytest.mark.parametrize("edited", [1, 3])
def test_only_a_rewind_brings_back_what_a_removed_correction_replaced(memory, removal, edited):
    refs = memory.add(*chat("Hello", OLD, NEW, "What is 2+2?"))
    getattr(memory, removal)(memory.profile()[0].id if removal == "forget" else refs[4])
    edit(memory, edited)
    assert listed(memory) == []
    memory.rewind(memory.history()[4].ref)
    assert listed(memory) == [OLD]


def with_a_note(memory):
    memory.add(*chat("Hello"), user("Find the build command"))
    MemoryTools(memory, remember=True).remember("Build with make all")
    memory.add(assistant("Found"), *chat("Thanks", "Bye"))
    edit(memory, 1)
    return memory


def test_an_agents_note_moves_with_its_turn(memory):
    edit(with_a_note(memory), 5)
    memory.erase(memory.history()[4].ref)
    assert listed(memory) == ["Build with make all"]
    memory.rewind(memory.history()[2].ref)
    assert listed(memory) == []


@pytest.mark.parametrize("removal", ["forget", "erase"])
def test_no_copy_of_a_note_outlasts_its_removal(removal):
    memory = with_a_note(CompactMemory(store=(store := InMemoryStore())))
    target = memory.profile()[0].id if removal == "forget" else memory.history()[2].ref
    getattr(memory, removal)(target)
    edit(memory, 1)
    assert listed(memory) == []
    [key] = store.keys("session/")
    assert not any(b"make all" in data for data in store.read(key).records)
