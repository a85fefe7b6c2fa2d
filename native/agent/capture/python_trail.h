/* The Python frames of a thread's last fingerprint, so that the next looks only at what changed.
 *
 * Nothing tells when a frame returns, and a new one may look the same under other callers. But
 * returning and calling take time, so after a short time only the innermost frames can be new.
 *
 * Some frames cannot begin without an allocation: the one through which every import runs, a
 * script's own, and those of functions that take **kwargs. If each allocation updates the trail,
 * such a frame that is found again is the same one. It is a barrier: nothing beyond it has
 * changed. */
#pragma once

#include "base/array.h"
#include "walk/merge/merge.h"

struct interpreter;

struct python_step {
    uintptr_t frame;
    uint64_t place;       /* of its code and instruction */
    uint64_t fingerprint; /* of the frames up to this one */
    uintptr_t code;
    union {
        uintptr_t anchor; /* From 3.12: the entry frame of its run, which is a step too. */
        size_t run_count; /* Before: how many runs of the evaluator lead up to it, at most. */
    };
    /* Its stack's id, or 0. That holds under the native frames that have this outline. */
    uint64_t stack, outline;
    uint32_t barrier;       /* the innermost step up to this one that is a barrier, or 0 */
    uint32_t settled_bytes; /* of the C stack, from its top, that lie beyond that barrier */
};

struct python_trail {
    /* Outermost first, from 1. The step at 0 has no frame, and stands for what lies beyond. */
    struct pages steps;
    size_t count;
    uintptr_t state, root_frame;
    uint64_t updated_at; /* ticks, or 0 if there were so few frames that no clock was read */
    uint32_t code_deaths;
    uint32_t epoch;              /* the process's, at the last update */
    bool sees_every_allocation;  /* for as long as that lasts */
    uint16_t step_of_frame[256]; /* a hint, by a hash of the frame's address */
};

static inline struct python_step *python_trail_steps(const struct python_trail *trail)
{
    return trail->steps.start;
}

/* For the calling thread's state, or 0 if it has none. `beyond` is a hash of all that its frames
 * stand under. Returns the address from which the C stack is as it was at the last update, which
 * may be UINTPTR_MAX; or 0 if only a full walk can tell the frames. */
uintptr_t python_trail_update(struct python_trail *trail, const struct interpreter *python,
                              uintptr_t state, uint64_t beyond, uintptr_t root_frame);

/* Whether each dict comes from an allocator, and none from a free list. NULL if none can tell. */
extern bool (*python_allocates_every_dict)(void);

/* A promise that each of the thread's allocations will update the trail, during this epoch. */
static inline void python_trail_see_every_allocation(struct python_trail *trail, uint32_t epoch)
{
    trail->count = 0;
    trail->epoch = epoch;
    trail->sees_every_allocation = true;
}

/* After slow work that followed an update, during which no frame can have changed. */
static inline void python_trail_discount(struct python_trail *trail)
{
    trail->updated_at = trail->updated_at ? ticks() : 0;
}

/* An address in the C frame that runs the innermost Python frame, or 0. */
uintptr_t python_trail_anchor(const struct python_trail *trail);

/* The hash of one frame more. */
uint64_t python_fingerprint_extend(uint64_t fingerprint, uintptr_t code, uint32_t instruction);
