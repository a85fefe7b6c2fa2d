/* The registers of a thread that ptrace has stopped. */
#pragma once

#include "arch/x86_64/registers.h"

#include <sys/syscall.h>
#include <sys/user.h>

typedef struct user_regs_struct traced_registers;

enum { EPOLL_WAIT_CALL = SYS_epoll_wait }; /* Newer processors lack it. */

/* Whether a restart that a tracer has set up holds even if a signal handler runs first. */
enum { RESTART_IS_FINAL = false };

/* A system call that the thread is on its way out of. Outside one, the number is negative. */
struct traced_call {
    long number, result;
    uintptr_t arguments[6];
};

static inline void registers_from_traced(struct registers *registers, const traced_registers *from)
{
    *registers =
        (struct registers){{from->rax, from->rdx, from->rcx, from->rbx, from->rsi, from->rdi,
                            from->rbp, from->rsp, from->r8, from->r9, from->r10, from->r11,
                            from->r12, from->r13, from->r14, from->r15, from->rip}};
}

static inline struct traced_call traced_call_of(const traced_registers *from)
{
    enum { CODE_SEGMENT_OF_64_BITS = 0x33 }; /* Other code numbers its calls differently. */
    return (struct traced_call){
        .number = from->cs == CODE_SEGMENT_OF_64_BITS ? (long)from->orig_rax : -1,
        .result = (long)from->rax,
        .arguments = {from->rdi, from->rsi, from->rdx, from->r10, from->r8, from->r9}};
}

static inline void traced_set_result(traced_registers *registers, long result)
{
    registers->rax = (uintptr_t)result;
}

/* Steps back onto the instruction of the call that has just ended, to make this one with it. */
static inline void traced_call_again(traced_registers *registers, const struct traced_call *call)
{
    enum { INSTRUCTION_BYTES = 2 };
    registers->rip -= INSTRUCTION_BYTES;
    registers->orig_rax = (uintptr_t)-1;
    registers->rax = (uintptr_t)call->number;
    registers->rdi = call->arguments[0];
    registers->rsi = call->arguments[1];
    registers->rdx = call->arguments[2];
    registers->r10 = call->arguments[3];
    registers->r8 = call->arguments[4];
    registers->r9 = call->arguments[5];
}
