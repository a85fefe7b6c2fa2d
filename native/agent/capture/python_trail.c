/* Reads without checks: outside a signal handler, a thread's own frames are whole. */
#include "agent/capture/python_trail.h"

#include "agent/capture/ledger.h"
#include "agent/capture/native_trail.h"
#include "agent/capture/python.h"

/* In nanoseconds, for a frame to return and another to take its place. It takes 30 on a server of
 * 2021, so this leaves room for much faster machines. */
enum { QUICKEST_TURNOVER = 5 };
/* With fewer frames, it is quicker to look at them all than to work out which need it. */
enum { SHALLOW = 12 };

#define FIELD(type, object, offset) (*(type *)((object) + at->offset))

/* The code's address moves clear of an offset in its bytecode. */
HOT uint64_t place_of(uintptr_t code, uint32_t instruction)
{
    enum { BYTECODE_BITS = 20 };
    return code << BYTECODE_BITS ^ instruction;
}

HOT uint64_t extend(uint64_t fingerprint, uintptr_t code, uint64_t place)
{
    return fingerprint_extend(fingerprint + python_last_death_at(untagged(code)), place);
}

uint64_t python_fingerprint_extend(uint64_t fingerprint, uintptr_t code, uint32_t instruction)
{
    return extend(fingerprint, code, place_of(code, instruction));
}

HOT uint64_t fingerprint_of(const struct python_trail *trail, const struct python_step *step)
{
    return extend(step[-1].fingerprint, step->code, step->place) +
           (step->frame == trail->root_frame);
}

HOT uint16_t *hint_for(struct python_trail *trail, uintptr_t frame)
{
    enum { HINT_BITS = 8 };
    _Static_assert(COUNT_OF(trail->step_of_frame) == 1 << HINT_BITS, "a hint for each hash");
    return &trail->step_of_frame[hash_index(frame, HINT_BITS)];
}

/* A step whose code was freed could pass for one of new code at that address. */
__attribute__((noinline)) static void drop_dead_code(struct python_trail *trail)
{
    trail->code_deaths = python_code_deaths;
    const struct python_step *steps = python_trail_steps(trail);
    for (size_t index = 1; index <= trail->count; index++)
        if (steps[index].fingerprint != fingerprint_of(trail, &steps[index]))
            trail->count = index - 1;
}

/* The innermost step that has been waiting for the same callee since the last update, or 0. */
HOT size_t last_still_step(const struct python_trail *trail, uint64_t time)
{
    if (trail->count <= SHALLOW || !ticks_per_microsecond)
        return 0;
    uint64_t elapsed = time - trail->updated_at + 1;
    if (elapsed > UINT32_MAX) /* or negative, on another processor's clock */
        return 0;
    size_t moved = elapsed * (1000 / QUICKEST_TURNOVER) / ticks_per_microsecond + 2;
    size_t still = trail->count > moved ? trail->count - moved : 0;
    /* Entry frames lie on the C stack, where every greenlet has the same addresses. */
    const struct python_step *steps = python_trail_steps(trail);
    while (still && steps[still].anchor == steps[still].frame)
        still--;
    return still;
}

struct difference {
    size_t kept, fresh; /* steps that stand, and frames that come on top of them */
    size_t still;       /* the step at which the comparison could stop */
};

HOT struct difference compare(struct python_trail *trail, const struct offsets *at, uintptr_t frame,
                              size_t still)
{
    const struct python_step *steps = python_trail_steps(trail);
    for (size_t index = trail->count, fresh = 0; fresh < DEEPEST_STACK;) {
        if (!frame)
            return (struct difference){.fresh = fresh};
        size_t match = steps[index].frame == frame ? index : *hint_for(trail, frame);
        if (match <= trail->count && steps[match].frame == frame) {
            size_t last = match >= still ? still : 0;
            for (index = match; index > last && steps[index].frame == frame; index--) {
                uintptr_t known = steps[index].frame;
                /* Reading through the trail's copy of the address makes the loads independent. */
                __asm__("" : "+r"(known));
                if (steps[index].place != place_of(FIELD(uintptr_t, known, frame_code),
                                                   FIELD(uint32_t, known, frame_instruction)))
                    break;
                frame = FIELD(uintptr_t, known, frame_previous);
            }
            if (index == last && steps[index].frame == frame)
                return (struct difference){.kept = match, .fresh = fresh, .still = last};
            fresh += match - index;
            index -= steps[index].frame == frame;
            if (!frame)
                continue;
        }
        frame = FIELD(uintptr_t, frame, frame_previous);
        fresh++;
    }
    return (struct difference){.fresh = DEEPEST_STACK};
}

HOT void add_frames(struct python_trail *trail, const struct interpreter *python, uintptr_t frame,
                    struct difference difference)
{
    const struct offsets *at = &python->at;
    struct python_step *steps = python_trail_steps(trail);
    trail->count = difference.kept + difference.fresh;
    for (size_t index = trail->count; index > difference.kept; index--) {
        steps[index].frame = frame;
        frame = FIELD(uintptr_t, frame, frame_previous);
    }
    for (size_t index = difference.kept + 1; index <= trail->count; index++) {
        struct python_step *step = &steps[index];
        frame = step->frame;
        step->code = FIELD(uintptr_t, frame, frame_code);
        step->place = place_of(step->code, FIELD(uint32_t, frame, frame_instruction));
        step->fingerprint = fingerprint_of(trail, step);
        step->stack = 0;
        if (python->minor >= 12)
            step->anchor =
                FIELD(uint8_t, frame, frame_owner) >= FIRST_ENTRY_OWNER ? frame : step[-1].anchor;
        else
            step->run_count =
                step[-1].run_count + (python->minor == 10 || FIELD(uint8_t, frame, frame_is_entry));
        *hint_for(trail, frame) = (uint16_t)index;
    }
}

/* An address in the C frame that runs a step, or in one further out. */
HOT uintptr_t outer_anchor(const struct python_trail *trail, const struct interpreter *python,
                           size_t index)
{
    const struct offsets *at = &python->at;
    const struct python_step *steps = python_trail_steps(trail);
    if (python->minor >= 12)
        return steps[index].anchor ? steps[index].anchor : UINTPTR_MAX;
    /* The outermost cframe lies in the thread's state, and its link is not initialised. */
    uintptr_t cframe = FIELD(uintptr_t, trail->state, thread_cframe), inner = (uintptr_t)&cframe;
    uintptr_t top = this_thread->stack_top;
    for (size_t runs = steps[trail->count].run_count - steps[index].run_count + 1;
         runs && cframe > inner && cframe < top; runs--) {
        inner = cframe;
        cframe = FIELD(uintptr_t, cframe, cframe_previous);
    }
    return cframe > inner && cframe < top ? cframe : UINTPTR_MAX;
}

uintptr_t python_trail_update(struct python_trail *trail, uintptr_t state, uint64_t beyond,
                              uintptr_t root_frame, uint64_t time)
{
    const struct interpreter *python = own_python;
    if (!python || !pages_reserve(&trail->steps, sizeof(struct python_step)))
        return 0;
    struct python_step *first = python_trail_steps(trail);
    if (trail->state != state || first->fingerprint != beyond || trail->root_frame != root_frame) {
        trail->count = 0;
        trail->state = state;
        trail->root_frame = root_frame;
        first->fingerprint = beyond;
    }
    if (trail->code_deaths != atomic_load_explicit(&python_code_deaths, memory_order_relaxed))
        drop_dead_code(trail);
    uintptr_t frame = state ? python_current_frame(python, state) : 0;
    struct difference difference = compare(trail, &python->at, frame, last_still_step(trail, time));
    size_t count = difference.kept + difference.fresh;
    if (count >= DEEPEST_STACK || !pages_reserve(&trail->steps, (count + 1) * sizeof *first)) {
        trail->count = 0;
        return 0;
    }
    add_frames(trail, python, frame, difference);
    trail->updated_at = time;
    return difference.still ? outer_anchor(trail, python, difference.still) : UINTPTR_MAX;
}

uintptr_t python_trail_anchor(const struct python_trail *trail)
{
    const struct offsets *at = &own_python->at;
    if (!trail->count)
        return 0;
    return at->thread_cframe ? FIELD(uintptr_t, trail->state, thread_cframe)
                             : python_trail_steps(trail)[trail->count].anchor;
}
