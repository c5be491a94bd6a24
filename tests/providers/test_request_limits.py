"""Images and bytes stay within what a request may hold, and cost what the model charges."""

import base64
import io
from functools import partial

import pytest
from PIL import Image

from tests.support.chat import assistant, calls, result, user
from turnkeep import BufferMemory, CompactMemory
from turnkeep.formats import from_anthropic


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


def test_summarised_thinking_costs_what_its_signature_holds():
    memory = CompactMemory()
    thinking = {"type": "thinking", "thinking": "I checked.", "signature": "Ab3x" * 10_000}
    memory.add(*from_anthropic(assistant([thinking, {"type": "text", "text": "Done."}])))
    assert memory.stats().tokens >= 5000
