/* threading.Semaphore waits again if another thread was quicker, and that is one acquisition. */
#pragma once

#include "walk/cpython/objects.h"

/* The one that this thread last waited for. */
extern THREAD_LOCAL struct python_semaphore {
    uint64_t resource;
    uintptr_t counter, zero; /* where its _value is kept, and the object that was there */
    bool is_awaited, is_still_zero;
} python_semaphore;

/* For any object that waits on a Condition. Returns whether this wait continues the last. */
bool python_semaphores_begin_wait(struct python_reader reader, uintptr_t object, uint64_t resource);
/* After any wait, when the thread may be about to find that it has to wait again. */
void python_semaphores_look_ahead(int error);
