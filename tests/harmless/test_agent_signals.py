"""The agent's signal interrupts nothing, and overflows no stack."""

import pytest
from support import by_the_clock, on_this_processor

CHILDREN_END_BESIDE_A_WAIT = """
    #include <sys/epoll.h>
    int interruptions;
    void *waits(void *unused) {
        struct epoll_event event;
        for (int poller = epoll_create1(0);;) interruptions += epoll_wait(poller, &event, 1, -1) < 0;
    }
    void unused_handler(int number) {}
    int main() {
        signal(SIGCHLD, unused_handler), signal(SIGCHLD, SIG_DFL), signal(SIGUSR1, SIG_IGN);
        pthread_t thread; pthread_create(&thread, 0, waits, 0);
        for (int i = 0; i < 300; i++) {
            if (!fork()) usleep(500), kill(getppid(), SIGUSR1), kill(getppid(), SIGWINCH), _exit(0);
            while (!waitpid(-1, 0, WNOHANG)) for (volatile int k = 0; k < 50000; k++) {}
        }
        printf("%d", interruptions);
    }
"""
GUARDED_STACK = """
    #include <sys/auxv.h>
    #include <sys/mman.h>
    #include <sys/syscall.h>
    stack_t guarded(size_t size) {
        char *pages = mmap(0, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(pages, getpagesize(), PROT_NONE);
        return (stack_t){pages + getpagesize(), 0, size};
    }
"""


@pytest.mark.parametrize("method", ["cpu", "wall"])
def test_ignored_signals_interrupt_no_other_thread(shop, method):
    program = shop.compile(CHILDREN_END_BESIDE_A_WAIT)
    assert shop.record(program, options=f"--method {method} --rate 10000").printed == 0


@pytest.mark.parametrize("call", ["sigaltstack(&small, 0)", "syscall(SYS_sigaltstack, &small, 0)"])
def test_a_signal_stack_too_small_for_any_signal(shop, call):
    smallest = on_this_processor(x86_64=2048, aarch64=5120)  # that the kernel accepts
    main = f"""
    int main() {{
        stack_t small = guarded({smallest}), seen;
        printf("%d ", (int){call});
        burn(0.05);
        sigaltstack(&(stack_t){{.ss_flags = SS_DISABLE}}, &seen);
        printf("%d %zu ", seen.ss_sp == small.ss_sp, seen.ss_size);
        sigaltstack(0, &seen);
        printf("%d %d", seen.ss_flags, sigaltstack(&(stack_t){{small.ss_sp, 0, 100}}, 0));
    }}
    """
    recording = shop.record_unharmed(shop.compile(GUARDED_STACK + main))
    with by_the_clock():
        assert recording.function("burn")["inclusive_time_pct"] > 50


def test_a_handler_that_fills_its_signal_stack(shop):
    main = """
    void handler(int number) { volatile char most[3000]; most[0] = 0; burn(0.05); }
    int main() {
        burn(0.001);
        stack_t one_frame = guarded((getauxval(AT_MINSIGSTKSZ) ?: 3632) + 3400);
        struct sigaction seen;
        sigaltstack(&one_frame, 0);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0);
        raise(SIGUSR1);
        sigaction(SIGUSR1, 0, &seen);
        printf("%d", sigismember(&seen.sa_mask, SIGURG));
    }
    """
    assert shop.record_unharmed(shop.compile(GUARDED_STACK + main)).printed == 0
