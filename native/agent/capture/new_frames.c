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

/* Where the outlines agree, no native frame lies among the new Python frames. */
uint64_t new_frames_capture(struct lane *lane, struct thread *thread)
{
    size_t outer_count = count_outer_frames(thread);
    if (!outer_count)
        return 0;
    const struct python_step *steps = python_trail_steps(&thread->python_trail);
    const struct python_step *innermost = &steps[thread->python_trail.count], *known = innermost;
    for (; known > steps && !known->stack; known--)
        if (known->frame == thread->footing.root_frame)
            return 0;
    if (known == steps ||
        known->outline != native_trail_outline(&thread->native_trail, outer_count) ||
        !add_native_frames(lane, &thread->native_trail, outer_count))
        return 0;
    const struct python_walk walk = python_walk_in(lane);
    lane->memory->trusting = true;
    for (const struct python_step *step = innermost; step > known; step--)
        if (step->anchor != step->frame && !python_append_frame(&walk, step->frame, &lane->python))
            return 0;
    uint64_t stack = stack_write(&lane->writer, &lane->native, &lane->python, EVERY_FRAME,
                                 (struct footing){.base = known->stack}, lane->scratch->merged);
    return stack ? stack : known->stack;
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
