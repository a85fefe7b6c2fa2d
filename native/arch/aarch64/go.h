/* How Go lays out a frame, and a little of its code. */
#pragma once

#include "arch/aarch64/linkage.h"
#include "arch/aarch64/registers.h"

enum { GO_INSTRUCTION_UNIT = 4 };

/* `frame_bytes` is what Go's table says. */
static inline uintptr_t go_callers_sp(uintptr_t sp, int32_t frame_bytes)
{
    return sp + (uintptr_t)frame_bytes;
}

/* Where a function that has a frame keeps its link, and the other way round. The return address is
 * at the stack pointer, and the frame pointer below it. */
static inline uintptr_t go_link_of(uintptr_t sp, int32_t frame_bytes)
{
    (void)frame_bytes;
    return sp - sizeof(uintptr_t);
}

static inline uintptr_t go_sp_of(uintptr_t link, int32_t frame_bytes)
{
    (void)frame_bytes;
    return link + sizeof(uintptr_t);
}

/* A function without a frame has its return address here. */
enum { GO_HAS_LINK_REGISTER = true, GO_LINK_REGISTER = REGISTER_LR };
/* To inject a call, a signal handler first pushes that register. */
enum { GO_INJECTION_BYTES = 16 };

struct go_array {
    uintptr_t address, entry_bytes;
};

/* The array that code indexes, if it starts with `adrp`, an `add` of a constant and an `add` of a
 * shifted register. Go's versions differ in the size of a cache line. */
enum { ARRAY_LOAD_BYTES = 3 * INSTRUCTION_BYTES };
static inline struct go_array loaded_array(const uint8_t code[ARRAY_LOAD_BYTES], uintptr_t address)
{
    uint32_t adrp = instruction_at(code, 0), add = instruction_at(code, 1),
             index = instruction_at(code, 2);
    uintptr_t page = page_loaded_by(adrp, address);
    if (!page || (add & 0xffc00000) != 0x91000000 || field_of(add, 9, 5) != field_of(adrp, 4, 0) ||
        (index & 0xffe00000) != 0x8b000000 || field_of(index, 9, 5) != field_of(add, 4, 0))
        return (struct go_array){0};
    return (struct go_array){page + field_of(add, 21, 10), 1ul << field_of(index, 15, 10)};
}
