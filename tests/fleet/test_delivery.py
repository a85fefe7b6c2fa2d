"""From a slice to a store that misbehaves: the queue, compaction and --keep."""

import errno
import os
import random
import shutil
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import combinations, pairwise
from pathlib import Path

import pytest
from known_slices import MINUTE, SECOND, START, labelled, piece, samples_in, stretches, totals
from otlp_receiver import Receiver
from support import wait_until

from cutaway.always_on import compaction, delivery, outbox, state
from cutaway.always_on.courier import Courier
from cutaway.fleet.layout import HOUR, FileName, new_recorder_id, without_covered
from cutaway.fleet.listing import list_files
from cutaway.fleet.places import Folder
from cutaway.fleet.reading import OpenStore
from cutaway.fleet.stretch import Stretch
from cutaway.model.scan import Scan, total


class Unreliable:
    """A folder that calls `before` and `after` around each change."""

    def __init__(self, folder):
        self._folder = folder
        self.before = self.after = lambda action, path: None

    def __getattr__(self, name):
        return getattr(self._folder, name)

    def __str__(self):
        return str(self._folder)

    def put(self, content, path):
        self.before("put", path)
        self._folder.put(content, path)
        self.after("put", path)

    def delete(self, path):
        self.before("delete", path)
        self._folder.delete(path)
        self.after("delete", path)

    def refuse_puts(self, code=errno.EIO, within=""):
        def refuse(action, path):
            if action == "put" and within in path:
                raise OSError(code, os.strerror(code))

        self.before = refuse

    def recover(self):
        self.before = self.after = lambda action, path: None


class Bench:
    def __init__(self, folder, stack):
        self.folder, self.told, self._stack = Folder(folder / "store"), [], stack
        self.place = Unreliable(self.folder)

    def courier(self, keep_minutes=None, recorder=None, push=None):
        keep = keep_minutes and keep_minutes * 60
        recorder = recorder or new_recorder_id()
        courier = Courier(self.place, "web", recorder, keep, push, self.told.append)
        self._stack.callback(courier.close)
        return courier

    def run(self, *pieces, keep_minutes=None, recorder=None):
        """A recorder's whole life. Gives its id."""
        recorder = recorder or new_recorder_id()
        courier = self.courier(keep_minutes, recorder)
        for each in pieces:
            courier.send(each)
        courier.close()
        return recorder

    def waiting(self):
        return outbox.Outbox(state.State(self.folder)).names()


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    # Closing then waits for all the work, however slow the machine.
    closing = ("CLOSING_SECONDS", "CLOSING_SECONDS_IF_DOWN", "TIDYING_SECONDS_AT_CLOSE")
    for name in (*closing, "HANGING_SECONDS"):
        monkeypatch.setattr(delivery, name, 100)
    for name in ("FIRST_PAUSE", "LONGEST_PAUSE"):
        monkeypatch.setattr(delivery, name, 0.02)
    with ExitStack() as stack:
        yield Bench(tmp_path, stack)


def test_slices_wait_for_a_store_that_is_down_and_arrive_once_each(bench):
    bench.place.refuse_puts()
    courier = bench.courier()
    for minute in range(3):
        courier.send(piece(minute, 10**minute))
    wait_until(lambda: bench.told)
    assert len(bench.waiting()) == 3

    answered = set()

    def lose_the_first_answer(action, path):
        if path not in answered:
            answered.add(path)
            raise TimeoutError

    bench.place.after, bench.place.before = lose_the_first_answer, lambda action, path: None
    wait_until(lambda: len(bench.told) > 1)
    courier.close()
    assert bench.told == [
        f"cannot write to {bench.place} (Input/output error); slices wait on this host",
        f"{bench.place} takes slices again",
    ]
    assert (totals(bench.folder), bench.waiting()) == ((111, 3), [])


def test_a_store_that_hangs_holds_up_nothing_and_the_queue_is_bounded(bench, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_FILES", 3)
    monkeypatch.setattr(delivery, "CLOSING_SECONDS_IF_DOWN", 0.05)
    monkeypatch.setattr(delivery, "HANGING_SECONDS", 0)
    is_hanging, may_go_on = threading.Event(), threading.Event()
    bench.place.before = lambda action, path: (is_hanging.set(), may_go_on.wait())
    courier = bench.courier()
    try:
        for minute in range(6):
            courier.send(piece(minute))
            is_hanging.wait()
        courier.close()
        assert [name.begin for name in bench.waiting()] == [START + n * MINUTE for n in (3, 4, 5)]
        down, full, left = bench.told
        assert "(no answer)" in down
        assert "oldest slices are dropped" in full
        assert left.startswith("3 slices left in ")
    finally:
        may_go_on.set()
    wait_until(lambda: not bench.waiting())
    assert stretches(bench.folder) == [(3, 4), (4, 5), (5, 6)]


def test_the_queue_is_bounded_in_bytes_and_a_full_local_disk_is_told_once(bench, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_BYTES", 1)
    bench.place.refuse_puts()
    courier = bench.courier()
    for minute in range(3):
        courier.send(piece(minute))
    assert [name.begin for name in bench.waiting()] == [START + 2 * MINUTE]

    def fail(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(outbox, "sync", fail)
    for minute in (3, 4):
        courier.send(piece(minute))
    assert sum("slices are being lost" in line for line in bench.told) == 1


def test_keep_makes_room_in_a_full_store(bench):
    courier = bench.courier(keep_minutes=2)
    courier.send(piece(0))
    wait_until(lambda: not bench.waiting())
    bench.place.refuse_puts(errno.ENOSPC)
    bench.place.after = lambda action, path: bench.place.recover()
    courier.send(piece(1))
    wait_until(lambda: bench.told)
    assert "No space left" in bench.told[0]
    courier.send(piece(2))
    wait_until(lambda: not bench.waiting())
    assert stretches(bench.folder) == [(1, 2), (2, 3)]


def test_one_folder_that_refuses_holds_up_no_later_hour(bench):
    bench.place.refuse_puts(errno.EACCES, within="/00/")
    bench.run(piece(59), piece(60))
    assert (stretches(bench.folder), len(bench.waiting())) == ([(60, 61)], 1)


def test_the_next_recorder_delivers_what_a_killed_one_left(bench, shop):
    program = f"""
        import sys; sys.path += {list(map(str, Path(__file__).parents[:3]))!r}
        import threading
        from pathlib import Path
        from known_slices import piece
        from cutaway.always_on.courier import Courier
        from cutaway.fleet.places import Folder
        is_hanging = threading.Event()
        Folder.put = lambda *_: (is_hanging.set(), threading.Event().wait())
        courier = Courier(Folder(Path("store")), "web", "{new_recorder_id()}", None, None, print)
        for minute in range(2): courier.send(piece(minute, 10**minute))
        is_hanging.wait(); print("queued", flush=True); input()
    """
    with shop.running(sys.executable, shop.write("killed.py", program)) as process:
        bench.run(piece(5, 100, command="other"))
        assert len(bench.waiting()) == 2, "they are those of a recorder that lives"
        process.kill()
        process.wait()
    bench.run(piece(60, 1000))
    assert stretches(bench.folder) == [(0, 2), (5, 6), (60, 61)]
    assert (totals(bench.folder), bench.waiting(), bench.told) == ((1111, 4), [], [])


def test_compaction_shows_each_slice_once_at_every_step_and_after_every_break(bench):
    """Each change fails once, after it was made, as if the recorder had been killed there."""
    made, views = set(), []

    def look_and_break(action, path):
        views.append(without_covered(list_files(bench.folder, Stretch()).names))
        if (action, path) not in made:
            made.add((action, path))
            raise TimeoutError

    recorder, edges = new_recorder_id(), [0, 4, 9, 10, 15, 20, 60, 61, 62]
    pieces = [piece(a, 2**n, minutes=b - a) for n, (a, b) in enumerate(pairwise(edges))]
    bench.run(*pieces[:3], recorder=recorder)
    opened = OpenStore(bench.folder).profile(Stretch())
    bench.place.after = look_and_break
    for each in pieces[3:]:
        bench.run(each, recorder=recorder)
    for _ in range(10):  # A restarted worker sends its last slice again.
        if len(stretches(bench.folder)) > 3:
            bench.run(pieces[-1], recorder=recorder)
    assert stretches(bench.folder) == [(0, 60), (60, 61), (61, 62)]
    assert sum(action == "delete" for action, _ in made) >= 6
    for names in views:
        assert [name.begin for name in names] == [START] + [name.end for name in names[:-1]]
    assert totals(bench.folder) == (255, 8)
    assert samples_in(opened) == (7, 3), "what was opened before is still the same"


def test_compaction_beside_a_reader_and_another_writer(bench):
    bench.run(piece(0, 0, command="first"))
    minutes = [8, 9, 10, 19, 20, 59, 60, 61]

    def write(command):
        courier = bench.courier()
        for minute in minutes:
            courier.send(piece(minute, 5, command=command))
            wait_until(lambda: not bench.waiting())
        courier.close()

    seen = []
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, command) for command in ("a", "b")]
        while not all(writer.done() for writer in writers):
            profile = OpenStore(bench.folder).profile(Stretch())
            rows = profile.store.group(Scan("samples"), [], samples=total("samples"))
            seen.append(rows["samples"][0])
            assert profile.run.warnings == []
        for writer in writers:
            writer.result()
    assert seen == sorted(seen)
    assert {each % 6 for each in seen} == {1}
    assert totals(bench.folder) == (80, 17)
    assert (len(stretches(bench.folder)), bench.told) == (1 + 2 * 3, [])


def test_a_damaged_file_is_never_joined_or_hidden(bench):
    recorder = bench.run(piece(0), piece(1))
    cut = min(bench.folder.root.rglob("*.parquet"))
    cut.write_bytes(cut.read_bytes()[:100])
    bench.run(piece(60), recorder=recorder)
    assert (stretches(bench.folder), bench.told) == ([(0, 1), (1, 2), (60, 61)], [])


def test_joined_files_never_overlap_in_part():
    chance = random.Random(19)
    for _ in range(30):
        names, joined, now = [], [], START
        keep, length = (
            chance.choice([None, HOUR, 10 * MINUTE]),
            chance.choice([9, 60, 700]) * SECOND,
        )
        while now < START + HOUR:
            names.append(FileName.of("web", "a", now, now := now + chance.randint(SECOND, length)))
            for window in compaction.windows_for(chance.choice([SECOND, length]), keep):
                for parts in list(compaction.groups(names, window, names[-1].begin)):
                    joined.append(compaction.whole_of(parts))
                    assert not keep or parts[-1].begin - parts[0].begin <= keep / 5
                    if chance.random() < 0.7:  # Otherwise it may arrive at any later time.
                        names = without_covered([*names, joined[-1]])
        for one, other in combinations(set(joined), 2):
            is_apart = one.end <= other.begin or other.end <= one.begin
            assert is_apart or one.covers(other) or other.covers(one)


def test_keep_deletes_only_this_service_s_older_slices(bench, monkeypatch, tmp_path):
    root, day = bench.folder.root, 24 * 60
    run = partial(bench.run, keep_minutes=30)
    ended_long_ago, earlier = run(piece(-day)), run(piece(-20), piece(0))
    others = [run(piece(0, command="other")), run(piece(0, host="db"))]
    others += [bench.run(piece(0)), bench.run(piece(0), keep_minutes=day)]
    others.append(run(labelled(piece(0), service="billing")))
    with monkeypatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path / "another user's"))
        others.append(run(piece(0)))
    others.append(new_recorder_id())
    twin = bench.courier(recorder=others[-1], keep_minutes=30)
    twin.send(piece(0))
    wait_until(lambda: not bench.waiting())
    (stored,) = root.glob(f"*/00/*{earlier}.{START // 10**6}*")
    foreign = [stored.with_name("notes.txt"), stored.with_name(f"{stored.name}.bak")]
    for each in foreign:
        shutil.copy(stored, each)

    recent = run(piece(100))
    own = run(piece(70), piece(109), piece(119))
    assert stretches(bench.folder, own) == [(109, 110), (119, 120)]
    assert stretches(bench.folder, recent) == [(100, 101)]
    assert stretches(bench.folder, earlier) == stretches(bench.folder, ended_long_ago) == []
    assert [stretches(bench.folder, each) for each in others] == [[(0, 1)]] * 7
    assert all(each.exists() for each in foreign)
    assert (len(os.listdir(root)), bench.told) == (1, []), "the emptied day has gone"


def test_a_store_is_private_unless_its_folder_is_made_for_sharing(tmp_path):
    (content := tmp_path / "content").write_text("x")
    cases = {
        None: (0o700, 0o600),
        0o755: (0o700, 0o600),
        0o2750: (0o2750, 0o640),
        0o2775: (0o2770, 0o640),
        0o1777: (0o1777, 0o644),
    }
    for given, modes in cases.items():
        root = tmp_path / str(given)
        if given:
            root.mkdir()
            root.chmod(given)
        Folder(root).put(content, "day/hour/a.parquet")
        found = [stat.S_IMODE(each.stat().st_mode) for each in sorted(root.rglob("*"))]
        assert found == [modes[0], *modes]
        assert stat.S_IMODE(root.stat().st_mode) == (given or 0o700)


def test_a_put_outlasts_the_removal_of_its_empty_folder(tmp_path, monkeypatch):
    (content := tmp_path / "content").write_text("x")
    place, copy = Folder(tmp_path / "store"), shutil.copyfileobj
    sweeps = [lambda: place.sweep("day/hour", "a.")] * 2

    def copy_during_a_sweep(source, target):
        if sweeps:
            sweeps.pop()()
            assert os.listdir(place.root) == []
        copy(source, target)

    monkeypatch.setattr(shutil, "copyfileobj", copy_during_a_sweep)
    place.put(content, "day/hour/a.1.parquet")
    place.sweep("day/hour", "a.")
    assert os.listdir(place.root / "day/hour") == ["a.1.parquet"]


def test_the_queue_falls_back_on_a_private_folder_of_its_own(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to(tmp_path)
    homes = [tmp_path / "file/state", tmp_path / "link", tmp_path / "spare"]
    monkeypatch.setattr(state, "_homes", lambda: homes)
    assert state.State(Folder(tmp_path)).folder("waiting").is_relative_to(homes[-1])
    assert stat.S_IMODE(homes[-1].stat().st_mode) == 0o700


def test_push_goes_with_a_store_or_alone(bench):
    with Receiver() as receiver:
        receiver.start()
        alone = Courier(None, "web", new_recorder_id(), None, receiver.url, bench.told.append)
        for number, courier in enumerate([alone, bench.courier(push=receiver.url)], 1):
            courier.send(piece(0))
            wait_until(lambda number=number: len(receiver.posts) == number)
            courier.close()
    assert stretches(bench.folder) == [(0, 1)]
