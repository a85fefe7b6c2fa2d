#include "outside/precise.h"

#include "spool/frame.h"

enum { MOST_CALLS_SINCE = 3 };

static uint64_t function_of(const struct native_frame *frame)
{
    return frame->frame - frame->offset_in_function;
}

void precise_set_leaf(struct native_stack *stack, struct native_frame leaf)
{
    struct native_frame *frames = stack->frames;
    for (size_t depth = 0; depth < stack->count && depth <= MOST_CALLS_SINCE; depth++)
        if (function_of(&frames[depth]) == function_of(&leaf)) {
            stack->count -= depth;
            memmove(frames, frames + depth, stack->count * sizeof *frames);
            frames[0].frame = leaf.frame;
            frames[0].offset_in_function = leaf.offset_in_function;
            return;
        }
    /* Its function has returned since, and nothing tells which of these had called it. */
    const struct native_frame added[] = {
        {.frame = leaf.frame, .offset_in_function = leaf.offset_in_function},
        {.frame = make_frame(FRAME_MARKER, 0, MARKER_CUT)}};
    if (stack->count + COUNT_OF(added) > stack->capacity)
        return;
    memmove(frames + COUNT_OF(added), frames, stack->count * sizeof *frames);
    memcpy(frames, added, sizeof added);
    stack->count += COUNT_OF(added);
}
