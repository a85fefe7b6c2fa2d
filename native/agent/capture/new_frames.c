#include "agent/capture/new_frames.h"

#include "agent/capture/modules.h"
#include "agent/capture/python.h"

/* How many native frames lead to the innermost Python frame, the one that runs it included. */
static size_t count_outer_frames(const struct thread *thread)
{
    return thread->native_trail.outer_count ? thread->native_trail.outer_count + 1 : 0;
}

static bool add_native_frames(struct lane *lane, const struct native_trail *trail, size_t first)
{
    for (size_t index = trail->count; index-- > first;) {
        uintptr_t pc = trail->steps[index].pc;
        if (python_owns_code_at(pc))
            continue;
        struct native_frame *frame = &lane->native.frames[lane->native.count++];
        frame->stack_end = 0;
        if (!unwind_name_caller(&own_address_space, lane, lane->memory, pc, frame))
            return false;
    }
    return true;
}

static const struct python_step *innermost_step(const struct thread *thread)
{
    return &python_trail_steps(&thread->python_trail)[thread->python_trail.count];
}

/* The innermost step whose stack can be extended, or NULL. Where the outlines agree, no native
 * frame lies among the new Python frames. */
static const struct python_step *find_known_step(const struct thread *thread)
{
    size_t outer_count = count_outer_frames(thread);
    if (!outer_count || !new_frames_may_extend())
        return NULL;
    const struct python_step *steps = python_trail_steps(&thread->python_trail);
    const struct python_step *known = innermost_step(thread);
    for (; known > steps && !known->stack; known--)
        if (known->frame == thread->footing.root_frame)
            return NULL;
    uint64_t outline = native_trail_outline(&thread->native_trail, outer_count);
    return known > steps && known->outline == outline ? known : NULL;
}

static bool add_python_frames(struct lane *lane, const struct thread *thread,
                              const struct python_step *known)
{
    const struct python_walk walk = python_walk_in(lane);
    lane->memory->trusting = true;
    for (const struct python_step *step = innermost_step(thread); step > known; step--)
        if (step->anchor != step->frame && !python_append_frame(&walk, step->frame, &lane->python))
            return false;
    return true;
}

static uint64_t write_on(struct lane *lane, uint64_t base)
{
    uint64_t stack = stack_write(&lane->writer, &lane->native, &lane->python, EVERY_FRAME,
                                 (struct footing){.base = base}, lane->scratch->merged);
    return stack ? stack : base;
}

uint64_t new_frames_capture(struct lane *lane, struct thread *thread)
{
    const struct python_step *known = find_known_step(thread);
    return known && add_native_frames(lane, &thread->native_trail, count_outer_frames(thread)) &&
                   add_python_frames(lane, thread, known)
               ? write_on(lane, known->stack)
               : 0;
}

/* The trail's step for the evaluator may be of an earlier call, which must not matter. */
static bool is_evaluator_left_out(const struct native_trail *trail)
{
    return native_trail_outline(trail, trail->outer_count + 1) ==
           native_trail_outline(trail, trail->outer_count);
}

struct new_frames new_frames_begin(struct thread *thread)
{
    if (thread_set_walking(thread, true))
        return (struct new_frames){0};
    const struct python_step *known = find_known_step(thread);
    struct new_frames frames = {0};
    if (known && is_evaluator_left_out(&thread->native_trail)) {
        frames.lane = known == innermost_step(thread) ? NULL : lane_borrow();
        if (frames.lane ? add_python_frames(frames.lane, thread, known)
                        : known == innermost_step(thread))
            frames.base = frames.stack = known->stack;
    }
    if (!frames.stack) {
        new_frames_end(thread, &frames);
        return (struct new_frames){0};
    }
    for (size_t i = frames.lane ? frames.lane->python.count : 0; i-- > 0;) {
        frames.stack = stack_id(frames.stack, frames.lane->python.frames[i].frame);
        stack_foresee(frames.stack);
    }
    return frames;
}

void new_frames_end(struct thread *thread, const struct new_frames *frames)
{
    if (frames->stack != frames->base) {
        write_on(frames->lane, frames->base);
        new_frames_remember(frames->lane, thread);
    }
    if (frames->lane)
        lane_return(frames->lane);
    thread_set_walking(thread, false);
}

static bool is_in_innermost_run(const struct python_trail *trail, size_t index)
{
    const struct python_step *step = &python_trail_steps(trail)[index],
                             *innermost = &python_trail_steps(trail)[trail->count];
    return own_python->minor >= 12 ? step->anchor == innermost->anchor
                                   : step->run_count == innermost->run_count;
}

void new_frames_remember(const struct lane *lane, struct thread *thread)
{
    const struct python_stack *python = &lane->python;
    size_t outer_count = count_outer_frames(thread);
    if (!outer_count || !python->count || !python->is_complete || !lane->native.is_complete)
        return;
    uint64_t outline = native_trail_outline(&thread->native_trail, outer_count);
    const struct merged_frame *merged = lane->scratch->merged;
    while (kind_of_frame(merged->frame) != FRAME_PYTHON)
        merged++;
    /* Up to the first native frame, beyond which the outline is another. */
    struct python_step *steps = python_trail_steps(&thread->python_trail);
    size_t index = thread->python_trail.count;
    for (size_t i = 0; i < python->count && merged[i].frame == python->frames[i].frame; i++) {
        while (index && steps[index].frame != python->frames[i].address)
            index--;
        /* The outline is the innermost run's, and a frame that has not begun is left out. */
        if (!index || (!i && !is_in_innermost_run(&thread->python_trail, index)))
            return;
        steps[index].stack = merged[i].stack;
        steps[index].outline = outline;
    }
}
