"""What the steps of making the machine have in common."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("CUTAWAY_ARM_FOLDER", CHECKOUT / ".arm")).resolve()
RELEASE = "bookworm"


def run(*command: str | Path, folder: Path | None = None) -> None:
    """Prints its output only if it fails."""
    result = subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode:
        sys.exit(f"{result.stdout}test-arm: {command[0]} failed")


def require(programs: dict[str, str]) -> None:
    """Each program comes with the name of its Debian package."""
    if missing := {package for name, package in programs.items() if not shutil.which(name)}:
        sys.exit(f"test-arm: first run: sudo apt-get install {' '.join(sorted(missing))}")


def digest_of(recipe: object) -> str:
    return hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]


def made_once(name: str, recipe: object, make: Callable[[Path], None]) -> Path:
    """A folder that `make` has filled. It is made again when the recipe changes."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    finished = FOLDER / f"{name}-{digest_of(recipe)}"
    with finished.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            print(f"Making {finished}", file=sys.stderr)
            draft = finished.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            make(draft)
            draft.rename(finished)
    return finished


def unpack_packages(packages: Sequence[str], root: Path, uses_backports: bool = False) -> None:
    """With what they depend on. None of their scripts is run."""
    require({"mmdebstrap": "mmdebstrap"})
    add_backports = f"sed -i '1{{p;s/ {RELEASE} / {RELEASE}-backports /}}' $1/etc/apt/sources.list"
    run(
        *("mmdebstrap", "--variant=extract", "--arch=arm64", f"--include={','.join(packages)}"),
        *([f"--setup-hook={add_backports}"] if uses_backports else []),
        *(RELEASE, root),
    )


def write_disk(folder: Path, image: Path, size: str) -> None:
    require({"/sbin/mke2fs": "e2fsprogs"})
    image.unlink(missing_ok=True)
    run("/sbin/mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", folder, image, size)
