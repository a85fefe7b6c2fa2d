#include "agent/capture/native_trail.h"

#include "agent/capture/modules.h"
#include "agent/capture/python.h"
#include "base/forgettable.h"

enum { INDEX_BITS = 13 };

/* A plain step and its address in one word, which no other thread can tear. Depths are in words
 * below the frame's end. */
union packed_step {
    struct {
#if HAS_LINK_REGISTER
        uint64_t kind : 2, pc_depth : 12, fp_below_pc : 2, frame_words : 13, upper_pc : 35;
#else
        uint64_t kind : 2, fp_depth : 8, frame_words : 18, upper_pc : 36;
#endif
    };
    uint64_t word;
};

#if HAS_LINK_REGISTER
HOT int pc_depth_of(union packed_step step)
{
    return step.pc_depth;
}

HOT int fp_depth_of(union packed_step step)
{
    return step.fp_below_pc ? step.pc_depth + step.fp_below_pc : 0;
}

static union packed_step pack_depths(int pc_depth, int fp_depth)
{
    return (union packed_step){.pc_depth = pc_depth,
                               .fp_below_pc = fp_depth ? fp_depth - pc_depth : 0};
}

HOT void set_slot(struct native_step *step, const uintptr_t *slot)
{
    step->pc_slot = slot;
}
#else
HOT int pc_depth_of(union packed_step step)
{
    (void)step;
    return -RETURN_ADDRESS_OFFSET / (int)sizeof(uintptr_t);
}

HOT int fp_depth_of(union packed_step step)
{
    return step.fp_depth;
}

static union packed_step pack_depths(int pc_depth, int fp_depth)
{
    (void)pc_depth;
    return (union packed_step){.fp_depth = fp_depth};
}

HOT void set_slot(struct native_step *step, const uintptr_t *slot)
{
    (void)step, (void)slot;
}
#endif

static _Atomic uint64_t packed_steps[1 << INDEX_BITS];
FORGETTABLE(packed_steps);

void native_trails_forget_rules(void)
{
    for (size_t i = 0; i < COUNT_OF(packed_steps); i++)
        atomic_store_explicit(&packed_steps[i], 0, memory_order_relaxed);
}

__attribute__((noinline)) static union packed_step learn_step(uintptr_t pc)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return (union packed_step){.word = 0};
    struct plain_step plain = unwind_plain_step(&own_address_space, lane, lane->memory, pc - 1);
    lane_return(lane);
    union packed_step step = pack_depths(-plain.pc_saved_at_word, -plain.fp_saved_at_word);
    step.frame_words = (uint32_t)plain.frame_offset / 8;
    bool fits = (int32_t)step.frame_words * 8 == plain.frame_offset && plain.pc_saved_at_word &&
                pc_depth_of(step) == -plain.pc_saved_at_word &&
                fp_depth_of(step) == -plain.fp_saved_at_word;
    step.kind = fits || plain.kind == STEP_LAST ? plain.kind : STEP_INTRICATE;
    step.upper_pc = pc >> INDEX_BITS;
    return step;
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

/* Moves on to the caller, unless this is the last frame that can be found. */
HOT bool take_step(union packed_step step, struct native_step *at, uintptr_t stack_top)
{
    uintptr_t *end = (uintptr_t *)(step.kind == STEP_FROM_SP ? at->sp : at->fp) + step.frame_words;
    const uintptr_t *pc_slot = end - pc_depth_of(step), *fp_slot = end - fp_depth_of(step);
    if (__builtin_expect(step.kind == STEP_LAST || (uintptr_t)end > stack_top ||
                             (uintptr_t)fp_slot < at->sp || (uintptr_t)pc_slot < at->sp,
                         0))
        return false;
    at->sp = (uintptr_t)end;
    at->pc = plain_return_address(*pc_slot);
    at->fp = fp_slot != end ? *fp_slot : at->fp;
    set_slot(at, pc_slot);
    return true;
}

HOT struct native_step caller_of(const struct frame_link *frame)
{
    struct native_step caller = {
        .sp = callers_sp_of(frame), .pc = frame->return_address, .fp = frame->fp};
    set_slot(&caller, &frame->return_address);
    return caller;
}

HOT void copy_place(struct native_step *to, const struct native_step *from)
{
    to->sp = from->sp;
    to->pc = from->pc;
    to->fp = from->fp;
    set_slot(to, native_step_slot(from));
}

/* With a link register, another callee may keep its return address elsewhere, and leave the old one
 * lying in place. */
HOT bool is_same_place(const struct native_step *old, const struct native_step *at)
{
    return old->sp == at->sp && old->fp == at->fp && (!HAS_LINK_REGISTER || old->pc == at->pc);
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
        if (__builtin_expect(!native_step_is_in_place(&steps[index]), 0))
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
    struct native_step at = caller_of(frame);
    size_t kept = count_intact(trail, at.sp, still_from), fresh = DEEPEST_STACK;
    for (;;) {
        while (kept && steps[kept - 1].sp < at.sp)
            kept--;
        if (kept && is_same_place(&steps[kept - 1], &at)) {
            set_slot(&steps[kept - 1], native_step_slot(&at));
            break;
        }
        union packed_step step = step_at(at.pc);
        /* Where a table is wrong, a full walk may go on, through frames that the trail lacks. */
        bool has_lost_link = step.kind == STEP_FROM_FP && at.fp - at.sp > stack_top - at.sp;
        if (__builtin_expect(step.kind == STEP_INTRICATE || has_lost_link || fresh == kept, 0)) {
            trail->count = trail->whole_count = 0;
            return false;
        }
        copy_place(&steps[--fresh], &at);
        if (!take_step(step, &at, stack_top)) {
            kept = 0;
            break;
        }
    }
    trail->whole_count = kept < trail->whole_count ? kept : trail->whole_count;
    uint64_t outline = native_trail_outline(trail, kept);
    for (; fresh < DEEPEST_STACK; fresh++, kept++) {
        uintptr_t pc = steps[fresh].pc;
        copy_place(&steps[kept], &steps[fresh]);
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

enum { ORIGIN_FRAMES = 4 };

HOT uint64_t origin_extend(uint64_t hash, uintptr_t pc)
{
    enum { ROTATION = 13 };
    return rotate_left(hash, ROTATION) ^ pc;
}

HOT uint32_t origin_of(const struct native_trail *trail, uint64_t hash)
{
    return upper_half((hash + trail->generation) * GOLDEN_MULTIPLIER) | 1;
}

uint32_t native_trail_origin(const struct native_trail *trail)
{
    uint64_t hash = 0;
    for (size_t back = 1; back <= ORIGIN_FRAMES && back <= trail->count - trail->outer_count;
         back++)
        hash = origin_extend(hash, trail->steps[trail->count - back].pc);
    return origin_of(trail, hash);
}

uint32_t native_trail_origin_at(const struct native_trail *trail, const struct frame_link *frame,
                                uintptr_t stack_top)
{
    uintptr_t outer_sp = trail->outer_count ? trail->steps[trail->outer_count - 1].sp : stack_top;
    struct native_step at = caller_of(frame);
    uint64_t hash = origin_extend(0, at.pc);
    for (int count = 1; count < ORIGIN_FRAMES; count++) {
        union packed_step step = step_at(at.pc);
        if (step.kind == STEP_INTRICATE)
            return 0;
        if (!take_step(step, &at, stack_top) || at.sp >= outer_sp)
            break;
        hash = origin_extend(hash, at.pc);
    }
    return origin_of(trail, hash);
}

void native_trail_settle(struct native_trail *trail, uintptr_t anchor)
{
    const struct native_step *steps = trail->steps;
    size_t count = trail->last_outer_count < trail->count ? trail->last_outer_count : trail->count;
    while (count < trail->count && steps[count].sp > anchor)
        count++;
    while (count && steps[count - 1].sp <= anchor)
        count--;
    trail->last_outer_count = count;
    if (count && count < trail->count && steps[count - 1].sp - anchor <= LARGEST_EVALUATOR_FRAME)
        trail->outer_count = count;
}

const struct inner_path *native_trail_match_under(struct native_trail *trail,
                                                  const struct frame_link *frame,
                                                  uintptr_t still_from, uintptr_t anchor)
{
    size_t tried = trail->outer_count;
    if (!tried || !anchor)
        return NULL;
    /* Steps further in were not checked last time, so they cannot count as still. */
    uintptr_t checked_from = trail->steps[tried - 1].sp;
    trail->outer_count = 0;
    native_trail_settle(trail, anchor);
    return trail->outer_count == tried
               ? NULL
               : native_trail_match(trail, frame,
                                    still_from > checked_from ? still_from : checked_from);
}

const struct inner_path *native_trail_learn_path(struct native_trail *trail,
                                                 const struct frame_link *frame)
{
    if (!trail->outer_count)
        return NULL;
    const struct native_step *outer = &trail->steps[trail->outer_count - 1];
    size_t count = trail->count - trail->outer_count;
    uintptr_t sp = callers_sp_of(frame), length = (outer->sp - sp) / sizeof sp;
    /* The innermost return address is the hook's own, which needs no offset. */
    if (count - 1 > LONGEST_PATH || length > UINT16_MAX)
        return NULL;
    struct inner_path *set = paths_for(trail, frame, length);
    for (int index = 0; index < PATHS_IN_SET; index++)
        if (path_is_taken(&set[index], frame, length))
            return &set[index];
    memmove(set + 1, set, (PATHS_IN_SET - 1) * sizeof *set);
    *set = (struct inner_path){.origin = native_trail_origin(trail), .length = (uint32_t)length};
    for (size_t index = 1; index < count; index++)
        set->word_offsets[index - 1] =
            (uint16_t)(native_step_slot(&outer[index]) - path_words(frame));
    for (size_t index = 1; index <= count; index++)
        if (!python_owns_code_at(outer[index].pc))
            set->outline = fingerprint_extend(set->outline, outer[index].pc);
    set->seal = path_seal(set, frame);
    return set;
}
