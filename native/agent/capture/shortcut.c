#include "agent/capture/shortcut.h"

struct glance shortcut_unwind(struct thread *thread, const struct frame_link *frame,
                              enum detail detail, uintptr_t still_from)
{
    struct native_trail *trail = &thread->native_trail;
    if (!still_from)
        trail->count = trail->outer_count = 0;
    if (!still_from || !native_trail_update(trail, frame, still_from, thread->stack_top))
        return (struct glance){0};
    uintptr_t anchor = own_python ? python_trail_anchor(&thread->python_trail) : 0;
    bool is_from_interpreter = anchor && native_trail_settle(trail, frame, anchor);
    return (struct glance){.fingerprint = detail == EVERY_FRAME
                                              ? native_trail_whole(trail)
                                              : native_trail_outline(trail, trail->count),
                           .origin = native_trail_origin(trail),
                           .is_from_interpreter = is_from_interpreter};
}
