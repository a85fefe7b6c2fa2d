/* Hooks on the ways to set a signal's handler, mask and stack. */
#include "agent/signals.h"
#include "agent/agent.h"
#include "agent/real.h"
#include "agent/signal_stack.h"

#include <errno.h>

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    agent_start();
    return signals_set_action(number, action, previous);
}

#define HANDLER_HOOK(name, flags) \
    EXPORT handler_setter name; \
    sighandler_t name(int number, sighandler_t handler) \
    { \
        agent_start(); \
        return signals_set_handler(number, handler, (int)(flags), REAL(name)); \
    }
HANDLER_HOOK(signal, SA_RESTART)
HANDLER_HOOK(bsd_signal, SA_RESTART)
HANDLER_HOOK(ssignal, SA_RESTART)
/* What `signal` means in strict ISO C. */
HANDLER_HOOK(__sysv_signal, SA_RESETHAND | SA_NODEFER)
HANDLER_HOOK(sysv_signal, SA_RESETHAND | SA_NODEFER)

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *previous)
{
    agent_start();
    return signals_set_mask(how, set, previous);
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *previous)
{
    int error = pthread_sigmask(how, set, previous);
    if (error)
        errno = error;
    return error ? -1 : 0;
}

EXPORT int sigaltstack(const stack_t *wanted, stack_t *previous)
{
    agent_start();
    long error = signal_stack_change(wanted, previous);
    if (error)
        errno = (int)-error;
    return error ? -1 : 0;
}
