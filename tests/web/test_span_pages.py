"""Spans, tasks, labels and pools on the page."""

import pytest
from controls import EXAMPLE, cells, double_click, open_tab, press, row, settle, visit
from made_up_service import MARKUP, MS, RENDER, SLOW_REQUEST, write_service
from playwright.sync_api import expect

from cutaway.loading import open_profile
from cutaway.model.units import format_time
from cutaway.web import queries
from cutaway.web.answers import Answers


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    made = write_service(tmp_path_factory.mktemp("service") / "shop.cutaway")
    made.profile = open_profile(made.path)
    return made


def expect_total(page, recording, **filters):
    totals = recording.table("functions", **filters).totals
    text = f"Total: {format_time(totals['time'])} · {totals['samples']:,} samples"
    expect(page.locator("#totals")).to_have_text(text)
    settle(page)


def chips(page):
    return page.locator(".crumb:not(.unused)")


def choose_from_menu(page, text, item):
    row(page, text).click(button="right")
    page.locator(".menu").get_by_text(item, exact=True).click()
    settle(page)


def test_rows_have_the_numbers_of_report_and_lead_on(service, page, serve):
    visit(page, serve("open", service.path))
    for view, name, column, key in (
        ("tasks", "task_name", "await_time", "task"),
        ("labels", "label", "inclusive_time", "label"),
        ("spans", "span_name", "p99_latency", "span"),
    ):
        open_tab(page, view)
        rows = service.rows(view)
        expect(cells(page, name)).to_have_text([each[name] for each in rows])
        expect(cells(page, column)).to_have_text([format_time(each[column]) for each in rows])
        double_click(cells(page, name).last)
        expect(page.locator("#flame")).to_be_visible()
        expect(chips(page)).to_have_text([f"{key} {rows[-1][name]}×"])
        expect_total(page, service, **{key: (rows[-1][name],)})
        press(page, f"Remove the {key} filter")

    open_tab(page, "spans")
    choose_from_menu(page, RENDER, "List the spans of this name")
    expect(page.locator(".count")).to_have_text("200 rows")
    number = cells(page, "span_id").first.text_content()
    double_click(cells(page, "span_name").first)
    expect(page.locator(".only-span")).to_contain_text(f"Block #{number} of {RENDER} began")
    expect_total(page, service, span=(f"#{number}",))
    expect(page.locator("img")).to_have_count(0)


def test_labels_of_different_keys_add_up(service, page, serve):
    visit(page, serve("open", service.path) + "#view=labels&label=plan=paid")
    double_click(row(page, f"tenant={MARKUP}"))
    expect(chips(page)).to_have_count(2)
    expect_total(page, service, label=("plan=paid", f"tenant={MARKUP}"))
    chips(page).first.get_by_role("button").click()
    expect_total(page, service, label=(f"tenant={MARKUP}",))


def test_the_histogram_filters_every_view(service, page, serve):
    visit(page, serve("open", service.path) + "#view=functions&span=shop.item")
    (figures,) = service.rows("spans", span=("shop.item",))
    histogram = service.table("spans", span=("shop.item",)).facts["latency_histogram"]
    marks = [f"{name} {format_time(figures[f'{name}_latency'])}" for name in ("p50", "p99")]
    expect(page.locator(".pointer span")).to_have_text(" · ".join(marks))
    ticks = [f"{number} ms" for number in (10, 20, 50, 100, 200)]
    expect(page.locator(".histogram .tick")).to_have_text(ticks)
    bins, seconds = page.locator(".bin"), [edge / 1e9 for edge in histogram["edges"]]
    labels = bins.evaluate_all("bins => bins.map((bin) => bin.ariaLabel)")
    assert [label.split()[0] for label in labels] == list(map(str, histogram["counts"]))

    bins.nth(7).hover()
    page.mouse.down()
    bins.nth(2).hover()
    page.mouse.up()
    kept = {"span": ("shop.item",), "min_latency": seconds[2], "max_latency": seconds[8]}
    expect_total(page, service, **kept)
    expect(page.locator(".bin:not(.outside)")).to_have_count(6)
    open_tab(page, "span-list")
    expect(page.locator(".count")).to_have_text(f"{sum(histogram['counts'][2:8]):,} rows")

    assert histogram["counts"][-1] == 1
    expect(bins.last).to_have_css("--height", "18%")
    bins.last.click()
    expect(cells(page, "latency")).to_have_text(["400 ms"])
    expect(chips(page).last).to_have_text(f"latency at least {format_time(seconds[-2] * 1e9)}×")
    expect(page.locator(".only-span")).to_contain_text("took 400 ms")


def test_the_histogram_takes_the_keyboard(service, page, serve):
    visit(page, serve("open", service.path) + "#view=threads")
    page.focus("#min-latency")
    for key in ("6", "Tab", *"10.5", "Enter"):
        page.keyboard.press(key)
    expect_total(page, service, min_latency=0.006, max_latency=0.0105)
    expect(chips(page)).to_have_text(["latency at least 6.00 ms×", "latency under 10.5 ms×"])
    for key in ("Tab", "End", "Shift+ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect_total(page, service, min_latency=0.013)
    page.keyboard.press("Escape")
    expect(chips(page)).to_have_count(0)
    expect(page.locator("#min-latency")).to_have_value("")


def test_a_finding_leads_to_the_slowest_span(service, page, serve):
    visit(page, serve("open", service.path) + "#window=3_4")
    assert "--" not in page.locator(".summary").text_content()
    page.locator(".findings li", has_text="The slowest request").get_by_role("link").click()
    number = service.rows("span-list", limit=1)[0]["span_id"]
    expect(page.locator(".only-span > span")).to_have_text(
        f"Request #{number} of shop.item began at {2 * SLOW_REQUEST} ms on loop, and took 400 ms."
    )
    expect_total(page, service, span=(f"#{number}",))
    expect(page.locator(".ruler .tick").first).to_have_text("0.25 s")
    expect(page.locator(".track.thread .name")).to_have_text(["loop"])
    expect(page.locator(".track.tasks .dim")).to_have_text("0–1")
    expect(page.locator(".legend > span")).to_have_text(["Running time", "Await time"])
    expect(page.locator(".pointer").last).to_have_text(f"#{number} 400 ms")
    page.locator("#flame").hover(position={"x": 600, "y": 50})
    expect(page.locator(".tip b")).to_have_text("shop.refresh_token")

    press(page, "Whole run")
    expect(page.locator(".ruler .tick").first).to_have_text("0.0 s")
    page.locator(".bin").first.click()
    expect(chips(page).first).to_have_text("span shop.item×")
    expect(page.locator(".only-span")).to_have_count(0)


def test_idle_waiting_and_own_stacks_are_toggles(service, page, serve):
    visit(page, serve("open", service.path) + "#view=call-tree")
    expect(cells(page, "name")).to_have_text(["server.layer0", "shop.tick"])
    press(page, "Own stacks")
    expect(cells(page, "name")).to_have_text(["server.layer0", "shop.tick", "server.worker"])
    expect_total(page, service)
    open_tab(page, "flame")
    press(page, "Waits for work too")
    expect_total(page, service, waits="all")
    expect(chips(page)).to_have_text(["waits for work too×", "pools on their own stacks×"])
    expect(page.locator(".legend")).to_contain_text("Lock time")


def test_a_profile_without_such_things_has_no_controls_for_them(shop, page, serve):
    visit(page, serve("open", shop.write("x", EXAMPLE)) + "#view=functions&min-latency=1")
    expect(page.locator("#latencies")).to_be_hidden()
    expect(page.locator("#group-work, #tab-spans, #tab-tasks, #tab-labels")).to_have_count(0)
    expect(page.get_by_text("Own stacks").or_(page.get_by_text("Waits for"))).to_have_count(0)
    expect(page.locator(".crumb.unused")).to_have_count(1)


def test_filters_of_single_spans_are_set_aside_if_events_know_only_names(tmp_path, page, serve):
    by_name = write_service(tmp_path / "names.cutaway", 200, has_single_spans=False)
    by_name.profile = open_profile(by_name.path)
    visit(page, serve("open", by_name.path) + "#view=span-list&span=%233&slowest=1&max-latency=1")
    expect(page.locator(".crumb.unused")).to_have_count(3)
    expect(page.locator(".bin").last).to_be_visible()
    expect(page.locator("#latencies input, #latencies [tabindex]")).to_have_count(0)
    double_click(cells(page, "span_name").first)
    expect_total(page, by_name, span=("shop.item",))


def test_an_export_and_a_comparison_have_no_dead_controls(service, shop, page, serve):
    options = ("--min-latency", "0.01", "--own-stacks")
    export = shop.cutaway("export", service.path, "--to", "html", "-o", "p.html", *options)
    assert export.returncode == 0, export.stderr
    exported = (shop.folder / "p.html").as_uri()
    for url in (exported, serve("diff", service.path, service.path, "--open", *options)):
        visit(page, url + "#view=flame")
        expect(chips(page)).to_have_text(["latency at least 10.0 ms", "pools on their own stacks"])
        expect(page.locator("#latencies")).to_be_hidden()
        expect(page.locator(".toolbar [aria-pressed], #tab-span-list")).to_have_count(0)
    for view, name in (("labels", "label"), ("tasks", "task_name"), ("spans", "span_name")):
        open_tab(page, view)
        double_click(cells(page, name).first)
        expect(page.locator("#flame")).to_be_visible()
        page.go_back()


@pytest.mark.parametrize(
    ("view", "rows", "filters"),
    [
        ("spans", "1-2", {"span": ("shop.report",)}),
        ("labels", "0-3", {"label": ("tenant",)}),
        ("span-list", "0-2199", {"min_latency": 0}),
    ],
)
def test_selected_rows_count_nothing_twice(service, view, rows, filters):
    parts = Answers(service.profile).selected({"view": view, "rows": rows})["parts"]
    totals = service.table("functions", **filters).totals
    sums = {part["name"]: part["value"] for part in parts}
    assert (sums["inclusive_time"], sums["running_time"]) == (
        totals["time"],
        totals["running_time"],
    )


def test_awaits_have_a_track_of_their_own(service):
    timeline = Answers(service.profile).timeline({"window": "1_2"})
    loop, tasks, _ = timeline["tracks"]
    assert (loop["kind"], tasks["kind"], tasks["name"]) == ("thread", "tasks", "loop")
    assert max(map(sum, zip(*loop["layers"].values(), strict=True))) <= 2 * MS
    awaited = service.table("threads", start=1, end=2).totals["await_time"]
    assert sum(tasks["layers"]["await_time"]) == awaited > 1000 * MS


def test_the_timeline_has_the_slowest_span_of_the_chosen_stretch(service):
    (slowest,) = service.rows("span-list", slowest=1, start=2, end=3)
    timeline = Answers(service.profile).timeline({"slowest": "1", "from": "2", "to": "3"})
    assert timeline["span"]["id"] == slowest["span_id"]
    assert timeline["start"] < slowest["begin_time"] < slowest["end_time"] < timeline["end"]


def test_of_too_many_spans_the_order_says_which_are_listed(service, monkeypatch):
    monkeypatch.setitem(queries.MOST_ROWS, "span-list", 5)
    answers = Answers(service.profile)
    for sort, first in (("latency:asc", 3), ("latency", 400), ("of_another_method", 400)):
        table = answers.table({"view": "span-list", "sort": sort})
        assert (table["rows"][0]["latency"], table["left_out"]) == (first * MS, 2195)
