#include "agent/signal_stack.h"

#include "agent/capture/thread.h"
#include "agent/methods.h"

#include <errno.h>
#include <sys/auxv.h>

/* What the agent's stack stands in for. */
static THREAD_LOCAL stack_t displaced;
static const stack_t DISABLED = {.ss_flags = SS_DISABLE};

/* The kernel accepts 2 KiB, though its frame for the registers of today's processors is larger. */
static bool can_take_signal(const stack_t *stack)
{
    enum {
        SIZE_OF_FRAME = 51 /* AT_MINSIGSTKSZ */,

        HANDLER_BYTES = 1024
    };
    int saved_errno = errno;
    size_t frame = getauxval(SIZE_OF_FRAME);
    errno = saved_errno;
    return !(stack->ss_flags & SS_DISABLE) &&
           stack->ss_size >= (frame ? frame : USUAL_SIGNAL_FRAME) + HANDLER_BYTES;
}

static bool is_agents(const stack_t *stack)
{
    return this_thread && stack->ss_sp == this_thread->signal_stack.ss_sp &&
           !(stack->ss_flags & SS_DISABLE);
}

void signal_stack_begin_thread(void)
{
    stack_t current;
    if (SYSCALL(SYS_sigaltstack, 0, &current) == 0 && !can_take_signal(&current) &&
        SYSCALL(SYS_sigaltstack, &this_thread->signal_stack, 0) == 0)
        displaced = current;
}

void signal_stack_end_thread(void)
{
    stack_t current;
    if (SYSCALL(SYS_sigaltstack, 0, &current) == 0 && is_agents(&current))
        SYSCALL(SYS_sigaltstack, displaced.ss_sp ? &displaced : &DISABLED, 0);
}

long signal_stack_change(const stack_t *wanted, stack_t *previous)
{
    if (!this_thread || process_is_confined)
        return SYSCALL(SYS_sigaltstack, wanted, previous);
    stack_t before;
    /* The kernel judges the request, and no signal may arrive while a small stack is in place. */
    uint64_t mask, agent_bit = 1ul << (AGENT_SIGNAL - 1);
    SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &agent_bit, &mask, KERNEL_SIGSET_BYTES);
    long error = SYSCALL(SYS_sigaltstack, wanted, &before);
    if (!error && is_agents(&before)) {
        int is_in_use = displaced.ss_sp ? before.ss_flags & SS_ONSTACK : 0;
        before = displaced.ss_sp ? displaced : DISABLED;
        before.ss_flags |= is_in_use;
    }
    if (!error && wanted)
        signal_stack_begin_thread();
    SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, KERNEL_SIGSET_BYTES);
    if (!error && previous)
        *previous = before;
    return error;
}
