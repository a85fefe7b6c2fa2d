/* To a system call, a stop looks like a signal. These undo that, in a thread that is stopped. */
#pragma once

#include "arch/tracing.h"
#include "base/system.h"

/* Whether it may fail with EINTR or return early, even for a signal that has no handler. */
bool is_fragile_call(long number);

/* Of one stop. All zero at first. */
struct restart {
    bool is_set_up;
    traced_registers failed;
};

/* Call it last just before the thread resumes, with the signal that it will be given. */
void restart_if_interrupted(struct restart *restart, int tid, int signal);
/* For src/cutaway/recorder/injection, which makes stops of its own. */
EXPORT void cutaway_restart_if_interrupted(int tid);

/* A read or write that a stop has cut short. All zero until then. */
struct transfer {
    bool has_begun, is_in_call;
    traced_registers original;
    long done;
};

/* At each stop of the thread. If true, it is set to move more: resume it with PTRACE_SYSCALL and no
 * signal. If false, its registers are its own, with the whole count as the result. */
bool transfer_goes_on(struct transfer *transfer, int pid, int tid, bool is_at_call, int signal);
