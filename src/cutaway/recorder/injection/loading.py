"""Has a process load the agent. cutaway.spool.attaching has the steps."""

import ctypes
import hashlib
import os
import secrets
import socket
import struct
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cutaway.model import processor
from cutaway.model.living import status_of
from cutaway.model.registry import METHODS
from cutaway.recorder.agent import agent_path, library_path
from cutaway.recorder.injection import aarch64, safe_points, seccomp, x86_64
from cutaway.recorder.injection.position import Detour
from cutaway.recorder.injection.refusal import NotNowError, RefusalError
from cutaway.recorder.injection.target import AGENT_FILE_PREFIX, Target
from cutaway.recorder.injection.tracing import StoppedThread, stopped
from cutaway.recorder.pidfd import copy_descriptor
from cutaway.spool.attaching import LOADER_PATIENCE_SECONDS, ORDER_BYTES, TOKEN_BYTES, LoadingOrder
from cutaway.symbols import elf

_DESCRIPTORS = b"/proc/thread-self/fd/"
_REGISTERS = aarch64 if processor.MACHINE == "aarch64" else x86_64
_TRIES_IN_A_ROUND = 4
_PATIENCE_FOR_BETTER = {safe_points.Choice.WAITING_AFRESH: 0.1, safe_points.Choice.INTERRUPTED: 1}
"""Seconds."""


class _Loader(NamedTuple):
    code: bytes
    borrow: int
    load: int
    """Offsets of its two entries."""


class AgentFile(NamedTuple):
    """A copy in memory, which any user can map from any mount namespace."""

    name: str
    soname: str
    descriptor: int


@cache
def _loader() -> _Loader:
    with elf.open_elf(str(library_path("loader"))) as file:
        section, entries = file.section("cutaway_loader"), elf.exported_addresses(file)
        assert section
        borrow, load = (entries[f"cutaway_{each}"] - section.address for each in ("borrow", "load"))
        return _Loader(file.content(section), borrow, load)


@cache
def agent_file() -> AgentFile:
    path = agent_path(list(METHODS.values()))
    content = path.read_bytes()
    name = AGENT_FILE_PREFIX + hashlib.sha256(content).hexdigest()[:16]
    # conda's Pythons lack os.memfd_create.
    descriptor = ctypes.CDLL(None).memfd_create(name.encode(), 1)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    os.fchmod(descriptor, 0o555)
    return AgentFile(name, path.name, descriptor)


def load_agent(target: Target, descriptors: list[int], patience: float) -> None:
    """The agent gets the descriptors, or the last of them gets the reason why not."""
    agent, deadline = agent_file(), time.monotonic() + patience
    address = b"\0cutaway-" + secrets.token_hex(LoadingOrder.address.size).encode()
    address = address[: LoadingOrder.address.size - 2]
    token, began = secrets.token_bytes(TOKEN_BYTES), time.monotonic()
    while True:
        try:
            target.read_mappings()
            target.check(agent.name)
            _borrow_some_thread(target, address, token, time.monotonic() - began)
            break
        except NotNowError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.002)
    _hand_over(target.pid, address, token, [agent.descriptor, *descriptors])


def _borrow_some_thread(target: Target, address: bytes, token: bytes, waited: float) -> None:
    loader = _loader()
    place = target.room_for(len(loader.code))
    order = LoadingOrder(
        routine=place + loader.load,
        library=agent_file().soname.encode(),
        entry=b"cutaway_attach",
        path=_DESCRIPTORS,
        path_length=len(_DESCRIPTORS),
        **target.functions(),
    )
    ctypes.memmove(order.token, token, len(token))
    order.address[:] = struct.pack("H", socket.AF_UNIX) + address
    choices = [
        tid
        for choice, tid in safe_points.candidates(target.pid)
        if waited >= _PATIENCE_FOR_BETTER.get(choice, 0)
    ]
    # After a first round, others get a turn: the best may never be at a safe point.
    if waited > _PATIENCE_FOR_BETTER[safe_points.Choice.WAITING_AFRESH]:
        secrets.SystemRandom().shuffle(choices)
    for tid in choices[:_TRIES_IN_A_ROUND]:
        if _borrow(target, tid, place, bytes(order)):
            return
    raise NotNowError(
        "had no thread at a point where a library can safely be loaded; `cutaway dump` shows "
        "where they are"
    )


def _borrow(target: Target, tid: int, place: int, order: bytes) -> bool:
    try:
        status = status_of(target.pid, tid)
    except OSError:
        return False
    if status["TracerPid"] != "0":
        raise NotNowError(f"is being traced by process {status['TracerPid']}")
    with stopped(tid) as thread:
        at = _REGISTERS.position_of(thread, target.memory)
        if at.call and at.call.has_failed and safe_points.may_repeat(at.call):
            thread.repeat_failed_call()
            at = _REGISTERS.position_of(thread, target.memory)
        entry, order = place + _loader().borrow, order.ljust(ORDER_BYTES, b"\0")
        if safe_points.is_safe(target, tid, at) and (
            detour := _REGISTERS.plan_detour(thread, at, entry, order)
        ):
            _check_filters(thread, status)
            _send_to_loader(target, thread, place, detour)
            return True
    if code := target.mapping_at(at.pc):
        target.binary(code.path)  # For the next try.
    return False


def _send_to_loader(target: Target, thread: StoppedThread, place: int, detour: Detour) -> None:
    """Nothing that the program uses changes until the last step, which is one system call."""
    for address, content in ((place, _loader().code), (detour.sp, detour.stack)):
        try:
            is_written = os.pwrite(target.memory, content, address) == len(content)
        except OSError as error:
            raise NotNowError("has memory that the kernel will not let be written") from error
        if not is_written:
            raise RefusalError("has ended, or become another program")
    thread.store_registers(detour.registers)


def _check_filters(thread: StoppedThread, status: dict[str, str]) -> None:
    count = int(status.get("Seccomp_filters", 0))
    if status["Seccomp"] == "0":
        return
    try:
        filters = thread.seccomp_filters(count)
    except OSError:
        filters = []
    if filters and (name := seccomp.fatal_call(filters, seccomp.AGENTS_CALLS)):
        raise RefusalError(f"has a seccomp filter that would kill it for the agent's {name}")
    # Those of a container are everybody's in it, and refuse without killing.
    if not filters and not 0 < count <= int(status_of("self").get("Seccomp_filters", 0)):
        raise RefusalError(
            "has a seccomp filter of its own, which may kill it for the agent's system calls; "
            "root can read the filter, and so tell"
        )


def _hand_over(pid: int, address: bytes, token: bytes, descriptors: list[int]) -> None:
    deadline = time.monotonic() + LOADER_PATIENCE_SECONDS
    rights = [
        (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(descriptors)}i", *descriptors))
    ]
    ours = Path("/proc/self/ns/net")  # A kernel without network namespaces lacks it.
    is_beside = not ours.exists() or os.readlink(f"/proc/{pid}/ns/net") == os.readlink(ours)
    while time.monotonic() < deadline:
        with ExitStack() as opened, suppress(ConnectionRefusedError):
            if is_beside:
                sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            else:
                sender = _loaders_own_socket(pid, address)
            opened.enter_context(sender).sendmsg([token], rights, 0, address)
            return
        time.sleep(0.001)
    raise RefusalError("could not start a thread, or open a socket")


def _loaders_own_socket(pid: int, address: bytes) -> socket.socket:
    """A socket's name holds only in its network namespace, where this one can send to itself."""
    for line in Path(f"/proc/{pid}/net/unix").read_bytes().splitlines():
        if not line.endswith(b" @" + address[1:]):
            continue
        wanted = f"socket:[{int(line.split()[-2])}]"
        for entry in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if os.readlink(entry) == wanted:
                    return socket.socket(fileno=copy_descriptor(pid, int(entry.name)))
    raise ConnectionRefusedError
