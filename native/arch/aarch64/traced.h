/* The registers of a thread that ptrace has stopped. */
#pragma once

#include "arch/aarch64/registers.h"

#include <sys/syscall.h>
#include <sys/user.h>

enum { EPOLL_WAIT_CALL = -10 }; /* There is none, and no call has this number. */

/* Whether a restart that a tracer has set up holds even if a signal handler runs first. */
enum { RESTART_IS_FINAL = true };

/* A system call that the thread is on its way out of. Outside one, the number is negative. */
struct traced_call {
    long number, result;
    uintptr_t arguments[6];
};

typedef struct {
    struct user_regs_struct user;
    /* The kernel has forgotten the call by the time of a stop, so these are worked out. */
    long call;
    uintptr_t first_argument;
    bool is_to_restart;
} traced_registers;

enum { CALL_NUMBER_REGISTER = 8, SYSTEM_CALL_BYTES = 4 };

static inline void registers_from_traced(struct registers *registers, const traced_registers *from)
{
    for (int i = 0; i <= REGISTER_LR; i++)
        registers->value[i] = from->user.regs[i];
    registers->value[REGISTER_SP] = from->user.sp;
    registers->value[REGISTER_PC] = from->user.pc;
}

static inline struct traced_call traced_call_of(const traced_registers *from)
{
    const unsigned long long *x = from->user.regs;
    return (struct traced_call){.number = from->call,
                                .result = from->is_to_restart ? 0 : (long)x[0],
                                .arguments = {from->first_argument, x[1], x[2], x[3], x[4], x[5]}};
}

static inline void traced_set_result(traced_registers *registers, long result)
{
    registers->user.regs[0] = (uintptr_t)result;
}

/* Steps back onto the instruction of the call that has just ended, to make this one with it. */
static inline void traced_call_again(traced_registers *registers, const struct traced_call *call)
{
    registers->user.pc -= SYSTEM_CALL_BYTES;
    registers->user.regs[CALL_NUMBER_REGISTER] = (uintptr_t)call->number;
    for (int i = 0; i < 6; i++)
        registers->user.regs[i] = call->arguments[i];
}
