import pytest
from playwright.sync_api import expect

from tests.support.chat import assistant, calls, feed, result, small_talk, tokens, user
from turnkeep import BufferMemory, CompactMemory, TurnMemory
from turnkeep.inspector import notebook_html, page


@pytest.fixture
def folded():
    chat = [user("My locker is ZX-4471."), assistant("Noted."), *small_talk(30)]
    return feed(CompactMemory(max_tokens=500), chat)


def test_slider_fold_and_search_leave_markup_inert(inspect, markup):
    image = {"type": "image_url", "image_url": {"url": "cat.png"}}
    chat = [user(markup), calls("a", name=markup, arguments=markup), result("a", markup)]
    chat += [user([image]), assistant("NUL \0 and half a pair \ud83d"), *small_talk(30)]
    tab = inspect(feed(CompactMemory(markup, scope={"a": markup}, max_tokens=1500), chat))
    expect(tab.locator("h1 bdi")).to_have_text(markup)

    tab.locator(".digest .originals > summary").click()
    tab.locator(".digest .row > summary").first.click()
    expect(tab.locator(".digest .row .content")).to_have_text(markup)

    tab.locator("#slider").fill("3")
    expect(tab.locator("#view .content")).to_have_text([markup] * 3)
    expect(tab.locator("#view .call b")).to_have_text(markup)
    tab.locator("#slider").fill("4")
    expect(tab.locator("#view .attachment")).to_have_text("image cat.png")

    tab.fill("#search", "<SCRIPT>alert(1)")
    expect(tab.locator("#transcript .row")).to_have_count(3)
    expect(tab.locator("#transcript mark").first).to_have_text("<script>alert(1)")
    expect(tab.locator("img, a")).to_have_count(0)
    expect(tab.locator("script")).to_have_count(2)


def test_the_gauge_shows_the_view_against_its_limit(inspect, folded):
    tab = inspect(folded)
    for at in (5, 40, 62):
        tab.locator("#slider").fill(str(at))
        expect(tab.locator(".figure")).to_have_text(f"{tokens(folded.view(at=at))} of 500 tokens")


@pytest.mark.parametrize(
    ("memory", "figure"),
    [(lambda: BufferMemory(pairs=5), "3 of 5 exchanges"), (TurnMemory, "6 of 25 turns")],
)
def test_other_memories_have_a_gauge_in_their_own_unit(inspect, memory, figure):
    expect(inspect(feed(memory(), small_talk(3))).locator(".figure")).to_have_text(figure)


def test_search_tells_what_had_become_of_each_hit(inspect, folded):
    tab = inspect(folded)
    tab.fill("#search", "zx-4471 locker")
    fate = tab.locator("#transcript .tag")
    expect(fate).to_have_text("folded")
    tab.locator("#slider").fill("0")
    expect(fate).to_have_text("not yet added")
    tab.locator("#transcript summary").click()
    tab.get_by_text("Go to this turn").click()
    expect(fate).to_have_text("in view")
    expect(tab.locator("#slider")).to_have_value("1")
    tab.fill("#search", "locker .*")
    expect(tab.locator("#transcript")).to_contain_text("No message")


def test_a_summarised_output_opens_to_all_of_the_original(inspect):
    output = "line of a log\n" * 1000
    tab = inspect(feed(CompactMemory(), [user("Go"), calls("a"), result("a", output)]))
    expect(tab.locator("#view .tool .tag")).to_have_text("summarised")
    tab.locator(".originals > summary").click()
    tab.get_by_text("Show all 14,000 characters").click()
    assert tab.locator(".originals .content").text_content() == output


def test_what_was_expanded_is_marked(inspect, folded):
    folded.expand(folded.search("locker")[0].ref)
    card = inspect(folded).locator("#view .card.user").first
    expect(card).to_contain_text("brought back")
    expect(card).to_contain_text("ZX-4471")


def test_a_ref_in_the_digest_opens_its_message(inspect, folded):
    tab = inspect(folded)
    link = tab.locator(".digest .block .link").first
    link.click()
    expect(tab.locator("#transcript .row[open] .ref")).to_have_text(link.inner_text())


def test_text_that_imitates_a_digest_is_not_shown_as_one(inspect, folded):
    copied = folded.view()[0].parts[0].text
    tab = inspect(feed(CompactMemory(), [user([{"type": "text", "text": copied}] * 2)]))
    expect(tab.locator("#view .role")).to_have_text(["user"])


def test_it_works_by_keyboard(inspect, folded):
    tab = inspect(folded)
    press = tab.keyboard.press
    for key in ("/", "Tab", "Home", "ArrowRight", "ArrowRight"):
        press(key)
    expect(tab.locator("#view .card")).to_have_count(2)
    for key in ["Tab"] * 4 + ["Enter"]:  # to the next fold
        press(key)
    expect(tab.locator("#view .digest")).to_have_count(1)
    press("/")
    tab.keyboard.type("locker")
    for key in ["Tab"] * 7 + ["Enter"]:
        press(key)
    expect(tab.locator("#transcript .whole")).to_contain_text("ZX-4471")


def test_it_fits_a_phone(inspect, folded):
    folded.add(user("x" * 900))
    tab = inspect(folded, viewport={"width": 320, "height": 640})
    for name, pane in (("Transcript", "#transcript"), ("What the model saw", "#view")):
        tab.get_by_role("button", name=name).click()
        expect(tab.locator(".scroll:visible")).to_have_id(pane[1:])
        assert tab.evaluate("document.documentElement.scrollWidth") == 320


def test_it_follows_the_colour_scheme(inspect, folded):
    def brightness(scheme):
        tab = inspect(folded, color_scheme=scheme)
        return int(
            tab.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]
        )

    assert brightness("dark") < 64 < 192 < brightness("light")


def test_a_long_session_is_drawn_in_part_and_searched_whole(inspect):
    memory = BufferMemory(pairs=3)
    memory.add(*small_talk(5000))
    tab = inspect(memory)
    rows = tab.locator("#transcript .row")
    first = rows.count()
    assert first < 200
    tab.locator("#transcript .more").click()
    expect(rows).to_have_count(2 * first)
    tab.fill("#search", "answer 1234")
    expect(rows).to_have_count(1)


@pytest.mark.parametrize("render", [page, notebook_html])
def test_only_stored_text_is_shown(render):
    memory = CompactMemory(redact=lambda text: text.replace("swordfish", "[hidden]"))
    memory.add(user("The word is swordfish"))
    assert "swordfish" in memory.view()[0].text
    assert "swordfish" not in render(memory)
    assert "The word is [hidden]" in render(memory)
