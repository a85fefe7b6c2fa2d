"""Runs a command, and reads its spool both in slices and as one recording.

    python both_ways.py METHODS RATE SLICE_SECONDS COMMAND...

It leaves the folder `store`, the file `whole.cutaway`, the count so far in `slices`, and
`kept.json` with what was remembered after each. The slicer forgets all that it may, and is pickled
after each slice. The spool's counters begin near their ends, as after months.
"""

import json
import pickle
import sys
import time
from copy import deepcopy
from pathlib import Path

from cutaway.fleet.places import Folder
from cutaway.fleet.slice_file import write_slice
from cutaway.ingest import retention
from cutaway.ingest.endless import EndlessSlicer
from cutaway.methods.contention import resources
from cutaway.recorder.launch import Launch
from cutaway.recorder.settings import Settings, parse_methods
from cutaway.spool.extents import WRITING_DELAY
from cutaway.spool.records import ID_LIMIT
from cutaway.store.archive import save
from cutaway.store.validate import validate
from cutaway.unfinished import read_spool

methods, rate, seconds, *command = sys.argv[1:]
resources.MOST_REMEMBERED = 20
retention.MOST_STACKS = retention.STACK_GROWTH = 0
recorder = Launch(command, Settings(parse_methods(methods), int(rate), is_endless=True))
slicer = EndlessSlicer(recorder.session, recorder.spool.descriptor)
slicer.spool.set_in_header("last_span", 2**32 - 50)
slicer.spool.set_in_header("last_passing_id", 2**32 - 50)
slicer.spool.set_in_header("last_id", ID_LIMIT - 2**21)
pieces, sizes = [], []
while recorder.wait(float(seconds)) is None:
    if slicer.can_gather:
        slicer.gather(deepcopy(recorder.session))
        slicer = pickle.loads(pickle.dumps(slicer))
    until = time.monotonic_ns()
    time.sleep(WRITING_DELAY / 1e9)
    pieces.append(slicer.take(deepcopy(recorder.session), until))
    slicer = pickle.loads(pickle.dumps(slicer))
    sizes.append(slicer.sizes() | {"last_id": slicer.spool.header.last_id})
    Path("slices.new").write_text(str(len(pieces)))
    Path("slices.new").replace("slices")
recorder.stop_recording()
while not slicer.is_finished:
    pieces.append(slicer.take(deepcopy(recorder.session), None))
for piece in pieces:
    validate(piece.profile)
    name = write_slice(piece, "0" * 12, Path("slice.parquet"))
    Folder(Path("store")).put(Path("slice.parquet"), name.path)
save(read_spool(recorder.session, recorder.spool.descriptor), Path("whole.cutaway"))
recorder.spool.remove()
Path("kept.json").write_text(json.dumps(sizes))
