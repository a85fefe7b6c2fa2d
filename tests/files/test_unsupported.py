import json
import struct

import pytest

from cutaway.loading import open_profile
from cutaway.model.errors import CutawayError

FILES = {
    "gperftools CPU": struct.pack("<8Q", 0, 3, 0, 10000, 0, 1, 1, 0x401000),
    "gperftools CPU profile": struct.pack("<8I", 0, 3, 0, 10000, 0, 1, 1, 0x401000),
    "heap profile": b"heap profile:   1:   64 [   1:   64] @ heapprofile\n",
    "old text": b"--- contention:\r\ncycles/second=1000\r\n10 1 @ 0x1 0x2\r\n",
    "Go profile": b"goroutine profile: total 4\n",
    "Massif": b"desc: (none)\ncmd: ./app 1\ntime_unit: i\n",
    "perf report": b"# event : name = cycles\n# Samples: 3K of event 'cycles'\n",
    "pstats printed": b"     12 function calls (4 primitive calls) in 0.001 seconds\n",
    "Flight Recorder": b"FLR\0\0\2\0\1",
    "Perfetto": b"\n\2\x08\1" * 20,
    "zstd": b"\x28\xb5\x2f\xfd\0\0",
    "flame graph": b'<?xml version="1.0"?>\n<!DOCTYPE svg PUBLIC "x">\n',
    "spreadsheet": b"PK\3\4" + bytes(26) + b"[Content_Types].xml",
    "Firefox": json.dumps({"meta": {}, "threads": [], "shared": {}}).encode(),
    "V8 heap profile": json.dumps({"head": {"selfSize": 0}, "samples": []}).encode(),
    "pyinstrument": json.dumps({"root_frame": {}}).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_known_format_is_named(tmp_path, name):
    (path := tmp_path / "file").write_bytes(FILES[name])
    with pytest.raises(CutawayError) as refusal:
        open_profile(path)
    assert name in str(refusal.value).removeprefix(str(path))
