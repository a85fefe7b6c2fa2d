import sys

from controls import cells, double_click, open_tab, row, settle
from playwright.sync_api import expect

STEPS = """
import sys
def early(): burn(0.1)
def other(): burn(0.05)
def late(): burn(0.3)
def last(): burn(0.05)
for line in sys.stdin: exec(line); print(flush=True)
"""


def test_the_page_follows_a_running_recording(shop, page, serve):
    def run(step):
        print(step, file=recorder.stdin, flush=True)
        recorder.stdout.readline()

    shop.script(STEPS)
    recorder = shop.start(sys.executable, "app.py", options="-q")
    run("early(); other()")
    # Only rows in sight are on the page, and any number of Python's start may come first.
    page.set_viewport_size({"width": 1280, "height": 2000})
    page.goto(serve("open", shop.folder / "run.cutaway") + "#frames=python&view=functions")
    double_click(row(page, "app.other"))
    expect(page.locator("#pane")).to_contain_text("def other()")
    page.goto(page.url.partition("#")[0] + "#frames=python&view=threads")
    double_click(row(page, "MainThread"))
    open_tab(page, "functions")
    row(page, "app.early").click()
    names, selected = cells(page, "function_name"), page.locator(".row[aria-selected=true]")

    run("late()")
    expect(row(page, "app.late")).to_be_visible()
    expect(selected).to_contain_text("app.early")
    expect(page.locator("#crumbs")).to_contain_text("MainThread")

    page.click("#pause")
    settle(page)
    run("last()")
    recorder.communicate()
    page.wait_for_timeout(1200)
    expect(page.locator("#live")).to_contain_text("Paused")
    assert "app.last" not in names.all_text_contents()

    page.click("#pause")
    expect(page.locator("#live")).to_have_text("Finished")
    expect(row(page, "app.last")).to_be_visible()
    expect(selected).to_contain_text("app.early")
    expect(page.locator("#pane")).not_to_contain_text("unfinished")
    while "view=source" not in page.url:
        page.go_back()
        settle(page)
    expect(page.locator("#pane")).to_contain_text("def other()")
