"""Every recording that a test makes is held to the laws, once the test is over.

A workshop's folder is searched around each command, so it does not matter what wrote a recording,
under which name, or whether the next one replaces it.
"""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from cutaway.loading import open_profile
from cutaway.model.files import SESSION_MARK
from soak.laws import broken_laws

_searched = set()
_unopened = {}  # A path and its content, by the version of the file.
_opened = []  # A path and its profile.


def collect(folder):
    for parent, _, names in os.walk(folder):
        for name in names:
            if name.startswith(".cutaway-"):  # It is still being written.
                continue
            with suppress(FileNotFoundError, PermissionError):
                _collect_file(Path(parent, name))


def _version(path):
    status = path.lstat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _start_of(path):
    if not stat.S_ISREG(path.lstat().st_mode):
        return b""
    with path.open("rb") as file:
        return file.read(256)


def _collect_file(path):
    if (version := _version(path)) not in _searched:
        _searched.add(version)
        start = _start_of(path)
        if start.startswith(b"PK") and b'"written_by"' in start:
            _unopened[version] = path, path.read_bytes()


def open_for_test(path):
    """Saves opening it twice. It is also the only way in for an unfinished recording, because
    opening one can finish it."""
    version, is_unfinished = _version(path), _start_of(path).startswith(SESSION_MARK)
    profile = open_profile(path)
    if _unopened.pop(version, None) or is_unfinished:
        _opened.append((path, profile))
    return profile


def _take_profiles():
    while _opened:
        yield _opened.pop()
    while _unopened:
        path, content = _unopened.popitem()[1]
        with tempfile.NamedTemporaryFile() as copy:
            Path(copy.name).write_bytes(content)
            yield path, open_profile(Path(copy.name))


def breaches():
    """Of the recordings that were collected since the last call."""
    return [
        f"{path} {breach}"
        for path, profile in _take_profiles()
        if not profile.run.is_imported
        for breach in broken_laws(profile)
    ]
