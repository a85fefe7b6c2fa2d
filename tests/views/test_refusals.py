"""An option's value is obeyed or refused."""

import pytest
from support import ROOT

import cutaway
from cutaway.model.errors import CutawayError
from cutaway.web.queries import query_of

STACKS = "main;work 3\nmain;rest 1\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "report FILE --from -3",
        "report FILE --to -0.5",
        "report FILE --split thread",
        "report FILE --view lines --waits all",
        "report FILE --view call-tree --trim nan",
        "export FILE -o out --to pprof --embed-sources",
        "export FILE -o out --to pprof --to 1 --to 2",
        "diff FILE FILE --open --limit 3",
        "record --method contention --rate 50 true",
        "record --event page-faults --rate 50 true",
        "record --max-paths 5 true",
        "record --duration nan true",
        "record --method calls --include , true",
    ],
)
def test_the_command_line_refuses(shop, arguments):
    words = arguments.replace("FILE", str(shop.folded(STACKS).path)).split()
    message = shop.refusal(*words, status=125 if words[0] == "record" else 2)
    assert [word for word in words if word.startswith("--")][-1] in message


@pytest.mark.parametrize(
    ("view", "options"),
    [
        ("functions", {"limit": -1}),
        ("functions", {"limit": 1.5}),
        ("functions", {"frames": "pyton"}),
        ("functions", {"split": "threads"}),
        ("functions", {"top_threads": 0}),
        ("functions", {"by": "package"}),
        ("functions", {"sort": ":asc"}),
        ("functions", {"trim": 0}),
        ("functions", {"method": "cpu,memory"}),
        ("processes", {"split": "thread"}),
        ("call-tree", {"depth": 0}),
        ("call-tree", {"fold": 101}),
        ("call-tree", {"root": ""}),
    ],
)
def test_the_api_refuses_options(shop, view, options):
    with pytest.raises(CutawayError):
        cutaway.load(shop.folded(STACKS).path).view(view, **options)


@pytest.mark.parametrize("filters", [{"start": -3}, {"cpu": -1}, {"cpu": "x"}, {"waits": "any"}])
def test_the_api_refuses_filters(shop, filters):
    with pytest.raises(CutawayError):
        cutaway.load(shop.folded(STACKS).path).filter(**filters)


def test_the_viewer_refuses_a_negative_time():
    with pytest.raises(CutawayError, match="--from"):
        query_of({"from": "-3"})


def test_a_view_of_one_method_refuses_another():
    profile = cutaway.load(next((ROOT / "tests/recordings").rglob("*.cutaway")))
    with pytest.raises(CutawayError, match="of the contention method"):
        profile.view("resources", method="cpu")
