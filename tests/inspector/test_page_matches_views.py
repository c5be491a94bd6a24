"""At each call, the page shows what `view()` returned just before the model's reply."""

import pytest

from tests.support.chat import assistant, calls, feed, result, small_talk, system, user
from turnkeep import BudgetError, BufferMemory, CompactMemory, Message, TurnMemory
from turnkeep._messages.parts import Reasoning, Text
from turnkeep.inspector import page, timeline
from turnkeep.stores import InMemoryStore

# Moves the slider through every position, and reads the whole of the view's pane at each.
EVERY_STEP = """
const slider = document.getElementById("slider"), seen = {};
const unopened = "#view > .more, #view .toggle[aria-expanded=false]";
for (let call = Number(slider.max); call > 0; call--) {
  slider.value = call;
  slider.dispatchEvent(new Event("input"));
  for (let more; (more = document.querySelector(unopened)); ) more.click();
  seen[slider.value] = [...document.querySelectorAll("#view > .card")].map((card) => ({
    role: card.querySelector(".role").textContent,
    sent: card.querySelector("span.name")?.textContent ?? "",
    texts: [...card.querySelectorAll(":scope > .block > .content")].map((it) => it.textContent),
  }));
}
return seen;
"""


def shown_field(part):
    return {"tool_call": "arguments", "attachment": "label"}.get(part.type, "text")


def views_on(tab):
    views = {}
    for call, cards in tab.run(EVERY_STEP).items():
        view, lead = views.setdefault(int(call), []), []
        for card in cards:
            if "next message" in card["sent"]:
                lead += card["texts"]
            elif "previous message" in card["sent"]:
                view[-1][1].extend(card["texts"])
            else:
                view.append(("user" if card["sent"] else card["role"], lead + card["texts"]))
                lead = []
    return views


def view_of(memory, **at):
    try:
        view = memory.view(**at)
    except BudgetError:
        return []
    return [(each.role, [getattr(part, shown_field(part)) for part in each.parts]) for each in view]


def converse(memory, messages):
    """Adds the messages as an application would. Returns the view that each reply answered."""
    views = []
    for message in messages:
        if (message.role if isinstance(message, Message) else message["role"]) == "assistant":
            views.append(view_of(memory))
        memory.add(message)
    return views


def assert_matches(tab, views, memory):
    assert views_on(tab) == dict(enumerate([*views, view_of(memory)], 1))


def eventful():
    image = {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}}
    return [
        *(system("Be brief."), result("nobody", "an orphan"), *small_talk(6)),
        *(user("Please always answer in French."), assistant("Oui.")),
        *(user("Look up both."), calls("a", "b"), result("b", "line of a log\n" * 300)),
        *(
            result("a", ""),
            Message(role="assistant", parts=(Reasoning(text="Hm"), Text(text="OK"))),
        ),
        *(user("And this?"), calls("c"), user(""), result("c", "late"), system("Be kind.")),
        *(user([{"type": "text", "text": "See"}, image]), assistant("A cat."), *small_talk(4, 6)),
        user([{"type": "text", "text": "word " * 500}, {"type": "text", "text": "more " * 500}]),
        *small_talk(10, 10),
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda: CompactMemory(max_tokens=400),
        lambda: CompactMemory(max_tokens=500, tokenizer=lambda text: len(text) // 3),
        lambda: CompactMemory(max_tokens=12),
        lambda: TurnMemory(turns=5, chars_per_turn=60),
    ],
    ids=["folding", "tokenizer", "too-small", "turns"],
)
def test_every_call_of_an_eventful_session(inspect, make):
    views = converse(memory := make(), eventful())
    assert_matches(inspect(memory), views, memory)


def test_across_all_that_changes_a_view(inspect, tmp_path):
    place = {"session_id": "s", "key": "k", "store": InMemoryStore()}
    memory = CompactMemory(**place, max_tokens=500, archive=tmp_path / "big")
    views = converse(memory, eventful())
    memory.expand(memory.search("question 1")[0].ref, turns=2)
    memory.expand(memory.search("line of a log")[0].ref, turns=1)
    views += converse(memory, small_talk(3))
    memory.remember("The account is on the gold plan.")
    memory.pin(memory.history()[-2].ref)
    memory.rewind(memory.history()[-1].ref)
    views += converse(memory, [assistant("A second try."), *small_talk(2)])
    views += converse(BufferMemory(**place, pairs=2), small_talk(2))
    views += converse(CompactMemory(**place, max_tokens=200), small_talk(2))
    memory.restart(user("Start again."))
    views += converse(memory, small_talk(2))
    assert_matches(inspect(memory), views, memory)


def test_the_inside_of_a_large_add_is_passed_over(inspect, monkeypatch):
    monkeypatch.setattr(timeline, "_MOST_MESSAGES_REDIGESTED", 50)
    memory = CompactMemory(max_tokens=300)
    memory.add(*small_talk(40))
    tab = inspect(feed(memory, small_talk(2)))
    views = views_on(tab)
    assert {1, 2, 41, 42, 43} <= views.keys()
    assert 30 not in views
    assert views == {call: view_of(memory, at=min(2 * call - 1, 84)) for call in views}
    tab.fill("#slider", 41)
    assert "passed over" in tab.text("#position")


def test_an_empty_memory(inspect):
    tab = inspect(CompactMemory())
    assert views_on(tab) == {1: []}
    assert tab.text("#transcript") == "No messages yet."


def test_the_page_grows_with_the_transcript_not_with_the_views():
    def size(pairs):
        memory = BufferMemory(pairs=pairs)
        memory.add(*small_talk(300))
        return len(page(memory))

    assert size(pairs=250) < 1.1 * size(pairs=1)
