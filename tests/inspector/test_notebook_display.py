import re

import pytest
from playwright.sync_api import expect

from tests.support.chat import calls, feed, result, small_talk, tokens, user
from turnkeep import BufferMemory, CompactMemory
from turnkeep.inspector import compare, notebook_html

HOST = (
    '<!doctype html><meta charset="utf-8"><div id="host" class="card row user title">'
    '<p class="block tag">a<small>b</small></p><table><tr><td>c</table><meter></meter></div>'
)
HOST_STYLES = """[...document.querySelectorAll("body, #host, #host *")].map((each) => {
  const style = getComputedStyle(each);
  return [...style].filter((name) => !/height|size|origin/.test(name)).map((name) => style[name]);
})"""


def without_style(html):
    return re.sub(r'<style>.*?</style>| style="[^"]*"', "", html, flags=re.DOTALL)


@pytest.mark.parametrize("viewer", [str, without_style])
def test_folds_and_summaries_open_to_their_originals_as_text(visit, markup, viewer):
    output = markup + "\nline of a log" * 200
    chat = [user(markup), *small_talk(25), user("Go"), calls("a", name=markup), result("a", output)]
    memory = feed(CompactMemory(markup, max_tokens=1200), chat)
    tab = visit(HOST + viewer(memory._repr_html_()))

    first = tab.locator(".section.folded .row").first
    expect(first).to_be_hidden()
    tab.locator(".section.folded > summary").click()
    first.locator("summary").click()
    assert first.locator(".block").inner_text() == markup
    tab.locator(".originals > summary").click()
    assert tab.locator(".originals .block").inner_text() == output

    assert tab.locator(".digest .block").inner_text() == memory.view()[0].parts[0].text
    expect(tab.locator(".turnkeep meter")).to_have_attribute("value", str(tokens(memory.view())))
    assert tab.locator("img").evaluate("chart => chart.naturalWidth") > 0
    expect(tab.locator("script, a")).to_have_count(0)


def test_it_leaves_the_host_alone_even_when_shown_twice(visit, markup):
    chat = list(small_talk(20))
    comparison = compare(chat, {markup: BufferMemory()}, look_for=[markup])._repr_html_()
    shown = notebook_html(feed(CompactMemory(max_tokens=300), chat))
    tab = visit(HOST + shown + shown + comparison)
    assert tab.evaluate(HOST_STYLES) == visit(HOST).evaluate(HOST_STYLES)
    expect(tab.locator(".turnkeep [id], .turnkeep [name], script, a")).to_have_count(0)
    expect(tab.locator(".turnkeep th").last).to_contain_text(markup)


def test_a_long_session_keeps_the_notebook_small():
    memory = BufferMemory()
    memory.add(*small_talk(2000), user("x" * 1_000_000))
    html = notebook_html(memory)
    assert len(html) < 150_000
    assert "4,001 messages" in html
    assert "answer 1999" in html


def test_a_memory_with_no_view_says_why():
    assert "0 messages" in notebook_html(CompactMemory())
    assert "too small" in notebook_html(feed(CompactMemory(max_tokens=5), small_talk(1)))
