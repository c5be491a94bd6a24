"""Makes docs/inspector.png with the tests' Chromium: python -m docs.inspector_picture"""

import base64
import io
import json
import tempfile
from pathlib import Path

from PIL import Image

from tests.inspector.browsers import Tab, chromium
from turnkeep import CompactMemory
from turnkeep.inspector import page
from turnkeep.stores import InMemoryStore

DOCS = Path(__file__).parent

chat = json.loads((DOCS.parent / "examples/support_chat.json").read_text("utf-8"))
memory = CompactMemory(chat["id"], store=InMemoryStore(), max_tokens=1500)
for message in chat["messages"]:
    memory.add(message)

with tempfile.TemporaryDirectory() as folder, chromium() as browser:
    file = Path(folder, "session.html")
    file.write_text(page(memory), encoding="utf-8")
    tab = Tab(browser, file.as_uri(), width=1240, height=900, scale=2)
    tab.fill("#slider", 1)
    tab.click("#next-fold")
    tab.fill("#search", "649")
    encoded = browser.browsing_context.capture_screenshot(browser.current_window_handle)

screenshot = Image.open(io.BytesIO(base64.b64decode(encoded)))

# A palette keeps the file small.
palette = screenshot.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2)
palette.save(DOCS / "inspector.png", optimize=True)
