/* Reads without checks: outside a signal handler, a thread's own frames are whole. */
#include "agent/capture/python_trail.h"

#include "agent/capture/ledger.h"
#include "agent/capture/native_trail.h"
#include "agent/capture/python.h"

/* In nanoseconds, for a frame to return and another to take its place. That is 30 on a server of
 * 2021, and the hook's own time is counted in besides, so there is room for faster machines. */
enum { QUICKEST_TURNOVER = 8 };
/* With fewer frames, it is quicker to look at them all than to work out which need it. */
enum { SHALLOW = 20 };
/* Up to two entry frames come before a script's. */
enum { LAST_SCRIPT_STEP = 3 };
enum { LARGEST_STATE = 1024 }; /* of a thread, in bytes */

bool (*python_allocates_every_dict)(void);

#define FIELD(type, object, offset) (*(type *)((object) + at->offset))

/* The code's address moves clear of an offset in its bytecode. */
HOT uint64_t place_of(uintptr_t code, uint32_t instruction)
{
    enum { BYTECODE_BITS = 20 };
    return code << BYTECODE_BITS ^ instruction;
}

/* The count is spread over the word. As a small number, it could make up for another offset in the
 * code that had the address before. */
HOT uint64_t extend(uint64_t fingerprint, uintptr_t code, uint64_t place)
{
    uint64_t last_death = python_last_death_at(untagged(code));
    return fingerprint_extend(fingerprint + last_death * MIXING_MULTIPLIER, place);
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

HOT bool is_deep(const struct python_trail *trail)
{
    return trail->count - python_trail_steps(trail)[trail->count].barrier > SHALLOW;
}

/* The step whose callee is the innermost barrier up to a step; or 0. */
HOT size_t beyond_barrier(const struct python_step *step)
{
    return step->barrier ? step->barrier - 1 : 0;
}

/* The innermost step that has been waiting for the same callee since the last update, or 0. */
HOT size_t last_still_step(struct python_trail *trail)
{
    uint64_t earlier = trail->updated_at;
    trail->updated_at = is_deep(trail) && ticks_per_microsecond ? ticks() : 0;
    uint64_t elapsed = trail->updated_at - earlier + ticks_step();
    /* It is huge if another processor's clock was ahead. */
    if (!trail->updated_at || elapsed > UINT32_MAX / 1000)
        return 0;
    size_t moved =
        (uint32_t)elapsed * (1000 / QUICKEST_TURNOVER) / (uint32_t)ticks_per_microsecond + 2;
    size_t still = trail->count > moved ? trail->count - moved : 0;
    /* Entry frames lie on the C stack, where every greenlet has the same addresses. */
    const struct python_step *steps = python_trail_steps(trail);
    while (still && steps[still].anchor == steps[still].frame)
        still--;
    return still;
}

struct difference {
    size_t kept, fresh; /* steps that stand, and frames that come on top of them */
    size_t still;       /* the step at which time let the comparison stop, or 0 */
};

/* Goes outwards from a step for as long as the frames are the trail's, and at most to `last`.
 * Returns the step at which it stopped, and leaves the frame that it had come to. */
HOT const struct python_step *follow(const struct offsets *at, const struct python_step *step,
                                     const struct python_step *last, uintptr_t *frame)
{
    const uintptr_t code = at->frame_code, instruction = at->frame_instruction,
                    previous = at->frame_previous;
    for (; step > last && step->frame == *frame; step--) {
        /* Reading through the trail's copy of the address makes the loads independent. */
        uintptr_t known = *(const volatile uintptr_t *)&step->frame;
        if (step->place !=
            place_of(*(uintptr_t *)(known + code), *(uint32_t *)(known + instruction)))
            break;
        *frame = *(uintptr_t *)(known + previous);
    }
    return step;
}

HOT struct difference compare(struct python_trail *trail, const struct offsets *at, uintptr_t frame,
                              size_t still)
{
    const struct python_step *steps = python_trail_steps(trail);
    size_t index = trail->count, fresh = 0;
    /* The innermost frame has nearly always moved on. */
    if (frame) {
        index -= index && steps[index].frame == frame;
        frame = FIELD(uintptr_t, frame, frame_previous);
        fresh++;
    }
    while (frame && fresh < DEEPEST_STACK) {
        size_t match = steps[index].frame == frame ? index : *hint_for(trail, frame);
        if (match <= trail->count && steps[match].frame == frame) {
            size_t last = beyond_barrier(&steps[match]);
            bool is_by_time = match >= still && still > last;
            last = is_by_time ? still : last;
            const struct python_step *step = follow(at, &steps[match], &steps[last], &frame);
            if (step == &steps[last] && step->frame == frame)
                return (struct difference){
                    .kept = match, .fresh = fresh, .still = is_by_time ? still : 0};
            index = (size_t)(step - steps);
            fresh += match - index;
            index -= step->frame == frame;
            if (!frame)
                break;
        }
        frame = FIELD(uintptr_t, frame, frame_previous);
        fresh++;
    }
    return (struct difference){.fresh = fresh};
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
    if (cframe > inner && cframe < top)
        return cframe;
    bool is_outermost = cframe - trail->state < LARGEST_STATE && inner != (uintptr_t)&cframe;
    return is_outermost ? inner : UINTPTR_MAX;
}

/* From 3.11, a function is allocated each time that a module's code is run. */
static bool is_script(const struct python_trail *trail, const struct interpreter *python,
                      size_t index)
{
    const struct offsets *at = &python->at;
    const struct python_step *steps = python_trail_steps(trail);
    for (size_t outer = 1; outer < index; outer++)
        if (steps[outer].anchor != steps[outer].frame)
            return false;
    return python->minor >= 11 && steps[index].anchor != steps[index].frame &&
           !(FIELD(uint32_t, untagged(steps[index].code), code_flags) &
             (CODE_IS_FUNCTION | CODE_IS_GENERATOR | CODE_IS_COROUTINE));
}

/* Each call makes a dict before its frame begins. A generator's frame also begins as it resumes. */
HOT bool makes_dict(const struct interpreter *python, const struct python_step *step)
{
    const struct offsets *at = &python->at;
    return step->anchor != step->frame &&
           (FIELD(uint32_t, untagged(step->code), code_flags) &
            (CODE_TAKES_KEYWORDS | CODE_IS_GENERATOR | CODE_IS_COROUTINE)) == CODE_TAKES_KEYWORDS;
}

static bool is_barrier(const struct python_trail *trail, const struct interpreter *python,
                       size_t index)
{
    const struct python_step *step = &python_trail_steps(trail)[index];
    /* In 3.10, an extension can put a frame of its own on the stack without any allocation. */
    if (makes_dict(python, step) && python->minor >= 11 && python_allocates_every_dict &&
        python_allocates_every_dict())
        return true;
    return step->code == python_importer ||
           (index <= LAST_SCRIPT_STEP && is_script(trail, python, index));
}

__attribute__((noinline)) static void find_barriers(struct python_trail *trail,
                                                    const struct interpreter *python, size_t first)
{
    struct python_step *steps = python_trail_steps(trail);
    for (size_t index = first; index <= trail->count; index++) {
        struct python_step *step = &steps[index];
        step->barrier = step[-1].barrier;
        step->settled_bytes = step[-1].settled_bytes;
        if (!is_barrier(trail, python, index))
            continue;
        uintptr_t bytes = this_thread->stack_top - outer_anchor(trail, python, index);
        step->barrier = (uint32_t)index;
        step->settled_bytes = bytes < this_thread->stack_size ? (uint32_t)bytes : 0;
    }
}

HOT void count_runs(const struct interpreter *python, struct python_step *step)
{
    const struct offsets *at = &python->at;
    if (python->minor >= 12)
        step->anchor = FIELD(uint8_t, step->frame, frame_owner) >= FIRST_ENTRY_OWNER
                           ? step->frame
                           : step[-1].anchor;
    else
        step->run_count = step[-1].run_count +
                          (python->minor == 10 || FIELD(uint8_t, step->frame, frame_is_entry));
}

HOT void add_frames(struct python_trail *trail, const struct interpreter *python, uintptr_t frame,
                    struct difference difference)
{
    const struct offsets *at = &python->at;
    struct python_step *steps = python_trail_steps(trail);
    size_t count = trail->count = difference.kept + difference.fresh;
    for (size_t index = count; index > difference.kept; index--) {
        steps[index].frame = frame;
        frame = FIELD(uintptr_t, frame, frame_previous);
    }
    uintptr_t importer = atomic_load_explicit(&python_importer, memory_order_relaxed);
    bool may_have_barrier = difference.kept < LAST_SCRIPT_STEP && !steps[difference.kept].barrier;
    for (size_t index = difference.kept + 1; index <= count; index++) {
        struct python_step *step = &steps[index];
        frame = step->frame;
        step->code = FIELD(uintptr_t, frame, frame_code);
        step->place = place_of(step->code, FIELD(uint32_t, frame, frame_instruction));
        step->fingerprint = fingerprint_of(trail, step);
        step->stack = 0;
        step->barrier = step[-1].barrier;
        step->settled_bytes = step[-1].settled_bytes;
        count_runs(python, step);
        may_have_barrier |= step->code == importer || makes_dict(python, step);
        *hint_for(trail, frame) = (uint16_t)index;
    }
    if (__builtin_expect(may_have_barrier, 0) && trail->sees_every_allocation)
        find_barriers(trail, python, difference.kept + 1);
}

HOT uintptr_t settled_from(const struct python_step *step)
{
    return this_thread->stack_top - step->settled_bytes;
}

__attribute__((noinline)) static bool grow(struct python_trail *trail, size_t bytes)
{
    return pages_reserve(&trail->steps, bytes);
}

HOT bool has_room(struct python_trail *trail, size_t count)
{
    size_t bytes = (count + 1) * sizeof(struct python_step);
    return __builtin_expect(bytes <= trail->steps.bytes, 1) || grow(trail, bytes);
}

__attribute__((noinline)) static uintptr_t
change_frames(struct python_trail *trail, const struct interpreter *python, uintptr_t frame)
{
    struct difference difference = compare(trail, &python->at, frame, last_still_step(trail));
    size_t count = difference.kept + difference.fresh;
    if (count >= DEEPEST_STACK || !has_room(trail, count)) {
        trail->count = 0;
        return 0;
    }
    add_frames(trail, python, frame, difference);
    return difference.still ? outer_anchor(trail, python, difference.still)
                            : settled_from(&python_trail_steps(trail)[difference.kept]);
}

/* The commonest change, which is worth a way of its own: only the innermost instruction. */
HOT bool move_innermost(struct python_trail *trail, const struct interpreter *python,
                        uintptr_t frame)
{
    const struct offsets *at = &python->at;
    struct python_step *steps = python_trail_steps(trail), *step = &steps[trail->count];
    if (step->frame != frame || !frame || step->code != FIELD(uintptr_t, frame, frame_code) ||
        is_deep(trail))
        return false;
    const struct python_step *last = &steps[beyond_barrier(step)];
    uintptr_t caller = FIELD(uintptr_t, frame, frame_previous);
    if (follow(at, step - 1, last, &caller) != last || last->frame != caller)
        return false;
    uint64_t place = place_of(step->code, FIELD(uint32_t, frame, frame_instruction));
    step->stack = place == step->place ? step->stack : 0;
    step->place = place;
    step->fingerprint = fingerprint_of(trail, step);
    count_runs(python, step);
    trail->updated_at = 0;
    return true;
}

__attribute__((noinline)) static bool begin_again(struct python_trail *trail, uintptr_t state,
                                                  uint64_t beyond, uintptr_t root_frame)
{
    if (!has_room(trail, 0))
        return false;
    uint32_t epoch = process->epoch;
    trail->sees_every_allocation &= trail->epoch == epoch;
    trail->epoch = epoch;
    trail->count = 0;
    trail->state = state;
    trail->root_frame = root_frame;
    python_trail_steps(trail)->fingerprint = beyond;
    return true;
}

uintptr_t python_trail_update(struct python_trail *trail, const struct interpreter *python,
                              uintptr_t state, uint64_t beyond, uintptr_t root_frame)
{
    const struct python_step *first = python_trail_steps(trail);
    if (__builtin_expect(!first || trail->state != state || first->fingerprint != beyond ||
                             trail->root_frame != root_frame ||
                             trail->epoch !=
                                 atomic_load_explicit(&process->epoch, memory_order_relaxed),
                         0) &&
        !begin_again(trail, state, beyond, root_frame))
        return 0;
    if (trail->code_deaths != atomic_load_explicit(&python_code_deaths, memory_order_relaxed))
        drop_dead_code(trail);
    uintptr_t frame = state ? python_current_frame(python, state) : 0;
    return move_innermost(trail, python, frame)
               ? settled_from(&python_trail_steps(trail)[trail->count])
               : change_frames(trail, python, frame);
}

uintptr_t python_trail_anchor(const struct python_trail *trail)
{
    const struct offsets *at = &own_python->at;
    if (!trail->count)
        return 0;
    return at->thread_cframe ? FIELD(uintptr_t, trail->state, thread_cframe)
                             : python_trail_steps(trail)[trail->count].anchor;
}
