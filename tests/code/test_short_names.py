"""C++ and Rust names: short on a screen, whole in files, and never mixed up."""

import json
import random
import sys

from support import by_the_clock

from cutaway.model.short_names import ShortNames, is_shown_as, shortened
from cutaway.symbols.demangling import demangle

STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
EXAMPLES = {
    "std::vector<int, std::allocator<int> >::push_back": "std::vector<int>::push_back",
    f"std::map<{STRING}, {STRING}>::operator[]": "std::map<…>::operator[]",
    "(anonymous namespace)::Parser::text[abi:cxx11]": "Parser::text",
    "std::operator<< <std::pair<unsigned long, double> >": "std::operator<< <…>",
    "box::operator->(std::pair<long, long> const&) const": "box::operator->(…) const",
    "<core::slice::iter::Iter<T> as core::iter::Iterator>::next": "core::slice::iter::Iter<T>::next",
    "<&u64 as core::ops::arith::Rem>::rem": "<&u64 as Rem>::rem",
    "core::fmt::<impl core::fmt::Display for app::Order>::fmt": "core::fmt::Order::fmt",
    "app::load::h0123456789abcdef": "app::load",
    "app::run::<fn(u8) -> core::option::Option<u8>>": "app::run::<…>",
}
OF_OTHER_LANGUAGES = [
    "app.outer.<locals>.inner",
    "<frozen importlib._bootstrap>",
    "main.(*LongNameOfAServer).Serve",
    "JS:*handle /srv/app.js:1:2",
    "Ljava/lang/String;::<init>",
    "work (a_rather_long_file_name.py:12)",
    "a::unbalanced<b::c, d::e",
]


def test_names_are_shortened_as_their_authors_write_them():
    assert {whole: shortened(whole) for whole in EXAMPLES} == EXAMPLES
    assert list(map(shortened, OF_OTHER_LANGUAGES)) == OF_OTHER_LANGUAGES
    swap = (
        "_ZSt4swapIcENSt9enable_ifIXsrSt6__and_IJSt18is_move_assignableIT_EEE5valueEvE4typeERS3_S8_"
    )
    assert demangle(swap) == "std::swap<char>"


def _made_up_name(chance, depth=0):
    path = "::".join(chance.choices(["a", "std", "vector", "allocator"], k=chance.randint(1, 3)))
    if depth > 3 or chance.random() < 0.3:
        return path
    inner = [_made_up_name(chance, depth + 1) for _ in range(chance.randint(1, 3))]
    forms = ["{0}<{1}>::get", "{0}({1})", "<{0} as {2}>::next", "{0}::operator< <{1}>"]
    return chance.choice(forms).format(path, ", ".join(inner), inner[0])


def test_different_functions_keep_different_names():
    chance = random.Random(20)
    pieces = [*"<>(){}[],…", " as ", " for ", "impl ", "operator", "::", "a", "->"]
    for _ in range(10):
        wholes = {_made_up_name(chance) for _ in range(100)}
        wholes |= {"a::" + "".join(chance.choices(pieces, k=6)) for _ in range(200)}
        wholes |= set(map(shortened, sorted(wholes)[::9]))  # A file may have short names too.
        names, backwards = ShortNames(sorted(wholes)), ShortNames(sorted(wholes, reverse=True))
        assert len(set(map(names.of, wholes))) == len(wholes)
        assert sum(map(len, map(names.of, wholes))) < sum(map(len, wholes)) / 2
        for whole in wholes:
            assert names.of(whole) == backwards.of(whole)
            assert names.of(whole) == whole or is_shown_as(whole, names.of(whole))
            assert len(names.of(whole)) <= len(whole)


def _steps_to_shorten(name):
    steps = 0

    def count(*_):
        nonlocal steps
        steps += 1

    sys.setprofile(count)
    try:
        shortened(name, has_detail=True)
    finally:
        sys.setprofile(None)
    return steps


def test_hostile_names_take_work_in_proportion_to_their_length():
    for opening, closing in [("b<", ">"), ("<b as ", ">"), ("{", "}"), ("b<c>, ", ""), ("(", "")]:
        few, many = (_steps_to_shorten(f"a::f<{opening * n}x{closing * n}>") for n in (500, 5000))
        assert many <= 11 * few


def test_a_name_from_the_screen_finds_its_function(shop):
    source = """
        #include <map>
        #include <string>
        #include <vector>
        template <class T> KEEP long total(const std::vector<T> &items) {
            long sum = 0;
            for (clock_t end = clock() + CLOCKS_PER_SEC / 8; clock() < end;)
                for (unsigned i = 0; i < 500000; i++)
                    sum += std::count(items.begin(), items.end(), items[i % 4]);
            return sum;
        }
        int main() {
            total(std::vector<std::map<std::string, int>>(4));
            total(std::vector<std::pair<unsigned long, unsigned long>>(4));
        }
    """
    binary = shop.compile("#include <algorithm>\n" + source, name="prog.cpp")
    run = shop.record(binary)

    def report(*options):
        result = shop.cutaway("report", run.path, *options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    rows = [row for row in run.table("functions").screen_rows() if "total<" in row["function_name"]]
    wholes = {row["short"]["function_name"]: row["function_name"] for row in rows}
    assert wholes.keys() == {"total<map<…>>", "total<pair<…>>"}
    summary, exported = report(), report("--view", "functions", "--format", "csv")
    assert "allocator" not in summary
    for short, whole in wholes.items():
        assert short in summary
        assert whole in exported
        shown = json.loads(report("--view", "source", "--function", short, "--format", "json"))
        assert shown["function"] == whole
        focused = json.loads(report("--view", "functions", "--focus", short, "--format", "json"))
        assert {row["function_name"] for row in focused["rows"]} & {*wholes.values()} == {whole}
    assert "fits several" in shop.refusal(
        "report", run.path, "--view=source", "--function=total<…>"
    )

    # The summary has the functions that are in the binary, and the view their helpers too.
    first = [row for row in run.rows("summary") if row["section"] in ("functions", "hot-path")]
    helpers = {"stl_algo.h", "stl_algobase.h", "predefined_ops.h", "stl_pair.h", "stl_vector.h"}
    inlined = [row for row in first if row["function_address"] is None]
    assert not {row["source_file_name"] for row in inlined} & helpers
    with by_the_clock():
        assert {row["source_file_name"] for row in run.rows("functions")} & helpers
        own = {row["name"]: row["exclusive_time"] for row in first if row["section"] == "functions"}
        assert own.get(wholes["total<pair<…>>"], 0) > 0.08e9
