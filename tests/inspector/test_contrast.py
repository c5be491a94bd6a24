import pytest

from tests.support.chat import assistant, feed, small_talk, user
from turnkeep import CompactMemory

# Paints each text's backgrounds and colour on a canvas, and returns the text with both as RGB.
COLOURS = """
const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
function painted(colours) {
  for (const colour of colours) {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
  }
  return [...canvas.getImageData(0, 0, 1, 1).data].slice(0, 3);
}
const behind = (it) =>
  it ? [...behind(it.parentElement), getComputedStyle(it).backgroundColor] : [];
return [...document.querySelectorAll("body :not(script, noscript, svg *, [aria-disabled=true])")]
  .filter((it) => [...it.childNodes].some((node) => node.data?.trim()))
  .map((it) => [it.textContent, painted(behind(it)), painted([getComputedStyle(it).color])]);
"""


def luminance(colour):
    shares = [value / 255 for value in colour]
    linear = [it / 12.92 if it <= 0.04045 else ((it + 0.055) / 1.055) ** 2.4 for it in shares]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def contrast(*colours):
    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


@pytest.fixture(autouse=True)
def usual_scheme_afterwards(browser):
    yield
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_is_readable_in_both_colour_schemes(browser, inspect, scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    chat = [user("Please always answer in French."), assistant("Oui."), *small_talk(30)]
    folded = feed(CompactMemory(max_tokens=800), chat)
    folded.pin(folded.history()[-2].ref)
    folded.erase(folded.history()[-1].ref)
    folded.rewind(folded.add(user("Never mind."), assistant("OK"))[0])
    tab = inspect(folded)
    tab.click("#profile summary")
    texts = []
    for words in ("answer", "question 3.", "m2-50"):
        tab.fill("#search", words)
        tab.click("#matches summary")
        texts += tab.run(COLOURS)
        tab.click("#previous-fold")
    assert len(texts) > 200
    assert {text for text, back, front in texts if contrast(back, front) < 4.5} == set()
    assert all(
        (luminance(back) < 0.5) == (scheme == "dark") for text, back, _ in texts if text == "Now"
    )
