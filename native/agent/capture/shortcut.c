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
    if (anchor)
        native_trail_settle(trail, anchor);
    if (detail == EVERY_FRAME)
        return (struct glance){.fingerprint = native_trail_whole(trail), .has_trails = true};
    const struct inner_path *path = native_trail_learn_path(trail, frame);
    uint64_t outline = native_trail_outline(trail, trail->count);
    return (struct glance){.fingerprint = path ? shortcut_outline_by(trail, path) : outline,
                           .origin = path ? path->origin : native_trail_origin(trail),
                           .is_from_interpreter =
                               trail->outer_count &&
                               outline == native_trail_outline(trail, trail->outer_count),
                           .has_trails = true};
}

bool shortcut_catch_up(struct thread *thread, const struct frame_link *frame)
{
    if (thread_set_walking(thread, true))
        return false;
    const struct native_trail *trail = &thread->native_trail;
    /* The glance has seen that the outer steps stand. A signal handler may have had them since. */
    uintptr_t still_from =
        trail->outer_count ? trail->steps[trail->outer_count - 1].sp - 1 : UINTPTR_MAX;
    bool has_trails = shortcut_unwind(thread, frame, WITHOUT_INTERPRETER, still_from).has_trails;
    thread_set_walking(thread, false);
    return has_trails;
}
