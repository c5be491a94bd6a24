"""The page gives the cause of each break in the cache."""

import pytest

from tests.support.chat import assistant, feed, small_talk, system, user
from turnkeep import BufferMemory, CompactMemory
from turnkeep.inspector import notebook_html
from turnkeep.inspector.glossary import CAUSES
from turnkeep.inspector.timeline import Timeline
from turnkeep.stores import InMemoryStore


def last_moment(memory):
    timeline = Timeline(memory)
    *_, moment = timeline.moments(timeline.calls())
    return moment


@pytest.fixture
def memory():
    """It has folded, and has room for a few more turns before the next fold."""
    memory = CompactMemory("s", store=InMemoryStore(), max_tokens=2000, recall=False)
    memory.add(system("You are the clerk of shop 1."))
    turns = small_talk(100)
    while not memory.stats().folds:
        memory.add(next(turns), next(turns))
    return feed(memory, [user("Go on."), assistant("Yes.")])


def test_it_steps_from_break_to_break_and_names_each_cause(inspect, memory):
    folded_away = memory.history(limit=200)[3:]
    for change in (
        lambda: memory.add(system("You are the clerk of shop 2.")),
        lambda: memory.pin(folded_away[0].ref),
        lambda: memory.expand(folded_away[4].ref, turns=5),
    ):
        change()
        feed(memory, [user("Go on."), assistant("Yes.")] * 2)
    tab = inspect(memory)
    assert tab.text("#cause") == ""
    for cause in ("expand", "pin", "system", "fold"):
        tab.click("#previous-break")
        assert tab.text("#cause") == f"Cache break: {CAUSES[cause]}"
        assert CAUSES[cause] in tab.text(".cache-line")
        assert tab.is_in_sight(".cache-line")
    assert tab.find("#previous-break").get_attribute("aria-disabled") == "true"
    tab.click("#next-break")
    assert "shop 2" in tab.text(".cache-line + .card")
    assert tab.titles("#breaks i")[-1].startswith("Cache break at call ")


def once_answered(memory, outcome):
    feed(memory, [user("Go on."), assistant("Yes.")])
    return outcome


def unpin(memory):
    memory.pin("m2")
    memory.unpin(once_answered(memory, "m2"))


def expire(memory):
    memory.expand("m4", turns=1)
    feed(memory, [user("Go on."), assistant("Yes."), user("And on.")])


CHANGES = {
    "remembered": lambda memory: memory.remember("The plan is gold."),
    "forgotten": lambda memory: memory.forget(once_answered(memory, memory.remember("Gold."))),
    "unpin": unpin,
    "expired": expire,
    "erasure": lambda memory: memory.erase(memory.history()[-2].ref),
    "rewind": lambda memory: memory.rewind(memory.history()[-4].ref),
    "restart": lambda memory: memory.restart(user("Again.")),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_each_operation_is_named_as_the_cause(memory, cause):
    assert last_moment(memory).causes == ()
    CHANGES[cause](memory)
    assert last_moment(memory).causes == (cause,)
    assert CAUSES[cause] in notebook_html(memory)


def test_limits_and_settings_are_named_as_the_cause():
    place = {"session_id": "s", "key": "k", "store": InMemoryStore()}
    assert last_moment(feed(BufferMemory(**place, pairs=3), small_talk(4))).causes == ("limit",)
    assert last_moment(BufferMemory(**place, pairs=1)).causes == ("settings",)
