"""Whatever the sampler outside does or suffers, the program goes on as it would have."""

import signal
import sys
import time
from pathlib import Path

import pytest
from support import Recording, by_the_clock, wait_until

SPIN = "print(flush=True)\nwhile True: burn(1)"
STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]

# Neither call is restarted by the kernel, and no signal has a handler.
IGNORED_SIGNALS = """
    import ctypes, errno, json, os, select, signal, sys, threading
    libc, poller, results = ctypes.CDLL(None), select.epoll(), []
    def in_epoll(): return libc.epoll_wait(poller.fileno(), bytes(64), 1, 20)
    def in_semaphore():
        take, timeout = (ctypes.c_short * 3)(0, -1, 0), (ctypes.c_long * 2)(0, 20_000_000)
        checked.semtimedop(semaphore, take, ctypes.c_size_t(1), timeout)
        return ctypes.get_errno() != errno.EAGAIN
    def repeat(call):
        while not is_done: results.append(call())
    def supervise():
        for _ in range(400):
            # Spawning blocks every signal for a moment, and the kernel keeps one that is blocked.
            wait, release = os.pipe()
            words = ["sh", "-c", "read x; kill -WINCH $PPID; kill -USR1 $PPID"]
            pid = os.posix_spawn("/bin/sh", words, {}, file_actions=[(os.POSIX_SPAWN_DUP2, wait, 0)])
            os.close(wait), os.close(release)
            while not os.waitpid(pid, os.WNOHANG)[0]: sum(range(3000))
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    print(flush=True), sys.stdin.read()
    checked, semaphore, is_done = ctypes.CDLL(None, use_errno=True), libc.semget(0, 1, 0o600), False
    threads = [threading.Thread(target=repeat, args=[call]) for call in (in_epoll, in_semaphore)]
    for thread in threads: thread.start()
    supervise()
    is_done = True
    for thread in threads: thread.join()
    libc.semctl(semaphore, 0, 0)
    print(json.dumps(sorted(set(map(int, results)))))
"""


def cpu_time(program):
    return int(Path(f"/proc/{program.pid}/schedstat").read_text().split()[0])


def wait_for_progress(program):
    later = cpu_time(program) + 50e6
    wait_until(lambda: cpu_time(program) > later)


def attached(shop, program):
    recorder = shop.start(options=f"--rate 10000 --pid {program.pid}")
    assert recorder.stderr.readline().startswith("Recording")
    wait_until((shop.folder / "run.cutaway").exists)
    wait_for_progress(program)
    return recorder


@pytest.mark.parametrize("is_launched", [False, True])
def test_ignored_signals_interrupt_no_thread(shop, is_launched):
    script = shop.script(IGNORED_SIGNALS)
    if is_launched:
        recording = shop.record(sys.executable, script, options="--event task-clock:200000")
    else:
        with shop.running(sys.executable, script) as program:
            recording = shop.attach(program, "--rate 5000")
    assert recording.printed == [0]
    with by_the_clock():
        assert recording.function("supervise")["inclusive_samples"] > 100


def test_a_stopped_or_killed_recorder_leaves_the_program_running(shop):
    with shop.running(sys.executable, shop.script(SPIN)) as program:
        recorder = attached(shop, program)
        for number in (signal.SIGSTOP, signal.SIGCONT, signal.SIGSTOP, signal.SIGKILL):
            recorder.send_signal(number)
            wait_for_progress(program)
        recorder.communicate()
    with by_the_clock():
        assert Recording(shop.folder / "run.cutaway").function("burn")["inclusive_time_pct"] > 50


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_hail_of_stop_signals_gives_a_recording(shop, number):
    with shop.running(sys.executable, shop.script(SPIN)) as program:
        recorder = attached(shop, program)
        for _ in range(20):
            recorder.send_signal(number)
            time.sleep(0.002)
        errors = recorder.communicate()[1]
    assert recorder.returncode == 0, errors
    with by_the_clock():
        assert Recording(shop.folder / "run.cutaway").function("burn")["inclusive_time_pct"] > 50


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_stop_signal_that_comes_before_the_wait(shop, number):
    def leave_pending():
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])
        signal.raise_signal(number)

    with shop.running(sys.executable, shop.script(SPIN)) as program:
        recording = shop.record(options=f"--pid {program.pid}", preexec_fn=leave_pending)
    assert [row["process_id"] for row in recording.rows("processes")] in ([], [program.pid])


def test_a_stop_signal_that_lands_on_another_thread(shop):
    source = """
        import signal, threading
        from cutaway.recorder.pidfd import wait_for_any
        from cutaway.recorder.stop_request import listen_for_stop
        stop = listen_for_stop()
        before = wait_for_any([stop], 0)
        threading.Timer(0.1, signal.raise_signal, [signal.SIGTERM]).start()
        print(before, wait_for_any([stop], 1e12))
    """
    assert shop.run(sys.executable, shop.script(source)).stdout == "False True\n"
