"""Four workers share a database connection with a thread that refreshes a cache."""

import queue
import threading
import time

requests = queue.Queue()
db = threading.Lock()
stop = threading.Event()


def refresh():
    while not stop.wait(0.005):
        # The slow part needs no connection, but runs with it held.
        # That is the mistake to find.
        with db:
            time.sleep(0.02)


def serve():
    while requests.get():
        with db:
            time.sleep(0.0002)
        time.sleep(0.005)


threading.Thread(target=refresh, name="refresher").start()
workers = [threading.Thread(target=serve, name=f"worker-{n}") for n in range(4)]
for request in [*range(1, 201), 0, 0, 0, 0]:
    requests.put(request)
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
stop.set()
