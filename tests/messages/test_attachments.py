"""Attachments are counted by their pages, seconds and pixels."""

import io
import random
import sys
import wave
from base64 import b64encode
from unittest.mock import Mock

import pytest
from langchain_core.messages import HumanMessage
from PIL import Image
from pypdf import PdfReader, PdfWriter

from langchain_turnkeep import TurnkeepChatMessageHistory
from tests.support.chat import assistant, count, feed, small_talk, user
from turnkeep import Attachment, CompactMemory, Message

_seeds = iter(range(1000))


def noise(size):
    """New bytes each time, since a count is remembered by its content."""
    return random.Random(next(_seeds)).randbytes(size)


def picture(width, height, kind="PNG"):
    Image.frombytes("L", (width, height), noise(width * height)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def document(pages):
    writer = PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(612, 792)
    writer.add_metadata({"/Title": noise(8).hex()})
    writer.write(file := io.BytesIO())
    return file.getvalue()


def recording(seconds, rate=16_000):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes(noise(2 * rate * seconds))
    return file.getvalue()


def video(seconds):
    def box(kind, content):
        return (8 + len(content)).to_bytes(4) + kind + content

    header = bytes(12) + (1000).to_bytes(4) + (1000 * seconds).to_bytes(4) + bytes(80)
    return box(b"ftyp", b"isom" * 3) + box(b"moov", box(b"mvhd", header)) + box(b"mdat", noise(99))


def attached(content, kind="file", media_type=None):
    part = Attachment(kind=kind, data=b64encode(content).decode(), media_type=media_type)
    return Message(role="user", parts=(part,))


def cost(content, kind="file", media_type=None):
    memory = CompactMemory(max_tokens=1_000_000)
    memory.add(attached(content, kind, media_type))
    return memory.stats().tokens - 4


def test_a_pdf_costs_by_its_pages():
    assert cost(document(50)) == 50 * cost(document(1)) == 50 * 1600


def test_a_large_scan_of_one_page_reaches_the_model():
    scan = picture(2400, 3000, "PDF")
    assert len(scan) > 3_000_000
    memory = CompactMemory()
    memory.add(message := attached(scan, media_type="application/pdf"))
    assert memory.view() == [message]
    assert memory.stats().tokens == 4 + 1600


@pytest.mark.parametrize("rate", [8000, 48_000])
def test_sound_costs_by_the_second_at_any_quality(rate):
    assert cost(recording(100, rate), "audio") == 100 * 32


def test_video_costs_by_the_second():
    assert cost(video(20), "video") == 20 * 263


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_an_image_costs_by_its_pixels_whatever_it_is_called(kind):
    assert cost(picture(560, 280, kind), "image") == cost(picture(560, 280, kind)) == 20 * 10


def test_a_large_image_costs_what_it_does_once_scaled_down():
    assert cost(picture(3000, 2000, "JPEG"), "image") == 1568


@pytest.mark.parametrize(
    "block",
    [
        lambda content: {"type": "media", "mime_type": "image/png", "data": content},
        lambda content: {"image": {"format": "png", "source": {"bytes": content}}},
    ],
    ids=["gemini", "bedrock"],
)
def test_an_image_given_as_raw_bytes_reaches_the_model(block):
    history = TurnkeepChatMessageHistory(memory := CompactMemory(max_tokens=2000))
    history.add_messages([message := HumanMessage([block(picture(840, 840))])])
    assert history.messages == [message]
    assert 900 < memory.stats().tokens < 950


def test_a_text_file_costs_about_what_its_text_does():
    text = "name,town\n" + "Maria Lind,Oslo\n" * 3000
    assert count(text) <= cost(text.encode(), media_type="application/csv") <= 2 * count(text)


@pytest.mark.parametrize("make", [document, recording, video, lambda side: picture(side, side)])
def test_a_damaged_file_is_stored_and_shown(make, caplog):
    whole = make(3)
    for content in (whole[:30], whole[:20] + noise(500)):
        memory = CompactMemory()
        memory.add(message := attached(content))
        assert memory.view() == [message]
    assert not caplog.records


def test_without_the_media_extra_the_counts_are_estimated(monkeypatch):
    files = document(7), recording(10), picture(100, 100)
    for module in ("PIL", "pypdf", "tinytag"):
        monkeypatch.setitem(sys.modules, module, None)
    assert list(map(cost, files)) == [7 * 1600, pytest.approx(10 * 32, abs=1), 1120]


def test_an_attachment_is_read_once(monkeypatch):
    monkeypatch.setattr("pypdf.PdfReader", reader := Mock(wraps=PdfReader))
    memory = feed(CompactMemory(max_tokens=3000), [attached(document(3)), assistant("Read.")])
    for message in [user("Thanks."), *small_talk(3)]:
        memory.add(message)
        memory.view(window=500)
    assert reader.call_count == 1
