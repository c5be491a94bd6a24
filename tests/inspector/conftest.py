import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from turnkeep.inspector import page

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


# Not for the whole session: Playwright runs an event loop, which async tests can't start beside.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML from a file. Any request, dialog, error or breach of the CSP fails the test."""
    tabs, faults = [], []

    def open_html(html, **options):
        file = tmp_path / f"{len(tabs)}.html"
        file.write_text(html, encoding="utf-8")
        tabs.append(tab := browser.new_page(**options))
        tab.on("request", lambda each: each.url == file.as_uri() or faults.append(each.url))
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.goto(file.as_uri())
        return tab

    yield open_html
    for tab in tabs:
        tab.close()
    assert not faults


@pytest.fixture
def inspect(visit):
    return lambda memory, **options: visit(page(memory), **options)


@pytest.fixture
def markup():
    """Text that would act, if it were not kept as text."""
    return (
        '</script></style><!--<script>alert(1)</script><img src="x.png" onerror="alert(2)">'
        '<a href="x.html">link</a> &lt; $data ${script} $x^2$'
    )
