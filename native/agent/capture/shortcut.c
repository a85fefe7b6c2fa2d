#include "agent/capture/shortcut.h"

#include "agent/capture/nesting.h"
#include "agent/capture/python.h"

/* Returns what python_trail_update does. */
HOT uintptr_t follow_python(struct thread *thread, const struct interpreter *python, uint64_t time)
{
    uintptr_t state = python_own_state(), finalizer = python_finalizer(python);
    uint64_t beyond = thread->footing.base + (thread->footing.root_frame == OUTERMOST_FRAME);
    if (__builtin_expect(python_has_subinterpreters(python), 0)) {
        if (!nesting_update(&thread->nesting, state, time))
            return 0;
        state = thread->nesting.inner_state;
        beyond += thread->nesting.outer_fingerprint;
    }
    return python_trail_update(&thread->python_trail, finalizer && finalizer != state ? 0 : state,
                               beyond, thread->footing.root_frame, time);
}

uint64_t shortcut_fingerprint(struct thread *thread, const struct frame_link *frame,
                              enum detail detail, uint64_t time)
{
    /* A signal handler that interrupts this must leave the trails alone. */
    if (thread->stack_top - (uintptr_t)(frame + 1) >= thread->stack_size ||
        thread_set_walking(thread, true))
        return 0;
    struct native_trail *native = &thread->native_trail;
    const struct python_trail *frames = &thread->python_trail;
    const struct interpreter *python = own_python;
    uintptr_t still_from = python ? follow_python(thread, python, time) : UINTPTR_MAX;
    uint64_t fingerprint = 0;
    if (still_from && native_trail_update(native, frame, still_from, thread->stack_top)) {
        fingerprint = detail == EVERY_FRAME ? native_trail_whole(native)
                                            : native_trail_outline(native, native->count);
        if (python)
            fingerprint = fingerprint_extend(rotate_left(fingerprint, 1),
                                             python_trail_steps(frames)[frames->count].fingerprint);
    }
    thread_set_walking(thread, false);
    return fingerprint;
}
