import random
import re
from urllib.parse import parse_qsl

import numpy as np
import pytest
from controls import cells, double_click, open_tab, press, row, settle, visit
from made_up_fleet import MINUTE, NOON, SECOND, cpu_slice, put
from made_up_service import MARKUP
from playwright.sync_api import expect

from cutaway.fleet.chart import amounts_for, chart_of
from cutaway.fleet.places import Folder
from cutaway.fleet.reading import OpenStore
from cutaway.fleet.stretch import Stretch
from cutaway.model.registry import METHODS
from cutaway.query.filters import Filters
from cutaway.web.store_answers import StoreAnswers

HOUR_OF_NOON = "2026-03-10T12:00:00Z_2026-03-10T13:00:00Z"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Slices of ten minutes. Version 42 comes at 12:30, and parses three times as long."""
    store = tmp_path_factory.mktemp("fleet") / "store"
    put(store, cpu_slice(-180, 10, {"boot": 7}, host="web", version="9"), "old")
    for minute in (0, 10):
        put(
            store, cpu_slice(minute, 10, {"parse": 60, "render": 60}, host="web", version="41"), "a"
        )
    for minute in (30, 40, 50):
        seconds = {"audit": 30, "parse": 180, "render": 60}
        put(store, cpu_slice(minute, 10, seconds, host="web", version="42"), "b")
    put(store, cpu_slice(50, 10, {"render": 300}, host=MARKUP, version="42"), "c")
    cut = put(store, cpu_slice(40, 10, {"render": 300}, host="cut"), "d").path
    (store / cut).write_bytes((store / cut).read_bytes()[:100])
    return store


def address(page):
    return dict(parse_qsl(page.url.partition("#")[2]))


def own_times(page, column="exclusive_time"):
    names = cells(page, "function_name").all_text_contents()
    times = dict(zip(names, cells(page, column).all_text_contents(), strict=True))
    return {name.removeprefix("shop."): time for name, time in times.items() if time != "0"}


def point(page, minute):
    """On a chart of the hour from noon."""
    box = page.locator("#over-time").bounding_box()
    page.mouse.move(box["x"] + box["width"] * minute / 60, box["y"] + 30)


def drag(page, first, last):
    point(page, first + 0.1)
    page.mouse.down()
    point(page, last - 0.1)
    page.mouse.up()
    settle(page)


def choose(page, chooser, value):
    page.select_option(chooser, value)
    settle(page)


def test_stretches_and_labels_choose_what_the_views_hold(fleet, page, serve):
    visit(page, serve("open", fleet) + "#view=functions&zone=UTC")
    assert address(page)["stretch"] == HOUR_OF_NOON
    assert own_times(page) == {"parse": "660 s", "render": "600 s", "audit": "90.0 s"}
    expect(page.locator("#store .tick").first).to_have_text("12:00")
    expect(page.locator("#store")).to_contain_text("UTC")
    expect(page.locator(".warning")).to_have_text(re.compile(r"/cut\..* is cut short"))
    expect(page.locator("#timeline *, #range, #live, [data-views~=marks]")).to_have_count(0)
    point(page, 55)
    expect(page.locator(".tip")).to_contain_text(f"CPU time: 0.95 cores{MARKUP}: 0.5 cores")
    point(page, 25)
    expect(page.locator(".tip")).to_contain_text("No slices")

    # The function keeps its place, though its number is another in each stretch.
    row(page, "shop.render").click(button="right")
    press(page, "Caller/callee")
    drag(page, 0, 20)
    assert address(page)["stretch"] == "2026-03-10T12:00:00Z_2026-03-10T12:20:00Z"
    expect(page.locator("#crumbs")).to_contain_text("shop.render")
    open_tab(page, "functions")
    assert own_times(page) == {"parse": "120 s", "render": "120 s"}
    drag(page, 21, 29.5)
    expect(page.locator("#pane")).to_contain_text("Nothing in the chosen stretch")

    page.focus("#over-time")
    for key in ("End", "Shift+PageUp", "Shift+PageUp", "Shift+PageUp", "Enter"):
        page.keyboard.press(key)
    settle(page)
    expect(page.locator("#covered")).to_contain_text("2026-03-10 12:50:00 to 13:00:00")
    press(page, MARKUP)
    assert own_times(page) == {"render": "300 s"}
    point(page, 5)
    expect(page.locator(".tip")).to_contain_text("No slices")
    press(page, MARKUP)

    page.fill("#stretch-from", "2026-02-30")
    page.keyboard.press("Enter")
    expect(page.locator("#stretch-from:invalid")).to_have_count(1)
    press(page, "All")
    choose(page, "#by", "version")
    press(page, "9")
    assert own_times(page) == {"boot": "7.00 s"}


def test_versions_and_stretches_are_compared(fleet, page, serve):
    visit(page, serve("open", fleet, "--label", "host=web") + "#view=functions")
    choose(page, "#compare", "version")
    assert [address(page)[f"{side}-label"] for side in ("base", "new")] == [
        "version=41",
        "version=42",
    ]
    expect(page.locator(".scaling")).to_contain_text("240 s are scaled to the new 810 s")
    changes = {"render": "-225 s", "parse": "+135 s", "audit": "+90.0 s"}
    assert own_times(page, "exclusive_time_change") == changes

    choose(page, "#compare", "=")
    choose(page, "#per", "none")
    drag(page, 0, 10)
    press(page, "New")
    drag(page, 30, 40)
    assert own_times(page, "exclusive_time_change") == {"parse": "+120 s", "audit": "+30.0 s"}
    press(page, "Swap")
    page.reload()
    settle(page)
    assert own_times(page, "exclusive_time_change") == {"parse": "-120 s", "audit": "-30.0 s"}
    open_tab(page, "flame")
    expect(page.locator(".flame canvas")).to_be_visible()


def test_refresh_finds_new_slices_and_times_are_in_the_browsers_zone(tmp_path, browser, serve):
    store = tmp_path / "store"
    put(store, cpu_slice(0, 1, {"parse": 10}, host="b"), "b")
    with browser.new_context(timezone_id="Asia/Kolkata") as context:
        page = context.new_page()
        page.goto(serve("open", store) + "#view=threads")
        double_click(row(page, "main"))
        open_tab(page, "functions")
        expect(page.locator("#stretch-from")).to_have_value("2026-03-10 17:30:00")
        # Another host has a thread with the same pid, tid and name.
        for host, seconds in (("a", 1), ("b", 20), ("c", 3)):
            put(store, cpu_slice(1, 1, {"parse": seconds}, host=host), host)
        press(page, "Refresh")
        assert own_times(page) == {"parse": "30.0 s"}
        page.fill("#stretch-from", "2026-03-10 17:31")
        page.keyboard.press("Enter")
        settle(page)
        assert address(page)["stretch"] == "2026-03-10T12:01:00Z_2026-03-10T12:02:00Z"
        assert own_times(page) == {"parse": "20.0 s"}


def test_an_export_of_a_store_stands_alone(fleet, shop, page):
    shop.cutaway("export", fleet, "--to", "html", "--label", "version=41", "-o", "page.html")
    visit(page, f"file://{shop.folder}/page.html#view=functions")
    assert own_times(page) == {"parse": "120 s", "render": "120 s"}
    expect(page.locator("#store")).to_be_hidden()


def test_an_address_holds_for_another_viewer_and_for_a_forgotten_reading(fleet):
    first, second = (StoreAnswers(OpenStore(Folder(fleet)), Filters(), ()) for _ in range(2))
    asked = {"stretch": HOUR_OF_NOON, "view": "caller-callee", "function": "#3"}
    asked = first.answer("enter", asked)["address"]
    assert second.answer("enter", asked)["address"] == asked
    scope = first.answer("scope", asked)
    for minute in range(10, 15):
        first.answer("enter", {"stretch": f"2026-03-10T12:00Z_2026-03-10T12:{minute}Z"})
    assert first.answer("scope", asked) == scope


def test_the_chart_spreads_each_slice_over_its_own_time(fleet):
    profile, chance = OpenStore(Folder(fleet)).profile(Stretch()), random.Random(5)
    cpu, filters = METHODS["cpu"], Filters(focus=("parse",))
    (amount,) = amounts_for(cpu, filters)
    # For each minute from noon, the seconds of `parse`.
    parsing = np.repeat([6, 6, 0, 18, 18, 18], 10) * SECOND
    for _ in range(5):
        minutes = np.array(sorted(chance.sample(range(61), chance.randint(2, 30))))
        chart = chart_of(profile, cpu, filters, amount, "host", NOON + minutes * MINUTE)
        web = chart.values.index("web")
        expected = np.diff(np.append(0, parsing.cumsum())[minutes])
        assert chart.amounts[web].tolist() == chart.amounts.sum(axis=0).tolist() == list(expected)
        assert chart.is_recorded[web].tolist() == list(expected > 0)
        covered = np.diff(np.append(0, (parsing > 0).cumsum())[minutes]) * MINUTE
        assert chart.covered.tolist() == list(covered)
