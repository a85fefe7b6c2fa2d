"""One busy thread among many idle ones, until it is killed."""

import sys
import threading

threading.stack_size(256 << 10)
for _ in range(int(sys.argv[1])):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print(flush=True)
while True:
    sum(range(1000))
