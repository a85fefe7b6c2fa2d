/* A handler of the program's may jump away for good, as after a timeout. So signals wait while
 * memory moves that the thread's next probe will use. */
#pragma once

#include "base/system.h"

#include <signal.h>

/* Returns the mask to give back. */
static inline uint64_t signals_hold(void)
{
    uint64_t all = UINT64_MAX, previous = 0;
    SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &all, &previous, sizeof all);
    return previous;
}

static inline void signals_let_in(uint64_t mask)
{
    SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
}
