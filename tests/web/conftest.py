import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright
from support import CUTAWAY, unavailable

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
def own_cache(monkeypatch, tmp_path_factory):
    """The chosen columns are kept there, and must not reach another test."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def serve():
    """Starts `cutaway open` or `cutaway diff --open`, and gives the address that it prints."""
    servers = []

    def start(*arguments):
        servers.append(
            subprocess.Popen(
                [*CUTAWAY, *arguments, "--no-browser"], stdout=subprocess.PIPE, text=True
            )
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
