/* Waits for the GIL, which are loops over a condition variable inside the interpreter. */
#pragma once

#include "methods/locks/wait.h"

/* The GIL that a mutex or condition variable is part of, or 0. */
uintptr_t gil_around(const void *address);

/* Around each call that sleeps on one of its condition variables. */
void gil_before_sleep(uintptr_t gil, const void *condition, const struct frame_link *frame);
void gil_after_sleep(uintptr_t gil, const void *condition);

/* The condition variable on which this thread last handed the GIL over, until it has it again. */
extern THREAD_LOCAL const void *gil_handed_over;

/* A thread signals that same variable when it takes the GIL. */
static inline void gil_note_signal(const void *condition)
{
    if (gil_handed_over == condition)
        gil_handed_over = NULL;
}
