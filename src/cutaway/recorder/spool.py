"""The spool's life on the recorder's side."""

import fcntl
import os
import re
import resource
import secrets
import shutil
import struct
import tempfile
from contextlib import suppress
from pathlib import Path

from cutaway.model.errors import CutawayError
from cutaway.model.methods import CPU
from cutaway.model.spool import CLOSED_OFFSET, FIRST_EXEC_ID, HEADER, MAGIC, PAGE_BYTES, Header
from cutaway.recorder.agent import agent_path
from cutaway.recorder.capabilities import may_see_kernel, may_try_perf
from cutaway.recorder.settings import Settings

LARGEST_SPOOL = 8 << 30
_SET_FLAGS, _NO_COPY_ON_WRITE = 0x40086602, 0x00800000
_LOADER_SYNTAX = re.compile(r"[ :$]")


class SpoolFolder:
    """A private temporary folder with the spool in it."""

    def __init__(self, settings: Settings) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="cutaway-")).absolute()
        self.path = self.folder / secrets.token_hex(16)
        try:
            self._create(settings)
            self.agent = self._reachable_agent(agent_path(settings.methods))
        except BaseException:
            self.remove()
            raise

    def _create(self, settings: Settings) -> None:
        # The program may need the same disk, so half of what is free stays free.
        capacity = min(LARGEST_SPOOL, shutil.disk_usage(self.folder).free // 2)
        if (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
            capacity = min(capacity, limit)
        capacity = max(capacity // PAGE_BYTES, 1) * PAGE_BYTES
        header = _header(settings, capacity)
        with self.path.open("xb") as file:
            with suppress(OSError):  # On btrfs, rewriting a page would need new space.
                fcntl.ioctl(file, _SET_FLAGS, struct.pack("l", _NO_COPY_ON_WRITE))
            file.write(HEADER.pack(*header).ljust(PAGE_BYTES, b"\0"))
            file.truncate(capacity)

    def _reachable_agent(self, agent: Path) -> Path:
        is_root = os.geteuid() == 0
        if is_root:
            # Children that drop privileges still get in, and only they are told the spool's name.
            self.folder.chmod(0o711)
            self.path.chmod(0o666)
        can_copy = not (
            _LOADER_SYNTAX.search(str(self.folder)) or os.statvfs(self.folder).f_flag & os.ST_NOEXEC
        )
        is_unusable = bool(_LOADER_SYNTAX.search(str(agent)))
        if is_unusable and not can_copy:
            raise CutawayError(
                "LD_PRELOAD cannot name a path with a space, colon or dollar sign; set TMPDIR to a "
                "plain folder that allows execution"
            )
        if can_copy and (is_root or is_unusable):
            if not (copy := self.folder / agent.name).exists():
                Path(shutil.copy(agent, copy)).chmod(0o755)
            return copy
        return agent

    def reopen(self, settings: Settings) -> None:
        """For another recording by an agent that has this one mapped."""
        self.agent = self._reachable_agent(agent_path(settings.methods))
        with self.path.open("r+b") as file:
            old = Header(*HEADER.unpack(file.read(HEADER.size)))
            new = _header(settings, old.capacity)._replace(
                used=old.used, last_id=old.last_id, nonce=old.nonce
            )
            os.pwrite(file.fileno(), HEADER.pack(*new), 0)

    def close(self) -> None:
        """Tell every process that is still running to stop recording."""
        with self.path.open("r+b") as file:
            os.pwrite(file.fileno(), b"\1", CLOSED_OFFSET)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _header(settings: Settings, capacity: int) -> Header:
    counted = settings.events[0] if settings.events and CPU not in settings.methods else None
    return Header(
        MAGIC,
        capacity,
        used=PAGE_BYTES,
        lost_records=0,
        last_id=FIRST_EXEC_ID,
        closed=0,
        methods=sum(
            method.agent_flag
            for method in settings.methods
            if not (method is CPU and settings.events)
        ),
        may_use_perf=may_try_perf(),
        period=settings.period,
        nonce=secrets.randbits(31) | 1,
        sample_bytes=settings.sample_bytes or 0,
        most_paths=settings.most_paths,
        call_event_type=counted.type + 1 if counted else 0,
        call_event_config=counted.config if counted else 0,
        may_see_kernel=bool(counted) and may_see_kernel(),
        awaits_resume=settings.is_paused,
        patterns=settings.patterns,
    )
