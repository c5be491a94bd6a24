import re

import pytest

from tests.support.chat import calls, feed, result, small_talk, tokens, user
from turnkeep import BufferMemory, CompactMemory, TurnMemory
from turnkeep.inspector import compare, notebook_html
from turnkeep.stores import InMemoryStore

HOST = (
    '<!doctype html><meta charset="utf-8"><div id="host" class="card row user title">'
    '<p class="block tag">a<small>b</small></p><table><tr><td>c</table><meter></meter></div>'
)
HOST_STYLES = """return [...document.querySelectorAll("body, #host, #host *")].map((each) => {
  const style = getComputedStyle(each);
  return [...style].filter((name) => !/^(width|height)|size|origin/.test(name))
    .map((name) => style[name]);
})"""


def without_style(html):
    return re.sub(r'<style>.*?</style>| style="[^"]*"', "", html, flags=re.DOTALL)


@pytest.mark.parametrize("viewer", [str, without_style])
def test_folds_and_summaries_open_to_their_originals_as_text(visit, markup, viewer):
    output = markup + "\nline of a log" * 400
    chat = [user(markup), *small_talk(25), user("Go"), calls("a", name=markup), result("a", output)]
    memory = feed(CompactMemory(markup, store=InMemoryStore(), max_tokens=1200), chat)
    tab = visit(HOST + viewer(memory._repr_html_()))

    def text_of(selector):
        return tab.find(selector).get_property("innerText")

    assert not tab.run("return arguments[0].checkVisibility()", tab.find(".section.folded .row"))
    tab.click(".section.folded > summary")
    tab.click(".section.folded .row > summary")
    assert text_of(".section.folded .block") == markup
    tab.click(".originals > summary")
    assert text_of(".originals .block") == output

    assert text_of(".digest .block") in [part.text for part in memory.view()[0].parts]
    used = tab.find(".turnkeep meter").get_property("value")
    assert used == memory.stats().view_tokens >= tokens(memory.view())
    assert tab.find("img").get_property("naturalWidth") > 0
    assert tab.texts("script, a") == []


def test_it_leaves_the_host_alone_even_when_shown_twice(visit, markup):
    chat = list(small_talk(20))
    comparison = compare(chat, {markup: BufferMemory()}, look_for=[markup])._repr_html_()
    shown = notebook_html(feed(CompactMemory(max_tokens=300), chat))
    alone = visit(HOST).run(HOST_STYLES)
    tab = visit(HOST + shown + shown + comparison)
    assert tab.run(HOST_STYLES) == alone
    assert tab.texts(".turnkeep [id], .turnkeep [name], script, a") == []
    assert markup in tab.texts(".turnkeep th")[-1]


def test_it_gives_reasons_and_shows_pins_and_branches():
    memory = feed(TurnMemory(turns=4), small_talk(5))
    memory.pin(memory.history()[0].ref)
    memory.rewind(memory.history()[-1].ref)
    html = without_style(notebook_html(memory))
    assert re.findall(r'"fate"><b>(.*?)</b>', html) == [
        *("In the view", "Left out", "In the view", "Abandoned")
    ]
    assert "limit on turns" in html
    assert re.findall(r'"tag \w+">(\w+)', html) == ["binds", "pinned", "pinned", "placeholder"]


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
