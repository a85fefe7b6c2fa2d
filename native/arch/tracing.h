/* Reads and changes a thread that ptrace has stopped. Each processor has a folder `tracing`. */
#pragma once

#include "arch/arch.h"

#include <sys/ptrace.h>
#include <sys/uio.h>

/* Whether this kernel tells enough to repair a call that a stop has cut short. */
bool traced_calls_can_be_told(void);

bool traced_read(int tid, traced_registers *registers);

static inline void traced_write(int tid, traced_registers registers)
{
    ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS,
           &(struct iovec){&registers, sizeof(struct user_regs_struct)});
}

/* Whether the call is one that the kernel has already set up to be made again. */
bool traced_is_to_restart(int tid, const traced_registers *registers);

/* Whether the call's result and arguments are surely its own, and no signal handler has run since.
 * `has_handlers` is of the process. */
bool traced_call_is_sure(int tid, const traced_registers *registers, bool has_handlers);

/* Has a call that failed with EINTR made again. */
void traced_restart(int tid, traced_registers registers);
