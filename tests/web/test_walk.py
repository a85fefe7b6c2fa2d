"""A seeded random walk over the controls. At each step the page must agree with `report`."""

import os
import random
from collections import Counter
from urllib.parse import parse_qsl, urlsplit

import pytest
from controls import settle, visit
from made_up_service import write_service
from support import ROOT, Recording

from cutaway.model.units import format_value
from cutaway.query.filters import FILTERS, Filters
from cutaway.query.query import Query
from cutaway.views.engine import build_view

STEPS = int(os.environ.get("CUTAWAY_WALK_STEPS", "35"))
SEED = os.environ.get("CUTAWAY_WALK_SEED", "1")

# Only what a user can see, so that state which acts unseen makes the numbers differ.
_READ = """() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const sorted = document.querySelector("[aria-sort]");
  return {
    view: document.querySelector("#tabs [aria-current]")?.id.slice(4) ?? "summary",
    method: document.getElementById("method").value,
    frames: document.getElementById("frames").value,
    crumbs: all(".crumb:not(.unused)").map((crumb) => crumb.dataset.key),
    pressed: all(".toolbar [aria-pressed=true]").map((button) => button.textContent),
    sort: sorted && `${sorted.id.split("-")[1]}:${sorted.ariaSort.replace("ending", "")}`,
    search: document.getElementById("search")?.value,
    heading: document.querySelector(".toolbar .heading, #grid0 .row") !== null,
    alerts: all("[role=alert]").map((alert) => alert.textContent),
    total: document.getElementById("totals").textContent,
    bars: all(".bin").map((bin) => Number.parseInt(bin.ariaLabel)),
    count: all(".grid").reduce((sum, grid) => sum + Number(grid.ariaRowCount), 0),
    rows: all(".row").map((row) => ({
      place: row.ariaRowIndex - 1,
      isSelected: row.ariaSelected === "true",
      cells: Object.fromEntries(
        all(".cell.number", row).map((cell) => [cell.dataset.column, cell.textContent]),
      ),
    })),
    footer: all("#selection > *").map((part) => part.textContent),
  };
}"""


class Walker:
    def __init__(self, page, pick):
        self.page, self.pick = page, pick

    def any_of(self, selector):
        found = self.page.locator(selector).locator("visible=true")
        return found.nth(self.pick.randrange(min(count, 14))) if (count := found.count()) else None

    def click(self, selector, **how):
        if target := self.any_of(selector):
            target.click(**how)
        return target

    def change_tab(self):
        self.click("#tabs .groups a")
        settle(self.page)
        self.click("#tabs > a")

    def drill(self):
        self.click(".row .pinned, .summary a[href], #flame", click_count=1 + self.has_rows())

    def has_rows(self):
        return not self.page.locator(".summary").count()

    def select(self):
        self.click(".row .pinned", modifiers=self.pick.choice([[], [], ["Shift"], ["Control"]]))

    def expand(self):
        self.click("[aria-expanded] .twisty, [id='button-Expand hot path']")

    def sort(self):
        if heading := self.any_of("[role=columnheader]"):
            heading.press("Enter")

    def toggle(self):
        self.click(".toolbar [aria-pressed], #button-Zoom:enabled, .only-span button")

    def use_row_menu(self):
        if self.click(".row .pinned", button="right"):
            settle(self.page)
            self.click(".menu button")

    def choose_column(self):
        if self.click("#button-Columns"):
            self.click(".menu input")
            self.page.keyboard.press("Escape")

    def choose(self):
        if chooser := self.any_of("select:enabled"):
            chooser.select_option(index=self.pick.randrange(chooser.locator("option").count()))

    def search(self):
        if box := self.any_of("#search"):
            box.fill(self.pick.choice(["", "e", "in", "zzz"]))
            box.press("Enter")

    def type_time(self):
        if box := self.any_of("#range input"):
            box.fill(self.pick.choice(["", "0.02", "0.1", "0.3"]))
            box.press("Enter")

    def type_latency(self):
        if box := self.any_of("#latency-range input"):
            box.fill(self.pick.choice(["", "6", "12.5", "100"]))
            box.press("Enter")

    def drag_histogram(self):
        if first := self.any_of(".bin"):
            first.hover()
            self.page.mouse.down()
            self.pick.choice([self.any_of(".bin"), self.page.locator(".bin").last]).hover()
            self.page.mouse.up()

    def open_work(self):
        self.click("#group-work")
        settle(self.page)
        self.click("#tabs > a")

    def click_track(self):
        self.click(".track button.label, .track.resource canvas")

    def remove_filter(self):
        self.click("#crumbs button")

    def go_back(self):
        if "#" in self.page.url:
            with self.page.expect_navigation():  # Until it begins, the page looks settled.
                self.page.get_by_label("Previous").click()

    def step(self):
        often = [self.change_tab, self.drill, self.remove_filter]
        seldom = [self.select, self.expand, self.sort, self.toggle, self.use_row_menu, self.choose]
        seldom += [self.choose_column, self.search, self.type_time, self.click_track, self.go_back]
        if self.page.locator("#group-work").count():
            often += [self.open_work, self.drill]
            seldom += [self.type_latency, self.drag_histogram, self.toggle] * 2
        action = self.pick.choice(often * 3 + seldom)
        action()
        settle(self.page)
        return action.__name__


def query_for(seen, address):
    given = {key: address.get(key) for key in seen["crumbs"]}
    given["label"] = given["label"].split("\x1f") if "label" in given else None
    filters = Filters().narrowed(**{name: given.get(each.key) for name, each in FILTERS.items()})
    view, pressed = seen["view"].replace("flame", "call-tree"), seen["pressed"]
    is_split = "Three heaviest threads" in pressed
    return Query(
        view,
        seen["method"],
        filters,
        seen["frames"],
        sort=seen["sort"],
        function=given.get("function"),
        root=given.get("root"),
        invert="Invert" in pressed,
        asm="Instructions" in pressed,
        split="thread" if is_split else None,
        top_threads=3 if is_split else None,
        by="package"
        if "package" in address and (view == "modules" or filters.module)
        else "module",
    )


def check(profile, seen, address):
    assert not seen["alerts"]
    query = query_for(seen, address)
    if len(profile.spans) and not address.get("span", "").startswith("#"):
        spans = build_view(profile, Query("spans", query.method, query.filters, query.frames))
        assert seen["bars"] == spans.facts["latency_histogram"]["counts"]
    if query.view in ("source", "caller-callee") and not query.function:
        # The page chose the function, so only the total is known.
        query, seen = (
            Query("functions", query.method, query.filters, query.frames),
            seen | {"rows": []},
        )
        if not seen["heading"]:
            return
    table = build_view(profile, query)
    measure = table.measures[0]
    assert seen["total"].startswith(
        f"Total: {format_value(table.totals[measure.name], measure.unit)}"
    )
    if not seen["rows"]:
        return
    names = list(seen["rows"][0]["cells"])

    def shown(cells):
        # The source view leaves a zero blank.
        is_blank = query.view == "source"
        return tuple(
            "" if is_blank and not cells[n] else format_value(cells[n], table.described(n).unit)
            for n in names
        )

    expected = list(map(shown, table.rows_at(slice(None), names))) if names else []
    on_page = {row["place"]: tuple(row["cells"].values()) for row in seen["rows"]}
    is_whole = table.draft.parent is None and query.view != "caller-callee"
    if names and is_whole and not seen["search"] and not {"line", "within"} & {*seen["crumbs"]}:
        assert seen["count"] == len(expected)
        assert on_page == {place: expected[place] for place in on_page}
    elif names:
        assert not Counter(tuple(row["cells"].values()) for row in seen["rows"]) - Counter(expected)
    selected = [row["cells"] for row in seen["rows"] if row["isSelected"]]
    if selected and seen["footer"][0] == "1 row selected" and query.view != "caller-callee":
        for name, text in selected[0].items():
            title = f"{table.described(name).title} "
            for part in seen["footer"]:
                if text and part.startswith(title) and part[len(title)].isdigit():
                    assert part.partition(" (")[0] == title + text


@pytest.mark.parametrize("name", ["cpu", "calls", "wall-contention-memory", "service"])
def test_a_random_walk_agrees_with_report(page, serve, tmp_path, name):
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("one browser is enough for the numbers")
    if name == "service":
        recording = write_service(tmp_path / "shop.cutaway", 200)
    else:
        recording = Recording(ROOT / f"tests/recordings/v1-{name}.cutaway")
    visit(page, serve("open", recording.path))
    walker = Walker(page, random.Random(f"{name} {SEED}"))
    for number in range(STEPS):
        action, address = walker.step(), urlsplit(page.url).fragment
        print(number, action, address)
        assert not page.errors
        check(recording.profile, page.evaluate(_READ), dict(parse_qsl(address)))
