/* Where calls and jumps lead, through the linker's stubs and slots too. */
#pragma once

#include "arch/aarch64/instructions.h"

/* What `adrp` puts in its register, or 0 for any other instruction. */
static inline uintptr_t page_loaded_by(uint32_t word, uintptr_t address)
{
    enum { PAGE = 4096 };
    int64_t pages = signed_field_of(word, 23, 5) * 4 + field_of(word, 30, 29);
    return (word & 0x9f000000) == 0x90000000 ? address / PAGE * PAGE + (uintptr_t)(pages * PAGE)
                                             : 0;
}

/* Where `b` leads, or 0 for any other instruction. */
static inline uintptr_t jump_target(uint32_t word, uintptr_t address)
{
    int64_t distance = signed_field_of(word, 25, 0) * INSTRUCTION_BYTES;
    return (word & 0xfc000000) == 0x14000000 ? address + (uintptr_t)distance : 0;
}

static inline bool is_indirect_jump(uint32_t word)
{
    return (word & 0xfffffc1f) == 0xd61f0000; /* br */
}

/* Whether it never goes on to the next instruction, or does only after a call. */
static inline bool leaves_function(uint32_t word)
{
    bool is_by_register = (word & 0xfe000000) == 0xd6000000;
    return is_by_register || is_direct_call(word) || (word & 0xfc000000) == 0x14000000;
}

/* The word from which the last of some instructions, a `br` or `blr`, has its target by way of
 * `adrp` and `ldr`; or 0. `address` is the first one's. */
enum { SLOT_LOAD_INSTRUCTIONS = 12 };
static inline uintptr_t
slot_of_branch(const uint8_t code[SLOT_LOAD_INSTRUCTIONS * INSTRUCTION_BYTES], uintptr_t address)
{
    int index = SLOT_LOAD_INSTRUCTIONS - 1;
    uint32_t wanted = field_of(instruction_at(code, index), 9, 5);
    uintptr_t offset = 0;
    for (bool is_loaded = false; index-- > 0;) {
        uint32_t word = instruction_at(code, index);
        if (leaves_function(word))
            return 0;
        if (field_of(word, 4, 0) != wanted)
            continue;
        if (is_loaded) {
            uintptr_t page = page_loaded_by(word, address + (uintptr_t)index * INSTRUCTION_BYTES);
            return page ? page + offset : 0;
        }
        if ((word & 0xffc00000) != 0xf9400000) /* ldr */
            return 0;
        is_loaded = true;
        wanted = field_of(word, 9, 5);
        offset = field_of(word, 21, 10) * sizeof(uintptr_t);
    }
    return 0;
}
