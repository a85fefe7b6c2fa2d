"""Boots the machine, and runs the tests or another command in it."""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from arm_machine.disks import checkout_disk, system_disk
from arm_machine.kernels import PAGE_SIZES, kernel_for
from arm_machine.steps import CHECKOUT, FOLDER, digest_of, require

_JOB = """
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin HOME=/root LANG=C.UTF-8 COLUMNS=120
export CUTAWAY_TEST_SLOWNESS={slowness}
busybox stty -onlcr
cd /checkout
echo "$(uname -srm), pages of $(getconf PAGESIZE) bytes"
setsid --wait {command} </dev/null
echo $? >/run/status
busybox poweroff -f
"""
_KERNEL_OPTIONS = (
    *("console=ttyAMA0", "loglevel=1", "panic=-1"),
    *("mitigations=off", "init_on_alloc=0", "nokaslr"),  # They only slow an emulator.
    "sysctl.kernel.perf_event_paranoid=2",  # Debian's own level is 3.
)
_SLOWNESS = 10


def _options() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        "tools/test-arm",
        description="Builds this checkout for aarch64, and runs pytest in an emulated machine. "
        "Other arguments go to pytest; without any, it runs tests/on_arm.txt.",
        epilog="What is made stays in .arm, or in $CUTAWAY_ARM_FOLDER.",
        allow_abbrev=False,
    )
    parser.add_argument("--pages", type=int, choices=PAGE_SIZES, default=4, help="in KiB")
    parser.add_argument(
        "--cores",
        type=int,
        default=1,
        help="A single one counts cycles and instructions, and its clock follows them. Several are "
        "quicker, but go by this machine's clock, which fails some tests of time.",
    )
    parser.add_argument("--run", metavar="COMMAND", help="a shell command in place of pytest")
    parser.add_argument("--share", type=Path, metavar="FOLDER", help="appears as /shared")
    parser.add_argument("--prepare", action="store_true", help="only make the machine")
    return parser.parse_known_args()


def _emulator(options: argparse.Namespace, disks: list[Path], job_folder: Path) -> list[str]:
    require({"qemu-system-aarch64": "qemu-system-arm"})
    kernel = kernel_for(options.pages)
    # The standard algorithm for signing pointers is very slow to emulate.
    words = ["qemu-system-aarch64", "-M", "virt", "-cpu", "max,pauth-impdef=on", "-m", "4G"]
    words += ["-smp", str(options.cores), "-nic", "none", "-no-reboot", "-nodefaults"]
    words += ["-display", "none", "-serial", "stdio"]
    words += ["-kernel", str(kernel / "kernel"), "-initrd", str(kernel / "initrd")]
    words += ["-append", " ".join(_KERNEL_OPTIONS)]
    if options.cores == 1:
        words += ["-icount", "shift=1"]  # An instruction takes 2 ns.
    for disk in disks:
        words += ["-drive", f"file={disk},format=raw,if=virtio,snapshot=on"]
    for tag, folder in {"run": job_folder, "shared": options.share or job_folder}.items():
        words += ["-virtfs", f"local,path={folder},mount_tag={tag},security_model=none"]
    return words


def main() -> int:
    options, for_pytest = _options()
    pytest = ["python3", "-m", "pytest", "-p", "no:cacheprovider"]
    command = (
        ["sh", "-c", options.run] if options.run else pytest + (for_pytest or ["@tests/on_arm.txt"])
    )
    disks = [system_disk(), checkout_disk(FOLDER / f"checkout-{digest_of(CHECKOUT)}")]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        emulator = _emulator(options, disks, folder)
        if options.prepare:
            return 0
        (folder / "job").write_text(_JOB.format(command=shlex.join(command), slowness=_SLOWNESS))
        subprocess.run(emulator, stdin=subprocess.DEVNULL)
        if not (folder / "status").exists():
            sys.exit("test-arm: the machine stopped before its job was done")
        return int((folder / "status").read_text())


sys.exit(main())
