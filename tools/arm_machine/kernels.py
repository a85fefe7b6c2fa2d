"""A kernel for each size of page, with the files that it starts from."""

import lzma
import os
import re
import shutil
import subprocess
from pathlib import Path

from arm_machine.steps import made_once, require, run, unpack_packages

_HERE = Path(__file__).parent
_DEBIANS = {4: "linux-image-arm64", 16: "linux-image-arm64-16k"}
_MODULES = ("virtio_pci", "virtio_blk", "crc32c_generic", "ext4", "9pnet_virtio", "9p")
PAGE_SIZES = (*_DEBIANS, 64)


def kernel_for(page_kib: int) -> Path:
    """A folder with `kernel` and `initrd`."""
    init, settings = ((_HERE / name).read_text() for name in ("init", "large_pages.config"))

    def make(folder: Path) -> None:
        root, first_root = folder / "root", folder / "first"
        (first_root / "modules").mkdir(parents=True)
        if package := _DEBIANS.get(page_kib):
            unpack_packages([package, "busybox-static"], root, uses_backports=page_kib != 4)
            shutil.copy(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
            _copy_modules(root, first_root / "modules")
        else:
            unpack_packages(["linux-source", "busybox-static"], root)
            shutil.copy(_build(next(root.glob("usr/src/linux-source-*.tar.xz"))), folder / "kernel")
        shutil.copy(root / "bin/busybox", first_root)
        shutil.copy(_HERE / "init", first_root)
        _write_initrd(first_root, folder / "initrd")
        shutil.rmtree(root)

    return made_once(
        f"kernel-{page_kib}", (init, _MODULES if page_kib in _DEBIANS else settings), make
    )


def _copy_modules(root: Path, folder: Path) -> None:
    """They are numbered in the order in which to load them. One that is built in has no file."""
    files = {path.name.partition(".")[0].replace("-", "_"): path for path in root.glob("**/*.ko*")}
    copied: list[str] = []

    def copy(name: str) -> None:
        if name in copied or not (path := files.get(name)):
            return
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        for needed in re.findall(rb"\0depends=([\w,-]*)\0", content)[0].decode().split(","):
            copy(needed.replace("-", "_"))
        (folder / f"{len(copied):02}-{name}.ko").write_bytes(content)
        copied.append(name)

    for name in _MODULES:
        copy(name)


def _build(archive: Path) -> Path:
    """Debian has no kernel with pages of 64 KiB."""
    require({"flex": "flex", "bison": "bison", "bc": "bc"})
    run("tar", "-xf", archive, folder=archive.parent)
    source = archive.with_name(archive.name.removesuffix(".tar.xz"))
    make = ["make", "ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-", f"-j{os.cpu_count()}"]
    run(*make, f"KCONFIG_ALLCONFIG={_HERE / 'large_pages.config'}", "allnoconfig", folder=source)
    run(*make, "Image", folder=source)
    return source / "arch/arm64/boot/Image"


def _write_initrd(folder: Path, initrd: Path) -> None:
    require({"cpio": "cpio"})
    names = "".join(f"{path.relative_to(folder)}\n" for path in sorted(folder.rglob("*")))
    with initrd.open("wb") as output:
        command = ["cpio", "--quiet", "--create", "--format=newc"]
        subprocess.run(command, cwd=folder, input=names.encode(), stdout=output, check=True)
