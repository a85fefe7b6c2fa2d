#include "agent/capture/shortcut.h"

#include "agent/capture/modules.h"
#include "agent/capture/python.h"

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
    return (union packed_step){{fits ? plain.kind : STEP_INTRICATE,
                                (uint8_t)-plain.fp_saved_at_word, words % MOST_FRAME_WORDS,
                                pc >> INDEX_BITS}};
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

static uint64_t extend(uint64_t fingerprint, uint64_t word)
{
    fingerprint = (fingerprint ^ word) * 0x9e3779b97f4a7c15;
    return fingerprint ^ fingerprint >> 29;
}

/* How many of the trail's outer frames still have their return addresses in place. These loads do
 * not depend on each other, which makes them ten times as fast as unwinding. */
static size_t count_intact(const struct trail *trail, uintptr_t sp)
{
    size_t count = trail->count, intact = 0;
    while (count && trail->steps[count - 1].sp < sp)
        count--;
    while (intact < count && ((uintptr_t *)trail->steps[intact].sp)[-1] == trail->steps[intact].pc)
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
        at = (struct trail_step){(uintptr_t)end, end[-1],
                                 step.fp_depth ? *(end - step.fp_depth) : at.fp};
    }
    uint64_t whole = kept ? steps[kept - 1].fingerprint[EVERY_FRAME] : trail->generation + 1u;
    uint64_t outline = kept ? steps[kept - 1].fingerprint[WITHOUT_INTERPRETER] : whole;
    for (; fresh < TRAIL_LENGTH; fresh++) {
        const struct trail_step *step = &steps[fresh];
        whole = extend(whole, step->pc);
        outline = python_owns_code_at(step->pc) ? outline : extend(outline, step->pc);
        steps[kept++] = (struct trail_step){step->sp, step->pc, step->fp, {whole, outline}};
    }
    trail->count = kept;
    return detail == EVERY_FRAME ? whole : outline;
}

uint32_t shortcut_innermost(const struct thread *thread)
{
    const struct trail *trail = &thread->trail;
    uint64_t hash = 0;
    for (size_t i = trail->count > 4 ? trail->count - 4 : 0; i < trail->count; i++)
        hash = hash * 31 + trail->steps[i].pc;
    return (uint32_t)(hash ^ hash >> 32);
}

/* Reads without checks: outside a signal handler, a thread's own frames are whole. */
static uint64_t python_fingerprint(const struct interpreter *python, uint64_t fingerprint)
{
    const struct offsets *at = &python->at;
    const uintptr_t *newest_and_main = (uintptr_t *)(python->runtime + at->runtime_interpreters);
    if (newest_and_main[0] != newest_and_main[1])
        return 0;
    uintptr_t state = python_own_state(), finalizer = python_finalizer(python);
    if (!state || (finalizer && finalizer != state))
        return fingerprint;
    uintptr_t frame = python_current_frame(python, state);
    const uint32_t code = at->frame_code, instruction = at->frame_instruction,
                   previous = at->frame_previous;
    uint64_t sum = freed_code_count;
    for (int count = 0; frame && count < MOST_PYTHON_FRAMES; count++) {
        uint64_t place = *(uintptr_t *)(frame + code) << 20 ^ *(uint32_t *)(frame + instruction);
        sum = (sum << 23 | sum >> 41) * 0xd6e8feb86659fd93 + place;
        frame = *(uintptr_t *)(frame + previous);
    }
    return extend(fingerprint, mix(sum));
}

uint64_t shortcut_fingerprint(struct thread *thread, const struct frame_link *frame,
                              enum detail detail)
{
    const struct trail_step caller = {(uintptr_t)(frame + 1), frame->return_address, frame->fp};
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
        fingerprint = python_fingerprint(python, fingerprint);
    thread_set_walking(thread, false);
    return fingerprint;
}
