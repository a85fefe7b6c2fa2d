/* Keeps a Python thread off its processor for a moment, so that its frames can be read.
 *
 * A sample wakes a thread of ours that is bound to the same processor, and the scheduler mostly
 * lets it go first. The program sees only what any other busy process could do to it.
 *
 * ptrace would be surer, but is not harmless: the kernel delivers ignored signals to a traced
 * thread, and while that is stopped wakes another, whose call fails with EINTR unseen by the
 * tracer. A tracer that is itself stopped also stops the program. */
#pragma once

#include "outside/request.h"

/* All of the sampler's state is under this one lock. */
void sampler_lock(void);
void sampler_unlock(void);

/* Starts a thread that calls `drain` whenever this processor's ring has a sample. */
void holders_add(int cpu, int ring_descriptor, void (*drain)(void));
/* Whether one has drained the rings since a time. */
bool holders_active_since(uint64_t time);
/* Call it without the lock. */
void holders_end(void);
