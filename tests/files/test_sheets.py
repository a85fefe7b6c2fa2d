import csv
import io
from collections import Counter
from random import Random

import pytest
from support import Recording

from cutaway.model.errors import CutawayError

NAMES = ["main", "f(a, b)", 'operator""_x', "a;b", "Total", "sum"]


def tree(random):
    """Each row's path and its own milliseconds."""
    rows = [(("start",), 1)]
    for _ in range(9):
        above = rows[-1][0]
        path = (*above[: random.randint(1, len(above))], random.choice(NAMES))
        rows.append((path, random.randrange(1, 900)))
    return rows


def vtune(path, amount):
    name = " " * len(path) + path[-1]
    return {"Function Stack": name, "CPU Time:Self": amount / 1000, "Module": "a.so"}


def visual_studio(path, amount):
    place = {"Level": len(path) - 1, "Module Name": "a.dll"}
    return {"Function Name": path[-1], "Exclusive Samples": amount} | place


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(
    ("row_of", "measure", "scale"), [(vtune, "time", 10**6), (visual_studio, "samples", 1)]
)
def test_columns_in_any_order_and_a_total_row(tmp_path, seed, row_of, measure, scale):
    random = Random(seed)
    costs = tree(random)
    rows = [row_of(*each) for each in costs]
    name, amount, *_ = titles = list(rows[0])
    total = row_of(("",), sum(cost for _, cost in costs))[amount]
    label = random.choice(["Total", "TOTAL", "Grand total:", "", "Gesamt"])
    rows.insert(random.choice([0, 10]) if label != "Gesamt" else 10, {name: label, amount: total})
    random.shuffle(titles)
    text = io.StringIO()
    text.write(random.choice(["", "\ufeff", "Run of Monday\n\n"]))
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.DictWriter(text, titles, delimiter=random.choice(",;\t"), quoting=quoting)
    writer.writerow({title: random.choice([title, title.upper()]) for title in titles})
    writer.writerows(rows)
    (file := tmp_path / "report.csv").write_text(text.getvalue())
    truth = Counter()
    for path, cost in costs:
        truth[path] += cost * scale
    assert Recording(file).stacks(measure) == truth


def test_a_function_may_be_called_total(shop):
    recording = shop.folded("Function,CPU Time,Module\nf,1,a.so\nTotal,1,a.so\n")
    assert recording.function("Total")["exclusive_time"] == 10**9


def test_a_row_that_may_be_a_total_is_pointed_out(shop):
    assert "Line 4" in shop.folded("Function,CPU Time\nf,2\ng,1\nGesamt,3\n").warnings


def test_a_tree_that_lost_its_shape(shop):
    header = "Function Stack,CPU Time:Self\n"
    assert "no stacks" in shop.folded(header + "main,1\nf,3\n").warnings
    with pytest.raises(CutawayError, match="line 2 has no caller"):
        shop.folded(header + "  f,3\n main,1\n").stacks()
