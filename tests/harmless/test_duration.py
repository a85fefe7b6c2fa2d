"""After --duration the probes come off, whether or not the recorder is still there."""

import json

from support import by_the_clock

# Prints what it can see of the probes as it starts, and again once it sees none or gives up.
LOOKS_FOR_PROBES = """
    import ctypes, dis, json, sys
    api = ctypes.pythonapi

    def is_agents(address):
        class Place(ctypes.Structure):
            _fields_ = [("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3)]
        ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), ctypes.byref(place := Place()))
        return b"cutaway_agent" in place.file

    def calls_builtin():
        for _ in range(100): len(str(time.time()))

    def probes():
        allocator = (ctypes.c_void_p * 5)()
        api.PyMem_GetAllocator(2, allocator)
        api.PyInterpreterState_Get.restype = api._PyInterpreterState_GetEvalFrameFunc.restype = ctypes.c_void_p
        evaluator = api._PyInterpreterState_GetEvalFrameFunc(ctypes.c_void_p(api.PyInterpreterState_Get()))
        calls_builtin()
        seen = {"allocator": is_agents(allocator[1]), "evaluator": is_agents(evaluator)}
        if sys.version_info >= (3, 12):
            seen["monitoring"] = any(map(sys.monitoring.get_tool, range(6)))
        elif sys.version_info >= (3, 11):
            seen["slow calls"] = "PRECALL_NO_KW_LEN" not in {each.opname for each in dis.get_instructions(calls_builtin, adaptive=True)}
        return sorted(name for name in seen if seen[name])

    print(json.dumps(probes()), flush=True)
    input()
    end = time.monotonic() + 20
    while probes() and time.monotonic() < end:
        [bytes(100) for _ in range(10_000)], time.sleep(0.02)
    print(json.dumps(probes()))
"""


def test_the_probes_come_off(shop, python, monkeypatch):
    """Two recordings wait out their durations side by side, and one loses its recorder."""
    monkeypatch.setenv("TMPDIR", str(shop.folder))
    script, options = shop.script(LOOKS_FOR_PROBES), "-q --method calls,memory --duration 1.5"
    recorders = {
        fate: shop.start(python, script, options=f"{options} -o {fate}.cutaway")
        for fate in ("killed", "alive")
    }
    for fate, recorder in recorders.items():
        at_start = json.loads(recorder.stdout.readline())
        if fate == "killed":
            recorder.kill()
        print(file=recorder.stdin, flush=True)
        with by_the_clock():
            is_monitored = at_start == ["allocator", "monitoring"]
            assert is_monitored or {"allocator", "evaluator"} <= set(at_start), fate
    for fate, recorder in recorders.items():
        assert json.loads(recorder.communicate()[0]) == [], fate
