import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright
from support import CUTAWAY, unavailable

from cutaway.symbols.cache import cache_folder

BROWSERS = os.environ.get("CUTAWAY_TEST_BROWSERS", "chromium").split(":")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
_OPTIONS = {
    "chromium": {"args": _QUIET},
    # This channel drives a stock Firefox, over WebDriver BiDi.
    "firefox": {
        "channel": "moz-firefox",
        "firefox_user_prefs": {"dom.events.testing.asyncClipboard": True},
    },
}


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package", params=BROWSERS)
def browser(request, downloads):
    if not (path := shutil.which(request.param)):
        unavailable(request.param)
    with sync_playwright() as playwright:
        launch = getattr(playwright, request.param).launch
        yield launch(executable_path=path, downloads_path=downloads, **_OPTIONS[request.param])


@pytest.fixture
def page(browser, downloads):
    is_chromium = browser.browser_type.name == "chromium"
    with browser.new_context(
        viewport={"width": 1280, "height": 720},
        permissions=["clipboard-read", "clipboard-write"] if is_chromium else None,
    ) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console",
            lambda message: re.search("Content.Security", message.text) and errors.append(message),
        )
        page.errors, page.downloads = errors, downloads
        yield page
        assert not errors


@pytest.fixture(autouse=True)
def default_columns():
    """The chosen columns are kept in the cache, and must not reach another test."""
    shutil.rmtree(cache_folder("viewer"), ignore_errors=True)


@pytest.fixture
def serve(fork_server):
    """Starts `cutaway open` or `cutaway diff --open`, and gives the address that it prints."""
    servers = []

    def start(*arguments):
        words = [*arguments, "--no-browser"]
        servers.append(
            fork_server.start(words, os.getcwd())
            if fork_server.has_our_environment()
            else subprocess.Popen([*CUTAWAY, *words], stdout=subprocess.PIPE, text=True)
        )
        return servers[-1].stdout.readline().strip()

    def stop():
        while servers:
            server = servers.pop()
            server.terminate()
            server.communicate()

    start.stop = stop
    yield start
    stop()
