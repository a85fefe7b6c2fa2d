/* The native frames of a thread's last fingerprint. The next one unwinds only until it meets them.
 */
#pragma once

#include "agent/capture/modules.h"
#include "walk/merge/merge.h"

/* A few frames, from an evaluator to a hook. A frame's size follows from its return address, so
 * finding them all in place is as good as unwinding, and takes one step. */
enum { PATH_GROUP = 5, LONGEST_PATH = 4 * PATH_GROUP, PATH_INDEX_BITS = 9, PATHS_IN_SET = 2 };
struct inner_path {
    _Alignas(64) uint64_t seal; /* a hash of the return addresses */
    uint64_t outline;           /* of those that are not the interpreter's, or 0 if all are */
    uint32_t origin, length;
    /* Of the return addresses, from the word below the hook's caller. Those that are not needed are
     * 0. */
    uint16_t word_offsets[LONGEST_PATH];
};

struct native_trail {
    size_t count;
    size_t whole_count; /* So many steps have their `whole`. */
    /* The steps up to the caller of the innermost evaluator, from which paths start; or 0. */
    size_t outer_count, last_outer_count;
    uint16_t generation;
    /* Outermost first. Each has two hashes of the frames up to itself. */
    struct native_step {
        uintptr_t sp, pc, fp;
#if HAS_LINK_REGISTER
        const uintptr_t *pc_slot;
#endif
        uint64_t outline; /* without the interpreter's */
        uint64_t whole;
    } steps[DEEPEST_STACK];
    struct inner_path paths[1 << PATH_INDEX_BITS][PATHS_IN_SET];
};

/* Where the step's callee had its return address. */
HOT const uintptr_t *native_step_slot(const struct native_step *step)
{
#if HAS_LINK_REGISTER
    return step->pc_slot;
#else
    return (const uintptr_t *)(step->sp + RETURN_ADDRESS_OFFSET);
#endif
}

HOT bool native_step_is_in_place(const struct native_step *step)
{
    return plain_return_address(*native_step_slot(step)) == step->pc;
}

HOT const uintptr_t *path_words(const struct frame_link *frame)
{
    return (const uintptr_t *)callers_sp_of(frame) - 1;
}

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
uint32_t native_trail_origin(const struct native_trail *trail);
/* The same for a hook that has left the trail behind, under the same outer steps; or 0. */
uint32_t native_trail_origin_at(const struct native_trail *trail, const struct frame_link *frame,
                                uintptr_t stack_top);

void native_trails_forget_rules(void);

/* Many paths are as long as each other, but few of those leave the evaluator at the same call. Its
 * frame keeps its size, so the trail tells where that return address is. */
HOT struct inner_path *paths_for(struct native_trail *trail, const struct frame_link *frame,
                                 uintptr_t length)
{
    enum { CALL_ROTATION = 16, LENGTH_ROTATION = 32 };
    const uintptr_t *slot = native_step_slot(&trail->steps[trail->outer_count]);
    uintptr_t call = HAS_LINK_REGISTER || slot < path_words(frame) ? 0 : *slot;
    return trail->paths[hash_index(frame->return_address ^ rotate_left(call, CALL_ROTATION) ^
                                       rotate_left(length, LENGTH_ROTATION),
                                   PATH_INDEX_BITS)];
}

/* With a link register, the first word is any local of the hook's. */
HOT uintptr_t path_word(const uintptr_t *words, uint16_t offset)
{
    return HAS_LINK_REGISTER && !offset ? 0 : plain_return_address(words[offset]);
}

/* A group at a time, so that nearly all paths take the same branches. */
HOT uint64_t path_seal(const struct inner_path *path, const struct frame_link *frame)
{
    enum { ROTATION = 7 };
    const uintptr_t *words = path_words(frame);
    const uint16_t *offsets = path->word_offsets;
    uint64_t seal = frame->return_address +
                    atomic_load_explicit(&own_address_space.generation, memory_order_relaxed) *
                        GOLDEN_MULTIPLIER;
    do {
#pragma GCC unroll 8
        for (int index = 0; index < PATH_GROUP; index++)
            seal = rotate_left(seal, ROTATION) + path_word(words, offsets[index]);
        offsets += PATH_GROUP;
    } while (offsets < path->word_offsets + LONGEST_PATH && *offsets);
    return seal;
}

HOT bool path_is_taken(const struct inner_path *path, const struct frame_link *frame,
                       uintptr_t length)
{
    return path->length == length && path->seal == path_seal(path, frame);
}

/* The known path by which the hook was reached from the trail's outer steps, or NULL. The trail
 * stays as it was. */
HOT const struct inner_path *
native_trail_match(struct native_trail *trail, const struct frame_link *frame, uintptr_t still_from)
{
    if (!trail->outer_count)
        return NULL;
    const struct native_step *step = &trail->steps[trail->outer_count - 1];
    uintptr_t length = (step->sp - callers_sp_of(frame)) / sizeof(uintptr_t);
    const struct inner_path *path = paths_for(trail, frame, length);
    if (__builtin_expect(!path_is_taken(path, frame, length), 0) &&
        !path_is_taken(++path, frame, length))
        return NULL;
    for (; step >= trail->steps && step->sp <= still_from; step--)
        if (__builtin_expect(!native_step_is_in_place(step), 0))
            return NULL;
    return path;
}

/* The same, where another of the trail's evaluators may have become the innermost: one that has
 * been returned to, or entered again in the same way. `anchor` is an address in its frame, or 0. */
const struct inner_path *native_trail_match_under(struct native_trail *trail,
                                                  const struct frame_link *frame,
                                                  uintptr_t still_from, uintptr_t anchor);

/* After an update: sets the outer steps by an address in the evaluator's frame, which may be 0. */
void native_trail_settle(struct native_trail *trail, uintptr_t anchor);

/* After that: the path from the outer steps, or NULL if there are none or it is too long. */
const struct inner_path *native_trail_learn_path(struct native_trail *trail,
                                                 const struct frame_link *frame);
