"""The worker's state after each slice, from which its successor goes on."""

import os
import pickle
import struct
from dataclasses import dataclass

from cutaway.ingest.endless import EndlessSlicer
from cutaway.model.time_slice import TimeSlice
from cutaway.spool.journal_files import JournalFiles

_NUMBER = struct.Struct("<Q")


@dataclass
class Checkpoint:
    slicer: EndlessSlicer
    unsent: TimeSlice | None
    """Sent twice, it is the same file twice."""


class Checkpoints:
    """Two files take turns. One counts once its number, which is written last, is there. They have
    no names, so only the recorder's own processes can write what is unpickled."""

    def __init__(self, files: JournalFiles) -> None:
        self._turns, self._sent = (files.even_checkpoint, files.odd_checkpoint), files.log
        self._number = max(map(_number_in, self._turns))

    def latest(self) -> Checkpoint | None:
        if not self._number:
            return None
        with open(self._turns[self._number % 2], "rb", closefd=False) as file:
            file.seek(_NUMBER.size)
            slicer = pickle.load(file)
            is_sent = _number_in(self._sent) == self._number
            return Checkpoint(slicer, None if is_sent else pickle.load(file))

    def save(self, slicer: EndlessSlicer, unsent: TimeSlice | None) -> None:
        descriptor = self._turns[(self._number + 1) % 2]
        os.ftruncate(descriptor, 0)
        with open(descriptor, "r+b", closefd=False) as file:
            file.seek(_NUMBER.size)
            for part in (slicer, unsent):
                pickle.dump(part, file, pickle.HIGHEST_PROTOCOL)
        os.pwrite(descriptor, _NUMBER.pack(self._number + 1), 0)
        self._number += 1

    def note_sent(self) -> None:
        os.pwrite(self._sent, _NUMBER.pack(self._number), 0)


def _number_in(descriptor: int) -> int:
    return int.from_bytes(os.pread(descriptor, _NUMBER.size, 0), "little")
