"""No secret of a command line is stored or shown, and nothing innocent is masked."""

import gzip
import json
import random
import shlex
import string
import sys
import zipfile

import pytest
from support import Recording, wait_until

import cutaway
from cutaway.exports import WRITERS
from cutaway.model.masking import masked
from cutaway.store.archive import save

SECRET = "hunter2xyzzy"
# Each @@ stands for the secret.
COMMANDS = """
    app --password=@@ --verbose
    app --password @@ --verbose
    app --api-key @@ --db_passwd @@ --key @@ -token @@ --clientSecret=@@
    env TOKEN=@@ PGPASSWORD=@@ MYSQL_PWD=@@ SECRET_KEY_BASE=@@ make all
    java -Dfoo.secret=@@ -jar app.jar
    docker run --env=API_KEY=@@ image
    psql postgres://me:@@@host:5432/db redis://:@@@host
    curl 'https://host/a?token=@@&page=2&api_key=@@#top'
    curl -H 'Authorization: Bearer @@' -H 'X-Api-Key: @@' -u me:@@ host
    app '{"user": "me", "password": "@@", "n": {"accessToken":"@@"}, "m": 1}'
    app 'Server=db;Pwd=@@;Port=1'
    mysql -u root -p@@ db
    sh -c 'TOKEN=@@ app --password "@@" --secret=@@; echo done'
    sh -c 'curl -H "Authorization: Bearer @@" "--token=@@" host'
    python -c 'connect(user="me", password="@@"); os.environ["TOKEN"] = "@@"; go()'
    python -c 'run(["app", "--token", "@@", "-v"])'
""".strip().splitlines()
INNOCENT = """
    app --keyboard us --max-tokens 5 --tokenizer bert monkey=1 --bypass x --author me
    app --password-file /run/pw --no-password db --sort-key name --token --verbose
    gunicorn auth:app --bind host:80 http://host:8080/a@b ssh://git@host/x
    pytest tests/test_token.py::test_key -k password PWD=/home
    python -c 'print(sorted(words, key=len), token == 1)'
    docker run -u 1000:1000 -p 80:80 image
""".strip().splitlines()


@pytest.mark.parametrize("line", COMMANDS)
def test_just_the_secret_is_masked(line):
    given, wanted = (shlex.split(line.replace("@@", each)) for each in (SECRET, "***"))
    assert masked(given) == wanted
    assert masked(wanted) == wanted


@pytest.mark.parametrize("line", INNOCENT)
def test_innocent_words_stay(line):
    assert masked(shlex.split(line)) == shlex.split(line)


def test_no_part_of_any_secret_survives():
    chance = random.Random(1)
    for _ in range(3000):
        odd = "".join(chance.choices(string.punctuation + " é", k=chance.randrange(4)))
        secret = f"QQ{odd}ZZ"
        name = chance.choice(["password", "db_passwd", "api-key", "authToken", "SECRET"])
        words = chance.choice(
            [
                [f"--{name}", secret],
                [f"--{name}={secret}"],
                [f"{name}={secret}"],
                [f"-Dapp.{name}={secret}"],
                [json.dumps({"a": 1, name: secret})],
            ]
        )
        words = ["app", "first", *words, "last"]
        if chance.random() < 0.5:
            words = ["sh", "-c", shlex.join(words)]
        safe = masked(words)
        assert len(safe) == len(words)
        text = " ".join(safe)
        assert ("QQ" in text, "ZZ" in text, "app first" in text) == (False, False, True), words


def test_any_text_keeps_its_words():
    chance = random.Random(2)
    pieces = [*"=:'\"\\ \n\0@&?,[{", "--token", "key", "://", "-c", "Bearer ", "curl -u", "x"]
    for _ in range(5000):
        words = ["".join(chance.choices(pieces, k=chance.randrange(9))) for _ in range(3)]
        assert len(masked(words)) == 3, words


def content_of(path):
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    content = path.read_bytes()
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def test_no_output_of_a_recording_shows_a_secret(shop):
    child = f"TOKEN={SECRET} env sleep 0; env API_KEY={SECRET} true"
    # Source text is shown as it is, so the secret is not in it.
    shop.write("child", child)
    script = shop.script("""
        import os, pathlib
        os.system(pathlib.Path("child").read_text()); burn(0.05); print(flush=True); input()
    """)
    recorder = shop.start(sys.executable, script, "--password", SECRET)
    recorder.stdout.readline()
    path = shop.folder / "run.cutaway"
    wait_until(lambda: path.exists() and b"--password" in path.read_bytes())
    assert SECRET.encode() not in path.read_bytes()
    assert SECRET not in "".join(recorder.communicate("\n"))
    assert SECRET.encode() not in content_of(path)
    commands = shop.cutaway("sql", path, "select command from processes").stdout
    assert "API_KEY=***" in commands
    assert SECRET not in commands


def test_no_output_of_an_older_recording_shows_a_secret(shop):
    profile = shop.record(sys.executable, shop.script("burn(0.05)")).profile
    profile.run.command = ["app", "--password", SECRET]
    profile.processes.command[:] = shlex.join(["sh", "-c", f"app --token '{SECRET} {SECRET}'"])
    save(profile, old := shop.folder / "old.cutaway")
    assert SECRET.encode() in content_of(old)
    loaded = Recording(old).profile
    assert loaded.run.command == ["app", "--password", "***"]
    assert shlex.split(loaded.processes.command[0]) == ["sh", "-c", "app --token '***'"]
    assert SECRET not in repr(cutaway.load(old))
    for name in {"callgrind", "firefox", "speedscope"} & set(WRITERS):
        assert shop.cutaway("export", old, "--to", name, "-o", name).returncode == 0
        assert b"--password ***" in content_of(shop.folder / name)


def test_other_tools_files(shop):
    folded = shop.folded(f'process 7:"python app.py --token {SECRET}";main 3\n')
    assert 'process 7:"python app.py --token ***"' in folded.profile.functions.name
    text = f"# callgrind format\ncmd: app --token {SECRET}\nevents: Ir\nfn=main\n1 5\n"
    assert shop.folded(text, "callgrind.out").profile.run.command == ["app", "--token", "***"]


def test_names_and_errors(shop):
    assert SECRET not in shop.refusal("record", f"TOKEN={SECRET}", "true", status=127)
    shop.cutaway("record", "-q", sys.executable, "-B", "-uc", f"x='{SECRET}'")
    assert [path.name[:6] for path in shop.folder.glob("*.cutaway")] == ["python"]
