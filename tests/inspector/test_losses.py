"""At a fold, the page shows what the model could see before and can't now."""

import json
import re
from pathlib import Path

from tests.support.chat import all_text, assistant, feed, small_talk, used, user
from turnkeep import BufferMemory, CompactMemory

DEMO = Path(__file__).parents[2] / "examples/support_chat.json"

LOSSES = """return [...document.querySelectorAll(".losses li")].map((row) => {
  const text = (name) => [...row.querySelectorAll(name)].map((it) => it.textContent).join(" ");
  const group = row.closest("section").querySelector("h3").textContent.split(" · ")[0];
  return [text("button"), { group, lost: text("del"), kept: text("span") }];
})"""


def words(text):
    return set(re.findall(r"[a-z]{4,}|\d{3,}", text.lower()))


def test_each_fold_of_the_demo_shows_every_word_that_left_the_view(inspect):
    memory, views = CompactMemory(max_tokens=1500), []
    for message in json.loads(DEMO.read_text("utf-8"))["messages"]:
        if message["role"] == "assistant":
            views.append(memory.view())
        memory.add(message)
    views.append(memory.view())
    # Short messages only: the page abridges a long run of words.
    said = {item.ref: all_text([item.message]) for item in memory.history(limit=100)}
    said = {ref: text for ref, text in said.items() if len(text) < 500}
    tab, groups = inspect(memory), set()
    tab.fill("#slider", 1)
    while tab.find("#next-fold").get_attribute("aria-disabled") == "false":
        tab.click("#next-fold")
        call = int(tab.find("#slider").get_property("value"))
        before, now = all_text(views[call - 2]), all_text(views[call - 1])
        losses = dict(tab.run(LOSSES))
        for ref, text in said.items():
            if f"\n{text}\n" in f"\n{before}\n" and (gone := words(text) - words(now)):
                assert gone <= words(losses[ref]["lost"]), (call, ref)
        for ref, loss in losses.items():
            assert words(loss["kept"]) <= words(now), (call, ref)
            assert (loss["group"] == "Dropped") == (not loss["kept"])
            assert (loss["group"] == "Quoted whole") == (not loss["lost"])
            groups.add(loss["group"])
    assert groups == {"Dropped", "Kept in part", "Quoted whole"}


def test_a_message_that_is_quoted_whole_is_told_from_one_that_was_dropped(inspect, folded):
    tab = inspect(folded)
    tab.fill("#slider", 1)
    tab.click("#next-fold")
    losses = dict(tab.run(LOSSES))
    assert losses["m1"] == {"group": "Quoted whole", "lost": "", "kept": "My locker is ZX-4471."}
    assert losses["m2"] == {"group": "Dropped", "lost": "Noted.", "kept": ""}
    tab.click(".losses .link", "m2")
    assert tab.text("#transcript .row[open] .ref") == "m2"
    assert tab.is_in_sight("#transcript .row[open]")


def test_the_record_of_an_open_request_s_work_counts_as_a_digest(inspect):
    work = [
        message
        for n in range(40)
        for message in used("book", {"booking": f"BK-{7000 + n}", "terms": "words " * 60}, seat=n)
    ]
    memory = CompactMemory(max_tokens=1500, recall=False)
    feed(memory, [*small_talk(30), user("Book every seat."), *work])
    quoted = re.findall(r"BK-7\d+", all_text(memory.view()))[0]
    ref = next(item.ref for item in memory.history(limit=200) if quoted in item.message.text)
    tab = inspect(memory)
    assert set(tab.texts(".run h3")) == {"Folded", "In the view"}
    for sought, verdict in {quoted: "Yes", ref: "In part"}.items():
        tab.fill("#search", sought)
        assert tab.text(".verdict strong") == verdict
        assert tab.text("#matches .tag").endswith("in the digest")
        assert tab.is_in_sight("#view .digest mark")


def test_calls_that_share_a_line_are_each_credited_only_with_their_own_words(inspect):
    results = [{"booking": f"BK-{7000 + n}", "next": "words " * 60} for n in range(40)]
    results[5]["next"] += "BK-7006"
    work = [message for n in range(40) for message in used("book", results[n], seat=n)]
    memory = feed(CompactMemory(max_tokens=1500, recall=False), [user("Book all."), *work])
    assert all_text(memory.view()).count("BK-7006") == 1
    tab = inspect(memory)
    tab.fill("#search", "BK-7006")
    assert tab.texts("#matches .tag") == ["folded away", "in the digest"]


def test_a_new_summary_shows_what_the_old_one_lost(inspect):
    written = []

    def summarize(_):
        written.append(f"They talked about topic{len(written)}")
        return written[-1]

    memory = CompactMemory(max_tokens=600, summarizer=summarize, background=False)
    tab = inspect(feed(memory, small_talk(40)))
    tab.click("#previous-fold")
    lost = [loss["lost"] for _, loss in tab.run(LOSSES) if "Summary" in loss["group"]]
    assert lost == [f'topic{len(written) - 2}"']


def test_a_memory_that_does_not_fold_shows_what_left_it(inspect):
    tab = inspect(feed(BufferMemory(pairs=1), [user("Gate B7."), assistant("OK"), *small_talk(1)]))
    tab.click(".losses summary")
    assert tab.texts(".losses del") == ["Gate B7.", "OK"]
