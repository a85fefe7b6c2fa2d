/* The few instructions that the stack walker must recognise. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the bytes before a supposed return address end in a call instruction. */
enum { LONGEST_CALL = 7 };
static inline bool ends_in_call(const uint8_t before[LONGEST_CALL])
{
    if (before[LONGEST_CALL - 5] == 0xe8)
        return true;
    for (int i = 0; i + 1 < LONGEST_CALL; i++)
        if (before[i] == 0xff && (before[i + 1] & 0x38) == 0x10)
            return true;
    return false;
}

/* Whether a function begins with a jump, perhaps after endbr64. A patch there may have overwritten
 * the start of a call, which still returns to its old place. */
enum { PATCH_SIGN_BYTES = 5, LONGEST_PATCH = 8 + LONGEST_CALL };
static inline bool is_patched_entry(const uint8_t code[PATCH_SIGN_BYTES])
{
    uint8_t opcode = code[code[0] == 0xf3 && code[1] == 0x0f ? 4 : 0];
    return opcode == 0xe9 || opcode == 0xeb;
}

/* Where an instruction points that ends in a 32-bit distance from its own end. */
static inline uintptr_t relative_target(const uint8_t distance_bytes[4], uintptr_t end)
{
    int32_t distance;
    __builtin_memcpy(&distance, distance_bytes, sizeof distance);
    return end + (uintptr_t)distance;
}

/* Where such a call leads, or 0 if it is indirect. */
static inline uintptr_t direct_call_target(const uint8_t before[LONGEST_CALL],
                                           uintptr_t return_address)
{
    const uint8_t *call = before + LONGEST_CALL - 5;
    return call[0] == 0xe8 ? relative_target(call + 1, return_address) : 0;
}

/* The word that `call *slot(%rip)` takes its target from, or 0 for other calls. */
static inline uintptr_t call_slot(const uint8_t before[LONGEST_CALL], uintptr_t return_address)
{
    const uint8_t *call = before + LONGEST_CALL - 6;
    return call[0] == 0xff && call[1] == 0x15 ? relative_target(call + 2, return_address) : 0;
}

/* The same for a function that is only `jmp *slot(%rip)`, perhaps after endbr64 and a prefix. */
enum { LONGEST_STUB = 11 };
static inline uintptr_t stub_slot(const uint8_t code[LONGEST_STUB], uintptr_t address)
{
    unsigned at = code[0] == 0xf3 && code[1] == 0x0f ? 4 : 0;
    at += code[at] == 0xf2;
    return code[at] == 0xff && code[at + 1] == 0x25
               ? relative_target(code + at + 2, address + at + 6)
               : 0;
}

/* Whether code starts with `mov %rsp,%rbp`, or with Go's `lea N(%rsp),%rbp`. */
static inline bool sets_frame_pointer(const uint8_t *code, uintptr_t size)
{
    if (size < 3 || code[0] != 0x48)
        return false;
    bool is_lea = size > 3 && code[1] == 0x8d && (code[2] == 0x6c || code[2] == 0xac);
    return (code[1] == 0x89 && code[2] == 0xe5) || (is_lea && code[3] == 0x24);
}

/* By how many bytes the instruction that code starts with grows the stack, pushes aside. */
enum { VARIABLE_GROWTH = -1, PROBED_STACK_STEP = 4096 };
static inline int64_t stack_growth(const uint8_t *code, uintptr_t size)
{
    enum { ADD_TO_SP = 0xc4, AND_SP = 0xe4, SUBTRACT_FROM_SP = 0xec };
    if (size < 4 || (code[0] != 0x48 && code[0] != 0x4c))
        return 0;
    /* `sub %reg,%rsp` and `mov %reg,%rsp` are alloca. `mov %rbp,%rsp` only ends the frame. */
    bool is_to_sp = (code[2] & 0xc7) == 0xc4, is_from_fp = code[0] == 0x48 && code[2] == 0xec;
    if (is_to_sp && (code[1] == 0x29 || (code[1] == 0x89 && !is_from_fp)))
        return VARIABLE_GROWTH;
    int32_t operand = (int8_t)code[3];
    if (code[1] == 0x81 && size >= 7)
        __builtin_memcpy(&operand, code + 3, sizeof operand);
    else if (code[1] != 0x83)
        return 0;
    int64_t growth = code[2] == SUBTRACT_FROM_SP ? operand
                     : code[2] == ADD_TO_SP      ? -(int64_t)operand
                                                 : 0;
    /* A large frame may be made in a loop, a page at a time. */
    if (code[2] == AND_SP || growth == PROBED_STACK_STEP)
        return VARIABLE_GROWTH;
    return growth > 0 ? growth : 0;
}
