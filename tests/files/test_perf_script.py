from pytest import approx

TEXT = """# event : name = cycles:u, , size = 112, { sample_period, sample_freq } = 1000, disabled = 1
# event : name = instructions, , { sample_period, sample_freq } = 4000, inherit = 1
my app 7/8 [001] 10.500000: cycles:u:
\t  11 _Z5innerv+0x4 (/opt/app)
\t  22 main (/opt/app)

my app 7/8 [001] 10.600000: instructions:
\t  11 _Z5innerv+0x4 (/opt/app)
  app.cpp:12
\t  22 main (/opt/app)

   other 9 [000] 10.700000:   300 cycles:  ffffffff81000001 schedule ([kernel.kallsyms])"""


def test_periods_come_from_the_line_or_the_header(shop):
    recording = shop.folded(TEXT)
    totals = recording.table("functions").totals
    assert (totals["cycles_events"], totals["instructions_events"], totals["samples"]) == (
        1300,
        4000,
        3,
    )
    assert recording.function("inner")["cpi"] == approx(0.25)
    assert recording.function("main")["thread_id"] == 8
    assert recording.function("schedule")["module_name"] == "[kernel]"
    assert recording.table("functions", start=0.05, event=("cycles",)).totals["samples"] == 1
    assert [row["exclusive_samples"] for row in recording.rows("cpus")] == [1, 2]
