"""The viewer, with a million samples and 50,000 functions"""

import shutil
import subprocess
import time
from pathlib import Path

from playwright.sync_api import Page, Playwright, sync_playwright

from benchmarks.harness import CUTAWAY, print_table
from benchmarks.synthetic import write_recording

# Resolves to the milliseconds from an event until the page has drawn its answer.
_TIME = """([selector, kind]) => new Promise((done) => {
  const start = performance.now();
  const watcher = new MutationObserver(() => {
    if (document.body.ariaBusy === "true") return;
    watcher.disconnect();
    requestAnimationFrame(() => done(performance.now() - start));
  });
  watcher.observe(document.body, { attributeFilter: ["aria-busy"] });
  document.querySelector(selector).dispatchEvent(new MouseEvent(kind, { bubbles: true }));
})"""
_STEPS = [
    ("Functions", "#tab-functions", "click"),
    ("Sort", "#grid-inclusive_time", "click"),
    ("Select a row", ".row", "click"),
    ("Source", ".row", "dblclick"),
    ("Caller/callee", "#tab-caller-callee", "click"),
    ("Re-centre", "#grid2 .row", "dblclick"),
    ("Call tree", "#tab-call-tree", "click"),
    ("Expand", ".twisty", "click"),
    ("Flame graph", "#tab-flame", "click"),
    ("Lines", "#tab-lines", "click"),
    ("Modules", "#tab-modules", "click"),
    ("Threads", "#tab-threads", "click"),
    ("Filter to a thread", ".row", "dblclick"),
]


def new_page(playwright: Playwright) -> Page:
    flags = ["--disable-background-networking", "--disable-component-update"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
    return browser.new_page()


def _time_of(page: Page, selector: str, kind: str) -> float:
    time.sleep(1)
    if not page.locator(selector).count():
        # Only the open group shows its tabs, and a click on a group opens one of them.
        view = selector.removeprefix("#tab-")
        milliseconds = _time_of(page, f"#tabs .groups a[data-views~={view}]", "click")
        if f"view={view}" in page.url:
            return milliseconds
        time.sleep(1)
    return float(page.evaluate(_TIME, [selector, kind]))


def run() -> None:
    write_recording(Path("large.cutaway"), samples=1_000_000, nodes=200_000)
    command = [*CUTAWAY, "open", "--no-browser", "large.cutaway"]
    with (
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server,
        sync_playwright() as playwright,
    ):
        try:
            page = new_page(playwright)
            page.goto(next(iter(server.stdout or [])).strip())
            page.wait_for_selector(".track")
            rows = []
            for name, selector, kind in _STEPS:
                milliseconds = _time_of(page, selector, kind)
                rows.append([name, f"{milliseconds:.0f} ms", str(page.locator(".row").count())])
            print_table(["Click", "Answer", "Rows on the page"], rows)
        finally:
            server.terminate()
