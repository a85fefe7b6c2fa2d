/* To a system call, a stop looks like a signal. These undo that, in a thread that is stopped. */
#pragma once

#include "base/system.h"

bool traced_read(int tid, traced_registers *registers);

/* Whether it may fail with EINTR or return early, even for a signal that has no handler. */
bool is_fragile_call(long number);
void restart_if_interrupted(int tid);

/* A read or write that a stop has cut short. All zero until then. */
struct transfer {
    bool has_begun, is_in_call;
    traced_registers original;
    long done;
};

/* At each stop of the thread. If true, it is set to move more: resume it with PTRACE_SYSCALL and no
 * signal. If false, its registers are its own, with the whole count as the result. */
bool transfer_goes_on(struct transfer *transfer, int pid, int tid, bool is_at_call, int signal);
