"""Which code is the user's: by default, and with --mine."""

import json
import shlex
import sys
import zipfile

import pytest
from support import BURN_PY, needs

import cutaway
from cutaway.symbols.commands import targets_of

SITE = "env/lib/python3.11/site-packages"
ADDED_BY_THE_LINKER = {
    *("[linker stub]", "_start", "_init", "_fini", "frame_dummy"),
    *("register_tm_clones", "deregister_tm_clones", "__do_global_dtors_aux"),
}


def install(shop, name, source, module=None, scripts="", **metadata):
    """Leaves what pip would."""
    module = module or f"{name}/cli.py"
    shop.write(f"{SITE}/{name}/__init__.py", "")
    shop.write(f"{SITE}/{module}", BURN_PY, source)
    about = f"{SITE}/{name}_dist-1.0.dist-info"
    shop.write(f"{about}/RECORD", f"{name}/__init__.py,,\n{module},,\n")
    for file, text in metadata.items():
        shop.write(f"{about}/{file.replace('_json', '.json')}", text)
    for script in scripts.split():
        shop.write(f"{about}/entry_points.txt", f"[console_scripts]\n{script} = {name}.cli:main\n")
        starter = f"#!{sys.executable}\nfrom {name}.cli import main\nmain()\n"
        shop.write(f"env/bin/{script}", starter).chmod(0o755)


@pytest.fixture
def site(shop, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(shop.folder / SITE))
    shop.write("env/bin/python3", "")
    install(shop, "web", "def handle(): burn(0.03)", module="web/store.py")
    install(
        shop,
        "store",
        """
        import json, web.store
        def main():
            burn(0.03); web.store.handle(); json.dumps([[0]] * 30000, indent=1)
        if __name__ == "__main__": main()
        """,
        scripts="serve",
    )


def own_packages(recording):
    functions, modules = recording.profile.functions, recording.profile.modules
    return set(modules.package[functions.module[functions.role == "user"]])


def files_of(rows):
    """Without those in which a sample or two may fall, such as an empty `__init__.py`."""
    lines = [row for row in rows if row["section"] == "lines"]
    return {row["source_file_name"] for row in lines if row["inclusive_time"] > 10e6}


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "-Wignore", "-X", "utf8", "-Bm", "store.cli"],
        ["env/bin/serve"],
        ["sh", "-c", "env/bin/serve; true"],
        [sys.executable, f"{SITE}/store/cli.py"],
    ],
)
def test_the_package_that_was_run_is_the_users(shop, site, command):
    recording = shop.record(*command)
    assert own_packages(recording) == {"store_dist"}
    assert files_of(recording.rows("summary")) == {"cli.py"}


@pytest.mark.parametrize("is_typed", [True, False])
def test_code_without_a_file_is_the_users_only_after_pythons_own_c(shop, is_typed):
    work = "exec('sum(range(3 * 10**6))')"
    program = ["-X", "utf8", "-c", work] if is_typed else [str(shop.write("app.py", work))]
    recording = shop.record("sh", "-c", shlex.join([sys.executable, *program]) + "; true")
    assert ("<string>" in own_packages(recording)) == is_typed


@pytest.mark.parametrize(
    ("origin", "installer", "is_users"),
    [
        ("dir_info", "pip", True),
        ("vcs_info", "uv", True),
        ("archive_info", "pip", False),
        ("dir_info", "conda", False),
    ],
)
def test_a_package_installed_from_source_is_the_users(shop, site, origin, installer, is_users):
    about = json.dumps({"url": "file:///source", origin: {}})
    install(shop, "local", "burn(0.05)", direct_url_json=about, INSTALLER=installer)
    recording = shop.record(shop.write("app.py", "import local.cli"))
    assert ("local_dist" in own_packages(recording)) == is_users


def test_a_runner_is_not_the_users_but_what_it_loads_is(shop, site):
    runner = """
        import pkgutil, sys
        def main(): burn(0.03); pkgutil.resolve_name(sys.argv[1])()
        """
    install(shop, "gunicorn", runner, scripts="gunicorn")
    assert own_packages(shop.record("env/bin/gunicorn", "store.cli:main")) == {"store_dist"}


@pytest.mark.parametrize(
    ("line", "modules"),
    [
        ("python -m celery -A shop worker -P gevent", {"shop", "worker"}),
        ("python -m uvicorn --loop uvloop --reload shop.asgi:app", {"shop.asgi"}),
        ("python /v/bin/gunicorn -k gevent --bind=localhost:80 shop.wsgi", {"shop.wsgi"}),
        ("python -m cProfile -m shop", {"shop"}),
        ("python -c -m", set()),
    ],
)
def test_what_a_runner_is_told_to_load(line, modules):
    assert targets_of([line.split()], [-1]).modules == modules


def test_a_script_that_was_copied_into_an_environment_is_the_users(shop, site):
    script = shop.script("burn(0.03)", name="env/bin/job.py")
    assert own_packages(shop.record(sys.executable, script)) == {"job"}


def test_a_tool_that_the_program_starts_is_not_the_users(shop, site):
    app = shop.script("import subprocess; burn(0.02); subprocess.run(['env/bin/serve'])")
    assert own_packages(shop.record(app)) == {"app"}


def test_a_program_that_takes_anothers_place_was_run(shop, site):
    entry = shop.write("entry.py", "import os; os.execv('env/bin/serve', ['serve'])")
    assert own_packages(shop.record(entry)) - {"entry"} == {"store_dist"}


@pytest.mark.parametrize(("runner", "modules"), [("poetry", {"tool"}), ("celery", set())])
def test_only_a_launchers_child_was_run(runner, modules):
    commands = [["python", f"/env/bin/{runner}"], ["python", "-m", "tool"]]
    assert targets_of(commands, [-1, 0]).modules == modules


def test_mine_names_the_users_code_everywhere(shop, site):
    recording = shop.record("env/bin/serve", options="--mine web")
    assert own_packages(recording) == {"web_dist"}

    def files(*options):
        report = shop.cutaway("report", "run.cutaway", "--format", "json", *options)
        return files_of(json.loads(report.stdout)["rows"])

    assert files("--mine", "store") == {"cli.py"}  # and not web.store
    loaded = cutaway.load(recording.path)
    for mine, expected in (
        ("handle", {"store.py"}),
        (["store_dist", "web.*.burn"], {"cli.py", "store.py"}),
        ("*", {"cli.py", "store.py", "serve", "<string>"}),
    ):
        for view in (loaded.filter(mine=mine).view(), loaded.view(mine=mine)):
            assert expected - {"serve", "<string>"} <= files_of(view.rows) <= expected
    assert "--mine json matches no" in loaded.view(mine="json").warnings[0]

    query = "SELECT name FROM functions WHERE role = 'user'"
    rows = shop.cutaway("sql", "run.cutaway", query, "--mine", "cli.main", "--format", "csv")
    assert rows.stdout.split() == ["name", "store.cli.main"]
    options = ["--frames", "mine", "--mine", "cli.main"]
    shop.cutaway("export", "run.cutaway", "--to", "folded", "-o", "out.txt", *options)
    assert "\nstore.cli.main;web.store.handle " in "\n" + (shop.folder / "out.txt").read_text()
    compared = shop.cutaway("diff", "run.cutaway", "run.cutaway", "--format", "csv", *options)
    assert "web.store.handle" in compared.stdout
    assert "web.store.burn" not in compared.stdout


def test_source_is_read_from_a_zip_file(shop):
    with zipfile.ZipFile(shop.folder / "app.pyz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", "import kit.work")
        archive.writestr("kit/__init__.py", "")
        archive.writestr("kit/work.py", "total = sum(range(3 * 10**6))\n")
    recording = shop.record(sys.executable, "app.pyz")
    (shop.folder / "app.pyz").unlink()
    (line,) = recording.rows("source", function="kit.work.<module>")
    assert line["source_text"] == "total = sum(range(3 * 10**6))"


def own_functions(recording, *options):
    profile = cutaway.load(recording.path, mine=options)
    rows = profile.view("functions", limit=0).rows
    return {row["function_name"] for row in rows if row["function_role"] == "user"}


@needs("go")
def test_the_library_of_go_is_never_the_users(shop):
    shop.write(
        "main.go",
        """
        package main
        import ("sort"; "strconv")
        func main() {
            var words []string
            for i := 0; i < 300000; i++ { words = append(words, strconv.Itoa(i * 7919 % 300007)) }
            sort.Strings(words)
        }
        """,
    )
    assert shop.run("go", "build", "-trimpath", "-o", "prog", "main.go").returncode == 0
    recording = shop.record("./prog")
    for found in (own_functions(recording), own_functions(recording, "prog")):
        assert {name for name in found if not name.startswith("prog+")} == {"main.main"}


def test_a_header_of_the_system_is_never_the_users(shop):
    source = """
        #include <algorithm>
        #include <vector>
        namespace store { KEEP void order(std::vector<int> &v) { std::sort(v.begin(), v.end()); } }
        int main() {
            std::vector<int> v(1 << 20);
            for (int &each : v) each = rand();
            store::order(v);
        }
        """
    recording = shop.record(shop.compile(source, name="prog.cpp"))
    assert own_functions(recording, "*") - ADDED_BY_THE_LINKER == {"main", "store::order"}
    assert own_functions(recording, "store::*") == {"store::order"}


def test_mine_applies_to_other_tools_files(shop):
    recording = shop.folded("main;shop::pay;std::sort 5\nmain;other::work 3\n")
    assert own_functions(recording, "shop,std") == {"shop::pay"}
