"""A recorded program sees and does what it would alone."""

import os
import signal
import sys

import pytest
from pytest import approx
from support import by_the_clock

# Each ends by burning 0.15 s, which the recording must hold.
DISTURBANCES = {
    "looks at itself": """
        import os, signal, sys
        print(sys.argv, sys.path, sorted(sys.modules), sorted(os.environ.items()))
        print(sorted(os.listdir("/proc/self/fd")), os.listdir("/proc/self/task") == [str(os.getpid())])
        print([signal.getsignal(n) for n in range(1, 32)], signal.pthread_sigmask(0, []))
        print(sys.getprofile(), sys.gettrace(), input(), file=sys.stderr)
    """,
    "closes descriptors": "import os; os.closerange(3, 10_000)",
    "changes folder and environment": "import os; os.chdir('/'); os.environ.clear(); os.umask(0o777)",
    "blocks signals": """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        burn(0.01)
        print(signal.sigpending(), signal.SIGURG in signal.pthread_sigmask(0, []))
    """,
    "resets signals": """
        import signal
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
    """,
    "has its own profiling timer": """
        import signal
        ticks = []
        signal.signal(signal.SIGPROF, lambda *_: ticks.append(1))
        signal.setitimer(signal.ITIMER_PROF, 0.02)
        while not ticks and time.thread_time() < 5: burn(0.02)
        burn(0.04)
        print(ticks)
    """,
    "uses the sampler's signal": """
        import signal
        signal.signal(signal.SIGURG, lambda *_: print("urgent"))
        burn(0.02)
        signal.raise_signal(signal.SIGURG)
    """,
    "limits itself": """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    """,
    "uses faulthandler": "import faulthandler; faulthandler.enable(); faulthandler.disable()",
}
ENDINGS = {
    "status": "raise SystemExit(7)",
    "exception": "1 / 0",
    "_exit": "os._exit(3)",
    "abort": "os.abort()",
    "kill": "os.kill(os.getpid(), 9)",
    "terminate": "os.kill(os.getpid(), 15)",
    "crash": "import ctypes; ctypes.string_at(8)",
    "exec": "os.execv('/bin/echo', ['echo', 'replaced'])",
    "daemon thread": "import threading; threading.Thread(target=time.sleep, args=[99], daemon=True).start()",
}


@pytest.mark.parametrize("disturbance", DISTURBANCES)
def test_disturbances(shop, disturbance):
    script = shop.script(DISTURBANCES[disturbance])
    script.write_text(script.read_text() + "\ndef last(): burn(0.15)\nlast()")
    recording = shop.record_unharmed(
        sys.executable, script, "-q", "a b", "\udcff", input="typed\n", env=dict(os.environ)
    )
    with by_the_clock():
        assert recording.seconds_in("last") == approx(0.15, rel=0.1)


@pytest.mark.parametrize("ending", ENDINGS)
def test_endings(shop, ending):
    script = shop.script(f"import os\nburn(0.15)\n{ENDINGS[ending]}")
    recording = shop.record_unharmed(sys.executable, script)
    with by_the_clock():
        assert recording.seconds_in("burn") == approx(0.15, rel=0.1)


def test_no_system_call_is_interrupted(shop):
    program = shop.compile("""
        #include <fcntl.h>
        #include <poll.h>
        int main() {
            static char buffer[1 << 20];
            int zero = open("/dev/zero", O_RDONLY), random = open("/dev/urandom", O_RDONLY), bad = 0;
            for (int i = 0; i < 2000; i++) {
                bad += read(zero, buffer, sizeof buffer) != sizeof buffer;
                bad += read(random, buffer, 1 << 15) != 1 << 15;
                bad += nanosleep(&(struct timespec){0, 20000}, 0) != 0;
                bad += i % 20 == 0 && poll(0, 0, 1) != 0;
                errno = 42; burn(0.0001); bad += errno != 42;
            }
            printf("%d", bad);
        }
    """)
    assert shop.record(program, options="--rate 10000").printed == 0


def test_small_stacks_and_coroutines(shop):
    program = shop.compile("""
        #include <ucontext.h>
        ucontext_t outer, inner;
        KEEP void coroutine(void) { burn(0.1); }
        KEEP void *cramped(void *unused) { burn(0.1); }
        int main() {
            pthread_attr_t small; pthread_t thread;
            pthread_attr_init(&small); pthread_attr_setstacksize(&small, 16384);
            if (pthread_create(&thread, &small, cramped, 0)) return 1;
            pthread_join(thread, 0);
            getcontext(&inner);
            inner.uc_stack = (stack_t){malloc(8192), 0, 8192}; inner.uc_link = &outer;
            makecontext(&inner, coroutine, 0);
            swapcontext(&outer, &inner);
        }
    """)
    recording = shop.record(program)
    with by_the_clock():
        assert recording.seconds_in("cramped") == approx(0.1, rel=0.1)
        assert recording.seconds_in("coroutine") == approx(0.1, rel=0.1)


def test_a_program_that_confines_itself_survives(shop):
    program = shop.compile("""
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        int main() {
            prctl(PR_SET_SECCOMP, 1);
            for (volatile int i = 0; i < 50000000; i++) {}
            write(1, "alive", 5);
            syscall(SYS_exit, 0);
        }
    """)
    assert "seccomp" in shop.record_unharmed(program).warnings


def test_odd_names(shop):
    script = shop.script("def größe(): burn(0.1)\ngröße()", "a b;\x1b[31m'\udcfe/näme.py")
    recording = shop.record_unharmed(sys.executable, script)
    with by_the_clock():
        assert recording.seconds_in("näme.größe") == approx(0.1, rel=0.15)
    printed = shop.cutaway("report", recording.path, "--view", "lines", "--columns", "+source_file")
    assert "näme.py" in printed.stdout
    assert "\x1b" not in printed.stdout


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_an_interrupt_arrives_once_and_the_program_cleans_up(shop, send):
    script = shop.script("""
        try:
            print("ready", flush=True)
            burn(30)
        except KeyboardInterrupt:
            burn(0.3)
            print("clean")
    """)
    recorder = shop.start(sys.executable, script, start_new_session=True)
    recorder.stdout.readline()
    send(recorder.pid, signal.SIGINT)
    output, summary = recorder.communicate()
    assert (output, recorder.returncode) == ("clean\n", 0)
    assert "app.burn" in summary


def test_a_mask_that_siglongjmp_restores(shop):
    program = shop.compile("""
        #include <setjmp.h>
        volatile int got; void count(int number) { got++; } sigjmp_buf back;
        int main() {
            signal(SIGURG, count); sigset_t all; sigfillset(&all);
            if (!sigsetjmp(back, 1)) { sigprocmask(SIG_BLOCK, &all, 0); siglongjmp(back, 1); }
            raise(SIGURG); burn(0.1); printf("%d", got);
        }
    """)
    recording = shop.record_unharmed(program)
    with by_the_clock():
        assert recording.seconds_in("burn") > 0.05
