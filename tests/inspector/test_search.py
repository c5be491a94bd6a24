"""The page answers "could the model see this?"."""

import json

import pytest

from tests.support.chat import all_text, assistant, calls, digest_of, feed, result, small_talk, user
from turnkeep import BufferMemory, CompactMemory, TurnMemory


def ask(tab, words):
    tab.fill("#search", words)
    return tab.text(".verdict strong"), tab.texts("#matches .tag:is(.seen, .partly, .unseen)")


def test_words_that_the_digest_kept_are_told_from_words_that_it_lost(inspect, folded):
    view = all_text(folded.view())
    lost = next(words for n in range(30) if (words := f"answer {n} of many") not in view)
    tab = inspect(folded)
    assert ask(tab, "zx-4471") == ("Yes", ["in the digest"])
    assert tab.texts("#view .digest mark") == ["ZX-4471"]
    assert ask(tab, lost) == ("Lost", ["folded away"])
    assert tab.texts("#view mark") == []
    assert ask(tab, "answer 29 of") == ("Yes", ["in the view"])
    tab.fill("#slider", 1)
    assert ask(tab, "answer 29 of") == ("Not yet", ["not yet added"])


def test_only_the_messages_that_the_digest_quotes_are_said_to_be_in_it(inspect, folded):
    tab = inspect(folded)
    ask(tab, "Tell me something")
    tags = tab.texts("#matches .tag")
    quoted = digest_of(folded).count("Tell me something")
    assert 0 < quoted == tags.count("in the digest")
    assert "folded away" in tags


def test_words_that_leave_and_come_back_have_two_stretches(inspect):
    chat = [user("Use gate B7."), assistant("OK"), *small_talk(4), user("Gate B7 again.")]
    tab = inspect(feed(BufferMemory(pairs=1), [*chat, assistant("OK")]))
    assert ask(tab, "gate b7") == ("Yes", ["left out", "in the view"])
    assert tab.texts(".stretch") == ["1–2", "6–now"]
    bands = "return [...document.querySelectorAll('#seen i')].map((it) => it.style.left)"
    assert [round(float(left[:-1]) * 7 / 100) for left in tab.run(bands)] == [0, 5]
    tab.click(".stretch")
    assert tab.text("#position strong") == "Call 1 of 6"


def test_words_that_were_cut_from_a_message_are_not_visible(inspect):
    long = "Start. " + "filler " * 200 + "needle " + "filler " * 200
    tab = inspect(feed(TurnMemory(turns=2, chars_per_turn=100), [user(long)]))
    assert ask(tab, "needle") == ("Lost", ["cut from the view"])
    assert "No view held it" in tab.text("#answer")


def test_a_phrase_comes_before_scattered_words(inspect):
    chat = [user("The red door."), assistant("OK"), *small_talk(1), user("A door that is red.")]
    tab = inspect(feed(BufferMemory(pairs=1), chat))
    assert ask(tab, "red   door") == ("Lost", ["left out"])
    assert ask(tab, "door red") == ("Never said", ["left out", "in the view"])
    assert "only apart" in tab.text(".verdict")
    assert ask(tab, "door .*") == ("Never said", [])


def test_quotation_marks_punctuation_and_apostrophes_do_not_hide_a_phrase(inspect):
    said = "I can't take deliveries, and please never phone me. It\u2019s “urgent”, in C++."
    tab = inspect(feed(BufferMemory(), [user(said), calls("a", arguments={"serial": "D2-77"})]))
    for words, marked in {
        '"never phone me"': "never phone me",
        "“never phone me?”": "never phone me",
        "can\u2019t take deliveries and": "can't take deliveries, and",
        'it\'s "urgent" in c++': "It\u2019s “urgent”, in C++",
        "serial=D2-77": 'serial": "D2-77',
    }.items():
        assert ask(tab, words) == ("Yes", ["in the view"]), words
        assert tab.texts("#view mark") == [marked]
    assert ask(tab, "in C#")[0] == "Never said"


@pytest.mark.usefixtures("firefox_too")
def test_what_only_comes_near_was_never_said(inspect):
    said = "Zip 91234 costs 649.0 or 7.25 on 2025-06-09T07:15. Never phone me, email. 订单5678号"
    tab = inspect(feed(BufferMemory(), [user(said)]))
    for words in ("91234", "649", "7.25", "2025-06-09", "07:15", "5678", "订单"):
        assert ask(tab, words)[0] == "Yes", words
    for words in ("1234", "9123", "25", "7", "hone me", "never email me"):
        assert ask(tab, words)[0] == "Never said", words
        assert tab.text("#transcript-count").startswith("Near matches in 1 ")
        assert tab.texts(".stretch, #seen i") == []


def test_never_said_comes_with_a_caution_once_text_was_erased(inspect):
    memory = feed(BufferMemory(), [user("Gate B7."), assistant("." * 5000)])
    memory.erase("m1")
    tab = inspect(memory)
    for words in ("gate B7", ". " * 30 + "needle"):
        assert ask(tab, words)[0] == "Never said"
    assert "Erased" in tab.text(".verdict")


def test_a_message_that_was_cut_is_seen_in_part(inspect):
    words = [f"w{number}" for number in range(300)]
    memory = feed(TurnMemory(turns=2, chars_per_turn=100), [user(" ".join(words))])
    shown = memory.view()[0].text.split()
    cut = next(at for at, word in enumerate(words) if word not in shown)
    tab = inspect(memory)
    for sought in ("m1", " ".join(words[cut - 3 : cut + 3])):
        assert ask(tab, sought) == ("In part", ["partly in the view"])
    assert ask(tab, " ".join(words[cut + 1 : cut + 4]))[0] == "Lost"


def test_a_ref_that_only_lies_in_the_range_of_a_summary_is_lost(inspect):
    memory = CompactMemory(
        max_tokens=600, recall=False, background=False, summarizer=lambda _: "There is much to say."
    )
    view = all_text(feed(memory, small_talk(40)).view())
    assert "There is much to say." in view
    ref = next(
        item.ref
        for item in memory.history(limit=100)[3::2]
        if f"{item.ref} " not in view and item.message.text not in view
    )
    tab = inspect(memory)
    assert ask(tab, ref) == ("Lost", ["folded away"])
    assert ask(tab, memory.history()[-1].ref) == ("Yes", ["in the view"])
    assert ask(tab, "m1-999")[0] == "In part"


def test_an_id_that_comes_and_goes_links_to_the_last_call_that_saw_it(inspect):
    visit = [user("Check RP-90562."), assistant("OK"), *small_talk(3)]
    tab = inspect(feed(BufferMemory(pairs=1), visit * 11))
    assert ask(tab, "RP-90562")[0] == "Lost"
    assert tab.titles("#seen i")[-1] == "Words visible at calls 41\u201342"
    tab.click(".stretches summary")
    assert len(tab.texts(".stretch")) == 11
    tab.click(".last-seen", "call 42")
    assert (tab.text("#position strong"), tab.text(".verdict strong")) == ("Call 42 of 44", "Yes")
    assert tab.is_in_sight("#view mark")
    tab.fill("#slider", 20)
    assert tab.text(".previous-seen") == "call 18"


@pytest.mark.usefixtures("firefox_too")
def test_text_is_found_however_json_spells_it(inspect):
    values = ["Zürich", "東京 🙂", 'say "hi"', "C:\\Users\\me", "two\nlines"]
    chat = [user("Go"), calls("a", arguments=json.dumps(values)), result("a", "Cafe\u0301")]
    tab = inspect(feed(BufferMemory(), chat))
    for words in ("ZÜRICH", *values[1:4], "two lines", "café"):
        assert ask(tab, words) == ("Yes", ["in the view"]), words
        assert len(tab.texts("#view mark")) == 1


def test_a_ref_finds_its_messages(inspect):
    memory = BufferMemory(pairs=1)
    refs = memory.add(*small_talk(3), user("The drill is an M2."))
    tab = inspect(memory)
    assert refs[1:3] == ["m2", "m3"]
    for ref, found in {"m2-3": refs[1:3], "m2-m3": refs[1:3], "M2": ["m2"]}.items():
        assert ask(tab, ref)[0] == "Lost"
        assert tab.texts("#matches .ref") == found
    tab.click("#answer button", "Search as text")
    assert (tab.text(".verdict strong"), tab.texts("#matches .ref")) == ("Yes", refs[-1:])


@pytest.mark.parametrize("width", [320, 1280])
def test_a_match_deep_in_a_long_message_is_in_sight(inspect, width):
    output = "a line of a log\n" * 900 + "x" * 400 + " needle\n" + "a line of a log\n" * 900
    chat = [*small_talk(60), user("Go"), calls("a"), result("a", output)]
    tab = inspect(feed(BufferMemory(pairs=100), chat), width=width, height=640)
    ask(tab, "needle")
    tab.run("scrollTo(0, document.body.scrollHeight)")
    assert tab.is_in_sight("#matches .preview mark")
    tab.click("#matches summary")
    tab.click("#matches .toggle")
    assert tab.text("#matches .content") == output
    assert tab.is_in_sight("#matches .content mark")
    tab.click("#answer button", "Show")
    assert tab.is_in_sight("#view mark")


def test_a_recalled_passage_makes_words_visible_again(inspect):
    memory = feed(CompactMemory(max_tokens=600, profile=False), small_talk(60))
    view = all_text(memory.view())
    number = next(n for n in range(10, 40) if f"answer {n} of" not in view)
    memory.add(user(f"What was in your answer {number}?"))
    tab = inspect(memory)
    assert ask(tab, f"answer {number} of") == ("Yes", ["in a recalled passage"])
    assert f"answer {number} of" in tab.texts("#view .card.recalled mark")
    assert "recalled" in tab.texts("#matches .tag")
    assert tab.texts(".stretch")[0].startswith(str(number + 2))
    assert tab.texts(".stretch")[-1] == "now"
