"""The profile on the page and in a notebook."""

import html
import re

import pytest

from tests.support.chat import assistant, feed, small_talk, user
from turnkeep import BufferMemory, CompactMemory
from turnkeep.inspector import notebook_html
from turnkeep.inspector.timeline import Timeline
from turnkeep.stores import InMemoryStore

RULE = "Please never phone me."

ITEMS = """return [...document.querySelectorAll(".item")].map((item) => {
  const texts = (name) => [...item.querySelectorAll(name)].map((it) => it.textContent);
  return [texts(".words bdi")[0], [...texts(".origin"), ...texts(".changes li")]];
})"""


def items_on(tab):
    tab.click("#profile summary")
    tab.wait_for("return document.querySelector('.item')")
    return dict(tab.run(ITEMS))


def states(memory):
    timeline = Timeline(memory)
    list(timeline.moments(timeline.calls()))
    return [(item.text, [each.state for each in item.changes]) for item in timeline.profile.items]


@pytest.fixture
def memory():
    return feed(CompactMemory(max_tokens=1000, recall=False), [user(RULE), assistant("OK")])


def test_an_item_shows_its_message_and_the_calls_at_which_it_entered_and_left(inspect, memory):
    calls = 1
    for message in small_talk(40):
        if message["role"] == "assistant" and not memory.stats().folds:
            calls += 1
        memory.add(message)
    memory.forget(memory.profile()[0].id)
    tab = inspect(feed(memory, small_talk(1)))
    history = ["Entered at call 1", f"Shown at call {calls + 1}", "Left: forgotten at call 42"]
    assert items_on(tab)[RULE] == ["user m1", *history]
    assert tab.texts(".item .tag")[0] == "left: forgotten"
    assert " · ".join(["user m1", *history]) in notebook_html(memory)

    tab.click(".item .link", f"call {calls + 1}")
    assert tab.texts(".item .tag")[0] == "shown"
    assert RULE in tab.text("#view .card.profile .content")
    for sought in ("m1", "never phone me"):
        tab.fill("#search", sought)
        assert (tab.text(".verdict strong"), tab.texts("#matches .seen")) == (
            "Yes",
            ["in the profile"],
        )
    tab.click(".item .origin .link")
    assert tab.text("#transcript .row[open] .ref") == "m1"


def test_a_correction_links_to_its_message(inspect):
    old, new = "I live in Portland.", "I no longer live in Portland."
    memory = feed(CompactMemory(), [user(old), assistant("OK"), user(new), assistant("OK")])
    assert [item.ref for item in memory.profile()] == ["m3"]
    tab = inspect(memory)
    assert items_on(tab)[old] == ["user m1", "Entered at call 1", "Left: replaced at call 2 (m3)"]
    assert tab.text("#profile-count") == "1 item in force now"


def test_notes_and_other_sessions_items_name_their_origin_and_stay_text(inspect, markup):
    place = {"store": InMemoryStore(), "scope": {"user": "ana"}, "profile": "scope"}
    feed(CompactMemory("monday", **place), [user(RULE), assistant("OK")])
    memory = feed(CompactMemory("tuesday", **place), small_talk(1))
    memory.remember(markup)
    assert items_on(inspect(memory)) == {
        RULE: ["user in session monday m1", "Shown at call 1"],
        markup: ["application ", "Shown now"],
    }
    rows = re.findall(r'<p class="item"[^>]*>(.*?) <small>', notebook_html(memory))
    assert rows == [RULE, html.escape(markup)]


def test_the_items_in_force_are_those_that_the_memory_lists(memory):
    feed(memory, [*small_talk(30), user("I am allergic to peanuts."), assistant("OK")])
    memory.remember("The plan is silver.", key="plan")
    feed(memory, small_talk(1)).remember("The plan is gold.", key="plan")
    ref, _ = memory.add(user("Always answer in French."), assistant("Oui."))
    memory.rewind(ref)
    last = {text: history[-1] for text, history in states(memory)}
    in_force = {text for text, state in last.items() if state in ("said", "shown", "no room")}
    assert in_force == {item.text for item in memory.profile()}
    assert len(last) == len(states(memory))
    assert last["The plan is silver."] == "replaced"
    assert last["Always answer in French."] == "abandoned"


def test_a_memory_with_no_profile_shows_none(inspect):
    memory = feed(BufferMemory(), [user(RULE)])
    assert not inspect(memory).find("#profile").is_displayed()
    assert "Profile" not in notebook_html(memory)
