#include "methods/heap/imports.h"

THREAD_LOCAL struct importing importing;

bool imports_is_still_innermost(void)
{
    const struct interpreter *python = own_python;
    uintptr_t state = python && !python_has_subinterpreters(python) ? python_own_state() : 0;
    if (!state || python_current_frame(python, state) != importing.frame ||
        *(uintptr_t *)(importing.frame + python->at.frame_code) != python_importer)
        importing.frame = 0;
    return importing.frame != 0;
}

/* A capture leaves each Python step with the id of the stack up to it. */
void imports_begin(const struct frame_link *frame)
{
    struct python_trail *trail = &this_thread->python_trail;
    uint64_t fingerprint = python_trail_steps(trail)[trail->count].fingerprint;
    const struct interpreter *python = own_python;
    if (!python || python_has_subinterpreters(python) || fingerprint == importing.tried)
        return;
    python_trail_steps(trail)[trail->count].stack = 0;
    site_stack_here(frame);
    const struct python_step *step = &python_trail_steps(trail)[trail->count];
    importing = step->stack ? (struct importing){.frame = step->frame, .stack = step->stack}
                            : (struct importing){.tried = fingerprint};
}
