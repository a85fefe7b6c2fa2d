#include "agent/capture/native_trail.h"

#include "agent/capture/modules.h"
#include "agent/capture/python.h"
#include "base/forgettable.h"

enum { INDEX_BITS = 13, MOST_FRAME_WORDS = 1 << 18 };

/* A plain step and its address in one word, which no other thread can tear. */
union packed_step {
    struct {
        uint64_t kind : 2, fp_depth : 8, frame_words : 18, upper_pc : 36;
    };
    uint64_t word;
};
static _Atomic uint64_t packed_steps[1 << INDEX_BITS];
FORGETTABLE(packed_steps);
struct inner_path known_paths[1 << PATH_INDEX_BITS][PATHS_IN_SET];
FORGETTABLE(known_paths);

void native_trails_forget_rules(void)
{
    for (size_t i = 0; i < COUNT_OF(packed_steps); i++)
        atomic_store_explicit(&packed_steps[i], 0, memory_order_relaxed);
    memset(known_paths, 0, sizeof known_paths);
}

__attribute__((noinline)) static union packed_step learn_step(uintptr_t pc)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return (union packed_step){.word = 0};
    struct plain_step plain = unwind_plain_step(&own_address_space, lane, lane->memory, pc - 1);
    lane_return(lane);
    uint32_t words = (uint32_t)plain.frame_offset / 8;
    bool fits =
        words < MOST_FRAME_WORDS && plain.frame_offset % 8 == 0 && plain.fp_saved_at_word <= 0;
    return (union packed_step){.kind = fits ? plain.kind : STEP_INTRICATE,
                               .fp_depth = (uint8_t)-plain.fp_saved_at_word,
                               .frame_words = words % MOST_FRAME_WORDS,
                               .upper_pc = pc >> INDEX_BITS};
}

HOT union packed_step step_at(uintptr_t pc)
{
    _Atomic uint64_t *slot = &packed_steps[(pc ^ pc >> INDEX_BITS) % COUNT_OF(packed_steps)];
    union packed_step step = {.word = atomic_load_explicit(slot, memory_order_relaxed)};
    if (__builtin_expect(step.upper_pc != pc >> INDEX_BITS, 0)) {
        step = learn_step(pc);
        atomic_store_explicit(slot, step.word, memory_order_relaxed);
    }
    return step;
}

/* How many of the trail's outer frames still have their return addresses in place. These loads do
 * not depend on each other, which makes them ten times as fast as unwinding. */
HOT size_t count_intact(const struct native_trail *trail, uintptr_t sp, uintptr_t still_from)
{
    const struct native_step *steps = trail->steps;
    size_t intact = trail->count;
    while (intact && steps[intact - 1].sp < sp)
        intact--;
    for (size_t index = intact; index-- && steps[index].sp <= still_from;)
        if (__builtin_expect(return_address_below(steps[index].sp) != steps[index].pc, 0))
            intact = index;
    return intact;
}

/* New steps gather at the array's end, innermost last, until it is known where they belong. */
bool native_trail_update(struct native_trail *trail, const struct frame_link *frame,
                         uintptr_t still_from, uintptr_t stack_top)
{
    uint16_t generation = atomic_load_explicit(&own_address_space.generation, memory_order_relaxed);
    if (__builtin_expect(trail->generation != generation, 0)) {
        trail->generation = generation;
        trail->count = 0;
    }
    trail->outer_count = 0;
    struct native_step *steps = trail->steps;
    uintptr_t sp = (uintptr_t)(frame + 1), pc = frame->return_address, fp = frame->fp;
    size_t kept = count_intact(trail, sp, still_from), fresh = DEEPEST_STACK;
    for (;;) {
        while (kept && steps[kept - 1].sp < sp)
            kept--;
        if (kept && steps[kept - 1].sp == sp && steps[kept - 1].fp == fp)
            break;
        union packed_step step = step_at(pc);
        if (__builtin_expect(step.kind == STEP_INTRICATE || fresh == kept, 0)) {
            trail->count = trail->whole_count = 0;
            return false;
        }
        fresh--;
        steps[fresh].sp = sp;
        steps[fresh].pc = pc;
        steps[fresh].fp = fp;
        uintptr_t *end = (uintptr_t *)(step.kind == STEP_FROM_SP ? sp : fp) + step.frame_words;
        if (__builtin_expect(step.kind == STEP_LAST || (uintptr_t)end > stack_top ||
                                 (uintptr_t)(end - step.fp_depth) < sp || (uintptr_t)end <= sp,
                             0)) {
            kept = 0;
            break;
        }
        sp = (uintptr_t)end;
        pc = return_address_below(sp);
        fp = step.fp_depth ? *(end - step.fp_depth) : fp;
    }
    trail->whole_count = kept < trail->whole_count ? kept : trail->whole_count;
    uint64_t outline = native_trail_outline(trail, kept);
    for (; fresh < DEEPEST_STACK; fresh++, kept++) {
        steps[kept].sp = steps[fresh].sp;
        steps[kept].pc = pc = steps[fresh].pc;
        steps[kept].fp = steps[fresh].fp;
        if (!python_owns_code_at(pc))
            outline = fingerprint_extend(outline, pc);
        steps[kept].outline = outline;
    }
    trail->count = kept;
    return true;
}

uint64_t native_trail_whole(struct native_trail *trail)
{
    size_t index = trail->whole_count;
    uint64_t whole = index ? trail->steps[index - 1].whole : native_trail_outline(trail, 0);
    for (; index < trail->count; index++)
        trail->steps[index].whole = whole = fingerprint_extend(whole, trail->steps[index].pc);
    trail->whole_count = index;
    return whole;
}

bool native_trail_settle(struct native_trail *trail, const struct frame_link *frame,
                         uintptr_t anchor)
{
    const struct native_step *steps = trail->steps;
    size_t count = trail->last_outer_count < trail->count ? trail->last_outer_count : trail->count;
    while (count < trail->count && steps[count].sp > anchor)
        count++;
    while (count && steps[count - 1].sp <= anchor)
        count--;
    trail->last_outer_count = count;
    if (!count || count == trail->count || steps[count - 1].sp - anchor > LARGEST_EVALUATOR_FRAME)
        return false;
    trail->outer_count = count;
    if (steps[count - 1].outline != steps[trail->count - 1].outline)
        return false;
    uintptr_t sp = (uintptr_t)(frame + 1), length = (steps[count - 1].sp - sp) / sizeof sp;
    if (trail->count - count > LONGEST_PATH || length > UINT16_MAX)
        return true;
    struct inner_path path = {.origin = native_trail_origin(trail), .length = (uint32_t)length};
    for (size_t index = count; index < trail->count; index++)
        path.word_offsets[index - count] = (uint16_t)((steps[index].sp - sp) / sizeof sp);
    path.seal = path_seal(&path, frame, length);
    struct inner_path *set = paths_for(frame, length);
    if (set[0].seal != path.seal && set[1].seal != path.seal) {
        set[1] = set[0];
        set[0] = path;
    }
    return true;
}
