/* Reads .eh_frame: for one instruction, where its caller's registers are. */
#pragma once

#include "arch/arch.h"
#include "base/memory.h"

enum location_kind {
    LOCATION_UNCHANGED,
    LOCATION_UNDEFINED,
    LOCATION_AT_OFFSET,
    LOCATION_IS_OFFSET,
    LOCATION_IN_REGISTER,
    LOCATION_AT_EXPRESSION,
    LOCATION_IS_EXPRESSION,
};

struct location {
    enum location_kind kind;
    uint32_t expression_size;
    int64_t operand; /* an offset from the frame address, a register, or an expression's address */
};

/* The frame address (DWARF's CFA) is the caller's stack pointer. */
struct unwind_row {
    struct location frame_address; /* IS_OFFSET from frame_register, or IS_EXPRESSION */
    uint64_t frame_register;
    int64_t offset_before_expression; /* Assembly returns to it, though DWARF forbids that. */
    struct location saved[REGISTER_COUNT];
};

struct unwind_entry {
    struct unwind_row row;
    uintptr_t function_start, function_end;
    bool is_signal_frame;
};

/* `index` is the address of the image's .eh_frame_hdr. */
bool eh_frame_find(struct memory *memory, uintptr_t index, uintptr_t pc,
                   struct unwind_entry *entry);
