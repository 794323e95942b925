import threading
from contextlib import ExitStack, contextmanager

import pytest

from namzu_store.web.server import Server
from namzu_store.web.visit import Site
from tests.web.client import Client
from tools import browser as chromium


@contextmanager
def serving(view, **settings):
    server = Server(Site(view, **settings), 0)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield Client(server.url())
    finally:
        server.stop()
        thread.join()


@pytest.fixture
def serve():
    """Starts a viewer of a view, and gives a client that has been let in."""
    with ExitStack() as stack:
        yield lambda view, **settings: stack.enter_context(serving(view, **settings))


@pytest.fixture
def site(store, serve):
    return serve(store, tz="UTC")


# Not for the whole session: while Playwright runs, so does an event loop in this thread.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium.installed(), args=chromium.ARGUMENTS
        )


@pytest.fixture
def tab(browser):
    """A test fails on a script's error, a breach of the content policy, or a foreign request."""
    from playwright.sync_api import expect

    expect.set_options(timeout=20_000)
    faults = []
    context = browser.new_context(
        timezone_id="Asia/Kolkata", permissions=["clipboard-read", "clipboard-write"]
    )
    page = context.new_page()
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    local = ("http://127.0.0.1:", "file:", "data:")
    page.on("request", lambda sent: sent.url.startswith(local) or faults.append(sent.url))
    yield page
    context.close()
    assert faults == []
