/* Registers, and how a function's frame is laid out. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <ucontext.h>

/* A call leaves its return address in a register, which the callee saves anywhere, or nowhere. */
#define HAS_LINK_REGISTER 1

/* Registers go by their DWARF numbers. */
enum { REGISTER_FP = 29, REGISTER_LR = 30, REGISTER_SP = 31, REGISTER_PC = 32, REGISTER_COUNT };
enum { RETURN_ADDRESS_COLUMN = REGISTER_LR }; /* of an unwind table */
/* Only these are followed from frame to frame, since compilers find a frame's end by no other. */
enum { CALLEE_SAVED_COUNT = 3, FP_AMONG_SAVED = 0, LR_AMONG_SAVED = 1 };
static const uint8_t CALLEE_SAVED[CALLEE_SAVED_COUNT] = {REGISTER_FP, REGISTER_LR, 19};
/* A distance in words from a frame's end. GCC saves registers below all the locals. */
typedef int16_t saved_word;
static const uint8_t SYSCALL_ARGUMENTS[] = {0, 1, 2, 3, 4, 5};

enum { UNKNOWN_REGISTER = 1 }; /* in place of a value */

struct registers {
    uintptr_t value[REGISTER_COUNT];
};

/* Without its signature. Only the processor knows which bits that takes; one that cannot sign takes
 * this instruction for a no-op. */
static inline uintptr_t plain_return_address(uintptr_t address)
{
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint #7" /* xpaclri */ : "+r"(link));
    return link;
}

/* Where a handler's ucontext_t lies, from the stack pointer with which the handler returns. */
enum { SIGNAL_CONTEXT_OFFSET = sizeof(siginfo_t) };
enum { SIGNAL_REGISTERS_BYTES = offsetof(mcontext_t, pstate) }; /* of its mcontext_t */

static inline void registers_from_signal(struct registers *registers, const ucontext_t *context)
{
    for (int i = 0; i <= REGISTER_LR; i++)
        registers->value[i] = context->uc_mcontext.regs[i];
    registers->value[REGISTER_SP] = context->uc_mcontext.sp;
    registers->value[REGISTER_PC] = context->uc_mcontext.pc;
}

/* Enough registers to unwind from the calling function, for as long as that runs. */
__attribute__((always_inline)) static inline void registers_here(struct registers *registers)
{
    uintptr_t *value = registers->value;
    __asm__ volatile(
        "adr x16, .; str x16, %[pc]; mov x16, sp; str x16, %[sp];"
        "str x29, %[fp]; str x30, %[lr]; str x19, %[x19]"
        : [pc] "=m"(value[REGISTER_PC]), [sp] "=m"(value[REGISTER_SP]),
          [fp] "=m"(value[REGISTER_FP]), [lr] "=m"(value[REGISTER_LR]), [x19] "=m"(value[19])
        :
        : "x16", "memory");
}

/* What a function's frame pointer points at. It may lie anywhere in the frame. */
struct frame_link {
    uintptr_t fp, return_address;
};
enum { LINK_ALIGNMENT = 8 };

#ifdef __clang__ /* Its __builtin_dwarf_cfa gives the frame pointer. */
#define CALLERS_SP ((uintptr_t)__builtin_sponentry())
#else
#define CALLERS_SP ((uintptr_t)__builtin_dwarf_cfa())
#endif

/* So a hook passes on a copy of its link, which lasts to the end of the block. */
struct described_frame {
    struct frame_link link;
    uintptr_t callers_sp;
};
#define THIS_FRAME \
    (&(const struct described_frame){ \
        {*(const uintptr_t *)__builtin_frame_address(0), \
         plain_return_address((uintptr_t)__builtin_return_address(0))}, \
        CALLERS_SP} \
          .link)

/* Only for what THIS_FRAME gave. */
static inline uintptr_t callers_sp_of(const struct frame_link *frame)
{
    return ((const struct described_frame *)frame)->callers_sp;
}

/* A perf sample has them in the same order. */
static inline void registers_from_perf(struct registers *registers, const uint64_t *sampled)
{
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers->value[i] = sampled[i];
}

/* Runs function(argument) with the stack pointer at top, which must be 16-byte aligned. */
void call_on_stack(void *argument, void (*function)(void *), void *top);
