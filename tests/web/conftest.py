import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright
from support import CUTAWAY, unavailable

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium")):
        unavailable("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(
        viewport={"width": 1280, "height": 720}, permissions=["clipboard-read", "clipboard-write"]
    ) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console", lambda message: "Content Security" in message.text and errors.append(message)
        )
        yield page
        assert not errors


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

    yield start
    for server in servers:
        server.terminate()
        server.communicate()
