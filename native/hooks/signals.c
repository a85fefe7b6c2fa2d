#include "hooks/signals.h"

#include "capture/process.h"
#include "capture/thread.h"
#include "hooks/agent.h"
#include "hooks/late.h"
#include "hooks/real.h"
#include "probes/probes.h"

#include <errno.h>
#include <signal.h>

static const uint64_t AGENT_BIT = 1ul << (AGENT_SIGNAL - 1);

static bool is_installed;
static struct sigaction program_action;

static THREAD_LOCAL bool is_blocked_for_program;
/* Really blocked, and so not sampled, because the program uses the signal itself. */
static THREAD_LOCAL bool is_yielded;

static bool program_has_handler(void)
{
    return program_action.sa_handler != SIG_DFL && program_action.sa_handler != SIG_IGN;
}

static void set_real_mask(int how)
{
    SYSCALL(SYS_rt_sigprocmask, how, &AGENT_BIT, 0, KERNEL_SIGSET_BYTES);
}

static void yield_signal(void)
{
    is_yielded = true;
    probes_hold_signals();
}

static void install_handler(void);

static void deliver_to_program(siginfo_t *info, ucontext_t *context)
{
    /* Yielded, it was really blocked. So a way that has no hook, such as siglongjmp, let it in. */
    if (is_yielded && !sigismember(&context->uc_sigmask, AGENT_SIGNAL)) {
        is_yielded = is_blocked_for_program = false;
        probes_release_signals();
    }
    if (is_blocked_for_program && !is_yielded) { /* It must stay pending, as it would have. */
        yield_signal();
        sigaddset(&context->uc_sigmask, AGENT_SIGNAL);
        long pid = SYSCALL(SYS_getpid);
        if (info->si_code == SI_TKILL)
            SYSCALL(SYS_rt_tgsigqueueinfo, pid, SYSCALL(SYS_gettid), AGENT_SIGNAL, info);
        else if (SYSCALL(SYS_rt_sigqueueinfo, pid, AGENT_SIGNAL, info) != 0)
            SYSCALL(SYS_kill, pid, AGENT_SIGNAL);
        return;
    }
    if (!program_has_handler())
        return;
    struct sigaction action = program_action;
    if (action.sa_flags & (int)SA_RESETHAND) {
        program_action.sa_handler = SIG_DFL;
        install_handler();
    }
    sigset_t mask;
    sigorset(&mask, &context->uc_sigmask, &action.sa_mask);
    if (!(action.sa_flags & SA_NODEFER))
        sigaddset(&mask, AGENT_SIGNAL);
    SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, KERNEL_SIGSET_BYTES);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(AGENT_SIGNAL, info, context);
    else
        action.sa_handler(AGENT_SIGNAL);
}

struct delivery {
    const siginfo_t *info;
    const ucontext_t *context;
    bool is_ours;
};

static void offer_to_probes(void *argument)
{
    struct delivery *delivery = argument;
    int saved_errno = errno;
    delivery->is_ours =
        late_take_signal(delivery->info) || probes_take_signal(delivery->info, delivery->context);
    errno = saved_errno;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number;
    struct delivery delivery = {info, context, false};
    const stack_t *ours = this_thread ? &this_thread->signal_stack : NULL;
    /* A signal stack that the program set may have room for little more than the kernel's frame. */
    if (ours && (uintptr_t)&delivery - (uintptr_t)ours->ss_sp >= ours->ss_size)
        call_on_stack(&delivery, offer_to_probes,
                      (char *)ours->ss_sp + ours->ss_size / 2 / 64 * 64);
    else
        offer_to_probes(&delivery);
    if (!delivery.is_ours)
        deliver_to_program(info, context);
}

/* The agent's signals never land in a system call, so only the program's decide about restarting.
 */
static void install_handler(void)
{
    int restart = program_has_handler() ? program_action.sa_flags & SA_RESTART : SA_RESTART;
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | restart};
    /* sigfillset leaves out the cancellation signal, which must not unwind through a walk. */
    memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
    REAL(sigaction)(AGENT_SIGNAL, &action, NULL);
}

void signals_install(void)
{
    REAL(sigaction)(AGENT_SIGNAL, NULL, &program_action);
    install_handler();
    is_installed = true;
}

static bool is_agent_stack(const stack_t *stack)
{
    return this_thread && stack->ss_sp == this_thread->signal_stack.ss_sp &&
           !(stack->ss_flags & SS_DISABLE);
}

bool signals_begin_thread(void)
{
    stack_t stack;
    if (SYSCALL(SYS_sigaltstack, 0, &stack) == 0 && stack.ss_flags & SS_DISABLE)
        SYSCALL(SYS_sigaltstack, &this_thread->signal_stack, 0);
    uint64_t mask = 0;
    SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, 0, &mask, KERNEL_SIGSET_BYTES);
    is_blocked_for_program = this_thread->blocks_agent_signal || mask & AGENT_BIT;
    is_yielded = false;
    if (is_blocked_for_program && program_has_handler())
        yield_signal();
    if (is_blocked_for_program)
        set_real_mask(is_yielded ? SIG_BLOCK : SIG_UNBLOCK);
    return !is_yielded;
}

void signals_end_thread(void)
{
    stack_t stack;
    if (SYSCALL(SYS_sigaltstack, 0, &stack) == 0 && is_agent_stack(&stack))
        SYSCALL(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, 0);
}

bool signals_blocked_for_program(void)
{
    return is_blocked_for_program;
}

void signals_lend(void)
{
    if (!is_installed || !process_owns_memory())
        return;
    if (is_blocked_for_program) {
        probes_hold_signals();
        set_real_mask(SIG_BLOCK);
    }
    if (program_action.sa_handler == SIG_IGN)
        REAL(sigaction)(AGENT_SIGNAL, &program_action, NULL);
}

void signals_reclaim(void)
{
    if (!is_installed || !process_owns_memory())
        return;
    if (program_action.sa_handler == SIG_IGN)
        install_handler();
    if (!is_yielded) {
        if (is_blocked_for_program)
            set_real_mask(SIG_UNBLOCK);
        probes_release_signals();
    }
}

static bool is_shared_signal(int number)
{
    agent_start();
    return number == AGENT_SIGNAL && is_installed && process_owns_memory();
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    if (!is_shared_signal(number))
        return REAL(sigaction)(number, action, previous);
    struct sigaction before = program_action;
    if (action) {
        program_action = *action;
        install_handler();
    }
    if (previous)
        *previous = before;
    return 0;
}

static sighandler_t set_program_handler(sighandler_t handler, int flags)
{
    struct sigaction previous;
    sigaction(AGENT_SIGNAL, &(struct sigaction){.sa_handler = handler, .sa_flags = flags},
              &previous);
    return previous.sa_handler;
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    return is_shared_signal(number) ? set_program_handler(handler, SA_RESTART)
                                    : REAL(signal)(number, handler);
}

/* What `signal` means in strict ISO C. */
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return is_shared_signal(number) ? set_program_handler(handler, (int)(SA_RESETHAND | SA_NODEFER))
                                    : REAL(sysv_signal)(number, handler);
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *previous)
{
    agent_start();
    bool was_blocked = is_blocked_for_program, is_blocked = was_blocked;
    bool is_named = set && sigismember(set, AGENT_SIGNAL);
    if (set && (is_named || how == SIG_SETMASK))
        is_blocked = is_named && how != SIG_UNBLOCK;
    if (!this_thread || !is_recording() || (is_blocked != was_blocked && !process_owns_memory()))
        return REAL(pthread_sigmask)(how, set, previous);

    sigset_t filtered;
    if (is_named && is_blocked && program_has_handler() && !is_yielded)
        yield_signal();
    if (is_named && is_blocked && !is_yielded) {
        filtered = *set;
        sigdelset(&filtered, AGENT_SIGNAL);
        set = &filtered;
    }
    /* Set first: a pending signal arrives before the call returns. */
    is_blocked_for_program = is_blocked;
    int error = REAL(pthread_sigmask)(how, set, previous);
    if (error)
        is_blocked_for_program = was_blocked;
    else if (previous && was_blocked)
        sigaddset(previous, AGENT_SIGNAL);
    if (is_yielded && !is_blocked_for_program) {
        is_yielded = false;
        probes_release_signals();
    }
    return error;
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *previous)
{
    int error = pthread_sigmask(how, set, previous);
    if (error)
        errno = error;
    return error ? -1 : 0;
}

EXPORT int sigaltstack(const stack_t *stack, stack_t *previous)
{
    agent_start();
    bool is_disabling = stack && stack->ss_flags == SS_DISABLE && this_thread;
    int result = REAL(sigaltstack)(is_disabling ? &this_thread->signal_stack : stack, previous);
    if (result == 0 && previous && is_agent_stack(previous))
        *previous = (stack_t){.ss_flags = SS_DISABLE};
    return result;
}
