"""Off the plain path, the page still shows the right numbers, and leads somewhere."""

import sys

from controls import (
    EXAMPLE,
    cells,
    clipboard,
    double_click,
    headings,
    open_tab,
    press,
    row,
    saved_csv,
    settle,
    visit,
)
from playwright.sync_api import expect
from support import ROOT, Recording

from cutaway.model.units import format_time

RECORDINGS = ROOT / "tests/recordings"
MIXED = RECORDINGS / "v1-wall-contention-memory.cutaway"


def test_caller_and_callee_move_together_and_share_a_selection(shop, page, serve):
    visit(page, serve("open", shop.write("x", EXAMPLE)) + "#view=caller-callee&function=a")
    row(page, "main", "grid1").click()
    row(page, "b", "grid2").click()
    expect(page.locator("[aria-selected=true]")).to_have_count(1)
    press(page, "Copy")
    assert [line[-2] for line in clipboard(page)] == ["function_name", "b"]

    press(page, "Columns")
    for box in page.locator(".menu input").all():
        box.check()
    page.keyboard.press("Escape")
    page.locator("#grid2").evaluate("grid => grid.scrollLeft = 150")
    settle(page)
    places = "cells => new Set(cells.map(cell => cell.getBoundingClientRect().left)).size"
    column = "#grid1-inclusive_samples, [data-column=inclusive_samples]"
    assert page.locator(column).evaluate_all(places) == 1
    page.locator("#grid1").evaluate("grid => grid.scrollLeft = 9999")
    settle(page)
    assert page.locator(column).evaluate_all(places) == 1
    expect(cells(page, "function_name", "grid0")).to_be_in_viewport(ratio=0.9)


def test_the_flame_graph_opens_what_was_clicked_and_keeps_its_place(shop, page, serve):
    deep = ";".join(f"f{n}" for n in range(80))
    stacks = f"{deep} 1\n" + ";".join(f"g{n}" for n in range(50)) + " 9\n"
    visit(page, serve("open", shop.write("x", stacks)) + "#view=flame")
    page.get_by_label("Light or dark").click()
    page.locator(".flame").evaluate("flame => flame.scrollTop = 800")
    page.wait_for_url("**scroll=800")
    # The zoom leaves a shallower graph, which scrolls back.
    double_click(page.locator("#flame"), {"x": 100, "y": 110})
    expect(cells(page, "function_name", "grid0")).to_have_text(["g45"])
    for leave_and_return in (page.go_back, page.reload):
        leave_and_return()
        settle(page)
        assert page.locator(".flame").evaluate("flame => flame.scrollTop") == 800
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_large_tree_keeps_its_heaviest_rows_in_any_order(shop, page, serve):
    stacks = "".join(f"main;g{n};leaf 1\n" for n in range(6000)) + "main;heavy 99999\n"
    url = serve("open", shop.write("x", stacks))
    visit(page, url + "#view=call-tree&invert=1&sort=inclusive_samples:asc")
    expect(cells(page, "name")).to_have_text(["leaf", "heavy"])
    saved = saved_csv(page)
    assert (len(saved), saved[0]["name"], saved[-2]["name"]) == (12003, "leaf", "heavy")


def test_rows_stay_open_and_selected(shop, page, serve):
    stacks = "main;a;b;c 8\nmain;z;y;x 1\nother 2\n"
    visit(page, serve("open", shop.write("x", stacks)) + "#view=call-tree")
    row(page, "main").locator(".twisty").click()
    row(page, "a").click()
    row(page, "other").click(modifiers=["Control"])
    selected = page.locator("[aria-selected=true] [data-column=name]")
    press(page, "Expand hot path")
    expect(cells(page, "name")).to_have_count(6)
    for _ in range(2):
        assert sorted(selected.all_text_contents()) == ["a", "other"]
        expect(page.locator("#selection")).to_contain_text("Inclusive Samples 10 ")
        page.click("#grid-inclusive_samples")
        settle(page)
        expect(cells(page, "name")).to_have_count(6)

    page.fill("#search", "z")
    expect(cells(page, "name")).to_have_text(["main", "z"])
    row(page, "z").locator(".twisty").click()
    expect(cells(page, "name")).to_have_text(["main", "z", "y"])


def test_threads_of_one_name_and_many_marks(shop, page, serve):
    script = shop.script("""
        import threading, cutaway
        def caller():
            burn(0.05)
        for work in (caller, lambda: burn(0.2)):
            thread = threading.Thread(target=work, name="twin")
            thread.start(), thread.join()
        for number in range(300):
            cutaway.mark(f"step {number}")
    """)
    recording = shop.record(sys.executable, script)
    url = serve("open", recording.path)
    visit(page, url + "#view=functions&top=1&frames=python&search=burn")
    expect(page.locator(".track.marks")).to_have_text("300 marks")
    expect(page.locator(".mark")).to_have_count(0)
    expect(page.locator(".legend")).to_contain_text("Time")
    assert len(set(cells(page, "thread_name").all_text_contents())) == 2
    press(page, "Columns")
    page.get_by_label("Function Kind").check()
    page.keyboard.press("Escape")
    thread = cells(page, "thread_id").last.text_content()
    double_click(cells(page, "thread_id").last)
    total = recording.table("functions", thread=(thread,)).totals["time"]
    expect(page.locator("#totals")).to_contain_text(format_time(total))
    open_tab(page, "functions")
    assert "Function Kind" in headings(page)
    assert "Thread Name" not in headings(page)

    # The clicked line, and one that only calls out.
    visit(page, url + "#view=lines&frames=python")
    double_click(page.locator(".row", has_text="range(20_000").first)
    expect(page.locator(".toolbar .heading")).to_contain_text("app.burn")
    expect(page.locator("[aria-selected=true]")).to_contain_text("range(20_000")
    visit(page, url + "#view=source&function=caller")
    double_click(page.locator(".row", has_text="burn(0.05)"))
    if not recording.function("caller")["exclusive_samples"]:  # Now and then, one falls there.
        expect(page.locator("[aria-selected=true]")).to_contain_text("CALL")

    open_tab(page, "marks")
    page.locator(".row").first.click()
    expect(page.locator("#selection")).to_contain_text("Inclusive Time")


def test_an_answer_that_comes_as_the_address_changes_is_not_taken_for_the_new_one(
    shop, page, serve
):
    visit(page, serve("open", shop.write("x", EXAMPLE)) + "#view=functions")
    # The browser tells of a new address only in a later task, so the answer is first.
    page.evaluate("""() => new Promise((done) => {
      const { json } = Response.prototype;
      Response.prototype.json = async function () {
        const answer = await json.call(this);
        if (this.url.endsWith("/table")) {
          Response.prototype.json = json;
          addEventListener("hashchange", done);
          location.hash = "view=call-tree";
        }
        return answer;
      };
      location.hash = "view=functions&search=main";
    })""")
    expect(page.get_by_role("treegrid")).to_be_visible()


def test_the_time_boxes_take_what_is_typed(page, serve):
    visit(page, serve("open", MIXED) + "#view=functions")
    page.click("#from")
    for key in (*"0.05", "Tab", *"0.125", "Enter"):
        page.keyboard.press(key, delay=40)
    page.wait_for_url("**from=0.05&to=0.125")
    press(page, "Zoom")
    page.click("#from")
    for key in ("Control+a", *"0.2", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#to")).to_have_value("")
    press(page, "Zoom")
    expect(page.locator(".track.thread").first).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_no_tab_fails_on_what_another_left(page, serve):
    url = serve("open", MIXED)
    left = "waits=all&type=%231&resource=%231&event=none&from=0.01&sort=instruction_address"
    for view in ("footprint", "lifetime", "resources", "source", "summary"):
        visit(page, f"{url}#view={view}&{left}")
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(page.locator(".crumb.unused[data-key=event]")).to_contain_text("does not apply")
    visit(page, url + "#view=functions&from=2&to=1")
    expect(page.get_by_role("alert")).to_contain_text("“from” is after “to”")
    visit(page, url + "#view=summary")
    assert page.locator(".findings li").count() == page.locator(".findings li a").count() > 0


def test_a_module_with_no_cost_of_its_own_opens(shop, page, serve):
    text = (
        "events: Ir\nob=app\nfn=main\ncob=lib\ncfn=work\ncalls=2 1\n2 70\nob=lib\nfn=work\n3 70\n"
    )
    visit(page, serve("open", shop.write("out", text)) + "#view=modules")
    double_click(row(page, "app"))
    expect(cells(page, "function_name")).to_have_text(["main"])
    expect(page.locator("#tab-cpus, #tab-marks, #tab-instructions")).to_have_count(0)


def test_an_empty_view_blames_no_filter(page, serve, shop):
    recording = shop.record("true", options="--method contention")
    url = serve("open", recording.path)
    for view in ("functions", "flame", "source"):
        visit(page, f"{url}#view={view}")
        expect(page.locator("#pane")).to_contain_text("Nothing was recorded")


def test_columns_chosen_under_one_event_leave_the_others_theirs(shop, page, serve):
    samples = "".join(
        f"app 1 1.{n}: {n} {event}:\n\t1 work (app)\n\n"
        for n, event in ((3, "cycles"), (5, "page-faults"))
    )
    visit(page, serve("open", shop.write("x", samples)) + "#view=functions&event=cycles")
    press(page, "Columns")
    page.get_by_label("Function Kind").check()
    page.keyboard.press("Escape")
    page.select_option("#event", "page-faults")
    settle(page)
    assert "Function Kind" in headings(page)
    assert any("Page Faults" in title for title in headings(page))


def test_a_comparison_keeps_its_options_and_leads_to_the_source(page, serve):
    options = ["--method", "memory", "--frames", "python", "--ignore", "nothing"]
    visit(page, serve("diff", MIXED, MIXED, "--open", *options))
    expect(page.locator(".crumb")).to_have_text("ignore nothing")
    top = Recording(MIXED).rows("functions", method="memory", frames="python")[0]
    before = page.locator(".row").first.text_content()
    page.fill("#search", top["function_name"])
    page.keyboard.press("Enter")
    expect(page.locator("[aria-selected=true]")).to_have_text(before)
    page.keyboard.press("Enter")
    expect(page.locator(".heading")).to_contain_text(top["function_name"])
    expect(page.locator(".warning").last).to_contain_text("last new run")


def test_an_export_shows_its_filters_and_no_link_that_it_cannot_follow(shop, page):
    options = ["--method", "memory", "--ignore", "nothing"]
    assert not shop.cutaway("export", MIXED, "--to", "html", "-o", "p.html", *options).returncode
    visit(page, (shop.folder / "p.html").as_uri())
    expect(page.locator(".crumb")).to_have_text("ignore nothing")
    expect(page.locator(".card.types a").first).to_be_visible()
    expect(page.locator(".card.types a[href]")).to_have_count(0)
    page.locator(".card.functions a[href]").first.click()
    expect(cells(page, "function_name", "grid0")).to_have_count(1)


def test_a_stopped_server_is_told_of(shop, page, serve):
    visit(page, serve("open", shop.write("x", EXAMPLE + "other 1\n")) + "#view=call-tree")
    row(page, "other").click()
    expect(page.locator("#selection")).to_contain_text("Inclusive Samples 1 ")
    serve.stop()
    row(page, "main").click()
    expect(page.locator("#selection")).to_have_text(
        "The viewer has stopped. Run `cutaway open` again."
    )
    for label in ("CSV", "Copy", "Expand hot path"):
        page.locator("#selection").evaluate("footer => footer.replaceChildren()")
        press(page, label)
        expect(page.get_by_role("alert")).to_contain_text("has stopped")
    # Firefox logs a rejection even if the page has dealt with it.
    page.errors[:] = [error for error in page.errors if "has stopped" not in str(error)]


def test_cpi_and_whole_counts_of_cycles(page, serve):
    path = RECORDINGS / "v2-cpi-aarch64.cutaway"
    loop, url = Recording(path).function("three_parts"), serve("open", path)
    visit(page, f"{url}#view=functions")
    for name, text in (("three_parts", f"{loop['cpi']:.2f}"), ("main", "")):
        expect(row(page, name).locator("[data-column=cpi]")).to_have_text(text)
    visit(page, f"{url}#view=summary")
    count = page.get_by_text(f"{loop['exclusive_cycles_events']:,}", exact=True).first
    assert count.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
