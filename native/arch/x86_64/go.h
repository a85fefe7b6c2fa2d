/* How Go lays out a frame, and a little of its code. */
#pragma once

#include "arch/x86_64/instructions.h"
#include "arch/x86_64/registers.h"

enum { GO_INSTRUCTION_UNIT = 1 };

/* `frame_bytes` is what Go's table says: it leaves out the return address. */
static inline uintptr_t go_callers_sp(uintptr_t sp, int32_t frame_bytes)
{
    return sp + (uintptr_t)frame_bytes - RETURN_ADDRESS_OFFSET;
}

/* Where a function that has a frame keeps its link, and the other way round. */
static inline uintptr_t go_link_of(uintptr_t sp, int32_t frame_bytes)
{
    return go_callers_sp(sp, frame_bytes) - sizeof(struct frame_link);
}

static inline uintptr_t go_sp_of(uintptr_t link, int32_t frame_bytes)
{
    return link - go_link_of(0, frame_bytes);
}

/* No register holds a return address, and an injected call is like any other. */
enum { GO_HAS_LINK_REGISTER = false, GO_LINK_REGISTER = REGISTER_PC, GO_INJECTION_BYTES = 0 };

struct go_array {
    uintptr_t address, entry_bytes;
};

/* What `lea N(%rip),%reg` loads, if code starts with that, as an array of cache lines. */
enum { ARRAY_LOAD_BYTES = 7 };
static inline struct go_array loaded_array(const uint8_t code[ARRAY_LOAD_BYTES], uintptr_t address)
{
    enum { CACHE_LINE = 64 };
    bool is_load = (code[0] == 0x48 || code[0] == 0x4c) && code[1] == 0x8d && (code[2] & 0xc7) == 5;
    return (struct go_array){is_load ? relative_target(code + 3, address + ARRAY_LOAD_BYTES) : 0,
                             CACHE_LINE};
}
