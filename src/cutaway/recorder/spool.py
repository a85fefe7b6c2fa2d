"""The spool's life on the recorder's side."""

import ctypes
import fcntl
import math
import mmap
import os
import re
import resource
import secrets
import shutil
import struct
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.model.processor import MEMFD_CREATE
from cutaway.recorder.agent import agent_path
from cutaway.recorder.capabilities import may_copy_own_memory, may_see_kernel, may_try_perf
from cutaway.recorder.clock import counter_doubt
from cutaway.recorder.counters import counted_forms
from cutaway.recorder.settings import Settings
from cutaway.spool.header import (
    EXTENT_SIZE_COUNT,
    FIRST_KNOWN_ID,
    PASSWORD_BYTES,
    SMALLEST_EXTENT,
    SPOOL_MAGIC,
    AgentSettings,
    Handover,
    Header,
    Presence,
    free_extents_at,
)
from cutaway.spool.order import fence
from cutaway.spool.session import SPOOL_FOLDER_PREFIX, SPOOL_PREFIX

LARGEST_SPOOL = 8 << 30
_CAPACITY_IN_MEMORY = _ENDLESS_CAPACITY = 1 << 30
_SMALLEST_ASKED, _LARGEST_ASKED = 1 << 16, 1 << 40
_MOST_FREE_EXTENTS, _MOST_KNOWN_CODE = 4094, 1 << 18
_MOST_PRESENCES, _MOST_HANDOVERS = 1 << 12, 1 << 15
_CAPACITY_FOR_KNOWN_CODE = 128
"""Bytes of the spool for each slot of the table, which so takes a sixteenth at most."""
_SET_FLAGS, _NO_COPY_ON_WRITE = 0x40086602, 0x00800000
_GRACE = 250_000_000
"""Nanoseconds past --duration, after which agents stop without a word from the recorder."""
_LOADER_SYNTAX = re.compile(r"[ :$]")


def _asked_capacity(is_endless: bool) -> int:
    text = os.environ.get("CUTAWAY_SPOOL_BYTES")
    if not text:
        return _ENDLESS_CAPACITY if is_endless else LARGEST_SPOOL
    with suppress(ValueError):
        if _SMALLEST_ASKED <= int(text) <= _LARGEST_ASKED:
            return int(text)
    raise CutawayError(
        f"CUTAWAY_SPOOL_BYTES must be a whole number from {_SMALLEST_ASKED} to {_LARGEST_ASKED}, "
        f"not {text!r}"
    )


def _lay_out(capacity: int) -> AgentSettings:
    """The fields that say where the parts of the file are."""
    most_extents = capacity // SMALLEST_EXTENT
    layout = AgentSettings(
        # An even number, so that each queue's counts are aligned.
        free_extent_slots=min(_MOST_FREE_EXTENTS, most_extents // 2 * 2),
        known_code_slots=min(_MOST_KNOWN_CODE, capacity // _CAPACITY_FOR_KNOWN_CODE),
        presence_slots=min(_MOST_PRESENCES, most_extents) + 1,
        handover_slots=min(_MOST_HANDOVERS, most_extents) + 2,
    )
    table_bytes = layout.known_code_slots * ctypes.sizeof(ctypes.c_uint64)
    table_bytes += layout.presence_slots * ctypes.sizeof(Presence)
    table_bytes += layout.handover_slots * ctypes.sizeof(Handover)
    table_end = free_extents_at(layout, EXTENT_SIZE_COUNT) + table_bytes
    layout.first_extent = math.ceil(table_end / SMALLEST_EXTENT) * SMALLEST_EXTENT
    layout.capacity = max(most_extents * SMALLEST_EXTENT, layout.first_extent)
    return layout


def spool_in_memory() -> int:
    """The descriptor of a spool that has no file, for the walkers of this process alone."""
    layout = _lay_out(_CAPACITY_IN_MEMORY)
    # Pythons that were built for an old glibc lack os.memfd_create.
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(MEMFD_CREATE, b"cutaway-spool", 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "memfd_create")
    last_id = FIRST_KNOWN_ID + layout.known_code_slots - 1
    header = Header(magic=SPOOL_MAGIC, used=layout.first_extent, last_id=last_id, settings=layout)
    os.pwrite(descriptor, bytes(header), 0)
    os.ftruncate(descriptor, layout.capacity)
    return descriptor


class SpoolFolder:
    """A temporary folder with the spool in it, which no other user can open."""

    def __init__(self, settings: Settings) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=SPOOL_FOLDER_PREFIX)).absolute()
        self.path = self.folder / f"{SPOOL_PREFIX}{secrets.token_hex(12)}"
        self.password, self.countersign = (secrets.token_bytes(PASSWORD_BYTES) for _ in range(2))
        self._descriptor: int | None = None
        try:
            self._create(settings)
            self.agent = self._preloadable_agent(agent_path(settings.methods))
        except BaseException:
            self.remove()
            raise

    def _create(self, settings: Settings) -> None:
        # The program may need the same disk, so half of what is free stays free.
        capacity = min(
            _asked_capacity(settings.is_endless), shutil.disk_usage(self.folder).free // 2
        )
        if (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
            capacity = min(capacity, limit // 2)
        self._layout = _lay_out(capacity)
        self.capacity: int = self._layout.capacity
        self._descriptor = descriptor = os.open(
            self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600
        )
        self._identity = os.fstat(descriptor)
        with suppress(OSError):  # It tells a spool in use from an abandoned one.
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        with suppress(OSError):  # On btrfs, rewriting a page would need new space.
            fcntl.ioctl(descriptor, _SET_FLAGS, struct.pack("l", _NO_COPY_ON_WRITE))
        # On a full disk, an agent's store to a hole in these pages would kill the program.
        front_pages = math.ceil(self._layout.first_extent / mmap.PAGESIZE)
        os.posix_fallocate(descriptor, 0, min(front_pages * mmap.PAGESIZE, self.capacity))
        os.pwrite(descriptor, bytes(self._header(settings)), 0)
        os.ftruncate(descriptor, self.capacity)

    @property
    def descriptor(self) -> int:
        """It outlasts the file's name, which a program that empties $TMPDIR takes away."""
        if not self._is_open():  # A program that records itself may have closed it.
            self._descriptor = os.open(self.path, os.O_RDWR)
        if self._descriptor is None or not self._is_open():
            raise CutawayError(f"the program has replaced the spool in {self.folder}")
        return self._descriptor

    @property
    def lasting_path(self) -> Path:
        """For this process alone."""
        return Path(f"/proc/self/fd/{self.descriptor}")

    def _is_open(self) -> bool:
        with suppress(OSError):
            return self._descriptor is not None and os.path.samestat(
                os.fstat(self._descriptor), self._identity
            )
        return False

    def _preloadable_agent(self, agent: Path) -> Path:
        """Root also leaves a copy, for children that drop privileges and cannot read the first."""
        can_copy = not (
            _LOADER_SYNTAX.search(str(self.folder))
            or not self.path.exists()
            or os.statvfs(self.folder).f_flag & os.ST_NOEXEC
        )
        is_usable = not _LOADER_SYNTAX.search(str(agent))
        if not is_usable and not can_copy:
            raise CutawayError(
                "LD_PRELOAD cannot name a path with a space, colon or dollar sign; set TMPDIR to a "
                "plain folder that allows execution"
            )
        copy, is_root = self.folder / agent.name, os.geteuid() == 0
        if can_copy and (is_root or not is_usable) and not copy.exists():
            Path(shutil.copyfile(agent, copy)).chmod(0o755)
            self.folder.chmod(0o711 if is_root else 0o700)
        return agent if is_usable else copy

    def reopen(self, settings: Settings) -> None:
        """For another recording by an agent that has this one mapped. It stays closed until
        `open`, or the recorder's own helpers would be recorded. The queues and the table of known
        code stay: agents do not tell of code or of a stack a second time."""
        self.agent = self._preloadable_agent(agent_path(settings.methods))
        old, new = Header.read(self.descriptor), self._header(settings)
        new.used, new.last_id, new.settings.nonce = old.used, old.last_id, old.settings.nonce
        new.last_span, new.closed = old.last_span, True
        os.pwrite(self.descriptor, bytes(new), 0)

    def open(self) -> None:
        fence()  # Whoever finds it open must find the new settings.
        os.pwrite(self.descriptor, b"\0", Header.closed.offset)

    def receive_guests(self) -> None:
        os.pwrite(self.descriptor, b"\1", Header.receives_guests.offset)

    def close(self) -> None:
        """Tell every process that is still running to stop recording."""
        os.pwrite(self.descriptor, b"\1", Header.closed.offset)

    def remove(self) -> None:
        if self._descriptor is not None and self._is_open():
            os.close(self._descriptor)
        self._descriptor = None
        with suppress(OSError):  # If the program deleted it, this may be someone else's.
            if self.folder.lstat().st_uid == os.geteuid():
                shutil.rmtree(self.folder)

    def _header(self, settings: Settings) -> Header:
        counted = settings.events[0] if settings.events and not settings.sampled_events else None
        asked = AgentSettings(
            capacity=self.capacity,
            first_extent=self._layout.first_extent,
            free_extent_slots=self._layout.free_extent_slots,
            known_code_slots=self._layout.known_code_slots,
            presence_slots=self._layout.presence_slots,
            handover_slots=self._layout.handover_slots,
            period=settings.period,
            sample_bytes=settings.sample_bytes or 0,
            methods=sum(
                method.agent_flag
                for method in settings.methods
                if not (method.perf_events == "sampled" and settings.events)
            ),
            may_use_perf=may_try_perf(),
            may_see_kernel=bool(counted) and may_see_kernel(),
            may_copy_memory=settings.signals_threads and may_copy_own_memory(),
            may_use_counter=not counter_doubt(),
            nonce=secrets.randbits(31) | 1,
            most_paths=settings.most_paths,
            is_endless=settings.is_endless,
            is_frugal=settings.is_frugal,
            steps_down=settings.steps_down,
            owner=os.geteuid(),
        )
        for index, form in enumerate(counted_forms(counted) if counted else []):
            asked.call_event_types[index], asked.call_event_configs[index] = form.type, form.config
            asked.call_event_count += 1
        if settings.duration is not None:
            asked.deadline = time.monotonic_ns() + round(settings.duration * 1e9) + _GRACE
        asked.password[:], asked.countersign[:] = self.password, self.countersign
        ctypes.memmove(asked.patterns, settings.patterns, len(settings.patterns))
        ctypes.memmove(asked.span_patterns, settings.span_patterns, len(settings.span_patterns))
        return Header(
            magic=SPOOL_MAGIC,
            used=asked.first_extent,
            last_id=FIRST_KNOWN_ID + asked.known_code_slots - 1,
            awaits_resume=settings.is_paused,
            settings=asked,
        )
