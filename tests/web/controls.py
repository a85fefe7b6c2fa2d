"""Using the page as a person does."""

import csv
import io
from contextlib import suppress

from playwright.sync_api import expect
from support import wait_until

expect.set_options(timeout=20_000)
EXAMPLE = "main;a;b 4\nmain;a;a;b 3\nmain;a 2\nmain;b 1\n"

_IS_QUIET = """async () => {
  for (let quiet = 0; quiet < 2; quiet = document.body.ariaBusy === "true" ? 0 : quiet + 1)
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
}"""
_SECOND_CLICK = """() => addEventListener("click", ({ clientX, clientY }) => {
  const second = { clientX, clientY, detail: 2, bubbles: true };
  for (const type of ["click", "dblclick"])
    document.elementFromPoint(clientX, clientY).dispatchEvent(new MouseEvent(type, second));
}, { once: true })"""


def settle(page):
    """Until every answer has come and is drawn."""
    page.locator("#tabs a").first.wait_for()
    page.evaluate(_IS_QUIET)


def visit(page, url):
    page.goto(url)
    settle(page)


def cells(page, column, grid="grid"):
    return page.locator(f"#{grid} .row [data-column={column}]")


def row(page, text, grid="grid"):
    return page.locator(f"#{grid} .row").filter(has=page.get_by_text(text, exact=True)).first


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()
    settle(page)


def double_click(target, position=None):
    """Firefox counts clicks only within one chain of actions, and Playwright sends two."""
    settle(target.page)  # The timeline comes last, and could move the target between the clicks.
    if target.page.context.browser.browser_type.name != "firefox":
        target.dblclick(position=position)
        return
    target.page.evaluate(_SECOND_CLICK)
    target.click(position=position)


def open_tab(page, view):
    settle(page)
    if not page.locator(f"#tab-{view}").count():
        page.locator(f"#tabs .groups a[data-views~={view}]").click()
        settle(page)
    if view != "summary" or page.locator("#tab-summary").count():
        page.click(f"#tab-{view}")
    settle(page)


def headings(page):
    return page.locator(".grid").first.get_by_role("columnheader").all_text_contents()


def clipboard(page):
    expect(page.locator("#selection")).to_contain_text("Copied")
    text = page.evaluate("navigator.clipboard.readText()")
    return [line.split("\t") for line in text.splitlines()]


def saved_csv(page):
    """From the folder: Playwright gets no event for a download that Firefox makes of a blob."""
    before = set(page.downloads.iterdir())

    def finished():
        new = set(page.downloads.iterdir()) - before
        is_done = all(path.suffix in ("", ".csv") for path in new)
        with suppress(FileNotFoundError):
            return is_done and "".join(path.read_text() for path in new)

    press(page, "CSV")
    wait_until(finished)
    return list(csv.DictReader(io.StringIO(finished())))
