/* A fingerprint of the calling thread's stack, at a small fraction of the cost of a walk.
 *
 * Hooks meet the same stacks millions of times. A fingerprint that was seen before stands for the
 * stack id that the full walk gave then. */
#pragma once

#include "agent/capture/python.h"

struct glance {
    uint64_t fingerprint; /* 0 if only a full walk can tell */
    uint32_t origin;      /* as of native_trail_origin */
    /* The hook was called by the interpreter itself, as it ran the innermost Python frame. */
    bool is_from_interpreter;
    bool has_trails; /* Otherwise nothing can be captured before shortcut_catch_up. */
};

enum haste {
    WITH_TRAILS,
    FINGERPRINT_ONLY /* The native trail may be left behind. */
};

/* Returns what python_trail_update does. */
HOT uintptr_t shortcut_follow_python(struct thread *thread, const struct interpreter *python)
{
    uintptr_t state = python_own_state(), finalizer = python_finalizer(python);
    uint64_t beyond = thread->footing.base + (thread->footing.root_frame == OUTERMOST_FRAME);
    if (__builtin_expect(python_has_subinterpreters(python), 0)) {
        if (!nesting_update(&thread->nesting, state))
            return 0;
        state = thread->nesting.inner_state;
        beyond += thread->nesting.outer_fingerprint;
    }
    return python_trail_update(&thread->python_trail, python,
                               finalizer && finalizer != state ? 0 : state, beyond,
                               thread->footing.root_frame);
}

struct glance shortcut_unwind(struct thread *thread, const struct frame_link *frame,
                              enum detail detail, uintptr_t still_from);

/* For the glance that was just taken, if it has a fingerprint. Returns whether it has trails now.
 */
bool shortcut_catch_up(struct thread *thread, const struct frame_link *frame);

HOT uint64_t shortcut_outline_by(const struct native_trail *trail, const struct inner_path *path)
{
    return trail->steps[trail->outer_count - 1].outline + path->outline;
}

/* From the caller of `frame`'s function outwards. Haste is only for WITHOUT_INTERPRETER. */
HOT struct glance shortcut_glance(struct thread *thread, const struct frame_link *frame,
                                  enum detail detail, enum haste haste)
{
    /* A signal handler that interrupts this must leave the trails alone. */
    if (thread->stack_top - callers_sp_of(frame) >= thread->stack_size ||
        thread_set_walking(thread, true))
        return (struct glance){0};
    struct native_trail *native = &thread->native_trail;
    const struct python_trail *frames = &thread->python_trail;
    const struct interpreter *python = own_python;
    if (!python) /* It may have been unloaded, with all that the steps point at. */
        thread->python_trail.count = 0;
    uintptr_t still_from = python ? shortcut_follow_python(thread, python) : UINTPTR_MAX;
    const struct inner_path *path = NULL;
    if (haste == FINGERPRINT_ONLY && still_from) {
        path = native_trail_match(native, frame, still_from);
        if (__builtin_expect(!path, 0) && python)
            path = native_trail_match_under(native, frame, still_from, python_trail_anchor(frames));
    }
    struct glance glance;
    if (__builtin_expect(path != NULL, 1)) {
        glance = (struct glance){.fingerprint = shortcut_outline_by(native, path),
                                 .origin = path->origin,
                                 .is_from_interpreter = !path->outline};
    } else {
        /* Field by field, or the compiler would pack the other branch's too, and stall. */
        const struct glance unwound = shortcut_unwind(thread, frame, detail, still_from);
        glance = (struct glance){.fingerprint = unwound.fingerprint,
                                 .origin = unwound.origin,
                                 .is_from_interpreter = unwound.is_from_interpreter,
                                 .has_trails = unwound.has_trails};
    }
    if (python && glance.fingerprint)
        glance.fingerprint = rotate_left(glance.fingerprint, 1) ^
                             python_trail_steps(frames)[frames->count].fingerprint;
    thread_set_walking(thread, false);
    return glance;
}
