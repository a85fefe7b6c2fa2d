/* Steps out of a frame that has no unwind table, or a wrong one. */
#pragma once

#include "walk/unwind/recipe.h"
#include "walk/unwind/unwind.h"

enum { LARGEST_UNTABLED_FRAME = 64 << 20 };

struct untabled_frame {
    struct address_space *space;
    struct memory *memory;
    bool is_after_call;
    bool is_generated; /* Other code may take its place at any time. */
};

enum untabled_step {
    UNTABLED_STUCK,
    UNTABLED_CALLER,
    UNTABLED_LIKELY_CALLER, /* It holds unless the walk then meets something that is no frame. */
    UNTABLED_ANCESTOR,      /* Frames may be missing on the way, and it may be no frame at all. */
};

/* The caller's return address is still to be checked. Unless `may_doubt`, only the code's own
 * way to its caller counts. `is_sp_low` says that the stack pointer may lie below the true one: of
 * the frame beforehand, and of its caller afterwards. */
enum untabled_step untabled_step(struct untabled_frame frame, bool may_doubt,
                                 struct registers *registers, bool *is_sp_low);

struct plain_step untabled_plain_step(struct address_space *space, struct memory *memory,
                                      uintptr_t return_address, bool is_generated);

/* Whether the code itself proves the caller, for a pc in a module. A call goes by its last byte. */
bool untabled_is_sure(struct address_space *space, struct memory *memory, uintptr_t pc);

/* Whether generated code expects to be returned to there, though no call comes before. */
bool untabled_is_resumption(struct memory *memory, uintptr_t address);
