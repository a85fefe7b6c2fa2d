"""Four kinds of work, whose shares the thread's clock tells."""

import json
import os
import sys
import time
import zlib

DATA = bytes(range(256)) * 400


def in_loop() -> None:
    for _ in range(400_000):
        pass


def in_calls() -> None:
    for _ in range(100_000):
        caller()


def in_library() -> None:
    for _ in range(15):
        zlib.compress(DATA)


def in_kernel() -> None:
    for _ in range(100):
        os.urandom(20_000)


def caller() -> None:
    leaf()


def leaf() -> None:
    pass


spent = dict.fromkeys((in_loop, in_calls, in_library, in_kernel), 0.0)
for _ in range(int(sys.argv[1])):
    for work in spent:
        start = time.thread_time()
        work()
        spent[work] += time.thread_time() - start
print(json.dumps({work.__name__: seconds for work, seconds in spent.items()}))
