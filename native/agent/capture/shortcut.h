/* A fingerprint of the calling thread's stack, at a small fraction of the cost of a walk.
 *
 * Hooks meet the same stacks millions of times. A fingerprint that was seen before stands for the
 * stack id that the full walk gave then. */
#pragma once

#include "walk/merge/merge.h"

#include <stddef.h>

enum { TRAIL_LENGTH = DEEPEST_STACK };

/* The native frames of a thread's last fingerprint, outermost first. */
struct trail {
    size_t count;
    uint16_t generation;
    struct trail_step {
        uintptr_t sp, pc, fp;
        uint64_t fingerprint[2]; /* by enum detail */
    } steps[TRAIL_LENGTH];
};

struct thread;

/* From the caller of `frame`'s function outwards. 0 if only a full walk can tell. */
uint64_t shortcut_fingerprint(struct thread *thread, const struct frame_link *frame,
                              enum detail detail);
/* A hash of the innermost native frames of the fingerprint that was just taken. */
uint32_t shortcut_innermost(const struct thread *thread);

void shortcuts_forget_rules(void);
