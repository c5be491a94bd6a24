"""Images and bytes stay within what a request may hold, and cost what the model charges."""

import base64
import io
from functools import partial

import pytest
from PIL import Image

from tests.support.chat import assistant, calls, result, user
from turnkeep import BufferMemory, CompactMemory
from turnkeep.formats import from_anthropic, to_anthropic


def picture(width, height, padding=0):
    Image.new("1", (width, height)).save(png := io.BytesIO(), "PNG")
    data = base64.b64encode(png.getvalue() + bytes(padding)).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


def images(view):
    return sum(part.type == "attachment" for message in view for part in message.parts)


@pytest.mark.parametrize(
    ("make", "image", "steps", "most"),
    [
        (
            partial(CompactMemory, max_tokens=90_000, tokenizer="claude-sonnet-4-5"),
            (39, 84),
            130,
            100,
        ),
        (
            partial(CompactMemory, max_tokens=90_000, tokenizer="claude-sonnet-4-5"),
            (2200, 84),
            25,
            20,
        ),
        (BufferMemory, (39, 84), 130, 100),
        (BufferMemory, (39, 84, 3_000_000), 9, 7),
    ],
    ids=["count", "pixels", "unknown model", "bytes"],
)
def test_the_oldest_images_give_way_at_one_break(make, image, steps, most):
    memory, shot, view, counts, breaks = make(), picture(*image), [], [], 0
    memory.add(user("Go through the screens."))
    for step in range(steps):
        memory.add(calls(f"t{step}"), result(f"t{step}", "") | {"content": [shot]})
        before, view = view, memory.view()
        breaks += view[: len(before)] != before
        counts.append(images(view))
        assert images(view[-1:]) == 1
    assert (max(counts), breaks) == (most, 1)
    assert "ref m" in view[2].text


@pytest.mark.parametrize(("model", "fit"), [("claude-opus-5-5", 6), ("claude-sonnet-4-5", 15)])
def test_a_large_image_costs_what_its_model_charges(model, fit):
    for count in (fit, fit + 1):
        memory = CompactMemory(max_tokens=30_000, tokenizer=model)
        memory.add(user([picture(2560, 1440)] * count))
        assert (images(memory.view()) == count) == (count == fit)


def looked_up(number, source):
    """A reply in which Claude ran a tool of an MCP server, and that returned an image."""
    call = {"type": "mcp_tool_use", "id": f"t{number}", "name": "look", "input": {}}
    found = [{"type": "text", "text": f"Screen {number}"}, {"type": "image", "source": source}]
    outcome = {"type": "mcp_tool_result", "tool_use_id": f"t{number}", "content": found}
    return from_anthropic(assistant([call, outcome, {"type": "text", "text": "Seen."}]))


@pytest.mark.parametrize("is_inline", [True, False])
def test_an_image_inside_a_providers_own_block_costs_what_it_does_alone(is_inline):
    data = picture(2560, 1440)["image_url"]["url"].partition(",")[2]
    inline = {"type": "base64", "media_type": "image/png", "data": data}
    memory = CompactMemory(max_tokens=12_000, tokenizer="claude-opus-5-5")
    for number in range(4):
        source = inline if is_inline else {"type": "url", "url": "https://example.com/a.png"}
        memory.add(user("Look."), *looked_up(number, source))
    assert 0 < str(to_anthropic(memory.view())).count("'type': 'image'") <= 12_000 // 4784


def test_images_inside_a_providers_own_blocks_give_way_with_their_calls():
    memory = BufferMemory(pairs=200)
    for number in range(101):
        source = {"type": "url", "url": "https://example.com/a.png"}
        memory.add(user("Look."), *looked_up(number, source))
    request = str(to_anthropic(memory.view()))
    assert request.count("'type': 'image'") == request.count("'mcp_tool_use'") == 50
    assert "Screen 0" in request


def test_summarised_thinking_costs_what_its_signature_holds():
    memory = CompactMemory()
    thinking = {"type": "thinking", "thinking": "I checked.", "signature": "Ab3x" * 10_000}
    memory.add(*from_anthropic(assistant([thinking, {"type": "text", "text": "Done."}])))
    assert memory.stats().tokens >= 5000
