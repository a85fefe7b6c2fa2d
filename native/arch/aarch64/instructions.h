/* The few instructions that the stack walker must recognise. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { INSTRUCTION_BYTES = 4 };

static inline uint32_t instruction_at(const uint8_t *code, int index)
{
    uint32_t word;
    __builtin_memcpy(&word, code + index * INSTRUCTION_BYTES, sizeof word);
    return word;
}

/* The bits from `high` down to `low`, as Arm's manual counts them. */
static inline uint32_t field_of(uint32_t word, int high, int low)
{
    return word << (31 - high) >> (31 - high + low);
}

static inline int64_t signed_field_of(uint32_t word, int high, int low)
{
    return (int32_t)(word << (31 - high)) >> (31 - high + low);
}

static inline bool is_direct_call(uint32_t word)
{
    return (word & 0xfc000000) == 0x94000000; /* bl */
}

static inline bool is_indirect_call(uint32_t word)
{
    return (word & 0xfefff000) == 0xd63f0000; /* blr, or one of its kin that authenticate */
}

/* Whether the bytes before a supposed return address end in a call instruction. */
enum { LONGEST_CALL = INSTRUCTION_BYTES };
static inline bool ends_in_call(const uint8_t before[LONGEST_CALL])
{
    return is_direct_call(instruction_at(before, 0)) || is_indirect_call(instruction_at(before, 0));
}

/* Where such a call leads, or 0 if it is indirect. */
static inline uintptr_t direct_call_target(const uint8_t before[LONGEST_CALL],
                                           uintptr_t return_address)
{
    uint32_t call = instruction_at(before, 0);
    int64_t distance = signed_field_of(call, 25, 0) * INSTRUCTION_BYTES;
    return is_direct_call(call) ? return_address - INSTRUCTION_BYTES + (uintptr_t)distance : 0;
}

/* Whether code is the kernel's way back from a signal handler, which has no table that helps. */
enum { SIGNAL_RETURN_BYTES = 2 * INSTRUCTION_BYTES };
static inline bool is_signal_return(const uint8_t code[SIGNAL_RETURN_BYTES])
{
    /* mov x8, #SYS_rt_sigreturn; svc #0 */
    return instruction_at(code, 0) == 0xd2801168 && instruction_at(code, 1) == 0xd4000001;
}
