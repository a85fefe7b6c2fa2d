/* Finds a frame's caller from its machine code, where there is no table. The code itself must find
 * the return address, so a rehearsal of any path to its return tells where that is. This holds in
 * prologues, epilogues and leaves too, and for whatever register holds the old stack pointer. */
#pragma once

#include "arch/arch.h"
#include "base/memory.h"

enum recipe_kind {
    RECIPE_NONE,
    RECIPE_SURE,
    /* The code ends in a computed jump. The recipe holds if that is a tail call. */
    RECIPE_IF_TAIL_CALL,
    /* The path went through a call on a misaligned stack, which perhaps never returns. */
    RECIPE_IF_CALLS_RETURN,
    /* The return address has been taken off the stack, and is in the register `base`. */
    RECIPE_IN_REGISTER,
};

enum saved_kind { SAVED_UNCHANGED, SAVED_LOST, SAVED_FROM_END, SAVED_FROM_SP, SAVED_FROM_FP };

/* The frame ends at the register `base`, or at the word `slot` beyond it, plus `offset`. */
struct recipe {
    int32_t offset : 26;
    /* One that may hold the caller's stack pointer, if the return address has been moved away from
     * that; or else REGISTER_SP. */
    uint32_t sp_keeper : 6;
    int16_t slot;
    uint16_t kind : 3, base : 6, has_slot : 1;
    uint16_t uses_fp : 1;    /* on any path that was tried */
    uint16_t dispatches : 1; /* It leaves by computed jumps, as an interpreter does. */
    struct saved_register {
        int16_t word : 12;
        uint16_t kind : 4;
    } saved[CALLEE_SAVED_COUNT];
};

struct reading {
    uintptr_t next; /* the instruction that the frame runs next */
    bool is_after_call;
    bool lacks_fp; /* The frame pointer is unknown, so only the prologue can help. */
};

/* Returns the address of the code that decided it. */
uintptr_t recipe_read(struct memory *memory, struct reading reading, struct recipe *recipe);

/* Turns a frame's registers into its caller's. Those that cannot be found become `unknown`. */
bool recipe_follow(struct memory *memory, const struct recipe *recipe, uintptr_t unknown,
                   struct registers *registers);
