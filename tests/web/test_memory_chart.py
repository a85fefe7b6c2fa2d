"""Memory over time by line, and the amounts that the page can rank by."""

import re
import sys

from controls import cells, open_tab, settle
from playwright.sync_api import expect

SOURCE = """
    import time
    def early():
        return b"e" * 30_000_000
    def late():
        return b"l" * 10_000_000
    def many():
        return [str(number) for number in range(30_000)]
    first = early(); time.sleep(0.3); many()
    second = late(); time.sleep(0.3)
"""


def test_a_band_tells_its_bytes_and_leads_to_its_line(shop, page, serve):
    recording = shop.record(sys.executable, shop.write("app.py", SOURCE), options="--method memory")
    url, end = serve("open", recording.path), recording.profile.threads.end_time.max() / 1e9
    events = recording.events("allocations")
    late = events.timestamp[events.bytes // 10**6 == 10].min() / 1e9
    page.goto(url + "#view=lifetime")
    canvas = page.locator("canvas.memory")
    expect(page.locator(".legend a").first).to_have_text("app.py:3")
    box = canvas.bounding_box()

    def at(seconds):
        return {"x": box["width"] * seconds / end, "y": box["height"] - 5}

    canvas.hover(position=at(late + 0.15))
    expect(page.locator(".tip .pointed")).to_contain_text("app.py:3: 30.0 MB")
    expect(page.locator(".tip")).to_contain_text("app.py:5: 10.0 MB")
    canvas.drag_to(canvas, source_position=at(late - 0.15), target_position=at(late + 0.15))
    expect(cells(page, "live_bytes_at_peak")).to_have_count(0)
    expect(cells(page, "location").first).to_have_text("app.py:5")
    expect(cells(page, "live_bytes_at_end").first).to_have_text("10.0 MB")

    page.locator(".legend a", has_text="app.py:5").click()
    expect(cells(page, "source_text").first).to_contain_text("def late")
    assert "from=" in page.url
    canvas.click(position=at(late + 0.15))
    expect(cells(page, "source_text").first).to_contain_text("def early")

    page.goto(url + "#view=functions&ignore=early")
    expect(page.locator(".legend a").first).to_have_text("app.py:5")
    expect(page.locator(".legend")).not_to_contain_text("Resident")
    open_tab(page, "flame")
    for measure, amount in (("allocations", r"\d,\d{3}"), ("resident_growth", "MB")):
        page.select_option("#measure", measure)
        page.wait_for_url(re.compile(f"measure={measure}"))
        settle(page)
        page.mouse.move(0, 0)  # Firefox sends no event for a move to the same place.
        page.hover("#flame", position={"x": 20, "y": 10})
        expect(page.locator(".tip")).to_contain_text(re.compile(f"Inclusive [^(]*{amount} "))
