/* Registers, and how a function's frame is laid out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <ucontext.h>

/* A call pushes its return address. */
#define HAS_LINK_REGISTER 0

/* Registers go by their DWARF numbers. */
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16, REGISTER_COUNT = 17 };
enum { RETURN_ADDRESS_COLUMN = REGISTER_PC }; /* of an unwind table */
enum { CALLEE_SAVED_COUNT = 6, FP_AMONG_SAVED = 1 };
static const uint8_t CALLEE_SAVED[CALLEE_SAVED_COUNT] = {3, 6, 12, 13, 14, 15};
typedef int8_t saved_word; /* a distance in words from a frame's end */
static const uint8_t SYSCALL_ARGUMENTS[] = {5, 4, 1, 10, 8, 9};

enum { UNKNOWN_REGISTER = 1 }; /* in place of a value */

struct registers {
    uintptr_t value[REGISTER_COUNT];
};

/* Other processors sign it. */
static inline uintptr_t plain_return_address(uintptr_t address)
{
    return address;
}

/* Where a handler's ucontext_t lies, from the stack pointer with which the handler returns. */
enum { SIGNAL_CONTEXT_OFFSET = 0 };
enum { SIGNAL_REGISTERS_BYTES = sizeof(gregset_t) }; /* of its mcontext_t */

static inline void registers_from_signal(struct registers *registers, const ucontext_t *context)
{
    static const uint8_t slot[REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers->value[i] = (uintptr_t)context->uc_mcontext.gregs[slot[i]];
}

/* Enough registers to unwind from the calling function, for as long as that runs. */
__attribute__((always_inline)) static inline void registers_here(struct registers *registers)
{
    uintptr_t *value = registers->value;
    __asm__ volatile("lea 0(%%rip), %%rax; mov %%rax, %[pc]; mov %%rsp, %[sp]; mov %%rbp, %[fp];"
                     "mov %%rbx, %[rbx]; mov %%r12, %[r12]; mov %%r13, %[r13];"
                     "mov %%r14, %[r14]; mov %%r15, %[r15]"
                     : [pc] "=m"(value[REGISTER_PC]), [sp] "=m"(value[REGISTER_SP]),
                       [fp] "=m"(value[REGISTER_FP]), [rbx] "=m"(value[3]), [r12] "=m"(value[12]),
                       [r13] "=m"(value[13]), [r14] "=m"(value[14]), [r15] "=m"(value[15])
                     :
                     : "rax", "memory");
}

/* What a function's frame pointer points at. Its caller's stack starts right after. */
struct frame_link {
    uintptr_t fp, return_address;
};
#define THIS_FRAME ((const struct frame_link *)__builtin_frame_address(0))
enum { LINK_ALIGNMENT = 16 };

static inline uintptr_t callers_sp_of(const struct frame_link *frame)
{
    return (uintptr_t)(frame + 1);
}
#define CALLERS_SP callers_sp_of(THIS_FRAME)

/* A call pushes its return address, so that lies this far from the caller's stack pointer. */
enum { RETURN_ADDRESS_OFFSET = -8 };

/* A perf sample has ax to ip, and then r8 to r15. */
static inline void registers_from_perf(struct registers *registers, const uint64_t *sampled)
{
    static const uint8_t slot[REGISTER_COUNT] = {0,  3,  2,  1,  4,  5,  6,  7, 9,
                                                 10, 11, 12, 13, 14, 15, 16, 8};
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers->value[i] = sampled[slot[i]];
}

/* Runs function(argument) with the stack pointer at top, which must be 16-byte aligned. */
void call_on_stack(void *argument, void (*function)(void *), void *top);
