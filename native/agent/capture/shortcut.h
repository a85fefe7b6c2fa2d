/* A fingerprint of the calling thread's stack, at a small fraction of the cost of a walk.
 *
 * Hooks meet the same stacks millions of times. A fingerprint that was seen before stands for the
 * stack id that the full walk gave then. */
#pragma once

#include "agent/capture/thread.h"

/* From the caller of `frame`'s function outwards. 0 if only a full walk can tell. `time` is the
 * ticks, just read. */
uint64_t shortcut_fingerprint(struct thread *thread, const struct frame_link *frame,
                              enum detail detail, uint64_t time);
