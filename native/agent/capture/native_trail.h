/* The native frames of a thread's last fingerprint. The next one unwinds only until it meets them.
 */
#pragma once

#include "walk/merge/merge.h"

struct native_trail {
    size_t count;
    size_t whole_count; /* So many steps have their `whole`. */
    uint16_t generation;
    /* Outermost first. Each has two hashes of the frames up to itself. */
    struct native_step {
        uintptr_t sp, pc, fp;
        uint64_t outline; /* without the interpreter's */
        uint64_t whole;
    } steps[DEEPEST_STACK];
};

/* Half the work of digest_add. The product carries bits upwards, and the shift brings them down. */
HOT uint64_t fingerprint_extend(uint64_t fingerprint, uint64_t word)
{
    enum { FOLD = 29 };
    fingerprint = (fingerprint ^ word) * GOLDEN_MULTIPLIER;
    return fingerprint ^ fingerprint >> FOLD;
}

/* From the caller of `frame`'s function outwards. Frames above `still_from` are known not to have
 * changed. False if only a full walk can get through. */
bool native_trail_update(struct native_trail *trail, const struct frame_link *frame,
                         uintptr_t still_from, uintptr_t stack_top);

/* Of so many outermost steps. */
static inline uint64_t native_trail_outline(const struct native_trail *trail, size_t count)
{
    return count ? trail->steps[count - 1].outline : trail->generation + 1u;
}

uint64_t native_trail_whole(struct native_trail *trail);

/* A hash of the innermost frames, which tells apart the ways to one hook. It is never 0. */
static inline uint32_t native_trail_origin(const struct native_trail *trail)
{
    enum { FRAMES = 4, ROTATION = 13 };
    uint64_t hash = 0;
    const struct native_step *end = trail->steps + trail->count;
    if (__builtin_expect(trail->count >= FRAMES, 1))
        for (int back = FRAMES; back; back--)
            hash = rotate_left(hash, ROTATION) ^ end[-back].pc;
    else
        hash = native_trail_outline(trail, trail->count);
    return upper_half((hash + trail->generation) * GOLDEN_MULTIPLIER) | 1;
}

void native_trails_forget_rules(void);
