/* A program that confines its own system calls could be killed for one of the agent's. */
#include "agent/agent.h"
#include "agent/capture/lane.h"
#include "agent/capture/process.h"
#include "agent/futexes.h"
#include "agent/real.h"
#include "agent/signal_stack.h"
#include "base/system.h"

#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

static void read_arguments(va_list rest, long *arguments, int count)
{
    for (int i = 0; i < count; i++)
        arguments[i] = va_arg(rest, long);
}

/* setproctitle names the thread too. A worker that is killed gives no later chance to look. */
static void look_for_title(void)
{
    enum { MOST_LOOKS = 64 }; /* Some set a title for each request, and would fill the spool. */
    static _Atomic unsigned looks;
    bool is_due = is_recording() && looks < MOST_LOOKS && process_owns_memory();
    struct lane *lane = is_due ? lane_borrow() : NULL;
    if (lane) {
        uint64_t before = process->title_digest;
        process_record_title(lane);
        looks += process->title_digest != before;
        lane_return(lane);
    }
}

static void mind_counter(long option, long mode)
{
    if (process && (int)option == PR_SET_TSC && (int)mode == PR_TSC_SIGSEGV)
        ticks_give_up_counter();
}

EXPORT int prctl(int option, ...)
{
    agent_start();
    long given[4];
    va_list rest;
    va_start(rest, option);
    read_arguments(rest, given, 4);
    va_end(rest);
    /* Libraries test for support with a null filter, which changes nothing. */
    if (option == PR_SET_SECCOMP && ((int)given[0] == SECCOMP_MODE_STRICT || given[1]))
        agent_stand_down();
    if (option == PR_SET_NAME)
        look_for_title();
    mind_counter(option, given[0]);
    return REAL(prctl)(option, given[0], given[1], given[2], given[3]);
}

/* Each returns twice, perhaps on another stack, which only the C library's own code survives. */
static bool makes_task(long number)
{
    return number == SYS_clone || number == CLONE3_CALL || number == VFORK_CALL;
}

/* Allocators call this before anything can be looked up, so it seldom forwards. It is declared with
 * all its arguments so that the calls which it does pass on are jumps, and leave no frame. */
EXPORT long syscall_hook(long number, long a, long b, long c, long d, long e,
                         long f) __asm__("syscall");
long syscall_hook(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_futex && futex_taker)
        return futex_taker(a, b, c, d, e, f);
    if (makes_task(number))
        return REAL(syscall)(number, a, b, c, d, e);
    if (number == SYS_prctl)
        mind_counter(a, b);
    bool is_strict = (int)a == SECCOMP_SET_MODE_STRICT && (int)b == 0;
    if (number == SYS_seccomp && (is_strict || ((int)a == SECCOMP_SET_MODE_FILTER && c)))
        agent_stand_down();
    return as_library_result(number == SYS_sigaltstack ? signal_stack_change((void *)a, (void *)b)
                                                       : raw_syscall(number, a, b, c, d, e, f));
}
