/* How Go lays out a frame, and a little of its code. */
#pragma once

#include "arch/aarch64/registers.h"

#include <string.h>

enum { GO_INSTRUCTION_UNIT = 4, GO_CACHE_LINE = 64 };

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

/* The address that `adrp` and an `add` to the same register load, if code starts with those; or 0.
 */
enum { ADDRESS_LOAD_BYTES = 8 };
static inline uintptr_t loaded_address(const uint8_t code[ADDRESS_LOAD_BYTES], uintptr_t address)
{
    enum { PAGE = 4096, REGISTER_MASK = 31 };
    uint32_t adrp, add;
    memcpy(&adrp, code, sizeof adrp);
    memcpy(&add, code + sizeof adrp, sizeof add);
    if ((adrp & 0x9f000000) != 0x90000000 || (add & 0xffc00000) != 0x91000000 ||
        (add >> 5 & REGISTER_MASK) != (adrp & REGISTER_MASK))
        return 0;
    int64_t high_bits = (int32_t)(adrp << 8) >> 13, pages = high_bits * 4 + (adrp >> 29 & 3);
    return address / PAGE * PAGE + (uintptr_t)(pages * PAGE) + (add >> 10 & (PAGE - 1));
}
