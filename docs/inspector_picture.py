"""Makes docs/inspector.png. Needs playwright, pillow, and chromium on PATH."""

import io
import json
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from turnkeep import CompactMemory
from turnkeep.inspector import page
from turnkeep.stores import InMemoryStore

DOCS = Path(__file__).parent
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

chat = json.loads((DOCS.parent / "examples/support_chat.json").read_text("utf-8"))
memory = CompactMemory(chat["id"], store=InMemoryStore(), max_tokens=1500)
for message in chat["messages"]:
    memory.add(message)

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
    tab = browser.new_page(viewport={"width": 1240, "height": 895}, device_scale_factor=2)
    tab.set_content(page(memory))
    screenshot = Image.open(io.BytesIO(tab.screenshot()))

# A palette keeps the file small.
palette = screenshot.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2)
palette.save(DOCS / "inspector.png", optimize=True)
