#include "methods/heap/graph_guard.h"

#include "base/system.h"

#include <setjmp.h>
#include <signal.h>

/* The C library's own, since `sigaction` is a hook. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *previous);

static const int FAULTS[] = {SIGSEGV, SIGBUS};
static struct sigaction program_actions[COUNT_OF(FAULTS)];
static uint64_t program_mask;
static THREAD_LOCAL sigjmp_buf *way_out;

static void on_fault(int number, siginfo_t *info, void *context)
{
    bool is_from_kernel = info->si_code > 0;
    if (way_out && is_from_kernel)
        siglongjmp(*way_out, 1);
    const struct sigaction *action = &program_actions[number == SIGBUS];
    if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
        __sigaction(number, action, NULL);
        if (!is_from_kernel) /* A real fault comes again by itself. */
            raise(number);
    } else if (action->sa_flags & SA_SIGINFO) {
        action->sa_sigaction(number, info, context);
    } else {
        action->sa_handler(number);
    }
}

void guard_begin(void)
{
    const struct sigaction guard = {.sa_sigaction = on_fault,
                                    .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    uint64_t faults = 0;
    for (size_t i = 0; i < COUNT_OF(FAULTS); i++) {
        __sigaction(FAULTS[i], &guard, &program_actions[i]);
        faults |= 1ul << (FAULTS[i] - 1);
    }
    SYSCALL(SYS_rt_sigprocmask, SIG_UNBLOCK, &faults, &program_mask, KERNEL_SIGSET_BYTES);
}

void guard_end(void)
{
    SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &program_mask, NULL, KERNEL_SIGSET_BYTES);
    for (size_t i = 0; i < COUNT_OF(FAULTS); i++) {
        struct sigaction current;
        __sigaction(FAULTS[i], NULL, &current);
        if (current.sa_sigaction == on_fault) /* Another thread may have set its own since. */
            __sigaction(FAULTS[i], &program_actions[i], NULL);
    }
}

bool guard_run(void (*work)(void *), void *argument)
{
    sigjmp_buf here, *outer = way_out;
    if (sigsetjmp(here, 0)) {
        way_out = outer;
        return false;
    }
    way_out = &here;
    work(argument);
    way_out = outer;
    return true;
}
