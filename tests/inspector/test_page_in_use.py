from datetime import datetime

import pytest
from selenium.webdriver import Keys

from tests.support.chat import assistant, calls, digest_of, feed, result, small_talk, tokens, user
from turnkeep import BufferMemory, CompactMemory, TurnMemory
from turnkeep._log.refs import positions_of
from turnkeep._session.branching import change_branch, resume_after
from turnkeep.inspector import notebook_html, page
from turnkeep.memories.base import session_of
from turnkeep.stores import InMemoryStore

FOLLOW_LINK = """location.hash = arguments[0];
return new Promise((done) => addEventListener("hashchange", () => done()))"""


@pytest.mark.usefixtures("firefox_too")
def test_markup_stays_text(inspect, markup):
    image = {"type": "image_url", "image_url": {"url": "cat.png"}}
    chat = [user(markup), calls("a", name=markup, arguments=markup), result("a", markup)]
    chat += [assistant("NUL \0 and half a pair \ud83d"), user([image]), *small_talk(60)]
    memory = CompactMemory(markup, scope={"a": markup}, store=InMemoryStore(), max_tokens=2000)
    tab = inspect(feed(memory, chat))
    assert tab.text("h1 bdi") == markup
    tab.click("#previous-fold")

    tab.fill("#slider", 2)
    assert tab.texts("#view .content") == [markup] * 3
    assert tab.text("#view .call b") == markup
    tab.fill("#slider", 3)
    assert tab.run("return document.querySelector('#view .attachment').innerText").endswith(".png")

    tab.fill("#search", "<SCRIPT>alert(1)</script>")
    assert tab.texts("#matches .ref") == ["m1", "m2", "m3"]
    assert tab.texts("#matches mark")[0] == "<script>alert(1)</script>"
    assert (tab.texts("img, a:not(.skip)"), len(tab.texts("script"))) == ([], 2)


def test_the_view_has_one_size(inspect):
    chat = [user("Go"), calls("a"), result("a", "line of a log\n" * 1000), assistant("Done.")]
    memory = feed(CompactMemory(max_tokens=1500), chat)
    tab, size = inspect(memory), f"{memory.stats().view_tokens:,}"
    assert tab.text(".figure") == f"{size} of 1,500 tokens"
    assert tab.text("#view-count").endswith(f" {size} tokens")
    assert not any("token" in heading for heading in tab.texts(".run[data-fate=shown]"))


def test_it_names_the_limit_that_binds_and_why_each_message_is_left_out(inspect):
    tab = inspect(feed(TurnMemory(turns=3), small_talk(3)))
    assert tab.text(".gauge:has(.binds) .figure") == "2 of 3 turns"
    turns, opening = tab.texts(".run .reason")
    assert ("limit on turns" in turns, "open with a user message" in opening) == (True, True)


def test_a_changed_message_says_why_and_opens_to_its_original(inspect):
    text = "word " * 1000
    tab = inspect(feed(TurnMemory(turns=2, chars_per_turn=100), [user(text)]))
    assert tab.text("#view .tag") == "shortened"
    assert "over its limit" in tab.text("#view .reason")
    tab.click(".originals > summary")
    tab.click(".originals .toggle", "Show all 5,000 characters")
    assert tab.text(".originals .content") == text


def test_going_to_a_call_shows_the_message_in_the_view(inspect):
    tab = inspect(feed(BufferMemory(pairs=100), small_talk(90)))
    tab.fill("#search", "question 70.")
    tab.click("#matches summary")
    tab.click("#matches button", "Go to the first call after it")
    assert tab.text("#position strong") == "Call 71 of 90"
    assert "question 70." in tab.text("#view .revealed")
    assert tab.is_in_sight("#view .revealed")


def test_stepping_keeps_the_place_and_what_is_open(inspect):
    chat = [*small_talk(10), user("A long one.\n" * 100), *small_talk(15, 10)]
    tab = inspect(feed(BufferMemory(pairs=20), chat))
    assert len(tab.text("#view .content.cut-after")) < 200
    tab.click("#view .toggle")
    top = "return document.querySelector('#view .toggle').getBoundingClientRect().top"
    before = tab.run(top)
    for _ in range(3):  # the view gains older messages above
        tab.click("#previous")
    assert tab.text("#view .toggle") == "Show less"
    assert tab.run(top) == pytest.approx(before, abs=2)


def test_a_ref_in_the_digest_opens_its_message_and_keeps_the_search(inspect, folded):
    tab = inspect(folded)
    tab.fill("#search", "ZX-4471")
    ref = tab.texts(".digest .content .link")[0]
    tab.click(".digest .content .link")
    assert tab.text("#transcript .row[open] .ref") == ref
    assert tab.is_in_sight("#transcript .row[open]")
    assert tab.find("#search").get_property("value") == "ZX-4471"
    assert (tab.text(".verdict strong"), tab.texts("#view mark")) == ("Yes", ["ZX-4471"])
    tab.click("#left-list", "Matches")
    assert tab.is_in_sight("#matches .row")


def test_text_that_imitates_a_digest_is_not_shown_as_one(inspect, folded):
    tab = inspect(feed(CompactMemory(), [user([{"type": "text", "text": digest_of(folded)}] * 2)]))
    assert tab.texts("#view .role") == ["user"]


def test_pins_expansions_branches_erasures_and_times_are_shown(inspect, folded):
    first, _, third, *_, request, reply = folded.history(limit=100)
    folded.pin(first.ref)
    folded.erase(request.ref)
    folded.rewind(reply.ref)
    folded.expand(third.ref)
    folded.add(assistant("Another answer."))
    tab = inspect(folded)

    def tags_of(item):
        rows = tab.texts("#transcript .row .ref")
        return [
            tag
            for tag in ("pinned", "brought back", "erased")
            if tag in summaries[rows.index(item.ref)]
        ]

    summaries = tab.texts("#transcript .row > summary")
    assert "pinned" in tags_of(first)
    assert (tags_of(third), tags_of(request)) == (["brought back"], ["erased"])
    assert tab.texts("#transcript .row[data-fate=abandoned] .ref") == [reply.ref]
    shown = datetime.fromisoformat(tab.find("#transcript time").get_attribute("datetime"))
    assert shown == first.created_at.replace(microsecond=0)

    tab.click("#previous")
    assert not tab.find("#remade").is_displayed()
    tab.click("#previous")
    assert tab.find("#remade").is_displayed()


def test_it_shows_how_much_is_cacheable(inspect):
    memory = feed(BufferMemory(), small_talk(3))
    tab = inspect(memory)
    tab.click("#previous")
    assert tab.text("#totals dd").startswith(f"{tokens(memory.view(at=3))} tokens")
    assert "answer 1 " in tab.text(".cache-line + .card")


@pytest.mark.usefixtures("firefox_too")
def test_a_link_to_a_call_survives_a_reload_and_a_longer_session(inspect, folded):
    tab = inspect(folded)
    tab.fill("#slider", 7)
    fragment = tab.wait_for("return location.hash")
    tab.run("window.isStale = true; location.reload()")
    tab.wait_for("return !window.isStale && document.readyState == 'complete'")
    assert tab.text("#position strong") == "Call 7 of 31"
    assert f"wrote {fragment[1:]}" in tab.texts("#position span")
    tab = inspect(feed(folded, small_talk(2)), fragment=fragment)
    assert tab.text("#position strong") == "Call 7 of 33"


def test_it_says_so_when_a_link_names_no_call(inspect):
    tab = inspect(feed(BufferMemory(), small_talk(3)))
    for fragment, position, is_bad in [
        ("#m4", "Call 2 of 3", False),
        ("#now", "Now", False),
        ("#m3", "Call 2 of 3", True),
        ("#m999", "Now", True),
        ("#call-2", "Now", True),
    ]:
        tab.run(FOLLOW_LINK, fragment)
        assert tab.text("#position strong") == position
        assert (f"{fragment} names no call" in tab.find("#bad-link").text) == is_bad
    tab.click("#previous")
    assert not tab.find("#bad-link").is_displayed()


def test_calls_with_a_recall_or_a_cut_are_marked(inspect):
    chat = [user("The spare key is under the zinnia pot."), assistant("OK"), *small_talk(40)]
    chat += [user("Which pot is the spare key under?"), assistant("That one.")]
    tab = inspect(feed(CompactMemory(max_tokens=600, profile=False), chat))
    with_recall = []
    for call in (2, 42):
        tab.fill("#slider", call)
        with_recall += [call] * ("recall" in tab.texts("#position .tag"))
    assert with_recall == [42]
    assert tab.titles("#recalls i")[-1].endswith("42")
    assert tab.find("#recalls-key").is_displayed()

    chat = [*small_talk(1), user("word " * 1000), assistant("OK"), *small_talk(3)]
    tab = inspect(feed(TurnMemory(turns=2, chars_per_turn=100), chat))
    assert tab.titles("#cuts i")[0].startswith("Cut at call")
    assert not tab.find("#recalls-key").is_displayed()
    for call, tags in {1: [], 2: ["cut"], 5: []}.items():
        tab.fill("#slider", call)
        assert tab.texts("#position .tag") == tags


@pytest.mark.usefixtures("firefox_too")
def test_it_works_by_keyboard(inspect, folded):
    tab = inspect(folded)
    tab.find(".skip").send_keys(Keys.ENTER)
    assert tab.run("return document.activeElement.id") == "view"
    tab.press("/", Keys.TAB, Keys.HOME, Keys.RIGHT)
    assert len(tab.texts("#view .card")) == 3
    tab.press(Keys.TAB * 5, Keys.ENTER)  # to the next fold
    assert "after a fold" in tab.text("#position")
    tab.press("/", "locker")
    assert tab.text(".verdict strong") == "Yes"
    tab.find(".settings summary").send_keys(Keys.ENTER)
    assert tab.find("#settings").is_displayed()
    tab.press(Keys.ESCAPE)
    assert tab.find(".settings").get_attribute("open") is None


def test_it_fits_a_phone(inspect, folded):
    folded.add(user("x" * 900))
    tab = inspect(folded, width=320, height=640)
    for name in ("Transcript", "View"):
        tab.click(".tabs button", name)
        assert [tab.find(f"#{pane}").is_displayed() for pane in ("transcript", "view")] == [
            name == "Transcript",
            name == "View",
        ]
        assert (
            tab.run(
                "const all = document.documentElement; return all.scrollWidth - all.clientWidth"
            )
            == 0
        )


@pytest.mark.usefixtures("firefox_too")
def test_on_a_phone_each_control_brings_its_result_into_sight(inspect, folded):
    tab = inspect(folded, width=320, height=568)

    def from_the_top_of_the_transcript():
        tab.click(".tabs button", "Transcript")
        tab.run("scrollTo(0, 0)")

    for control, outcome in {
        "#previous-fold": ".losses h3",
        "#previous-break": ".cache-line",
    }.items():
        from_the_top_of_the_transcript()
        tab.click(control)
        assert tab.is_in_sight(outcome)
        assert tab.is_in_sight(control)

    tab.fill("#slider", 32)
    tab.type_and_enter("#search", "ZX-4471")
    assert tab.is_in_sight("#view mark")
    assert tab.is_in_sight(".verdict")
    from_the_top_of_the_transcript()
    tab.click("#answer button", "Show")
    assert tab.is_in_sight("#view mark")

    tab.fill("#slider", 1)
    tab.fill("#search", "")
    tab.type_and_enter("#search", "answer 20")  # the view lacks it, so the message is the result
    assert tab.is_in_sight("#matches mark")


def test_a_long_session_is_drawn_in_part_and_searched_whole(inspect):
    memory = BufferMemory(pairs=3)
    memory.add(*small_talk(2000))
    tab = inspect(memory)
    first = len(tab.texts("#transcript .row"))
    assert first < 200
    tab.click("#transcript .earlier")
    assert len(tab.texts("#transcript .row")) == 2 * first
    tab.click("#transcript-start")
    assert "question 0." in tab.texts("#transcript .row")[0]
    assert tab.is_in_sight("#transcript .row")
    tab.fill("#search", "answer 1234")
    assert len(tab.texts("#matches .row")) == 1


@pytest.mark.parametrize("render", [page, notebook_html])
def test_only_stored_text_is_shown(render):
    memory = CompactMemory(redact=lambda text: text.replace("swordfish", "[hidden]"))
    memory.add(user("The word is swordfish"))
    assert "swordfish" in memory.view()[0].text
    assert "swordfish" not in render(memory)
    assert "The word is [hidden]" in render(memory)


def test_a_message_is_abandoned_only_while_it_is_off_the_branch(inspect):
    memory = BufferMemory(pairs=1)
    refs = memory.add(*small_talk(3))
    change_branch(session_of(memory), removed=set(positions_of(refs[1])), restored=set())
    (second_try,) = memory.add(assistant("Without the first answer."))
    resume_after(session_of(memory), refs[-1])
    tab = inspect(feed(memory, small_talk(1)))
    abandoned = "#transcript .row[data-fate=abandoned] .ref"
    assert tab.texts(abandoned) == [second_try]
    tab.fill("#slider", 4)
    assert tab.texts(abandoned) == [refs[1]]
    tab.fill("#slider", 3)
    assert tab.texts(abandoned) == []
