import os

import pytest

from tests.inspector import browsers
from tests.support.chat import assistant, feed, small_talk, user
from turnkeep import CompactMemory
from turnkeep.inspector import page


def pytest_generate_tests(metafunc):
    if "browser" in metafunc.fixturenames:
        names = ["chromium", "firefox"] if "firefox_too" in metafunc.fixturenames else ["chromium"]
        metafunc.parametrize("browser", names, indirect=True, scope="session")


@pytest.fixture
def firefox_too():
    """For what differs between browsers: layout, focus, history, security and patterns."""


@pytest.fixture(scope="session")
def browser(request):
    try:
        driver = getattr(browsers, request.param)()
    except FileNotFoundError as missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))
    yield driver
    driver.quit()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML from a file. Any request, dialog, error or breach of the CSP fails the test."""
    tabs = []

    def open_html(html, fragment="", **size):
        assert not tabs or not tabs[-1].faults()
        file = tmp_path / f"{len(tabs)}.html"
        file.write_text(html, encoding="utf-8")
        tabs.append(browsers.Tab(browser, file.as_uri() + fragment, **size))
        return tabs[-1]

    yield open_html
    assert not tabs or not tabs[-1].faults()


@pytest.fixture
def inspect(visit):
    return lambda memory, **options: visit(page(memory), **options)


@pytest.fixture
def folded():
    chat = [user("My locker is ZX-4471."), assistant("Noted."), *small_talk(30)]
    return feed(CompactMemory(max_tokens=500, recall=False, profile=False), chat)


@pytest.fixture
def markup():
    """Text that would act, if it were not kept as text."""
    return (
        '</script></style><!--<script>alert(1)</script><img src="x.png" onerror="alert(2)">'
        '<a href="x.html">link</a> &lt; $data ${script} $x^2$'
    )
