/* threading's locks. The sleep under them is a bare semaphore, which says neither which object is
 * being acquired nor who has it, so their acquire methods are wrapped in C. */
#pragma once

#include "methods/locks/wait.h"

/* Does nothing until there is an interpreter, and nothing the second time. Its waits call it too,
 * in case only a stack has revealed the interpreter. */
void python_locks_install(void);

/* If the wait is inside such a method, makes it one for the Python object. */
void python_locks_describe(struct wait *wait);

/* A free-threaded build yields the processor many times before it sleeps on a lock, which on a
 * busy machine can be all of the wait. */
void python_locks_begin_spin(const struct frame_link *frame);
void python_locks_end_spin(void);
