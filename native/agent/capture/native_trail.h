/* The native frames of a thread's last fingerprint. The next one unwinds only until it meets them.
 */
#pragma once

#include "walk/merge/merge.h"

struct native_trail {
    size_t count;
    size_t whole_count; /* So many steps have their `whole`. */
    /* The steps up to the caller of the innermost evaluator, from which paths start; or 0. */
    size_t outer_count, last_outer_count;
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
    size_t count = trail->count - trail->outer_count;
    for (size_t back = count < FRAMES ? count : FRAMES; back; back--)
        hash = rotate_left(hash, ROTATION) ^ trail->steps[trail->count - back].pc;
    return upper_half((hash + trail->generation) * GOLDEN_MULTIPLIER) | 1;
}

void native_trails_forget_rules(void);

/* A few of the interpreter's own frames, from an evaluator to a hook. A frame's size follows from
 * its return address, so finding them all in place is as good as unwinding, and takes one step. */
enum { LONGEST_PATH = 8, PATH_INDEX_BITS = 9, PATHS_IN_SET = 2 };
extern struct inner_path {
    _Alignas(32) uint16_t word_offsets[LONGEST_PATH]; /* of the return addresses, from the hook's */
    uint64_t seal; /* of all else, so that a path that two threads tore matches nothing */
    uint32_t origin, length;
} known_paths[1 << PATH_INDEX_BITS][PATHS_IN_SET];

HOT struct inner_path *paths_for(const struct frame_link *frame, uintptr_t length)
{
    return known_paths[hash_index(frame->return_address ^ rotate_left(length, 32),
                                  PATH_INDEX_BITS)];
}

HOT uint64_t path_seal(const struct inner_path *path, const struct frame_link *frame,
                       uintptr_t length)
{
    const uintptr_t *words = &frame->return_address;
    uint64_t seal = path->origin;
#pragma GCC unroll 8
    for (unsigned index = 0; index < LONGEST_PATH; index++) {
        /* Another thread may have just written a longer path. */
        size_t offset = path->word_offsets[index];
        seal += rotate_left(words[offset < length ? offset : 0], 7 * index + 1);
    }
    return seal;
}

HOT bool path_is_taken(const struct inner_path *path, const struct frame_link *frame,
                       uintptr_t length)
{
    return path->length == length && path->seal == path_seal(path, frame, length);
}

/* The origin, if the hook was reached from the trail's outer steps by a path that is known; or 0.
 * The trail stays as it was. */
HOT uint32_t native_trail_match(const struct native_trail *trail, const struct frame_link *frame,
                                uintptr_t still_from)
{
    if (!trail->outer_count)
        return 0;
    const struct native_step *step = &trail->steps[trail->outer_count - 1];
    uintptr_t length = (step->sp - (uintptr_t)(frame + 1)) / sizeof(uintptr_t);
    const struct inner_path *path = paths_for(frame, length);
    if (__builtin_expect(!path_is_taken(path, frame, length), 0) &&
        !path_is_taken(++path, frame, length))
        return 0;
    uintptr_t differences = 0;
    for (; step >= trail->steps && step->sp <= still_from; step--)
        differences |= return_address_below(step->sp) ^ step->pc;
    return differences ? 0 : path->origin;
}

/* After an update: sets the outer steps by an address in the evaluator's frame, which may be 0, and
 * learns the path from there. Returns whether only the interpreter's frames are on it. */
bool native_trail_settle(struct native_trail *trail, const struct frame_link *frame,
                         uintptr_t anchor);
