#include "agent/capture/shortcut.h"

#include "agent/capture/modules.h"
#include "agent/capture/python.h"

enum { INNERMOST_FRAMES = 4 };
enum { INDEX_BITS = 13, MOST_FRAME_WORDS = 1 << 18, MOST_PYTHON_FRAMES = DEEPEST_STACK };

/* A plain step and its address in one word, which no other thread can tear. */
union packed_step {
    struct {
        uint64_t kind : 2, fp_depth : 8, frame_words : 18, upper_pc : 36;
    };
    uint64_t word;
};
static _Atomic uint64_t packed_steps[1 << INDEX_BITS];

void shortcuts_forget_rules(void)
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
    uint32_t words = (uint32_t)plain.frame_offset / 8;
    bool fits =
        words < MOST_FRAME_WORDS && plain.frame_offset % 8 == 0 && plain.fp_saved_at_word <= 0;
    return (union packed_step){.kind = fits ? plain.kind : STEP_INTRICATE,
                               .fp_depth = (uint8_t)-plain.fp_saved_at_word,
                               .frame_words = words % MOST_FRAME_WORDS,
                               .upper_pc = pc >> INDEX_BITS};
}

static union packed_step step_at(uintptr_t pc)
{
    _Atomic uint64_t *slot = &packed_steps[(pc ^ pc >> INDEX_BITS) % COUNT_OF(packed_steps)];
    union packed_step step = {.word = atomic_load_explicit(slot, memory_order_relaxed)};
    if (__builtin_expect(step.upper_pc != pc >> INDEX_BITS, 0)) {
        step = learn_step(pc);
        atomic_store_explicit(slot, step.word, memory_order_relaxed);
    }
    return step;
}

/* Half the work of digest_add. The product carries bits upwards, and the shift brings them down. */
static uint64_t extend(uint64_t fingerprint, uint64_t word)
{
    enum { FOLD = 29 };
    fingerprint = (fingerprint ^ word) * GOLDEN_MULTIPLIER;
    return fingerprint ^ fingerprint >> FOLD;
}

/* How many of the trail's outer frames still have their return addresses in place. These loads do
 * not depend on each other, which makes them ten times as fast as unwinding. */
static size_t count_intact(const struct trail *trail, uintptr_t sp)
{
    size_t count = trail->count, intact = 0;
    while (count && trail->steps[count - 1].sp < sp)
        count--;
    while (intact < count &&
           return_address_below(trail->steps[intact].sp) == trail->steps[intact].pc)
        intact++;
    return intact;
}

/* Unwinds until it meets the trail. New steps gather at the array's end, innermost last. */
static uint64_t native_fingerprint(struct trail *trail, struct trail_step at, uintptr_t stack_top,
                                   enum detail detail)
{
    struct trail_step *steps = trail->steps;
    size_t kept = count_intact(trail, at.sp), fresh = TRAIL_LENGTH;
    for (;;) {
        while (kept && steps[kept - 1].sp < at.sp)
            kept--;
        if (kept && steps[kept - 1].sp == at.sp && steps[kept - 1].fp == at.fp)
            break;
        union packed_step step = step_at(at.pc);
        if (step.kind == STEP_INTRICATE || fresh == kept) {
            trail->count = kept;
            return 0;
        }
        steps[--fresh] = at;
        uintptr_t *end =
            (uintptr_t *)(step.kind == STEP_FROM_SP ? at.sp : at.fp) + step.frame_words;
        if (step.kind == STEP_LAST || (uintptr_t)end > stack_top ||
            (uintptr_t)(end - step.fp_depth) < at.sp || (uintptr_t)end <= at.sp) {
            kept = 0;
            break;
        }
        at = (struct trail_step){.sp = (uintptr_t)end,
                                 .pc = return_address_below((uintptr_t)end),
                                 .fp = step.fp_depth ? *(end - step.fp_depth) : at.fp};
    }
    uint64_t whole = kept ? steps[kept - 1].fingerprint[EVERY_FRAME] : trail->generation + 1u;
    uint64_t outline = kept ? steps[kept - 1].fingerprint[WITHOUT_INTERPRETER] : whole;
    for (; fresh < TRAIL_LENGTH; fresh++) {
        const struct trail_step *step = &steps[fresh];
        whole = extend(whole, step->pc);
        outline = python_owns_code_at(step->pc) ? outline : extend(outline, step->pc);
        steps[kept++] = (struct trail_step){
            .sp = step->sp,
            .pc = step->pc,
            .fp = step->fp,
            .fingerprint = {[EVERY_FRAME] = whole, [WITHOUT_INTERPRETER] = outline}};
    }
    trail->count = kept;
    return detail == EVERY_FRAME ? whole : outline;
}

uint32_t shortcut_innermost(const struct thread *thread)
{
    const struct trail *trail = &thread->trail;
    uint64_t hash = 0;
    for (size_t i = trail->count > INNERMOST_FRAMES ? trail->count - INNERMOST_FRAMES : 0;
         i < trail->count; i++)
        hash = hash * 31 + trail->steps[i].pc;
    return (uint32_t)hash ^ upper_half(hash);
}

/* Reads without checks: outside a signal handler, a thread's own frames are whole. */
static uint64_t python_fingerprint(const struct interpreter *python, uint64_t fingerprint,
                                   struct footing footing)
{
    const struct offsets *at = &python->at;
    const struct {
        uintptr_t newest, main;
    } *interpreters = (void *)(python->runtime + at->runtime_interpreters);
    if (interpreters->newest != interpreters->main)
        return 0;
    uintptr_t state = python_own_state(), finalizer = python_finalizer(python);
    if (!state || (finalizer && finalizer != state))
        return fingerprint;
    uintptr_t frame = python_current_frame(python, state);
    const uint32_t code = at->frame_code, instruction = at->frame_instruction,
                   previous = at->frame_previous;
    uint64_t sum = freed_code_count + footing.base + (footing.root_frame == OUTERMOST_FRAME);
    for (int count = 0; frame && count < MOST_PYTHON_FRAMES; count++) {
        /* One multiplication a frame. The code's address moves clear of an offset in its bytecode.
         */
        enum { BYTECODE_BITS = 20, ROTATION = 23 };
        uint64_t place =
            *(uintptr_t *)(frame + code) << BYTECODE_BITS ^ *(uint32_t *)(frame + instruction);
        sum =
            rotate_left(sum, ROTATION) * MIXING_MULTIPLIER + place + (frame == footing.root_frame);
        frame = *(uintptr_t *)(frame + previous);
    }
    return extend(fingerprint, mix(sum));
}

uint64_t shortcut_fingerprint(struct thread *thread, const struct frame_link *frame,
                              enum detail detail)
{
    const struct trail_step caller = {
        .sp = (uintptr_t)(frame + 1), .pc = frame->return_address, .fp = frame->fp};
    /* A signal handler that interrupts this must leave the trail alone. */
    if (thread->stack_top - caller.sp >= thread->stack_size || thread_set_walking(thread, true))
        return 0;
    struct trail *trail = &thread->trail;
    uint16_t generation = atomic_load_explicit(&own_address_space.generation, memory_order_relaxed);
    if (trail->generation != generation) {
        trail->generation = generation;
        trail->count = 0;
    }
    uint64_t fingerprint = native_fingerprint(trail, caller, thread->stack_top, detail);
    const struct interpreter *python = own_python;
    if (fingerprint && python)
        fingerprint = python_fingerprint(python, fingerprint, thread->footing);
    thread_set_walking(thread, false);
    return fingerprint;
}
