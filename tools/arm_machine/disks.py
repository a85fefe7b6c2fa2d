"""The machine's two disks: Debian with Cutaway's libraries, and this checkout."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from arm_machine.steps import CHECKOUT, made_once, require, run, unpack_packages, write_disk

_PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
_PACKAGES = (
    *("bash", "binutils", "busybox-static", "coreutils", "dash", "g++", "grep", "libc-bin"),
    *("libc6-dbg", "make", "mount", "procps", "python3", "python3-dev", "sed", "strace"),
    "util-linux",
)
_PYTHON = "3.11"
_SITE = f"usr/local/lib/python{_PYTHON}/dist-packages"
_TEST_LIBRARIES = (
    *("gevent", "greenlet", "psutil", "pyelftools"),
    *("pyte", "pytest", "pytest-xdist", "uvloop"),
)
_PLATFORMS = ("manylinux_2_28_aarch64", "manylinux_2_24_aarch64", "manylinux2014_aarch64")
# What the packages' scripts would have made.
_FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
    "etc/group": "root:x:0:\nnogroup:x:65534:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    f"{_SITE}/cutaway.pth": "/checkout/src\n",
    "usr/local/bin/cutaway": '#!/bin/sh\nexec python3 -m cutaway "$@"\n',
}
_LINKS = {"usr/bin/cc": "gcc", "usr/bin/c++": "g++", "usr/bin/python": "python3"}
_MOUNT_POINTS = ("checkout", "shared", "proc", "sys", "root", "run")


def system_disk() -> Path:
    libraries = [*_PROJECT["dependencies"], *_TEST_LIBRARIES]

    def make(folder: Path) -> None:
        root = folder / "root"
        unpack_packages(_PACKAGES, root)
        run(
            *(sys.executable, "-m", "pip", "install", "--no-compile", "--target", root / _SITE),
            *("--only-binary", ":all:", "--python-version", _PYTHON),
            *(f"--platform={platform}" for platform in _PLATFORMS),
            *libraries,
        )
        for name, text in _FILES.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        (root / "usr/local/bin/cutaway").chmod(0o755)
        for name, target in _LINKS.items():
            (root / name).symlink_to(target)
        for name in _MOUNT_POINTS:
            (root / name).mkdir(exist_ok=True)
        _compile_python(root, [root / _SITE, root / f"usr/lib/python{_PYTHON}"], "/")
        write_disk(root, folder / "disk", "3G")
        shutil.rmtree(root)

    recipe = (_PACKAGES, libraries, _FILES, _LINKS, _MOUNT_POINTS)
    return made_once("system", recipe, make) / "disk"


def checkout_disk(workplace: Path) -> Path:
    """With the C built for Arm. What has not changed since the last time is not built again."""
    require({"aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"})
    require({"cmake": "cmake"})
    build, tree = workplace / "build", workplace / "tree"
    run(
        *("cmake", "-S", CHECKOUT, "-B", build, "-DCMAKE_BUILD_TYPE=RelWithDebInfo"),
        *("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"),
        *("-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc", "-DCUTAWAY_WERROR=ON"),
    )
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()))
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    shutil.rmtree(tree, ignore_errors=True)
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(CHECKOUT / name, tree / name)
    for library in build.glob("*.so"):
        shutil.copy2(library, tree / "src/cutaway")
    metadata = tree / f"src/cutaway-{_PROJECT['version']}.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: cutaway\nVersion: {_PROJECT['version']}\n")
    _compile_python(tree, [tree / "src", tree / "soak"], "/checkout")
    write_disk(tree, workplace / "disk", "300M")
    return workplace / "disk"


def _compile_python(root: Path, folders: list[Path], mount_point: str) -> None:
    """The machine would take minutes. Files that cannot be compiled are left to it."""
    if python := shutil.which(f"python{_PYTHON}"):
        options = ["-qq", "-j0", "-x", "/tests?/", "-s", str(root), "-p", mount_point]
        subprocess.run([python, "-Wignore", "-m", "compileall", *options, *folders])
