import sys

import pytest
from controls import (
    EXAMPLE,
    cells,
    clipboard,
    double_click,
    open_tab,
    press,
    row,
    saved_csv,
    settle,
    visit,
)
from playwright.sync_api import expect
from support import UNTIL_BLOCKED_PY

from cutaway.model.units import format_time

MARKUP = "<img src=x onerror=document.title='run'></script>"


def test_drilling_down_agrees_with_report(shop, page, serve):
    script = shop.script(
        """
        import threading
        def helper(): burn(0.1)
        thread = threading.Thread(target=helper, name="helper")
        thread.start(), burn(0.3), thread.join()
        """
    )
    recording = shop.record(sys.executable, script)

    def check(view, column, **options):
        expect(page.locator("#tabs [aria-current]")).to_have_id(f"tab-{view}")
        settle(page)  # The view before it may begin with the same figure.
        expected = format_time(recording.rows(view, **options)[0][column])
        expect(cells(page, column).first).to_have_text(expected)

    page.goto(serve("open", recording.path))
    expect(page.locator(".summary")).to_contain_text("Self-check")
    expect(page.locator(".hot-path")).to_contain_text("app.burn")
    open_tab(page, "processes")
    check("processes", "inclusive_time")
    double_click(page.locator(".row").first)
    check("threads", "inclusive_time")
    double_click(row(page, "helper"))
    check("modules", "exclusive_time", thread=("helper",))
    row(page, "app").click()
    page.keyboard.press("Enter")
    narrowed = {"thread": ("helper",), "module": ("app",)}
    check("functions", "exclusive_time", **narrowed)
    double_click(row(page, "app.burn"))
    line = page.locator(".row", has_text="range(20_000")
    hottest = recording.rows("lines", **narrowed)[0]
    expect(line.locator("[data-column=exclusive_time]")).to_have_text(
        format_time(hottest["exclusive_time"])
    )
    expect(line.locator(".token-k").first).to_have_text("for")
    double_click(line)
    expect(page.locator("#grid")).to_contain_text("FOR_ITER")
    expect(page.locator(".crumb")).to_have_count(5)

    page.get_by_label("Previous").click()
    expect(line).to_be_visible()
    page.reload()
    settle(page)
    press(page, "Remove the thread filter")
    total = recording.table("functions", module=("app",)).totals["time"]
    expect(page.locator("#totals")).to_contain_text(format_time(total))

    track = page.locator(".track.thread canvas").first.bounding_box()
    page.mouse.move(track["x"] + track["width"] * 0.3, track["y"] + 5)
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"] * 0.6, track["y"] + 5, steps=3)
    page.mouse.up()
    expect(page.locator("#to")).not_to_have_value("")
    start, end = (float(page.input_value(f"#{edge}")) for edge in ("from", "to"))
    total = recording.table("functions", module=("app",), start=start, end=end).totals["time"]
    expect(page.locator("#totals")).to_contain_text(format_time(total))


def test_tables_sort_search_select_and_remember_columns(shop, page, serve):
    path = shop.write("x", EXAMPLE)
    page.goto(serve("open", path) + "#view=functions")
    expect(cells(page, "function_name")).to_have_text(["b", "a", "main"])
    page.get_by_role("columnheader", name="Function Name").click()
    expect(cells(page, "function_name")).to_have_text(["a", "b", "main"])
    row(page, "a").click()
    page.keyboard.press("Shift+ArrowDown")
    expect(page.locator("#selection")).to_contain_text("Inclusive Samples 10 (100.0%)")
    page.keyboard.press("Control+c")
    expect(page.locator("#selection")).to_contain_text("Copied")
    assert len(clipboard(page)) == 3
    assert [each["inclusive_samples"] for each in saved_csv(page)] == ["9", "8", "10"]
    page.fill("#search", "MAI")
    expect(cells(page, "function_name")).to_have_text(["main"])
    page.fill("#search", "nothing")
    expect(page.locator("#grid")).to_contain_text("Nothing matches")

    page.get_by_role("columnheader", name="Function Name").click(button="right")
    press(page, "Move left")
    page.get_by_role("columnheader", name="Location").click(button="right")
    page.get_by_label("Function Kind").check()
    settle(page)
    page.goto(serve("open", path) + "#view=functions")
    expect(page.get_by_role("columnheader").nth(3)).to_have_text("Function Name")
    expect(page.get_by_role("columnheader").last).to_have_text("Function Kind")
    page.get_by_role("button", name="Columns").click()
    page.get_by_role("button", name="Reset columns").click()
    expect(page.get_by_role("columnheader").last).to_have_text("Location")
    page.goto(page.url + "&thread=nobody")
    expect(page.get_by_role("alert")).to_contain_text("No thread has")


def test_trees_and_graphs(shop, page, serve):
    page.goto(serve("open", shop.write("x", EXAMPLE)) + "#view=call-tree")
    page.get_by_role("button", name="Expand hot path").click()
    expect(cells(page, "inclusive_samples")).to_have_text(["10", "9", "4", "3", "1"])
    page.keyboard.press("ArrowLeft")
    expect(cells(page, "inclusive_samples")).to_have_text(["10"])
    page.keyboard.press("ArrowRight")
    page.locator(".row").nth(1).click(button="right")
    page.get_by_role("button", name="Set as root").click()
    expect(cells(page, "inclusive_samples")).to_have_text(["9"])
    press(page, "Remove the root filter")
    press(page, "Invert")
    expect(cells(page, "inclusive_samples")).to_have_text(["8", "2"])
    page.get_by_role("button", name="Invert").click()

    open_tab(page, "flame")
    page.wait_for_selector("#flame")
    page.fill("#search", "b")
    expect(page.locator("#matched")).to_have_text("Matches 80.0%")
    page.click("#flame", position={"x": 100, "y": 30})
    expect(page.locator("#selection")).to_contain_text("Inclusive 9 (90.0%)")
    assert "zoom=1" in page.url
    open_tab(page, "caller-callee")
    double_click(row(page, "a", "grid1"))
    expect(cells(page, "function_name", "grid0")).to_have_text(["a"])
    expect(cells(page, "inclusive_samples", "grid1")).to_have_text(["9", "3"])
    expect(cells(page, "inclusive_samples", "grid2")).to_have_text(["7", "3"])


def test_a_long_table_holds_only_the_rows_in_sight(shop, page, serve):
    path = shop.write("x", "".join(f"main;f{n} {n}\n" for n in range(1, 5001)))
    page.goto(serve("open", path) + "#view=functions")
    row(page, "f5000").click()
    page.keyboard.press("End")
    expect(row(page, "f1")).to_be_in_viewport()
    assert page.locator(".row").count() < 50


def test_a_click_on_a_wait_shows_both_stacks(shop, page, serve):
    source = """
        db = threading.Lock()
        def serve():
            with db: pass
        def refresh():
            with db: worker.start(), until_blocked(worker), time.sleep(0.2)
        worker = threading.Thread(target=serve)
        refresh(), worker.join()
    """
    script = shop.write("service.py", UNTIL_BLOCKED_PY, source)
    recording = shop.record(sys.executable, script, options="--method contention,memory")
    page.goto(serve("open", recording.path))
    expect(page.locator(".track.memory")).to_be_visible()
    track = page.locator(".track.resource", has=page.get_by_text("db", exact=True)).locator(
        "canvas"
    )
    (wait,) = recording.rows("waits", resource=("db",))
    share = (wait["begin_time"] + wait["duration"] / 2) / recording.profile.threads.end_time.max()
    track.click(position={"x": track.bounding_box()["width"] * share, "y": 8})
    expect(page.locator("#wait .waiter")).to_contain_text("service.serve")
    expect(page.locator("#wait .holder")).to_contain_text("service.refresh")


@pytest.mark.parametrize("is_exported", [False, True])
def test_names_stay_text(shop, page, serve, is_exported):
    path = shop.write(MARKUP.replace("/", ""), f"main;{MARKUP};leaf 3\nmain;{MARKUP} 5\n")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    if is_exported:
        assert shop.cutaway("export", path, "--to", "html", "-o", "page.html").returncode == 0
    start = (shop.folder / "page.html").as_uri() if is_exported else serve("open", path)
    page.goto(start)
    expect(page.locator(".functions")).to_contain_text(MARKUP)
    open_tab(page, "flame")
    page.hover("#flame", position={"x": 100, "y": 30})
    expect(page.locator(".tip")).to_contain_text(MARKUP)
    open_tab(page, "functions")
    expect(cells(page, "inclusive_samples")).to_have_text(["8", "3", "8"])
    row(page, MARKUP).click(button="right")
    page.get_by_role("button", name="Caller/callee").click()
    expect(cells(page, "inclusive_samples", "grid2")).to_have_text(["3"])
    expect(cells(page, "exclusive_samples", "grid1")).to_have_text(["5"])
    assert page.locator("img").count() == 0
    assert all(url.startswith((start, "data:")) for url in requests)


def test_a_comparison(shop, page, serve):
    base = shop.write("a", "main;parse 3000\nmain;draw 5000\nmain;gone 900")
    new = shop.write("b", "main;parse 3900\nmain;draw 5010")
    page.goto(serve("diff", base, new, "--open"))
    expect(cells(page, "exclusive_samples_change")).to_have_text(["+900", "-900", "+10", "0"])
    expect(page.locator("#totals")).to_contain_text("8,900 → 8,910, within noise")
    open_tab(page, "flame")
    for key in ("ArrowDown", "ArrowDown", "ArrowRight"):
        page.locator("#flame").press(key)
    expect(page.locator("#selection")).to_contain_text("Change +900")


def test_a_profile_without_stacks_offers_no_tree(shop, page, serve):
    text = "events: Ir\nfn=main\n1 5\ncfn=work\ncalls=2 1\n2 70\nfn=work\n3 70\n"
    page.goto(serve("open", shop.write("out", text)))
    open_tab(page, "caller-callee")
    expect(page.locator(".row [data-column=inclusive_ir_events]")).to_have_text(["70", "70"])
    expect(page.locator("#tab-flame, #tab-call-tree")).to_have_count(0)


def test_the_summary_has_the_findings_of_every_method(shop, serve, page):
    script = shop.script("""
        import signal, threading
        lock = threading.Lock()
        signal.alarm(1)
        with lock, lock: pass
    """)
    recording = shop.record(sys.executable, script, options="--method cpu,contention", status=-14)
    visit(page, serve("open", recording.path))
    worst = page.locator(".findings li").first
    expect(worst).to_contain_text("Deadlock")
    expect(worst).to_have_class("error")
    worst.get_by_role("link").click()
    expect(page.locator("#tab-waits")).to_have_attribute("aria-current", "page")
    expect(page.locator("#pane .cell.outcome").last).to_have_text("open")
