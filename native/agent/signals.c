#include "agent/signals.h"

#include "agent/capture/modules.h"
#include "agent/capture/process.h"
#include "agent/capture/thread.h"
#include "agent/masking_handlers.h"
#include "agent/methods.h"
#include "agent/real.h"
#include "agent/signal_stack.h"

#include <errno.h>
#include <signal.h>

/* The C library's own, which a sanitizer does not wrap to put handlers off. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *previous);

#define BIT(number) (1ul << ((number) - 1))
static const uint64_t AGENT_BIT = BIT(AGENT_SIGNAL);
enum { LAST_SIGNAL = 64 };

bool (*signals_take_invitation)(const siginfo_t *info);
static bool is_installed;
static struct sigaction program_action;
static _Atomic uint64_t ignored_signals;
/* Those whose handlers keep the agent's signal out, though the program did not ask for that. */
static _Atomic uint64_t shielded_signals;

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
    methods_yield_signal();
}

static void install_handler(void);

static void deliver_to_program(siginfo_t *info, ucontext_t *context)
{
    /* Yielded, it was really blocked. So a way that has no hook, such as siglongjmp, let it in. */
    if (is_yielded && !sigismember(&context->uc_sigmask, AGENT_SIGNAL)) {
        is_yielded = is_blocked_for_program = false;
        methods_release_signal();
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
    methods_end_masking_handler();
}

struct delivery {
    const siginfo_t *info;
    const ucontext_t *context;
    bool is_ours;
};

/* The kernel drops a signal while another of its kind is pending. Go stops a goroutine with this
 * one, and sends no second until the first has arrived. It expects spurious ones, so it is given
 * one of the agent's as often as it would send its own. */
static bool may_stand_for_gos(const ucontext_t *context)
{
    enum { INTERVAL = 10000000 };
    static THREAD_LOCAL uint64_t next_time;
    if (!program_has_handler() || is_blocked_for_program || now() < next_time)
        return false;
    struct registers registers;
    registers_from_signal(&registers, context);
    if (!modules_is_known_go(registers.value[REGISTER_PC]) ||
        !modules_is_known_go((uintptr_t)program_action.sa_handler))
        return false;
    next_time = now() + INTERVAL;
    return true;
}

static void offer_to_methods(void *argument)
{
    struct delivery *delivery = argument;
    int saved_errno = errno;
    delivery->is_ours = (signals_take_invitation && signals_take_invitation(delivery->info)) ||
                        methods_take_signal(delivery->info, delivery->context);
    delivery->is_ours = delivery->is_ours && !may_stand_for_gos(delivery->context);
    errno = saved_errno;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number;
    struct delivery delivery = {.info = info, .context = context, .is_ours = false};
    const stack_t *ours = this_thread ? &this_thread->signal_stack : NULL;
    /* A signal stack that the program set may have room for little more than the kernel's frame. */
    if (ours && (uintptr_t)&delivery - (uintptr_t)ours->ss_sp >= ours->ss_size)
        call_on_stack(&delivery, offer_to_methods,
                      (char *)ours->ss_sp + ours->ss_size / 2 / 64 * 64);
    else
        offer_to_methods(&delivery);
    if (!delivery.is_ours)
        deliver_to_program(info, context);
}

/* The agent's signals never land in a system call, so only the program's decide about restarting.
 *
 * No handler of the program's may interrupt a walk, nor may cancellation. But signals that it
 * ignores stay unblocked: the kernel discards one only then, and otherwise wakes another thread for
 * it, whose system call fails. */
static void install_handler(void)
{
    int restart = program_has_handler() ? program_action.sa_flags & SA_RESTART : SA_RESTART;
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | restart};
    uint64_t blocked;
    do { /* Another thread may be changing a signal too. */
        blocked = ~ignored_signals;
        memcpy(&action.sa_mask, &blocked, sizeof blocked);
        REAL(__sigaction)(AGENT_SIGNAL, &action, NULL);
    } while (blocked != ~ignored_signals);
}

static bool ignores(int number, sighandler_t handler)
{
    bool by_default = number == SIGCHLD || number == SIGWINCH || number == SIGCONT;
    return handler == SIG_IGN || (handler == SIG_DFL && by_default);
}

/* Call before a handler is set, and after one is taken away. */
static void note_ignored(int number, bool is_ignored)
{
    if (!is_installed || number < 1 || number > LAST_SIGNAL || number == AGENT_SIGNAL ||
        is_ignored == !!(ignored_signals & BIT(number)) || !process_owns_memory())
        return;
    if (is_ignored)
        ignored_signals |= BIT(number);
    else
        ignored_signals &= ~BIT(number);
    install_handler();
}

void signals_install(void)
{
    struct sigaction action;
    if (is_installed)
        return;
    ignored_signals = 0;
    for (int number = 1; number <= LAST_SIGNAL; number++)
        if (number != AGENT_SIGNAL && REAL(__sigaction)(number, NULL, &action) == 0 &&
            ignores(number, action.sa_handler))
            ignored_signals |= BIT(number);
    REAL(__sigaction)(AGENT_SIGNAL, NULL, &program_action);
    install_handler();
    is_installed = true;
}

void signals_remove(void)
{
    if (!is_installed)
        return;
    is_installed = false;
    /* Ignoring it for a moment discards those of the agent's that are pending. */
    REAL(__sigaction)(AGENT_SIGNAL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    REAL(__sigaction)(AGENT_SIGNAL, &program_action, NULL);
}

bool signals_begin_thread(void)
{
    signal_stack_begin_thread();
    uint64_t mask = 0;
    SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, 0, &mask, KERNEL_SIGSET_BYTES);
    is_blocked_for_program =
        !this_thread->unblocks_unseen && (this_thread->blocks_agent_signal || mask & AGENT_BIT);
    is_yielded = false;
    if (is_blocked_for_program && program_has_handler())
        yield_signal();
    if (is_blocked_for_program)
        set_real_mask(is_yielded ? SIG_BLOCK : SIG_UNBLOCK);
    return !is_yielded;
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
        methods_hold_signal();
        set_real_mask(SIG_BLOCK);
    }
    if (program_action.sa_handler == SIG_IGN)
        REAL(__sigaction)(AGENT_SIGNAL, &program_action, NULL);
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
        methods_release_signal();
    }
}

static bool is_shared_signal(int number)
{
    return number == AGENT_SIGNAL && is_installed && process_owns_memory();
}

/* A handler on the program's signal stack may leave no room there for a second frame. One with
 * SA_NODEFER is left alone: it is likely to jump out, and the agent's signal would stay blocked. */
static bool needs_shield(const struct sigaction *action)
{
    return (action->sa_flags & (SA_ONSTACK | SA_NODEFER)) == SA_ONSTACK &&
           action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN &&
           !sigismember(&action->sa_mask, AGENT_SIGNAL);
}

static int set_other_action(int number, const struct sigaction *action, struct sigaction *previous)
{
    if (!is_installed || number < 1 || number > LAST_SIGNAL)
        return REAL(sigaction)(number, action, previous);
    bool was_shielded = shielded_signals & BIT(number);
    bool may_change = action && process_owns_memory();
    bool is_shielded = may_change && needs_shield(action);
    bool is_ignored = may_change && ignores(number, action->sa_handler);
    struct sigaction changed;
    if (may_change) {
        changed = *action;
        if (is_shielded)
            sigaddset(&changed.sa_mask, AGENT_SIGNAL);
        if (methods_want.signal && sigismember(&changed.sa_mask, AGENT_SIGNAL))
            changed.sa_handler = masking_handler_wrap(changed.sa_handler);
    }
    if (may_change && !is_ignored)
        note_ignored(number, false);
    if (REAL(sigaction)(number, may_change ? &changed : action, previous) != 0)
        return -1;
    if (previous)
        previous->sa_handler = masking_handler_unwrap(previous->sa_handler);
    if (is_ignored)
        note_ignored(number, true);
    if (may_change && is_shielded != was_shielded)
        shielded_signals ^= BIT(number);
    if (previous && was_shielded)
        sigdelset(&previous->sa_mask, AGENT_SIGNAL);
    return 0;
}

int signals_set_action(int number, const struct sigaction *action, struct sigaction *previous)
{
    if (!is_shared_signal(number))
        return set_other_action(number, action, previous);
    struct sigaction before = program_action;
    if (action) {
        program_action = *action;
        install_handler();
    }
    if (previous)
        *previous = before;
    return 0;
}

sighandler_t signals_set_handler(int number, sighandler_t handler, int flags, handler_setter *real)
{
    if (is_shared_signal(number)) {
        struct sigaction previous;
        signals_set_action(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags},
                           &previous);
        return previous.sa_handler;
    }
    if (!ignores(number, handler))
        note_ignored(number, false);
    sighandler_t previous = real(number, handler);
    if (previous != SIG_ERR && ignores(number, handler))
        note_ignored(number, true);
    return masking_handler_unwrap(previous);
}

/* Before glibc 2.32, only libpthread has pthread_sigmask. */
static int set_mask_in_library(int how, const sigset_t *set, sigset_t *previous)
{
    static enum { UNKNOWN, PRESENT, ABSENT } for_threads;
    if (for_threads == UNKNOWN)
        for_threads = real_provider("pthread_sigmask") ? PRESENT : ABSENT;
    if (for_threads == PRESENT)
        return REAL(pthread_sigmask)(how, set, previous);
    return REAL(sigprocmask)(how, set, previous) == 0 ? 0 : errno;
}

int signals_set_mask(int how, const sigset_t *set, sigset_t *previous)
{
    bool was_blocked = is_blocked_for_program, is_blocked = was_blocked;
    bool is_named = set && sigismember(set, AGENT_SIGNAL);
    if (set && (is_named || how == SIG_SETMASK))
        is_blocked = is_named && how != SIG_UNBLOCK;
    if (!this_thread || !is_recording() || (is_blocked != was_blocked && !process_owns_memory()))
        return set_mask_in_library(how, set, previous);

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
    int error = set_mask_in_library(how, set, previous);
    if (error)
        is_blocked_for_program = was_blocked;
    else if (previous && was_blocked)
        sigaddset(previous, AGENT_SIGNAL);
    if (is_yielded && !is_blocked_for_program) {
        is_yielded = false;
        methods_release_signal();
    }
    return error;
}
